package label

import (
	"encoding/binary"
	"errors"
	"io"
	"os"
	"strings"
	"sync"

	"s3-loader/internal/sorter"
	"s3-loader/internal/stream"
)

// inventoryBytes is how much of an inventory stays in memory. The rest waits in TMPDIR.
const inventoryBytes = 16 << 20

// Inventory puts the labels of any number of objects in the order of their records. The caller must Close it.
type Inventory struct {
	mu     sync.Mutex // guards pieces
	pieces *sorter.Sorter
}

// NewInventory returns an empty one.
func NewInventory() *Inventory { return &Inventory{pieces: sorter.New(tempFiles{}, inventoryBytes)} }

// Add enters a file's stretches, apart from the Partial ones. Calls may overlap.
func (v *Inventory) Add(name string, l *Label) error {
	for i, s := range l.Stretches {
		if s.Partial {
			continue
		}
		piece := Piece{Stretch: s, Batch: l.Batch, Object: l.Object, Index: i, Name: name}
		if err := v.AddPiece(piece); err != nil {
			return err
		}
	}
	return nil
}

// AddPiece enters one piece, for a caller that gives each a name of its own. Calls may overlap.
func (v *Inventory) AddPiece(piece Piece) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.pieces.Add(piece.sortKey(), piece.encode())
}

// Each visits the clusters, lane by lane and in the order of their records. It stops at visit's first error.
func (v *Inventory) Each(visit func(Cluster) error) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	var open Cluster
	var end stream.Position
	err := v.pieces.Each(func(_, value []byte) error {
		piece := decodePiece(value)
		if len(open) > 0 && (piece.Lane != open[0].Lane || piece.After.Compare(end) >= 0) {
			if err := visit(open); err != nil {
				return err
			}
			open = nil
		}
		if len(open) == 0 || piece.Last.Compare(end) > 0 {
			end = piece.Last
		}
		open = append(open, piece)
		return nil
	})
	if err != nil || len(open) == 0 {
		return err
	}
	return visit(open)
}

// Close removes the inventory's files.
func (v *Inventory) Close() { v.pieces.Close() }

// sortKey puts a stretch's pieces side by side, and the copies of a piece too.
func (p Piece) sortKey() []byte {
	key := append([]byte(p.Stream.ARN), 0)
	key = appendSortable(key, p.Stream.Created.UnixMilli())
	key = append(append(key, p.Shard...), 0)
	for _, position := range []stream.Position{p.After, p.Last} {
		digits := strings.TrimLeft(position.Sequence, "0")
		key = append(append(key, byte(len(digits))), digits...)
		key = appendSortable(key, position.Sub)
	}
	key = appendSortable(append(key, p.Batch[:]...), p.Object)
	return append(appendSortable(key, int64(p.Index)), p.Name...)
}

func appendSortable(key []byte, n int64) []byte {
	const signBit = 1 << 63
	return binary.BigEndian.AppendUint64(key, uint64(n)^signBit)
}

func (p Piece) encode() []byte {
	var w writer
	w.stretch(p.Stretch, Stretch{})
	w.text(string(p.Batch[:]))
	w.number(p.Object)
	w.number(int64(p.Index))
	w.text(p.Name)
	return w.plain
}

func decodePiece(plain []byte) (p Piece) {
	r := reader{plain: plain}
	p.Stretch = r.stretch(Stretch{})
	copy(p.Batch[:], r.text())
	p.Object = r.number()
	p.Index = int(r.number())
	p.Name = r.text()
	return p
}

// tempFiles fulfils sorter.Scratch.
type tempFiles struct{}

func (tempFiles) Write(fill func(io.Writer) error) (name string, _ error) {
	file, err := os.CreateTemp("", "s3-loader-labels-")
	if err != nil {
		return "", err
	}
	if err := errors.Join(fill(file), file.Close()); err != nil {
		_ = os.Remove(file.Name()) // the first error says more
		return "", err
	}
	return file.Name(), nil
}

func (tempFiles) Open(name string) (io.ReadCloser, error) { return os.Open(name) }

func (tempFiles) Remove(name string) { _ = os.Remove(name) }
