package maintain

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/apache/iceberg-go"
	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"

	"s3-loader/sink/iceberg/catalog"
	"s3-loader/sink/iceberg/commit"
	"s3-loader/sink/iceberg/scan"
)

// A merged file must have at least this many times the rows of its largest input. So a row is rewritten only a few
// times, however long the loader runs. The factor is larger while a partition is still filling, as more files will come.
const (
	fillingGrowth = 4
	finalGrowth   = 1.5
)

const (
	// A partition is done filling after quietAfter without a new file, and is no longer looked at after settledAfter.
	quietAfter   = time.Hour
	settledAfter = 24 * time.Hour
	// maxCandidates bounds a plan's memory, and maxInputs the files of one merge or commit.
	maxCandidates = 50_000
	maxInputs     = 1000
)

// input is a data file that is too small, or may have too many deleted rows.
type input struct {
	*scan.File
	written time.Time
}

// merge lists files of one partition that are to become one. A merge of a single file only drops its deleted rows.
type merge []input

// plan considers only the loader's own files. Another engine's may be sorted on purpose,
// or have row groups too large to read beside the sink.
func (m *Maintainer) plan(files iceio.IO, tbl *table.Table) ([]merge, error) {
	partitions, settled, err := m.candidates(files, tbl)
	if err != nil {
		return nil, err
	}
	var merges []merge
	for _, key := range slices.Sorted(maps.Keys(partitions)) {
		inputs := partitions[key]
		idle := m.opts.Now().Sub(slices.MaxFunc(inputs, byAge).written)
		planned := m.mergesOf(inputs, idle)
		merges = append(merges, planned...)
		if len(planned) > 0 || idle < settledAfter {
			for _, file := range inputs {
				delete(settled, file.Manifest.FilePath())
			}
		}
	}
	// Merge small files first. After a new equality delete, checking the large ones can mean reading a column of each.
	slices.SortStableFunc(merges, func(a, b merge) int { return cmp.Compare(min(len(b), 2), min(len(a), 2)) })
	m.settled = settled
	m.plannedAsOf = tbl.CurrentSnapshot().SequenceNumber
	return merges, nil
}

// candidates returns the inputs by partition, and the manifests that may be settled.
// The caller removes from those each manifest whose partitions still need work.
func (m *Maintainer) candidates(files iceio.IO, tbl *table.Table) (partitions map[string][]input, settled map[string]bool, err error) {
	manifests, err := commit.LiveManifests(files, tbl)
	if err != nil {
		return nil, nil, err
	}
	deletes, err := m.lister.Deletes(files, tbl, manifests)
	if err != nil {
		return nil, nil, err
	}
	if slices.ContainsFunc(manifests, m.hasNewDeletes) {
		m.settled = nil
	}
	partitions = map[string][]input{}
	settled = map[string]bool{}
	schema := tbl.Schema()
	count := 0
	counted := map[string]deletedRows{}
	for _, manifest := range manifests {
		if m.settled[manifest.FilePath()] {
			settled[manifest.FilePath()] = true
			continue
		}
		spec := tbl.Metadata().PartitionSpecByID(int(manifest.PartitionSpecID()))
		if manifest.ManifestContent() != iceberg.ManifestContentData || !commit.Writable(spec, schema) || count >= maxCandidates {
			continue
		}
		settled[manifest.FilePath()] = true
		if err := scan.EachFile(files, manifest, deletes, func(file *scan.File) {
			if known, found := m.counted[file.FilePath()]; found {
				counted[file.FilePath()] = known
			}
			written, own := catalog.OwnDataFile(tbl, file.FilePath())
			if own && (m.isSmall(file) || m.mayHaveManyDeletes(file)) {
				partitions[file.PartitionKey] = append(partitions[file.PartitionKey], input{file, written})
				count++
			}
		}); err != nil {
			return nil, nil, err
		}
	}
	if m.settled == nil {
		m.counted = counted // without the files that have left the table
	}
	return partitions, settled, nil
}

func (m *Maintainer) hasNewDeletes(manifest iceberg.ManifestFile) bool {
	return manifest.ManifestContent() == iceberg.ManifestContentDeletes && manifest.SequenceNum() > m.plannedAsOf
}

// mergesOf merges a partition's small files, and rewrites by itself each other file that may have many deleted rows.
func (m *Maintainer) mergesOf(inputs []input, idle time.Duration) []merge {
	merges := m.group(slices.DeleteFunc(slices.Clone(inputs), func(in input) bool { return !m.isSmall(in.File) }), idle)
	merged := map[string]bool{}
	for _, in := range slices.Concat(merges...) {
		merged[in.FilePath()] = true
	}
	for _, in := range inputs {
		if !merged[in.FilePath()] && m.mayHaveManyDeletes(in.File) {
			merged[in.FilePath()] = true
			merges = append(merges, merge{in})
		}
	}
	return merges
}

func byAge(a, b input) int {
	return cmp.Or(a.written.Compare(b.written), cmp.Compare(a.FilePath(), b.FilePath()))
}

func (m *Maintainer) largeEnough() int64 { return m.opts.TargetFileSize / 4 * 3 }

func (m *Maintainer) isSmall(file *scan.File) bool { return file.FileSizeBytes() < m.largeEnough() }

// group takes, again and again, the longest run of the smallest files that is worth merging.
func (m *Maintainer) group(inputs []input, idle time.Duration) (groups []merge) {
	slices.SortFunc(inputs, func(a, b input) int { return cmp.Or(cmp.Compare(a.Count(), b.Count()), byAge(a, b)) })
	target := m.opts.TargetFileSize
	for {
		var size, rows int64
		best := 0
		for i, file := range inputs[:min(len(inputs), maxInputs)] {
			if size >= target || size+file.FileSizeBytes() > target+target/4 {
				break
			}
			size += file.FileSizeBytes()
			rows += file.Count()
			growth := float64(fillingGrowth)
			if idle >= quietAfter || size >= m.largeEnough() {
				growth = finalGrowth
			}
			if i > 0 && float64(rows) >= growth*float64(file.Count()) {
				best = i + 1
			}
		}
		if best == 0 {
			return groups
		}
		// Rows stay in the order of their arrival, so that row groups can be pruned by time.
		slices.SortFunc(inputs[:best], byAge)
		groups = append(groups, inputs[:best])
		inputs = inputs[best:]
	}
}
