package scan

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
)

// entry is what is kept of a manifest's entry, in a fraction of the room that the library takes. It cannot be written to a manifest.
type entry struct {
	*group
	path       string
	rows, size int64
}

// group is what many entries of one manifest have in common.
type group struct {
	specID       int32
	partition    map[int]any
	partitionKey string
	content      iceberg.ManifestEntryContent
	format       iceberg.FileFormat
	equalityIDs  []int
}

// groups makes the Files of one manifest.
type groups map[string]*group

func (known groups) file(manifest iceberg.ManifestFile, listed iceberg.ManifestEntry) File {
	file := listed.DataFile()
	g := &group{specID: file.SpecID(), partition: file.Partition(), content: file.ContentType(), format: file.FileFormat(), equalityIDs: file.EqualityFieldIDs()}
	g.partitionKey = partitionKey(g.specID, g.partition)
	key := fmt.Sprint(g.content, g.format, g.equalityIDs, g.partitionKey)
	if known[key] == nil {
		known[key] = g
	}
	g = known[key]
	return File{
		DataFile: &entry{group: g, path: strings.Clone(file.FilePath()), rows: file.Count(), size: file.FileSizeBytes()},
		Sequence: listed.SequenceNum(), Manifest: manifest, PartitionKey: g.partitionKey,
	}
}

// partitionKey does not tell an int from a long, or a float from a double, since a column may have been widened.
func partitionKey(specID int32, partition map[int]any) string {
	var key strings.Builder
	fmt.Fprint(&key, specID)
	for _, id := range slices.Sorted(maps.Keys(partition)) {
		switch value := reflect.ValueOf(partition[id]); {
		case !value.IsValid():
		case value.CanInt():
			fmt.Fprintf(&key, " %d=%d", id, value.Int())
		case value.CanFloat():
			fmt.Fprintf(&key, " %d=%v", id, value.Float())
		default:
			fmt.Fprintf(&key, " %d=%#v", id, partition[id])
		}
	}
	return key.String()
}

func (e *entry) FilePath() string                          { return e.path }
func (e *entry) Count() int64                              { return e.rows }
func (e *entry) FileSizeBytes() int64                      { return e.size }
func (e *entry) SpecID() int32                             { return e.specID }
func (e *entry) Partition() map[int]any                    { return maps.Clone(e.partition) }
func (e *entry) ContentType() iceberg.ManifestEntryContent { return e.content }
func (e *entry) FileFormat() iceberg.FileFormat            { return e.format }
func (e *entry) EqualityFieldIDs() []int                   { return slices.Clone(e.equalityIDs) }

// The rest is not kept.

func (*entry) ColumnSizes() map[int]int64         { return nil }
func (*entry) ValueCounts() map[int]int64         { return nil }
func (*entry) NullValueCounts() map[int]int64     { return nil }
func (*entry) NaNValueCounts() map[int]int64      { return nil }
func (*entry) DistinctValueCounts() map[int]int64 { return nil }
func (*entry) LowerBoundValues() map[int][]byte   { return nil }
func (*entry) UpperBoundValues() map[int][]byte   { return nil }
func (*entry) KeyMetadata() []byte                { return nil }
func (*entry) SplitOffsets() []int64              { return nil }
func (*entry) SortOrderID() *int                  { return nil }
func (*entry) FirstRowID() *int64                 { return nil }
func (*entry) ReferencedDataFile() *string        { return nil }
func (*entry) ContentOffset() *int64              { return nil }
func (*entry) ContentSizeInBytes() *int64         { return nil }
