package mirror_test

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"s3-loader/internal/badrow"
	"s3-loader/internal/change"
	"s3-loader/internal/columns"
	"s3-loader/sink/iceberg/catalog"
	"s3-loader/sink/iceberg/mirror"
	"s3-loader/test/fakeaws"
)

var seeds = flag.Int("seeds", 36, "how many histories the property tests try")

// dialect is how a producer leaves values out, and sends a change of key.
type dialect int

const (
	fullImages dialect = iota
	toast
	partialImages
)

// source is a table with the key (region, id), and the changes that it has sent.
type source struct {
	*rand.Rand
	dialect dialect
	rows    map[[2]int]map[string]any
	clock   int
	// extra says that the table has got a column, and overlaps that some change was sent before its row's load.
	extra, overlaps bool
	sent            []change.Change
}

func (s *source) types() string {
	if s.extra {
		return `{"region":"string","id":"long","qty":"long","memo":"string","extra":"long"}`
	}
	return `{"region":"string","id":"int","qty":"int","memo":"string"}`
}

func (s *source) emit(op change.Op, row map[string]any, edits ...func(*change.Change)) {
	text := ""
	if row != nil {
		text = string(must(json.Marshal(row)))
	}
	c := at(s.clock, op, text, keyed(`["region","id"]`), typed(s.types()))
	if s.dialect == partialImages && op != change.Define {
		bare(&c)
	}
	for _, edit := range edits {
		edit(&c)
	}
	s.sent = append(s.sent, c)
}

func keyRow(key [2]int) map[string]any {
	return map[string]any{"region": fmt.Sprint("r", key[0]), "id": key[1]}
}

func (s *source) anyKey() [2]int { return [2]int{s.IntN(2), s.IntN(4)} }

// edit gives some columns new values, and returns those.
func (s *source) edit(row map[string]any, chance int) map[string]any {
	changed := map[string]any{}
	for _, name := range []string{"qty", "memo", "extra"} {
		if name == "extra" && !s.extra || s.IntN(100) >= chance {
			continue
		}
		changed[name] = s.clock
		if name == "memo" {
			changed[name] = fmt.Sprint("m", s.clock)
		}
		if s.IntN(8) == 0 {
			changed[name] = nil
		}
	}
	maps.Copy(row, changed)
	return changed
}

func (s *source) insert(key [2]int) {
	s.rows[key] = keyRow(key)
	s.edit(s.rows[key], 100)
}

func (s *source) update(key, to [2]int) {
	row := s.rows[key]
	delete(s.rows, key)
	maps.Copy(row, keyRow(to))
	s.rows[to] = row
	changed := s.edit(row, 40)
	image := maps.Clone(row)
	var edits []func(*change.Change)
	_, hasNewMemo := changed["memo"]
	switch {
	case s.dialect == partialImages:
		image = keyRow(to)
		maps.Copy(image, changed)
	case s.dialect == toast && !hasNewMemo:
		delete(image, "memo")
		edits = append(edits, memoUnchanged)
	}
	if s.dialect == toast && key != to {
		s.emit(change.Delete, keyRow(key))
		s.emit(change.Insert, image, edits...)
		return
	}
	s.emit(change.Update, image, append(edits, before(string(must(json.Marshal(keyRow(key))))))...)
}

func (s *source) step() {
	switch n := s.IntN(100); {
	case n < 2:
		s.clock++
		clear(s.rows)
		s.emit(change.Truncate, nil)
	case n < 4 && !s.extra:
		s.clock++
		s.extra = true
		s.emit(change.Define, nil)
	default:
		s.changeRow()
	}
}

func (s *source) changeRow() {
	s.clock++
	key, other := s.anyKey(), s.anyKey()
	switch n := s.IntN(100); {
	case s.rows[key] == nil:
		s.insert(key)
		s.emit(change.Insert, s.rows[key])
	case n < 25:
		delete(s.rows, key)
		s.emit(change.Delete, keyRow(key))
	case n < 55 && s.rows[other] == nil:
		s.update(key, other)
	default:
		s.update(key, key)
	}
}

// load reads the rows as they are at one moment. The changes from a little before it are sent too.
func (s *source) load(overlap int) {
	for range 4 {
		s.clock++
		if key := s.anyKey(); s.rows[key] == nil {
			s.insert(key) // no change tells of it
		}
	}
	s.emit(change.Reload, nil)
	s.clock++
	s.emit(change.Define, nil)
	for range overlap {
		s.overlaps = true
		s.changeRow()
	}
	for _, key := range slices.SortedFunc(maps.Keys(s.rows), func(a, b [2]int) int { return slices.Compare(a[:], b[:]) }) {
		s.emit(change.Load, s.rows[key])
	}
}

// disorder repeats some changes, and moves each by up to so many places.
func disorder(random *rand.Rand, changes []change.Change, reach int) []change.Change {
	type placed struct {
		change.Change
		place float64
	}
	var all []placed
	for i, c := range changes {
		for copies := 1 + random.IntN(5)/4; copies > 0; copies-- {
			all = append(all, placed{c, float64(i) + random.Float64()*float64(reach)})
		}
	}
	slices.SortFunc(all, func(a, b placed) int { return int(1e6 * (a.place - b.place)) })
	changes = nil
	for _, p := range all {
		changes = append(changes, p.Change)
	}
	return changes
}

func TestAnyOrderEndsAtTheSource(t *testing.T) {
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 15))
			s := &source{Rand: random, dialect: dialect(seed % 3), rows: map[[2]int]map[string]any{}}
			s.load(max(random.IntN(30)-10, 0))
			for range 10 + random.IntN(50) {
				if s.step(); random.IntN(80) == 0 {
					s.load(max(random.IntN(30)-10, 0))
				}
			}

			override := mirror.Override{PartialImages: s.dialect == partialImages}
			if random.IntN(4) == 0 {
				override.PartitionBy = []columns.Partition{{Transform: columns.Bucket, Width: 2, Column: "qty"}}
			}
			r := newRig(t, overriding(override), func(o *mirror.Options) {
				o.Mode = []mirror.Mode{mirror.Deletes, mirror.Deletes, mirror.Rewrite}[random.IntN(3)]
				o.SortMemory = []int{0, 0, 1500}[random.IntN(3)]
			})
			reach := []int{0, 3, 15, 1000}[random.IntN(4)]
			for rest := disorder(random, s.sent, reach); len(rest) > 0; {
				size := min(1+random.IntN(14), len(rest))
				r.send(rest[:size]...)
				rest = rest[size:]
				r.meddle(random)
				if random.IntN(4) > 0 {
					r.try() // it may be waiting for the key
				}
			}
			r.cloud.Intercept(nil)
			r.merge()

			var want []string
			for _, row := range s.rows {
				want = append(want, show(row))
			}
			r.want(want...)
			for _, rejection := range r.rejected {
				// A value may be missing for a while, but only if a change comes before its row.
				if rejection.Failure.Cause != badrow.CauseValueLost || reach == 0 && !s.overlaps {
					t.Errorf("bad row: %s: %s", rejection.Failure.Message, rejection.Failure.Payload)
				}
			}
			for _, file := range r.files(mirrorName) {
				if r.opts.Mode == mirror.Rewrite && len(file.Deletes) > 0 {
					t.Error("a file has deletes in rewrite mode")
				}
			}
		})
	}
}

// meddle may do what operators, other engines, other mergers and networks do.
func (r *rig) meddle(random *rand.Rand) {
	r.cloud.Intercept(nil)
	tbl, err := r.catalog.LoadTable(r.t.Context(), strings.Split(mirrorName, "."))
	if errors.Is(err, catalog.ErrNoSuchTable) || tbl.CurrentSnapshot() == nil {
		return
	}
	switch random.IntN(20) {
	case 0:
		r.compact(logName)
	case 1:
		r.compact(logName)
		r.expire(logName)
	case 2:
		r.compact(mirrorName)
	case 3:
		r.compact(mirrorName)
		r.compact(mirrorName)
		r.expire(mirrorName)
	case 4:
		snapshots := tbl.Metadata().Snapshots()
		if parent := tbl.CurrentSnapshot().ParentSnapshotID; parent != nil && len(snapshots) > 1 && tbl.SnapshotByID(*parent) != nil {
			r.rollBack(mirrorName, *parent)
		}
	case 5:
		r.drop(mirrorName)
	case 6:
		r.restart()
	case 7:
		r.beforeCommit(loseReply)
	case 8:
		r.beforeCommit(func(*fakeaws.Call) error {
			r.compact(mirrorName)
			return nil
		})
	case 9:
		r.beforeCommit(func(*fakeaws.Call) error {
			must(mirror.New(r.open("rival"), r.opts).Merge(r.t.Context()))
			return nil
		})
	}
}

// Once the log is trimmed, a late change may be past mending. The mirror may then differ only as its bad rows say.
func TestWithATrimmedLogNothingIsWrongInSilence(t *testing.T) {
	for seed := range uint64(*seeds / 3) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 99))
			s := &source{Rand: random, dialect: dialect(1 + seed%2), rows: map[[2]int]map[string]any{}}
			s.load(0)
			loaded := len(s.sent)
			for range 10 + random.IntN(40) {
				s.step()
			}
			r := newRig(t, overriding(mirror.Override{PartialImages: s.dialect == partialImages}))
			r.merge(s.sent[:loaded]...)
			r.trim()
			reach := []int{0, 3, 6, 12}[random.IntN(4)]
			var trace []string
			rest := s.sent[loaded:]
			if reach > 0 {
				rest = disorder(random, rest, reach)
			}
			for len(rest) > 0 {
				size := min(1+random.IntN(10), len(rest))
				if reach == 0 && size < len(rest) && rest[size].Version == rest[size-1].Version {
					size++ // both halves of a move
				}
				if random.IntN(10) == 0 {
					r.trim()
					trace = append(trace, "trim")
				}
				r.send(rest[:size]...)
				for _, c := range rest[:size] {
					trace = append(trace, fmt.Sprintf("  %s %s %s %s %s", c.Version, c.Op, c.Row, c.Before, c.Unchanged))
				}
				rest = rest[size:]
				switch random.IntN(12) {
				case 0:
					r.send(at(0, change.Define, "", keyed(`["region","id"]`), typed(`{"qty":"string"}`), func(c *change.Change) { c.Sent = epoch.Add(time.Hour) }))
					trace = append(trace, "retype")
				case 1:
					r.compact(logName)
					trace = append(trace, "compact")
				case 2:
					r.restart()
				case 3:
					if reach > 0 {
						r.compact(logName)
						r.expire(logName)
						trace = append(trace, "expire")
					}
				}
				r.merge()
				trace = append(trace, fmt.Sprint("merge ", len(r.rejected)))
			}
			var want []string
			for _, row := range s.rows {
				want = append(want, show(row))
			}
			slices.Sort(want)
			got := r.rows(mirrorName)
			// With no change too late, only nulls may differ.
			isSound := len(got) == len(want)
			for _, row := range got {
				isSound = isSound && slices.ContainsFunc(want, func(whole string) bool {
					return !slices.ContainsFunc(strings.Fields(row), func(cell string) bool { return !slices.Contains(strings.Fields(whole), cell) })
				})
			}
			isSound = isSound || slices.ContainsFunc(r.rejected, func(bad mirror.Rejection) bool { return bad.Failure.Cause == "too_late" })
			if !isSound || !slices.Equal(got, want) && len(r.rejected) == 0 || reach == 0 && len(r.rejected) > 0 {
				t.Errorf("reach %d, %d bad rows\ngot  %q\nwant %q\n%s", reach, len(r.rejected), got, want, strings.Join(trace, "\n"))
			}
		})
	}
}
