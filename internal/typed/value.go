package typed

import (
	"encoding/binary"
	"iter"
	"math"
	"slices"
)

// Each field and element has a byte before it: its length plus one, or one of these.
const (
	nullLength = 0
	// longLength is followed by the length in four bytes.
	longLength = 255
)

// Value is a value read against a Type, or nil for null. It holds no pointer, so it may be copied as bytes.
//
// A String or JSON is its text. A Decimal is 16 bytes, unscaled, in little-endian two's complement.
// Other scalars are 8 bytes, little-endian. If the type is a guess, a time or a long number has its text after those.
type Value []byte

const scalarBytes = 8

// Int is an Int or Long, 1 for true, a Date's days or a Timestamp's microseconds since 1970,
// or a Decimal of up to 18 digits without its point.
func (v Value) Int() int64 { return int64(binary.LittleEndian.Uint64(v)) }

// Float is a Double.
func (v Value) Float() float64 { return math.Float64frombits(binary.LittleEndian.Uint64(v)) }

// AppendInt appends the Value that Int reads. A Decimal is two: its low half, and then its high half.
func AppendInt(to Value, n int64) Value { return binary.LittleEndian.AppendUint64(to, uint64(n)) }

// AppendFloat appends a Double.
func AppendFloat(to Value, f float64) Value { return AppendInt(to, int64(math.Float64bits(f))) }

// Fields yields those of a Struct that are not null, by rising index in Type.Fields.
func (v Value) Fields() iter.Seq2[int, Value] {
	return func(yield func(int, Value) bool) {
		for rest := v; len(rest) > 0; {
			index, size := binary.Uvarint(rest)
			var field Value
			field, rest = rest[size:].cut()
			if !yield(int(index), field) {
				return
			}
		}
	}
}

// Elements yields those of a List.
func (v Value) Elements() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		for rest := v; len(rest) > 0; {
			var element Value
			element, rest = rest.cut()
			if !yield(element) {
				return
			}
		}
	}
}

// Seek finds a field of a Struct, or nil. rest is the Struct without the fields before that one.
func (v Value) Seek(index int) (field, rest Value) {
	for len(v) > 0 {
		at, size := binary.Uvarint(v)
		if int(at) > index {
			break
		}
		field, rest = v[size:].cut()
		if int(at) == index {
			return field, v
		}
		v = rest
	}
	return nil, v
}

// AppendField adds to a Struct, by rising index. The field is not null.
func AppendField(fields Value, index int, field Value) Value {
	return AppendElement(binary.AppendUvarint(fields, uint64(index)), field)
}

// AppendElement adds to a List.
func AppendElement(list, element Value) Value {
	switch {
	case element == nil:
		return append(list, nullLength)
	case len(element)+1 < longLength:
		list = append(list, byte(len(element)+1))
	default:
		list = binary.LittleEndian.AppendUint32(append(list, longLength), uint32(len(element)))
	}
	return append(list, element...)
}

// setLength finishes an element: it writes the length of all that follows start into the byte reserved there.
func (v Value) setLength(start int) Value {
	length := len(v) - start - 1
	if length+1 < longLength {
		v[start] = byte(length + 1)
		return v
	}
	v = slices.Insert(v, start+1, 0, 0, 0, 0)
	v[start] = longLength
	binary.LittleEndian.PutUint32(v[start+1:], uint32(length))
	return v
}

// cut takes off the first element.
func (v Value) cut() (first, rest Value) {
	start, end := 1, int(v[0])
	switch end {
	case nullLength:
		return nil, v[1:]
	case longLength:
		start, end = 5, 5+int(binary.LittleEndian.Uint32(v[1:]))
	}
	return v[start:end:end], v[end:]
}
