package verify

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"s3-loader/internal/badrow"
	"s3-loader/internal/label"
	"s3-loader/internal/terminal"
	"s3-loader/loader"
)

// maxLineBytes is more than the bad row of the largest record.
const maxLineBytes = 1 << 30

// sum is the number of some lines and the sum of their hashes, so their order does not matter.
type sum struct {
	Lines  int64
	Hashes uint64
}

func (s *sum) add(more sum) {
	s.Lines += more.Lines
	s.Hashes += more.Hashes
}

// fingerprinter gives the sum of one line, or zero for a line that cannot be compared.
type fingerprinter func(line []byte) sum

var hashSeed = maphash.MakeSeed()

func fingerprinterOf(part int) fingerprinter {
	if part == loader.BadPathPart {
		return badRowFingerprint
	}
	return func(line []byte) sum { return sum{1, maphash.Bytes(hashSeed, line)} }
}

// badRowFingerprint goes by the record and the payload, since a row also says when and by which release it was written.
// It leaves out the rows that a table caused, which depend on whether the writer had that table.
func badRowFingerprint(line []byte) sum {
	row, err := badrow.Read(line)
	if err != nil {
		return sum{1, maphash.Bytes(hashSeed, line)}
	}
	if row.TableOnly || row.FromMirror {
		return sum{}
	}
	compared := row.Payload
	if row.Origin != nil {
		compared = fmt.Appendf(compared, "\n%s/%d", row.Origin.Position, row.Origin.Inner)
	}
	return sum{1, maphash.Bytes(hashSeed, compared)}
}

// sumLines unpacks an object, and gives the sum of each stretch's lines. It gives nil if the label has no order.
func sumLines(file io.Reader, l *label.Label, fingerprint fingerprinter) ([]sum, error) {
	sums := make([]sum, len(l.Stretches))
	order := l.Order
	var lines, inSpan int64
	err := eachLine(file, func(line []byte) error {
		lines++
		if len(order) == 0 {
			return nil
		}
		sums[order[0].Stretch].add(fingerprint(line))
		inSpan++
		if inSpan == order[0].Lines {
			order, inSpan = order[1:], 0
		}
		return nil
	})
	switch {
	case err != nil:
		return nil, fmt.Errorf("it does not unpack: %w", err)
	case lines != l.Lines():
		return nil, fmt.Errorf("it has %s, and its label says %d", terminal.Count(lines, "line"), l.Lines())
	case len(l.Order) == 0:
		return nil, nil
	}
	return sums, nil
}

// unpacker is the memory that unpacking an object takes.
type unpacker struct {
	packed *bufio.Reader
	gzip   gzip.Reader
	line   []byte
}

var unpackers = sync.Pool{New: func() any { return &unpacker{packed: bufio.NewReaderSize(nil, 64<<10), line: make([]byte, 64<<10)} }}

// eachLine reads an object as any other reader would, with none of the envelopes that load takes off.
func eachLine(file io.Reader, visit func(line []byte) error) error {
	u := unpackers.Get().(*unpacker)
	defer unpackers.Put(u)
	u.packed.Reset(file)
	defer u.packed.Reset(nil)

	var text io.Reader = &u.gzip
	if magic, _ := u.packed.Peek(2); string(magic) != "\x1f\x8b" {
		frames, err := zstd.NewReader(u.packed, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true))
		if err != nil {
			return err
		}
		defer frames.Close()
		text = frames
	} else if err := u.gzip.Reset(u.packed); err != nil {
		return err
	}

	lines := bufio.NewScanner(text)
	lines.Buffer(u.line, maxLineBytes)
	lines.Split(cutAtLineFeed)
	for lines.Scan() {
		if err := visit(lines.Bytes()); err != nil {
			return err
		}
	}
	return lines.Err()
}

// cutAtLineFeed keeps a carriage return, which bufio.ScanLines would drop.
func cutAtLineFeed(text []byte, atEOF bool) (advance int, line []byte, _ error) {
	if end := bytes.IndexByte(text, '\n'); end >= 0 {
		return end + 1, text[:end], nil
	}
	if atEOF && len(text) > 0 {
		return 0, nil, errors.New("its last line is cut short")
	}
	return 0, nil, nil
}
