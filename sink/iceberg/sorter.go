package iceberg

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"iter"
	"slices"

	"github.com/klauspost/compress/zstd"
)

const (
	// A batch gets a file for each of its first maxPartitions partitions. The rows of any others,
	// and rows whose partition values pass maxKeyBytes, share one unpartitioned file, since senders
	// choose those values.
	maxPartitions = 1000
	maxKeyBytes   = 1 << 10
	// A partition's rows are compressed once they reach chunkBytes, or all together hold maxLooseBytes.
	chunkBytes    = 1 << 20
	maxLooseBytes = 16 << 20
	// rowGroupBytes is the size of a row group before compression.
	rowGroupBytes = 16 << 20
)

// sorter gathers a batch's rows by partition, so that each partition becomes one file and only one
// is encoded at a time. It keeps them compressed, in about as much memory as the batch itself.
type sorter struct {
	layout      *layout
	partitioner partitioner
	byKey       map[string]*partition
	partitions  []*partition
	overflow    *partition
	loose       int // capacity of all loose slices

	encoder             *zstd.Encoder
	decoder             *zstd.Decoder
	key, scratch, group []byte
}

// partition holds rows, each as its length in 4 bytes and then a value for each of the layout's targets.
type partition struct {
	values map[int]any
	rows   int64
	// long names the fields that have a value of more than maxBoundBytes.
	long   map[string]bool
	chunks [][]byte
	loose  []byte
}

func newSorter(l *layout) *sorter {
	// These fail only on invalid options.
	encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
		zstd.WithWindowSize(chunkBytes), zstd.WithLowerEncoderMem(true))
	decoder, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1))
	return &sorter{layout: l, partitioner: newPartitioner(l), byKey: map[string]*partition{}, encoder: encoder, decoder: decoder}
}

func (s *sorter) add(r *row) {
	p, encoded := s.partitionOf(r), append(s.scratch[:0], 0, 0, 0, 0)
	for i := range s.layout.targets {
		t := &s.layout.targets[i]
		if encoded = appendValue(encoded, r.values[t.value]); len(r.values[t.value]) > maxBoundBytes {
			p.long[t.field.Name] = true
		}
	}
	binary.LittleEndian.PutUint32(encoded, uint32(len(encoded)))
	s.scratch = encoded

	p.rows++
	s.loose -= cap(p.loose)
	p.loose = append(p.loose, encoded...)
	s.loose += cap(p.loose)
	if len(p.loose) >= chunkBytes {
		s.compress(p)
	}
	for s.loose > maxLooseBytes {
		largest := slices.MaxFunc(s.partitions, func(a, b *partition) int { return cmp.Compare(cap(a.loose), cap(b.loose)) })
		s.compress(largest)
		s.loose -= cap(largest.loose)
		largest.loose = nil
	}
}

func (s *sorter) partitionOf(r *row) *partition {
	s.key = s.partitioner.appendKey(s.key[:0], r)
	if p := s.byKey[string(s.key)]; p != nil {
		return p
	}
	if len(s.byKey) < maxPartitions && len(s.key) <= maxKeyBytes {
		p := &partition{values: s.partitioner.values(r), long: map[string]bool{}}
		s.byKey[string(s.key)], s.partitions = p, append(s.partitions, p)
		return p
	}
	if s.overflow == nil {
		s.overflow = &partition{long: map[string]bool{}}
		s.partitions = append(s.partitions, s.overflow)
	}
	return s.overflow
}

func (s *sorter) compress(p *partition) {
	if len(p.loose) > 0 {
		s.scratch = s.encoder.EncodeAll(p.loose, s.scratch[:0])
		p.chunks, p.loose = append(p.chunks, bytes.Clone(s.scratch)), p.loose[:0]
	}
}

// drain gives a partition's rows in order, a row group at a time, and frees them as it goes.
// Each group is valid until the next.
func (s *sorter) drain(p *partition) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		s.group = s.group[:0]
		for i, chunk := range p.chunks {
			var err error
			if s.scratch, err = s.decoder.DecodeAll(chunk, s.scratch[:0]); err != nil {
				yield(nil, err)
				return
			}
			p.chunks[i] = nil
			if len(s.group) > 0 && len(s.group)+len(s.scratch) > rowGroupBytes {
				if !yield(s.group, nil) {
					return
				}
				s.group = s.group[:0]
			}
			s.group = append(s.group, s.scratch...)
		}
		s.group, p.loose = append(s.group, p.loose...), nil
		yield(s.group, nil)
	}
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
