package mirror

import (
	"context"
	"encoding/binary"
	"io"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"s3-loader/internal/sorter"
	"s3-loader/internal/typed"
	"s3-loader/sink/iceberg/catalog"
	"s3-loader/sink/iceberg/commit"
	"s3-loader/sink/iceberg/scan"
)

// entryKind is what an entry says of its key. A key's live rows come first. The rest follow by version, and then by kind.
type entryKind byte

const (
	// liveEntry is a row that the mirror has.
	liveEntry entryKind = iota
	// carryEntry is the row that a move brings along. deepCarryEntry is the same, from a longer history.
	carryEntry
	deepCarryEntry
	changeEntry
)

// entry is one thing that is known of a key. Its bytes last until the next.
type entry struct {
	key     []byte
	kind    entryKind
	version []byte
	// data is an event, a row, or a live row's place and then perhaps the row.
	data []byte
	// step is what entries.appendStep gave.
	step []byte
}

// place is where a row lies in the mirror.
type place struct {
	// file is an index in the plan's files.
	file     int
	position int64
}

// entries brings together all that is known of each key.
type entries struct {
	*sorter.Sorter
	// appendStep may be nil. It gives what entries are sorted by before their key.
	appendStep func(to []byte, en entry) []byte
	// These are room for one entry.
	order, value, data []byte
}

func (j *job) newSorter(ctx context.Context, memory int) *sorter.Sorter {
	return sorter.New(scratch{ctx, j.staged, j.catalog}, memory)
}

// newSideSorter is for any sorter but a merge's main one, which has all of Options.SortMemory.
func (j *job) newSideSorter(ctx context.Context) *sorter.Sorter {
	return j.newSorter(ctx, j.opts.SortMemory/8)
}

// add sorts an entry by its key, a byte that puts live rows first, its version, a zero and its kind.
func (s *entries) add(en entry) error {
	s.order = s.order[:0]
	if s.appendStep != nil {
		s.order = s.appendStep(s.order, en)
	}
	s.value = binary.AppendUvarint(s.value[:0], uint64(len(s.order)))
	s.value = append(binary.AppendUvarint(s.value, uint64(len(en.key))), en.data...)
	s.order = append(append(s.order, en.key...), byte(min(en.kind, carryEntry)))
	s.order = append(append(s.order, en.version...), 0, byte(en.kind))
	return s.Add(s.order, s.value)
}

func (s *entries) addChange(key []byte, e *event) error {
	s.data = e.appendTo(s.data[:0])
	return s.add(entry{key: key, kind: changeEntry, version: e.version(), data: s.data})
}

// addLive takes a nil row if its values are not needed.
func (s *entries) addLive(key, version []byte, at place, values *row) error {
	s.data = binary.AppendUvarint(binary.AppendUvarint(s.data[:0], uint64(at.file)), uint64(at.position))
	if values != nil {
		s.data = values.appendTo(s.data)
	}
	return s.add(entry{key: key, kind: liveEntry, version: version, data: s.data})
}

// live takes a liveEntry's data apart.
func (en entry) live() (at place, values []byte) {
	file, rest := cutNumber(en.data)
	position, rest := cutNumber(rest)
	return place{file, int64(position)}, rest
}

func cutNumber(data []byte) (n int, rest []byte) {
	number, size := binary.Uvarint(data)
	return int(number), data[size:]
}

func (s *entries) each(ctx context.Context, visit func(entry) error) error {
	done := ctx.Done()
	return s.Each(func(order, value []byte) error {
		select {
		case <-done:
			return ctx.Err()
		default:
		}
		stepBytes, rest := cutNumber(value)
		keyBytes, data := cutNumber(rest)
		step, order := order[:stepBytes], order[stepBytes:]
		last := len(order) - 1
		return visit(entry{key: order[:keyBytes], kind: entryKind(order[last]), version: order[keyBytes+1 : last-1], data: data, step: step})
	})
}

// scratch keeps a sorter's runs in the mirror's own folder, since the container may have no disk.
type scratch struct {
	ctx     context.Context // sorter.Scratch passes none
	table   *table.Table
	catalog *catalog.Catalog
}

func (s scratch) Write(fill func(io.Writer) error) (name string, err error) {
	name = catalog.NewScratchPath(s.table)
	file, err := catalog.Create(s.ctx, s.table, name)
	if err != nil {
		return "", err
	}
	defer file.Abort()
	if err := fill(file); err != nil {
		return "", err
	}
	return name, file.Close()
}

func (s scratch) Open(name string) (io.ReadCloser, error) {
	files, err := s.table.FS(s.ctx)
	if err != nil {
		return nil, err
	}
	return files.Open(name)
}

func (s scratch) Remove(name string) {
	if !s.catalog.MaintainsItself() {
		_, _ = commit.DeleteFiles(s.ctx, s.table, []string{name}) // orphan removal takes what is left
	}
}

// addLiveRows adds the mirror's rows that may have one of some keys. It reads only the key and the version,
// unless some change needs the rest.
func (j *job) addLiveRows(ctx context.Context, to *entries, keys *keySet) error {
	keyFields := j.layout.keyFields()
	if keyFields == nil || j.rebuilds != "" {
		return nil
	}
	admits := func(bounds bounded) bool {
		first := keyFields[0]
		lower, upper, known := bounds(first)
		return !known || keys.ranges.overlap(appendKeyPart(nil, first.Type, lower), appendKeyPart(nil, first.Type, upper))
	}
	for i, file := range j.files {
		err := eachGroup(ctx, j.staged, file, admits, func(r *scan.Reader, group int) error {
			return j.addLiveGroup(to, keys, i, func(fields []ice.NestedField, visit func(int64, []typed.Value) error) error {
				return r.Each(ctx, group, fields, visit)
			})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// groupReader reads some fields of one row group.
type groupReader func(fields []ice.NestedField, visit func(position int64, values []typed.Value) error) error

func (j *job) addLiveGroup(to *entries, keys *keySet, file int, read groupReader) error {
	keyFields := j.layout.keyFields()
	var key []byte
	// needed are the rows that are read again in full, by position.
	needed := map[int64][]byte{}
	err := read(append(keyFields, j.layout.version), func(position int64, values []typed.Value) error {
		key = key[:0]
		for i := range keyFields {
			if values[i] == nil {
				return nil // another writer's row, which no change can name
			}
			key = appendKeyPart(key, keyFields[i].Type, values[i])
		}
		switch {
		case !keys.all.mayHave(key):
		case keys.needsRow(key):
			needed[position] = append([]byte(nil), key...)
		default:
			return to.addLive(key, values[len(keyFields)], place{file, position}, nil)
		}
		return nil
	})
	if err != nil || len(needed) == 0 {
		return err
	}
	whole := newRow(j.layout)
	return read(j.layout.fields(), func(position int64, values []typed.Value) error {
		key, isNeeded := needed[position]
		if !isNeeded {
			return nil
		}
		whole.setStored(values)
		return to.addLive(key, values[len(j.layout.columns)], place{file, position}, whole)
	})
}
