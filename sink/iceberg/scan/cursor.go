package scan

import (
	"errors"
	"fmt"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"

	"s3-loader/internal/typed"
)

// batchSlots is how many of a column's slots are decoded at a time.
const batchSlots = 256

var errShort = errors.New("a column has fewer values than its row group needs")

// cursor steps through the slots of one leaf column in a row group. A slot is a value, or the place of a null or an empty list.
// After a failure every slot is null.
type cursor struct {
	column     int // among the file's leaves
	conversion conversion
	chunk      file.ColumnChunkReader
	failure    *error // shared by the row group's cursors

	// decode fills the levels and the values, from one page. value gives one of those values.
	decode func() (slots int64, values int, err error)
	value  func(i int) typed.Value
	// These are Parquet's definition and repetition levels of the decoded slots.
	defined, repeated []int16
	maxDefined        int16
	// slot may be past the decoded slots, if those that were passed have no value.
	slot, slots, nextValue int
	room                   [decimalBytes]byte
}

// ready decodes as far as the current slot, and reports whether there is one.
func (c *cursor) ready() bool {
	return c.slot < c.slots || c.decodeMore()
}

func (c *cursor) decodeMore() bool {
	for c.slot >= c.slots && *c.failure == nil {
		c.slot, c.slots, c.nextValue = c.slot-c.slots, 0, 0
		*c.failure = contain(c.decodeBatch)
		if c.slots == 0 {
			return false
		}
	}
	return *c.failure == nil
}

func (c *cursor) decodeBatch() error {
	if c.decode == nil {
		c.prepare()
	}
	slots, values, err := c.decode()
	if err != nil {
		return err
	}
	for _, level := range c.defined[:slots] {
		if level >= c.maxDefined {
			values--
		}
	}
	if values != 0 {
		return errShort
	}
	c.slots = int(slots)
	return nil
}

// isDefined reports whether the current slot reaches a definition level.
func (c *cursor) isDefined(level int16) bool {
	if c.ready() {
		return c.defined[c.slot] >= level
	}
	c.fail(errShort)
	return false
}

// continues reports whether the current slot begins another element of the list at a repetition level.
func (c *cursor) continues(level int16) bool { return c.ready() && c.repeated[c.slot] == level }

// take passes a slot that isDefined has found to have a value. That lasts until the cursor is next used.
func (c *cursor) take() typed.Value {
	c.slot++
	c.nextValue++
	return c.value(c.nextValue - 1)
}

func (c *cursor) fail(err error) {
	if *c.failure == nil {
		*c.failure = err
	}
}

// prepare waits for the first read, since most leaves of a wide table are never read.
func (c *cursor) prepare() {
	c.defined, c.repeated = make([]int16, batchSlots), make([]int16, batchSlots)
	c.maxDefined = c.chunk.Descriptor().MaxDefinitionLevel()
	room, convert := typed.Value(c.room[:0]), c.conversion
	switch chunk := c.chunk.(type) {
	case *file.BooleanColumnChunkReader:
		values := decodeWith(c, chunk.ReadBatchInPage)
		c.value = func(i int) typed.Value { return convert.fromBool(room, values[i]) }
	case *file.Int32ColumnChunkReader:
		values := decodeWith(c, chunk.ReadBatchInPage)
		c.value = func(i int) typed.Value { return convert.fromInt(room, int64(values[i])) }
	case *file.Int64ColumnChunkReader:
		values := decodeWith(c, chunk.ReadBatchInPage)
		c.value = func(i int) typed.Value { return convert.fromInt(room, values[i]) }
	case *file.Float32ColumnChunkReader:
		values := decodeWith(c, chunk.ReadBatchInPage)
		c.value = func(i int) typed.Value { return typed.AppendFloat(room, float64(values[i])) }
	case *file.Float64ColumnChunkReader:
		values := decodeWith(c, chunk.ReadBatchInPage)
		c.value = func(i int) typed.Value { return typed.AppendFloat(room, values[i]) }
	case *file.ByteArrayColumnChunkReader:
		values := decodeWith(c, chunk.ReadBatchInPage)
		c.value = func(i int) typed.Value { return convert.fromBytes(room, values[i]) }
	case *file.FixedLenByteArrayColumnChunkReader:
		values := decodeWith(c, chunk.ReadBatchInPage)
		c.value = func(i int) typed.Value { return convert.fromBytes(room, values[i]) }
	case *file.Int96ColumnChunkReader:
		decodeWith[parquet.Int96](c, chunk.ReadBatchInPage) // it fits no type, so only its levels are of use
		c.value = func(int) typed.Value { return nil }
	}
}

// decodeWith sets the cursor's decode, and returns the values that it fills.
func decodeWith[T any](c *cursor, read func(int64, []T, []int16, []int16) (int64, int, error)) []T {
	values := make([]T, batchSlots)
	c.decode = func() (int64, int, error) { return read(batchSlots, values, c.defined, c.repeated) }
	return values
}

// contain calls the Parquet library, which panics on some damaged files. The panic's value may quote a row.
func contain(call func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("it is damaged: the Parquet library panicked with a %T", value)
		}
	}()
	return call()
}
