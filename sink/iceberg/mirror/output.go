package mirror

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"s3-loader/internal/sorter"
	"s3-loader/internal/typed"
	"s3-loader/sink/iceberg/datafile"
)

// maxFileBytes is where a new file is begun, before compression.
const maxFileBytes = 256 << 20

// output writes a merge's rows. They come in the order of their keys, so the bounds of files and row groups are narrow.
type output struct {
	table  *table.Table
	fields []ice.NestedField
	// byPartition is nil for a table with no partitions. Otherwise rows wait in it, so that one file is open at a time.
	byPartition *sorter.Sorter
	rows        uint64
	files       []ice.DataFile

	// writer is the open file, or nil.
	writer *datafile.Writer
	feeds  []*datafile.Feed
	bytes  int
	// These are room for one row.
	values       []typed.Value
	order, value []byte
}

// newOutput returns an output that the caller must close.
func (j *job) newOutput(ctx context.Context) *output {
	o := &output{table: j.staged, fields: j.layout.fields()}
	if spec := j.staged.Spec(); spec.NumFields() > 0 {
		o.byPartition = j.newSideSorter(ctx)
	}
	return o
}

// add takes a row, its version, and then the values that only a table with no key has.
func (o *output) add(ctx context.Context, r *row, version typed.Value, keyless ...typed.Value) error {
	o.values = o.values[:0]
	for _, c := range r.cells {
		o.values = append(o.values, c.value)
	}
	o.values = append(append(o.values, version, r.unmappedJSON()), keyless...)
	o.rows++
	if o.byPartition == nil {
		return o.write(ctx)
	}
	// The map's keys are printed in order, and Go's syntax tells any two values apart.
	o.order = fmt.Appendf(o.order[:0], "%#v", o.partition())
	o.order = binary.BigEndian.AppendUint64(o.order, o.rows)
	o.value = o.value[:0]
	for _, value := range o.values {
		o.value = typed.AppendElement(o.value, value)
	}
	return o.byPartition.Add(o.order, o.value)
}

// partition is that of the row at hand, as a manifest needs it.
func (o *output) partition() map[int]any {
	values := map[int]any{}
	spec := o.table.Spec()
	for _, field := range spec.Fields() {
		i := slices.IndexFunc(o.fields, func(source ice.NestedField) bool { return source.ID == field.SourceID() })
		if i < 0 || o.values[i] == nil {
			continue
		}
		source := datafile.Literal(o.fields[i].Type, slices.Clone(o.values[i]))
		if result := field.Transform.Apply(ice.Optional[ice.Literal]{Valid: true, Val: source}); result.Valid {
			values[field.FieldID] = result.Val.Any()
		}
	}
	return values
}

// write adds the row at hand to the open file.
func (o *output) write(ctx context.Context) (err error) {
	if o.writer == nil {
		o.writer, err = datafile.Create(ctx, o.table, datafile.Options{Fields: o.fields, Spec: o.table.Spec(), Partition: o.partition()})
		if err != nil {
			return err
		}
		o.feeds, o.bytes = o.writer.OwnFeeds(), 0
	}
	for i, value := range o.values {
		o.writer.Set(o.feeds[i], value)
		o.bytes += len(value)
	}
	if err := o.writer.EndRow(); err != nil || o.bytes < maxFileBytes {
		return err
	}
	return o.endFile()
}

func (o *output) endFile() error {
	if o.writer == nil {
		return nil
	}
	file, err := o.writer.Finish()
	if err == nil {
		err = o.writer.Close()
	}
	if err != nil {
		return err
	}
	o.files = append(o.files, file)
	o.writer = nil
	return nil
}

// finish returns the files once all are durable.
func (o *output) finish(ctx context.Context) ([]ice.DataFile, error) {
	if o.byPartition != nil {
		if err := o.writeSorted(ctx); err != nil {
			return nil, err
		}
	}
	if err := o.endFile(); err != nil {
		return nil, err
	}
	var written uint64
	for _, file := range o.files {
		written += uint64(file.Count())
	}
	if written != o.rows {
		return nil, fmt.Errorf("the files hold %d rows of %d", written, o.rows)
	}
	return o.files, nil
}

func (o *output) writeSorted(ctx context.Context) error {
	const rowNumberBytes = 8
	var open string
	return o.byPartition.Each(func(order, value []byte) error {
		if partition := order[:len(order)-rowNumberBytes]; string(partition) != open {
			open = string(partition)
			if err := o.endFile(); err != nil {
				return err
			}
		}
		o.values = slices.AppendSeq(o.values[:0], typed.Value(value).Elements())
		return o.write(ctx)
	})
}

func (o *output) close() {
	if o.writer != nil {
		o.writer.Abort()
	}
	if o.byPartition != nil {
		o.byPartition.Close()
	}
}
