// Package datafile writes the Parquet files of Iceberg tables, a row at a time.
//
// Its work follows the values that are present: a null costs nothing until its page is encoded.
// The Parquet library wants two levels for every cell, null or not, so pages are encoded here and
// the library supplies the schema and the footer. Pages are version 1, plain or with a dictionary,
// and compressed with zstd, which every engine reads.
package datafile

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/schema"
	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"s3-loader/sink/iceberg/catalog"
)

const (
	// A row group ends when it takes groupMemory, in which its finished pages count as compressed.
	// For its readers' sake it also ends at groupBytes before compression, or at groupRows,
	// which the table property write.parquet.row-group-limit can lower.
	groupMemory = 20 << 20
	groupBytes  = 128 << 20
	groupRows   = 1 << 20

	magic = "PAR1"
)

// Options describe a file.
type Options struct {
	// Fields are the table's columns that the file has. Whatever has a type that TypeOf does not
	// support is left out, and so reads as null.
	Fields    []ice.NestedField
	Spec      ice.PartitionSpec
	Partition map[int]any
	// Workers is how many goroutines may compress pages beside the caller's. It may be 0.
	Workers int
	// Unbounded has the ids of the fields whose least and greatest values are of no use, such as JSON text.
	Unbounded []int
	// LongestBound is the length in bytes past which a value is not kept as a bound. It defaults to 4,096.
	LongestBound int
	// DeletesFrom makes it a position delete file for the data file at this path.
	DeletesFrom string
}

// Writer writes one file. It is for one goroutine at a time. After an error, only Abort is of use.
type Writer struct {
	opts     Options
	table    *table.Table
	path     string
	file     catalog.File
	out      *bufio.Writer // keeps the first error of the file
	size     int64
	footer   *metadata.FileMetaDataBuilder
	groups   int16
	maxRows  int // of a row group
	err      error
	finished bool

	columns  []column // one for each of Options.Fields
	leaves   []*leaf
	required int // how many columns are required
	pages    *compressor
	zeros    []byte // for the levels that a page starts from

	// These count within the open row group.
	rows     int
	buffered int // bytes of room for open pages
	// These count the open row's columns that have a value, and those of them that are required.
	set, requiredSet int
}

// column is a top-level field. The pages of all its leaves end at the same rows.
type column struct {
	node     *node // nil if the column is left out
	firstRow int   // of the open pages
	full     bool  // whether one of those pages is full
}

// Create begins a data file of a table. The caller ends it with Finish and Close, or with Abort.
func Create(ctx context.Context, tbl *table.Table, opts Options) (*Writer, error) {
	opts.LongestBound = cmp.Or(opts.LongestBound, int(parquet.DefaultMaxStatsSize))
	w := &Writer{opts: opts, table: tbl, path: catalog.NewDataPath(tbl), pages: newCompressor(opts.Workers)}
	w.maxRows = groupRows
	if limit := tbl.Properties().GetInt(table.ParquetRowGroupLimitKey, 0); limit > 0 && opts.DeletesFrom == "" {
		w.maxRows = min(limit, groupRows)
	}
	root, err := w.addColumns()
	if err != nil {
		return nil, err
	}
	properties := parquet.NewWriterProperties(parquet.WithCompression(compress.Codecs.Zstd))
	w.footer = metadata.NewFileMetadataBuilder(schema.NewSchema(root), properties, nil)
	if w.file, err = catalog.Create(ctx, tbl, w.path); err != nil {
		return nil, err
	}
	w.out = bufio.NewWriter(w.file)
	w.write([]byte(magic))
	return w, nil
}

// EndRow adds the row. Columns that were not set are null. It reports what was wrong with any of the row's values.
func (w *Writer) EndRow() error {
	if w.requiredSet != w.required {
		for _, c := range w.columns {
			if c.node != nil && c.node.required && !w.hasValue(&c) {
				w.fail(c.node, errRequired)
			}
		}
	}
	w.set, w.requiredSet = 0, 0
	w.rows++
	if w.buffered+int(w.pages.held.Load()) >= groupMemory || w.pages.raw.Load() >= groupBytes || w.rows >= w.maxRows {
		return w.EndGroup()
	}
	return w.err
}

// EndGroup writes out the open row group, which frees its memory. It is called between rows, and need never be.
func (w *Writer) EndGroup() error {
	if w.set > 0 {
		w.err = cmp.Or(w.err, errOpenRow)
	}
	if w.err != nil || w.rows == 0 {
		return w.err
	}
	for i := range w.columns {
		w.endPages(&w.columns[i], true)
		w.columns[i].firstRow = 0
	}
	for _, l := range w.leaves {
		w.pages.addDictionary(l)
	}
	w.err = w.pages.wait()
	group := w.footer.AppendRowGroup()
	group.SetNumRows(w.rows)
	for _, l := range w.leaves {
		w.writeChunk(l, group.NextColumnChunk())
	}
	w.err = cmp.Or(w.err, group.Finish(0, w.groups))
	w.groups++
	w.rows, w.buffered = 0, 0
	w.pages.raw.Store(0)
	w.pages.held.Store(0)
	return w.err
}

// writeChunk writes a leaf's pages, and readies it for the next row group.
func (w *Writer) writeChunk(l *leaf, described *metadata.ColumnChunkMetaDataBuilder) {
	info := metadata.ChunkMetaInfo{NumValues: l.slots, IndexPageOffset: -1, DataPageOffset: w.size}
	// Engines that see only dictionary pages here skip a row group whose dictionary lacks the value sought.
	encodings := metadata.EncodingStats{DataEncodingStats: map[parquet.Encoding]int32{}}
	for _, p := range l.pages {
		if p.isDictionary {
			info.DictPageOffset, info.DataPageOffset = w.size, w.size+int64(len(p.stored))
			encodings.DictEncodingStats = map[parquet.Encoding]int32{p.encoding: 1}
		} else {
			encodings.DataEncodingStats[p.encoding]++
		}
		info.CompressedSize += int64(len(p.stored))
		info.UncompressedSize += int64(p.rawSize)
		w.write(p.stored)
	}
	described.SetStats(l.statistics())
	w.err = cmp.Or(w.err, described.Finish(info, l.indexed, false, encodings))
	l.dictionary.free()
	spareBytes.free(l.plain)
	l.chunk, l.plain = chunk{}, nil
}

func (w *Writer) write(data []byte) {
	_, err := w.out.Write(data)
	w.err = cmp.Or(w.err, err)
	w.size += int64(len(data))
}

// Finish writes the footer and describes the file, which is not durable until Close returns.
func (w *Writer) Finish() (ice.DataFile, error) {
	if err := w.EndGroup(); err != nil {
		return nil, err
	}
	footer, err := w.footer.Finish()
	if err != nil {
		return nil, err
	}
	var encoded bytes.Buffer
	if _, err := footer.WriteTo(&encoded, nil); err != nil {
		return nil, err
	}
	w.write(binary.LittleEndian.AppendUint32(encoded.Bytes(), uint32(encoded.Len())))
	w.write([]byte(magic))
	if err := cmp.Or(w.err, w.out.Flush()); err != nil {
		return nil, err
	}
	described := w.describedSchema()
	args := table.DataFileArgs{
		Schema: described, Spec: w.opts.Spec, PartitionValues: w.opts.Partition, Properties: w.metricsModes(described),
		Metadata: footer, FilePath: w.path, FileSize: w.size, Format: ice.ParquetFile, Content: ice.EntryContentData, FormatVersion: 2,
	}
	if w.opts.DeletesFrom != "" {
		args.Content, args.ReferencedDataFile = ice.EntryContentPosDeletes, &w.opts.DeletesFrom
	}
	file, err := table.DataFileFromMetadata(args)
	w.finished = err == nil
	return file, err
}

// describedSchema has only the file's columns and the sources of its partition, since the library takes time for each.
func (w *Writer) describedSchema() *ice.Schema {
	fields, ids := slices.Clone(w.opts.Fields), catalog.Leaves(w.opts.Fields)
	for _, partition := range w.opts.Spec.Fields() {
		if slices.Contains(ids, partition.SourceID()) {
			continue
		}
		if source, found := w.table.Schema().FindFieldByID(partition.SourceID()); found {
			source.Name, _ = w.table.Schema().FindColumnName(source.ID) // only its whole path is sure to be unique
			if w.opts.DeletesFrom != "" {
				source.Name = "row." + source.Name // the table may have a pos or a file_path of its own
			}
			fields, ids = append(fields, source), append(ids, source.ID)
		}
	}
	return ice.NewSchema(0, fields...)
}

// metricsModes drops the bounds of a field that lacks them in some row group. The library would
// take them from the other row groups, and queries would then miss rows.
func (w *Writer) metricsModes(described *ice.Schema) ice.Properties {
	if w.opts.DeletesFrom != "" {
		return ice.Properties{table.DefaultWriteMetricsModeKey: "full"}
	}
	modes := catalog.MetricsModes(w.table)
	for _, l := range w.leaves {
		if !l.lacksBounds {
			continue
		}
		name, _ := described.FindColumnName(l.id)
		key := table.MetricsModeColumnConfPrefix + "." + name
		if cmp.Or(modes[key], modes[table.DefaultWriteMetricsModeKey]) != "none" {
			modes[key] = "counts"
		}
	}
	return modes
}

// Close ends the upload after Finish, and returns nil only once the file is durable. It may run in the background.
func (w *Writer) Close() error {
	defer w.file.Abort()
	if !w.finished {
		return errUnfinished
	}
	return w.file.Close()
}

// Abort discards the file. After Close it does nothing.
func (w *Writer) Abort() {
	_ = w.pages.wait() // the pages are not wanted
	w.file.Abort()
}

func (w *Writer) fail(n *node, err error) {
	if w.err == nil {
		w.err = fmt.Errorf("write field %s: %w", n.parquet.Path(), err)
	}
}
