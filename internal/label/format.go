package label

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math/big"
	"sync"
	"time"

	"github.com/klauspost/compress/flate"

	"s3-loader/internal/stream"
)

// The stored form is a version, and then deflated numbers and texts. Each stretch gives only what sets it apart from the one before.
const (
	version = 1
	// maxInflatedBytes is far more than the largest label that is written.
	maxInflatedBytes = 4 << 20
	// maxLines keeps sums of counts from overflowing.
	maxLines = 1 << 40
)

// The flags of a stretch.
const (
	newStream = 1 << iota
	newShard
	newOnceUnder
	partial
)

var (
	// ErrDamaged is for a label that makes no sense.
	ErrDamaged = errors.New("its label is damaged")
	// ErrLaterVersion is for a label that this release cannot read.
	ErrLaterVersion = errors.New("its label was written by a later release")
)

var deflaters = sync.Pool{New: func() any {
	writer, _ := flate.NewWriter(nil, flate.DefaultCompression) // the level is valid
	return writer
}}

// Encode gives the stored form, in at most room bytes. It leaves out Order if need be, and gives nil if even that is not enough.
func (l *Label) Encode(room int) []byte {
	for _, order := range [][]Span{l.Order, nil} {
		if stored := pack(l.plain(order)); len(stored) <= room {
			return stored
		}
	}
	return nil
}

func pack(plain []byte) []byte {
	stored := bytes.NewBuffer([]byte{version})
	deflater := deflaters.Get().(*flate.Writer)
	defer deflaters.Put(deflater)
	deflater.Reset(stored)
	// Writes to memory cannot fail.
	_, _ = deflater.Write(plain)
	_ = deflater.Close()
	return stored.Bytes()
}

func (l *Label) plain(order []Span) []byte {
	var w writer
	w.text(string(l.Batch[:]))
	w.number(l.Object)
	w.number(int64(len(l.Stretches)))
	var before Stretch
	for _, s := range l.Stretches {
		w.stretch(s, before)
		before = s
	}
	w.number(int64(len(order)))
	// All the indexes come before all the counts, which compresses better.
	for _, span := range order {
		w.number(int64(span.Stretch))
	}
	for _, span := range order {
		w.number(span.Lines)
	}
	return w.plain
}

// Decode undoes Encode.
func Decode(stored []byte) (*Label, error) {
	if len(stored) == 0 {
		return nil, ErrDamaged
	}
	if stored[0] > version {
		return nil, ErrLaterVersion
	}
	plain, err := io.ReadAll(io.LimitReader(flate.NewReader(bytes.NewReader(stored[1:])), maxInflatedBytes))
	if err != nil {
		return nil, ErrDamaged
	}
	r := reader{plain: plain}
	l := r.label()
	if r.failed || !l.addsUp() {
		return nil, ErrDamaged
	}
	return l, nil
}

func (l *Label) addsUp() bool {
	inOrder := make([]int64, len(l.Stretches))
	for _, span := range l.Order {
		if span.Stretch < 0 || span.Stretch >= len(inOrder) || span.Lines <= 0 || span.Lines > maxLines {
			return false
		}
		inOrder[span.Stretch] += span.Lines
	}
	for i, s := range l.Stretches {
		countsFit := 0 < s.Lines && s.Lines <= s.InBatch && s.InBatch <= s.Total && s.Total <= maxLines
		if !countsFit || len(l.Order) > 0 && inOrder[i] != s.Lines || s.After.Compare(s.Last) >= 0 {
			return false
		}
	}
	return true
}

type writer struct {
	plain []byte
	// last is the sequence number that was written last.
	last big.Int
}

func (w *writer) stretch(s, before Stretch) {
	flags := flagIf(s.Stream != before.Stream, newStream) | flagIf(s.Shard != before.Shard, newShard) |
		flagIf(s.OnceUnder != before.OnceUnder, newOnceUnder) | flagIf(s.Partial, partial)
	w.number(flags)
	if flags&newStream != 0 {
		w.text(s.Stream.ARN)
		w.number(s.Stream.Created.UnixMilli())
	}
	if flags&newShard != 0 {
		w.text(s.Shard)
	}
	if flags&newOnceUnder != 0 {
		w.number(s.OnceUnder)
	}
	w.position(s.Previous)
	w.position(s.After)
	w.position(stream.Position{Sequence: s.First})
	w.position(s.Last)
	w.number(s.Earliest.Unix() - before.Earliest.Unix())
	w.number(s.Latest.Unix() - s.Earliest.Unix())
	w.number(s.Lines)
	w.number(s.InBatch - s.Lines)
	w.number(s.Total - s.InBatch)
}

func flagIf(set bool, flag int64) int64 {
	if set {
		return flag
	}
	return 0
}

func (w *writer) number(n int64) { w.plain = binary.AppendVarint(w.plain, n) }

func (w *writer) text(text string) {
	w.number(int64(len(text)))
	w.plain = append(w.plain, text...)
}

// noSequence is written in place of the sign (-1, 0 or 1) for a position that has no sequence number.
const noSequence = 2

// position gives a sequence number as its difference from the last one.
func (w *writer) position(p stream.Position) {
	w.number(p.Sub)
	var value, difference big.Int
	if _, isNumber := value.SetString(p.Sequence, 10); !isNumber {
		w.number(noSequence)
		return
	}
	difference.Sub(&value, &w.last)
	w.last.Set(&value)
	w.number(int64(difference.Sign()))
	w.text(string(difference.Bytes()))
}

// reader gives zero values once it has failed.
type reader struct {
	plain  []byte
	last   big.Int
	failed bool
}

func (r *reader) label() *Label {
	l := new(Label)
	copy(l.Batch[:], r.text())
	l.Object = r.number()
	var before Stretch
	for left := r.count(); left > 0 && !r.failed; left-- {
		before = r.stretch(before)
		l.Stretches = append(l.Stretches, before)
	}
	for range r.count() {
		l.Order = append(l.Order, Span{Stretch: int(r.number())})
	}
	for i := range l.Order {
		l.Order[i].Lines = r.number()
	}
	return l
}

func (r *reader) stretch(before Stretch) Stretch {
	flags := r.number()
	s := Stretch{Lane: before.Lane, OnceUnder: before.OnceUnder, Partial: flags&partial != 0}
	if flags&newStream != 0 {
		s.Stream.ARN = r.text()
		s.Stream.Created = time.UnixMilli(r.number()).UTC()
	}
	if flags&newShard != 0 {
		s.Shard = r.text()
	}
	if flags&newOnceUnder != 0 {
		s.OnceUnder = r.number()
	}
	s.Previous = r.position()
	s.After = r.position()
	s.First = r.position().Sequence
	s.Last = r.position()
	s.Earliest = time.Unix(before.Earliest.Unix()+r.number(), 0).UTC()
	s.Latest = time.Unix(s.Earliest.Unix()+r.number(), 0).UTC()
	s.Lines = r.number()
	s.InBatch = s.Lines + r.number()
	s.Total = s.InBatch + r.number()
	return s
}

func (r *reader) number() int64 {
	n, size := binary.Varint(r.plain)
	if size <= 0 {
		r.failed = true
		return 0
	}
	r.plain = r.plain[size:]
	return n
}

// count is a number of things that follow, each of at least one byte.
func (r *reader) count() int {
	n := r.number()
	if n < 0 || n > int64(len(r.plain)) {
		r.failed = true
		return 0
	}
	return int(n)
}

func (r *reader) text() string {
	length := r.count()
	text := string(r.plain[:length])
	r.plain = r.plain[length:]
	return text
}

// maxSequenceBytes holds a number of more than the 129 digits that Kinesis allows.
const maxSequenceBytes = 64

func (r *reader) position() stream.Position {
	p := stream.Position{Sub: r.number()}
	sign := r.number()
	if sign == noSequence {
		return p
	}
	var difference big.Int
	magnitude := r.text()
	r.last.Add(&r.last, difference.Mul(difference.SetBytes([]byte(magnitude)), big.NewInt(sign)))
	if r.last.Sign() < 0 || r.last.BitLen() > 8*maxSequenceBytes {
		r.failed = true
		return p
	}
	p.Sequence = r.last.String()
	return p
}
