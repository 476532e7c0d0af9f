package iceberg

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"

	"github.com/klauspost/compress/zstd"

	"s3-loader/batching"
)

const (
	// A batch gets a file for each of its first maxPartitions partitions. The rows of any others,
	// and rows whose partition values pass maxKeyBytes, share one unpartitioned file, since senders
	// choose those values.
	maxPartitions = 1000
	maxKeyBytes   = 1 << 10
	// A waiting partition's rows are compressed once they reach chunkBytes, or all together hold maxLooseBytes.
	chunkBytes    = 1 << 20
	maxLooseBytes = 12 << 20
	// rowGroupBytes is the size of a row group before compression.
	rowGroupBytes = 16 << 20
	// maxFlowing is how many partitions may each hold a row group and an open file.
	maxFlowing = 4
	// leftOut stands in for the partition of an entry that gives no row.
	leftOut = math.MaxUint16
)

// sorter turns a batch into row groups for each partition, so that each becomes one file and only a few are open at once.
//
// A pass over the batch lets a few partitions flow, and hands them on as it goes: the first that it meets,
// and the first to fill a chunk, which are the busiest. It keeps the others waiting, compressed.
// Those that outgrow the room are put off to another pass.
type sorter struct {
	// each visits the batch's entries, in the same order every time.
	each func(visit func(batching.Entry) error) error
	// skip is asked once about each entry.
	skip func(batching.Entry) (bool, error)
	read func(batching.Entry) (*row, error)
	// emit takes a partition's next rows, which are valid until it returns.
	emit func(p *partition, group []byte) error
	// end follows a partition's last rows.
	end     func(p *partition) error
	targets []target
	// room is for the compressed rows that wait.
	room        int
	partitioner partitioner

	partitions []*partition
	byKey      map[string]*partition
	overflow   *partition
	flowing    []*partition
	// assigned is the partition of each entry, so that later passes parse only the rows that they need.
	assigned []uint16

	loose, packed          int // what all partitions hold
	encoder                *zstd.Encoder
	decoder                *zstd.Decoder
	key, scratch, unpacked []byte
	// spare is the largest group that a finished partition has left.
	spare []byte
}

type partition struct {
	index  uint16
	values map[int]any
	// overflow marks the rows that go unpartitioned.
	overflow     bool
	done, putOff bool
	// used lists, in order, the typed columns that its rows so far have values in.
	used []int

	chunks [][]byte
	packed int
	loose  []byte
	// group is the row group that is being made.
	group []byte
}

func (s *sorter) run() error {
	// These fail only on invalid options.
	s.encoder, _ = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
		zstd.WithWindowSize(chunkBytes), zstd.WithLowerEncoderMem(true))
	s.decoder, _ = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1))
	s.byKey = map[string]*partition{}
	for again := true; again; {
		if err := s.pass(); err != nil {
			return err
		}
		again = false
		for _, p := range s.partitions {
			if p.putOff {
				p.putOff, again = false, true
			} else if err := s.finish(p); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *sorter) pass() error {
	seen := 0
	err := s.each(func(entry batching.Entry) error {
		p, r, err := s.place(seen, entry)
		if seen++; err != nil || r == nil {
			return err
		}
		s.scratch = appendRow(s.scratch[:0], r, s.targets)
		if !slices.Contains(s.flowing, p) {
			if n := len(s.flowing); n == maxFlowing || n > 0 && len(p.loose)+len(s.scratch) < chunkBytes {
				s.keep(p, s.scratch)
				return nil
			}
			s.flowing = append(s.flowing, p)
			if err := s.handOnWaiting(p); err != nil {
				return err
			}
		}
		return s.handOn(p, s.scratch)
	})
	for _, p := range s.flowing {
		if err == nil {
			err = s.finish(p)
		}
	}
	s.flowing = nil
	return err
}

// place returns the nth entry's partition and row, or no row if this pass has no use for it.
func (s *sorter) place(n int, entry batching.Entry) (*partition, *row, error) {
	if n < len(s.assigned) {
		if s.assigned[n] == leftOut {
			return nil, nil, nil
		}
		p := s.partitions[s.assigned[n]]
		if p.done || p.putOff {
			return nil, nil, nil
		}
		r, err := s.read(entry)
		if err == nil {
			// A schema that the reader had no room to remember may have been resolved since.
			p.use(r)
		}
		return p, r, err
	}
	s.assigned = append(s.assigned, leftOut)
	if skip, err := s.skip(entry); skip || err != nil {
		return nil, nil, err
	}
	r, err := s.read(entry)
	if err != nil {
		return nil, nil, err
	}
	p := s.partitionOf(r)
	p.use(r)
	if s.assigned[n] = p.index; p.putOff {
		return nil, nil, nil
	}
	return p, r, nil
}

func (p *partition) use(r *row) {
	at := 0
	for column := range r.typed.Fields() {
		for at < len(p.used) && p.used[at] < column {
			at++
		}
		if at == len(p.used) || p.used[at] != column {
			p.used = slices.Insert(p.used, at, column)
		}
	}
}

func (s *sorter) partitionOf(r *row) *partition {
	s.key = s.partitioner.appendKey(s.key[:0], r)
	if p := s.byKey[string(s.key)]; p != nil {
		return p
	}
	hasRoom := len(s.byKey) < maxPartitions && len(s.key) <= maxKeyBytes
	if !hasRoom && s.overflow != nil {
		return s.overflow
	}
	p := &partition{index: uint16(len(s.partitions)), overflow: !hasRoom}
	if s.partitions = append(s.partitions, p); hasRoom {
		s.byKey[string(s.key)], p.values = p, s.partitioner.values(r)
	} else {
		s.overflow = p
	}
	return p
}

// handOn adds rows to the row group that is being made.
func (s *sorter) handOn(p *partition, rows []byte) error {
	if p.group == nil {
		p.group, s.spare = s.spare, nil
	}
	if len(p.group) > 0 && len(rows) > 0 && len(p.group)+len(rows) > rowGroupBytes {
		if err := s.emit(p, p.group); err != nil {
			return err
		}
		p.group = p.group[:0]
	}
	if size := len(p.group) + len(rows); size > cap(p.group) {
		// append's smaller steps would copy a group five times over.
		p.group = append(make([]byte, 0, max(size, min(4*size, rowGroupBytes))), p.group...)
	}
	p.group = append(p.group, rows...)
	return nil
}

// handOnWaiting ends the wait of a partition's rows.
func (s *sorter) handOnWaiting(p *partition) (err error) {
	defer s.release(p)
	for _, chunk := range p.chunks {
		if s.unpacked, err = s.decoder.DecodeAll(chunk, s.unpacked[:0]); err != nil {
			return err
		}
		if err := s.handOn(p, s.unpacked); err != nil {
			return err
		}
	}
	return s.handOn(p, p.loose)
}

// keep makes a row wait.
func (s *sorter) keep(p *partition, encoded []byte) {
	s.loose -= cap(p.loose)
	p.loose = append(p.loose, encoded...)
	s.loose += cap(p.loose)
	if len(p.loose) >= chunkBytes {
		s.pack(p)
	}
	for s.loose > maxLooseBytes {
		largest := slices.MaxFunc(s.partitions, func(a, b *partition) int { return cap(a.loose) - cap(b.loose) })
		s.pack(largest)
		s.loose, largest.loose = s.loose-cap(largest.loose), nil
	}
	for s.packed > s.room {
		largest := slices.MaxFunc(s.partitions, func(a, b *partition) int { return a.packed - b.packed })
		s.release(largest)
		largest.putOff = true
	}
}

func (s *sorter) pack(p *partition) {
	if len(p.loose) > 0 {
		s.scratch = s.encoder.EncodeAll(p.loose, s.scratch[:0])
		p.chunks, p.loose = append(p.chunks, bytes.Clone(s.scratch)), p.loose[:0]
		p.packed += len(s.scratch)
		s.packed += len(s.scratch)
	}
}

func (s *sorter) release(p *partition) {
	s.loose -= cap(p.loose)
	s.packed -= p.packed
	p.chunks, p.packed, p.loose = nil, 0, nil
}

// finish hands on the rest of a partition.
func (s *sorter) finish(p *partition) error {
	if p.done {
		return nil
	}
	if err := s.handOnWaiting(p); err != nil {
		return err
	}
	if err := s.emit(p, p.group); err != nil {
		return err
	}
	if cap(p.group) > cap(s.spare) {
		s.spare = p.group[:0]
	}
	p.group, p.done = nil, true
	return s.end(p)
}

// appendRow appends the row's length in 4 bytes, a value for each target, and then its typed columns.
func appendRow(to []byte, r *row, targets []target) []byte {
	start := len(to)
	to = append(to, 0, 0, 0, 0)
	for i := range targets {
		to = appendValue(to, r.values[targets[i].value])
	}
	to = append(to, r.typed...)
	binary.LittleEndian.PutUint32(to[start:], uint32(len(to)-start))
	return to
}

// appendValue appends 0 for a null, or else one more than the value's length, and the value.
func appendValue(to, value []byte) []byte {
	if value == nil {
		return append(to, 0)
	}
	return append(binary.AppendUvarint(to, uint64(len(value))+1), value...)
}

// cutValue takes off what appendValue added.
func cutValue(from []byte) (value, rest []byte) {
	if from[0] == 0 {
		return nil, from[1:]
	}
	tag, size := binary.Uvarint(from)
	end := size + int(tag) - 1
	return from[size:end], from[end:]
}

// splitRows appends the values of each row in a group.
func splitRows(rows [][]byte, group []byte) [][]byte {
	for len(group) > 0 {
		size := binary.LittleEndian.Uint32(group)
		rows, group = append(rows, group[4:size]), group[size:]
	}
	return rows
}
