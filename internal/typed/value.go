package typed

import (
	"encoding/binary"
	"iter"
	"math"
)

// lengthSize is the room for the length before each field and element.
const lengthSize = 4

// Value is a value read against a Type, or nil for null. It holds no pointer, so it may be copied as bytes.
//
// A String or JSON is its text. A Decimal is 16 bytes, unscaled, in little-endian two's complement.
// Other scalars are 8 bytes, little-endian.
type Value []byte

// Int is an Int or Long, 1 for true, a Date's days or a Timestamp's microseconds since 1970,
// or a Decimal of up to 18 digits without its point.
func (v Value) Int() int64 { return int64(binary.LittleEndian.Uint64(v)) }

// Float is a Double.
func (v Value) Float() float64 { return math.Float64frombits(binary.LittleEndian.Uint64(v)) }

// Fields yields those of a Struct that are not null, by rising index in Type.Fields.
func (v Value) Fields() iter.Seq2[int, Value] {
	return func(yield func(int, Value) bool) {
		for rest := v; len(rest) > 0; {
			index, size := binary.Uvarint(rest)
			var field Value
			if field, rest = rest[size:].cut(); !yield(int(index), field) {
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
			if element, rest = rest.cut(); !yield(element) {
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
		if field, rest = v[size:].cut(); int(at) == index {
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
	list = append(list, make([]byte, lengthSize)...)
	if element != nil {
		start := len(list)
		list = append(list, element...)
		list.seal(start)
	}
	return list
}

// seal fills in the length of what has been appended since start. It counts from 1, as 0 means null.
func (v Value) seal(start int) {
	binary.LittleEndian.PutUint32(v[start-lengthSize:], uint32(len(v)-start+1))
}

func (v Value) cut() (first, rest Value) {
	length, v := int(binary.LittleEndian.Uint32(v))-1, v[lengthSize:]
	if length < 0 {
		return nil, v
	}
	return v[:length:length], v[length:]
}
