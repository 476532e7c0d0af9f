package enriched

import (
	"bytes"
	"strconv"

	"s3-loader/internal/jsonscan"
	"s3-loader/internal/typed"
)

// Fields are an event's fields, as slices of its line.
type Fields [FieldCount][]byte

// Split returns how many fields line has. Only if that is FieldCount does f hold the event.
func (f *Fields) Split(line []byte) (count int) {
	for i := range FieldCount - 1 {
		end := 0
		// Half of all fields are empty, and need no search.
		if len(line) == 0 || line[0] != '\t' {
			end = bytes.IndexByte(line, '\t')
			if end < 0 {
				return i + 1
			}
		}
		f[i] = line[:end]
		line = line[end+1:]
	}
	f[FieldCount-1] = line
	return FieldCount + bytes.Count(line, []byte{'\t'})
}

// Parse returns the value that a non-empty text stands for: text itself, or a number appended to buffer.
func (k *Kind) Parse(text []byte, buffer typed.Value) (_ typed.Value, ok bool) {
	switch k {
	case UUID:
		return text, isUUID(text)
	case JSON:
		return text, jsonscan.Check(text, jsonscan.StandardDepth) == nil
	case Timestamp:
		micros, ok := typed.ParseTimestamp(text)
		return typed.AppendInt(buffer, micros), ok
	case Int:
		n, ok := parseInt(text)
		return typed.AppendInt(buffer, n), ok
	case Double:
		f, ok := typed.ParseDouble(text)
		return typed.AppendFloat(buffer, f), ok
	case Money:
		n, ok := typed.ParseDecimal(text, k.columnType.Precision, k.columnType.Scale)
		if at := bytes.IndexAny(text, "eE"); at >= 0 && ok {
			_, ok = parseInt(text[at+1:])
		}
		return typed.AppendInt(typed.AppendInt(buffer, n), n>>63), ok
	case Bool:
		return typed.AppendInt(buffer, int64(text[0]-'0')), string(text) == "0" || string(text) == "1"
	}
	return text, true
}

// parseInt reads a 32-bit whole number.
func parseInt(text []byte) (int64, bool) {
	n, err := strconv.Atoi(string(text))
	return int64(n), err == nil && n == int(int32(n))
}

func isUUID(text []byte) bool {
	const shape = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx"
	if len(text) != len(shape) {
		return false
	}
	for i, c := range text {
		if uuidShape[c] != shape[i] {
			return false
		}
	}
	return true
}

// uuidShape gives x for a hexadecimal digit, and keeps a dash.
var uuidShape = func() (shape [256]byte) {
	for _, digit := range "0123456789abcdefABCDEF" {
		shape[digit] = 'x'
	}
	shape['-'] = '-'
	return shape
}()
