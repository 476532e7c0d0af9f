package scan

import (
	"cmp"
	"errors"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"

	"s3-loader/sink/iceberg/commit"
)

// These are the columns of a position delete file.
var pathField, positionField = iceberg.PositionalDeleteSchema.Field(0), iceberg.PositionalDeleteSchema.Field(1)

var errVectors = errors.New("the table has deletion vectors, which the loader cannot read: use a table of format version 2")

// DeleteFile is a live file of position deletes or equality deletes. It has no Deletes or Bounds of its own.
type DeleteFile struct {
	*File
	// Target is the path of the only data file that it names, or empty if it may apply to several.
	Target string

	// paths bounds the data files that a position delete file names. It is nil if they are unknown.
	paths *pathRange
	// global is for equality deletes that apply in every partition.
	global bool
}

type pathRange struct{ lower, upper string }

// IsEquality tells equality deletes from position deletes.
func (d DeleteFile) IsEquality() bool { return d.ContentType() == iceberg.EntryContentEqDeletes }

// reach is the highest data sequence number to which it applies. Equality deletes spare the rows of their own commit.
func (d DeleteFile) reach() int64 {
	if d.IsEquality() {
		return d.Sequence - 1
	}
	return d.Sequence
}

func readDeleteManifest(storage io.IO, tbl *table.Table, manifest iceberg.ManifestFile) (deletes []DeleteFile, err error) {
	spec := tbl.Metadata().PartitionSpecByID(int(manifest.PartitionSpecID()))
	known := groups{}
	err = commit.EachLiveFileWithBounds(storage, manifest, func(entry iceberg.ManifestEntry) error {
		described, file := entry.DataFile(), known.file(manifest, entry)
		if described.FileFormat() == iceberg.PuffinFile {
			return errVectors
		}
		d := DeleteFile{File: &file}
		lower, upper := string(described.LowerBoundValues()[pathField.ID]), string(described.UpperBoundValues()[pathField.ID])
		switch {
		case d.IsEquality():
			d.global = spec != nil && spec.IsUnpartitioned()
		case described.ReferencedDataFile() != nil:
			d.Target = *described.ReferencedDataFile()
		case lower == upper:
			d.Target = lower
		case upper != "":
			d.paths = &pathRange{lower, upper}
		}
		deletes = append(deletes, d)
		return nil
	})
	return deletes, err
}

// DeleteIndex finds the delete files that apply to a data file. Each of its lists is in order of reach.
type DeleteIndex struct {
	asOf                  int64
	all, global           []DeleteFile
	byTarget, byPartition map[string][]DeleteFile
}

func newDeleteIndex(all []DeleteFile) *DeleteIndex {
	slices.SortFunc(all, func(a, b DeleteFile) int {
		return cmp.Or(cmp.Compare(a.reach(), b.reach()), cmp.Compare(a.FilePath(), b.FilePath()))
	})
	x := &DeleteIndex{all: all, byTarget: map[string][]DeleteFile{}, byPartition: map[string][]DeleteFile{}}
	for _, d := range all {
		switch {
		case d.global:
			x.global = append(x.global, d)
		case d.Target != "":
			x.byTarget[d.Target] = append(x.byTarget[d.Target], d)
		default:
			x.byPartition[d.PartitionKey] = append(x.byPartition[d.PartitionKey], d)
		}
	}
	return x
}

// All returns every delete file. Callers do not change the list.
func (x *DeleteIndex) All() []DeleteFile { return x.all }

// Apply returns a file of the index's snapshot with its deletes, by the Iceberg specification's rules for planning a scan.
func (x *DeleteIndex) Apply(file File) *File {
	name := file.FilePath()
	inPartition := reaching(x.byPartition[file.PartitionKey], file.Sequence)
	isForOthers := func(d DeleteFile) bool { return d.paths != nil && (name < d.paths.lower || name > d.paths.upper) }
	if slices.ContainsFunc(inPartition, isForOthers) {
		inPartition = slices.DeleteFunc(slices.Clone(inPartition), isForOthers)
	}
	file.Deletes = joined(joined(reaching(x.byTarget[name], file.Sequence), inPartition), reaching(x.global, file.Sequence))
	file.AsOf = x.asOf
	return &file
}

// reaching leaves out the delete files that are too old for a data sequence number.
func reaching(deletes []DeleteFile, sequence int64) []DeleteFile {
	first, _ := slices.BinarySearchFunc(deletes, sequence, func(d DeleteFile, sequence int64) int { return cmp.Compare(d.reach(), sequence) })
	return slices.Clip(deletes[first:])
}

// joined copies neither list if the other is empty, so that data files with the same deletes share one list.
func joined(a, b []DeleteFile) []DeleteFile {
	switch {
	case len(b) == 0:
		return a
	case len(a) == 0:
		return b
	}
	return slices.Concat(a, b)
}
