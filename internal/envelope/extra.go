package envelope

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"strings"

	"github.com/klauspost/compress/zstd"
)

// The loader's objects begin with fields that readers pass over. They have the form of gzip's extra field:
// each is an id of two letters, the length of its text, and the text.
const (
	fieldHeaderBytes = 4
	maxExtraBytes    = math.MaxUint16
)

// ExtraField gives one field as it is stored.
func ExtraField(id, text string) string {
	return id + string(binary.LittleEndian.AppendUint16(nil, uint16(len(text)))) + text
}

// RoomAfter is the longest text of a field that follows the given ones.
func RoomAfter(fields string) int { return maxExtraBytes - len(fields) - fieldHeaderBytes }

// cutField takes the first field off. It reports false if there is no whole one.
func cutField(fields string) (id, text, rest string, whole bool) {
	if len(fields) < fieldHeaderBytes {
		return "", "", "", false
	}
	end := fieldHeaderBytes + int(binary.LittleEndian.Uint16([]byte(fields[2:fieldHeaderBytes])))
	if end > len(fields) {
		return "", "", "", false
	}
	return fields[:2], fields[fieldHeaderBytes:end], fields[end:], true
}

// ReadExtraField finds a field at the start of one of the loader's objects. It reads little more than the fields.
func ReadExtraField(file io.Reader, wanted string) (text string, found bool, _ error) {
	fields, err := readExtra(bufio.NewReader(file))
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = nil // whoever reads the content finds that it is cut short
	}
	if err != nil || !strings.HasPrefix(fields, noteID) {
		return "", false, err
	}
	for {
		id, text, rest, whole := cutField(fields)
		if !whole || id == wanted {
			return text, whole, nil
		}
		fields = rest
	}
}

func readExtra(file *bufio.Reader) (string, error) {
	const gzipStart, flagsAt, hasExtra, lengthAt = "\x1f\x8b\x08", 3, 4, 10
	head, err := file.Peek(zstd.HeaderMaxSize)
	if err != nil {
		return "", err
	}
	if !strings.HasPrefix(string(head), gzipStart) {
		return readZstdExtra(file, head)
	}
	if head[flagsAt]&hasExtra == 0 {
		return "", nil
	}
	fields := make([]byte, binary.LittleEndian.Uint16(head[lengthAt:]))
	_, _ = file.Discard(lengthAt + 2) // these bytes have been peeked at
	_, err = io.ReadFull(file, fields)
	return string(fields), err
}

// emptyRunHeader begins a zstd block that repeats its one byte no times. The buffer writes the fields as such blocks.
const emptyRunHeader = "\x02\x00\x00"

// readZstdExtra gives the fields at the start of the first frame, as far as it can read them. head is the start of file.
func readZstdExtra(file *bufio.Reader, head []byte) (string, error) {
	var header zstd.Header
	if _, err := header.DecodeAndStrip(head); err != nil || header.Skippable {
		return "", nil //nolint:nilerr // it is not zstd
	}
	_, _ = file.Discard(header.HeaderSize) // these bytes have been peeked at
	var fields []byte
	var block [len(emptyRunHeader) + 1]byte
	for len(fields) < maxExtraBytes {
		if _, err := io.ReadFull(file, block[:]); err != nil {
			return string(fields), err
		}
		if string(block[:len(emptyRunHeader)]) != emptyRunHeader {
			break
		}
		fields = append(fields, block[len(emptyRunHeader)])
	}
	return string(fields), nil
}
