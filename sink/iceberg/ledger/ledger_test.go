package ledger_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	"s3-loader/internal/stream"
	"s3-loader/sink/iceberg/ledger"
)

const records = 30

var (
	start  = time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)
	source = stream.Identity{ARN: "arn:aws:kinesis:us-east-1:123456789012:stream/enriched", Created: start}
	shard  = ledger.KeyOf("app", source, "a")
)

// at numbers user records three to an aggregate, across a change in the sequence number's length.
func at(n int) stream.Position {
	return stream.Position{Sequence: strconv.Itoa(95 + n/3), Sub: int64(n%3 - 1)}
}

func between(after, last int) stream.Set {
	return stream.Set{}.Plus(stream.Interval{After: at(after), Last: at(last)})
}

func drawSet(t *rapid.T) (set stream.Set, members [records + 1]bool) {
	for range rapid.IntRange(0, 5).Draw(t, "intervals") {
		after, last := rapid.IntRange(0, records).Draw(t, "after"), rapid.IntRange(0, records).Draw(t, "last")
		set = set.Plus(between(after, last)...)
		for n := after + 1; n <= last; n++ {
			members[n] = true
		}
	}
	return set, members
}

func TestSetsAgreeWithTheirMembers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, inA := drawSet(t)
		b, inB := drawSet(t)
		plus, minus, within := a.Plus(b...), a.Minus(b), a.Within(b)
		for n := range records + 1 {
			got := [4]bool{a.Contains(at(n)), plus.Contains(at(n)), minus.Contains(at(n)), within.Contains(at(n))}
			if want := [4]bool{inA[n], inA[n] || inB[n], inA[n] && !inB[n], inA[n] && inB[n]}; got != want {
				t.Fatalf("record %d of %v and %v: got %v, want %v", n, a, b, got, want)
			}
		}
		if !slices.Equal(minus.Plus(within...), a) {
			t.Fatalf("%v and %v do not join up to %v", minus, within, a)
		}
	})
}

// model is a table whose snapshots each hold some records, under the load_tstamp of their commit.
type model struct {
	properties map[string]string
	history    ledger.History
	rows       map[int64]map[int]time.Time
	last       int64
	// terse leaves out the copy of all positions, as format 1 does, and as a table with many shards does.
	terse bool
}

func newModel() *model {
	return &model{properties: map[string]string{}, history: ledger.History{Snapshots: map[int64]ledger.Snapshot{}}, rows: map[int64]map[int]time.Time{}}
}

func (m *model) live() map[int]time.Time {
	if m.history.Current == nil {
		return map[int]time.Time{}
	}
	return maps.Clone(m.rows[*m.history.Current])
}

func (m *model) snapshot(rows map[int]time.Time, summary map[string]string) {
	m.last++
	m.history.Snapshots[m.last] = ledger.Snapshot{Parent: m.history.Current, Sequence: m.last, Summary: summary}
	m.rows[m.last], m.history.Current = rows, new(m.last)
}

func (m *model) audited() *ledger.Ledger {
	account := ledger.Read(m.properties)
	rollback, _ := account.Audit(m.history, func(stamp time.Time) (bool, error) {
		return slices.ContainsFunc(slices.Collect(maps.Values(m.live())), stamp.Equal), nil
	})
	if rollback != nil {
		account.Undo(rollback)
	}
	return account
}

func (m *model) commit(account *ledger.Ledger, stretches ledger.Stretches, rows map[int]time.Time, stamp time.Time) {
	summary := account.Add(stretches, stamp)
	if m.terse {
		delete(summary, "s3-loader.positions")
	}
	m.snapshot(rows, summary)
	set, remove := account.Changes(ledger.Commit{Snapshot: m.last, Sequence: m.last, Stamp: stamp})
	maps.Copy(m.properties, set)
	for _, name := range remove {
		delete(m.properties, name)
	}
}

func (m *model) load(after, last int) {
	account, rows, stamp := m.audited(), m.live(), start.Add(time.Duration(m.last)*time.Second)
	if len(between(after, last).Within(account.Doubtful(shard))) > 0 {
		return
	}
	fresh := false
	for n := after + 1; n <= last; n++ {
		if !account.Loaded(shard).Contains(at(n)) {
			rows[n], fresh = stamp, true
		}
	}
	if fresh {
		m.commit(account, ledger.Stretches{shard: between(after, last)}, rows, stamp)
	}
}

func (m *model) expire(id int64, clearParents bool) {
	delete(m.history.Snapshots, id)
	for child, snapshot := range m.history.Snapshots {
		if clearParents && snapshot.Parent != nil && *snapshot.Parent == id {
			snapshot.Parent = nil
			m.history.Snapshots[child] = snapshot
		}
	}
}

// The account never claims a record that the table lacks, and a record that it has is claimed or in doubt.
func TestTheAccountAgreesWithTheTable(t *testing.T) {
	doubts := 0
	for seed := range uint64(240) {
		random, m := rand.New(rand.NewPCG(seed, 0)), newModel()
		rollsBack, expires, jumps := seed%4 != 0, seed%4 >= 2 || seed%4 == 0, seed%4 == 1
		m.terse = seed%3 == 0
		m.load(0, 1)
		for step := range 25 {
			ids := slices.Sorted(maps.Keys(m.history.Snapshots))
			switch id := ids[random.IntN(len(ids))]; random.IntN(5) {
			case 0:
				m.snapshot(m.live(), nil)
			case 1:
				if rollsBack && (jumps || m.history.Lineage()[id]) {
					m.history.Current = &id
				}
			case 2:
				if expires && id != *m.history.Current {
					m.expire(id, seed%8 < 4)
				}
			default:
				after := random.IntN(records)
				m.load(after, after+1+random.IntN(4))
			}
			account, live := m.audited(), m.live()
			loaded, doubtful := account.Loaded(shard), account.Doubtful(shard)
			if len(doubtful) > 0 && (!rollsBack || !expires) {
				t.Fatalf("seed %d, step %d: %v is in doubt without cause", seed, step, doubtful)
			}
			doubts += len(doubtful)
			for n := range records + 5 {
				if _, has := live[n]; loaded.Contains(at(n)) != has && !doubtful.Contains(at(n)) {
					t.Fatalf("seed %d, step %d: record %d is in the table: %v, but the account is %v", seed, step, n, has, loaded)
				}
			}
		}
	}
	if doubts == 0 {
		t.Error("no seed met a doubt")
	}
}

func TestAFailedLookAtTheDataDecidesNothing(t *testing.T) {
	m := newModel()
	m.load(0, 3)
	m.snapshot(m.live(), nil)
	m.expire(1, true)
	failure := errors.New("unreadable")
	if _, err := ledger.Read(m.properties).Audit(m.history, func(time.Time) (bool, error) { return false, failure }); !errors.Is(err, failure) {
		t.Errorf("got %v", err)
	}
}

func TestADamagedLastCommitForgetsNothing(t *testing.T) {
	for _, damage := range []string{"", "null", "{"} {
		for _, expired := range []bool{false, true} {
			m := newModel()
			m.load(0, 3)
			if expired {
				m.snapshot(m.live(), nil)
				m.expire(1, true)
			}
			m.properties["s3-loader.last-commit"] = damage
			account := m.audited()
			got := account.Loaded(shard)
			if expired {
				got = account.Doubtful(shard)
			}
			if !slices.Equal(got, between(0, 3)) {
				t.Errorf("%q, expired %t: loaded %v, in doubt %v", damage, expired, account.Loaded(shard), account.Doubtful(shard))
			}
		}
	}
}

func TestACommitOfAnyNumberOfShardsCanBeRolledBack(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	manyShards := func(count int, step int) ledger.Stretches {
		stretches := ledger.Stretches{}
		for n := range count {
			sequence := func(digit int) stream.Position {
				return stream.Position{Sequence: fmt.Sprintf("49590338271490256%07d%d%015d%016d", n, digit, random.Int64N(1e15), random.Int64N(1e16))}
			}
			stretches[ledger.KeyOf("app", source, fmt.Sprintf("shardId-%012d", n))] = stream.Set{{After: sequence(step), Last: sequence(step + 1)}}
		}
		return stretches
	}
	for _, shards := range []int{100, 7000} {
		m, kept := newModel(), manyShards(shards, 1)
		m.commit(m.audited(), kept, m.live(), start)
		m.commit(m.audited(), manyShards(shards, 3), m.live(), start.Add(time.Hour))
		m.history.Current = new(int64(1))
		account := m.audited()
		for key, want := range kept {
			if got := account.Loaded(key); !slices.Equal(got, want) || len(account.Causes()) > 0 {
				t.Fatalf("of %d shards, %s has %v, want %v; doubts: %v", shards, key, got, want, account.Causes())
			}
		}
	}
}

func TestARangeIsPackedOnlyOnceItsRecordsHaveExpired(t *testing.T) {
	m := newModel()
	for n := 0; n < 300; n += 3 {
		m.load(n, n+1)
	}
	account := m.audited()
	if loaded := account.Loaded(shard); len(loaded) != 100 || !account.Fragmented(shard) {
		t.Fatalf("kept %d ranges of 100", len(loaded))
	}
	account.Trim(shard, "")
	account.Trim(shard, at(31).Sequence)
	if loaded := account.Loaded(shard); len(loaded) != 90 || !loaded.Contains(at(31)) {
		t.Errorf("kept %d ranges, from %v", len(loaded), loaded[0])
	}
}

func TestPackedRangesStillCountForTheArchiveUntilARollbackTakesThem(t *testing.T) {
	for _, terse := range []bool{false, true} {
		m := newModel()
		m.terse = terse
		m.load(0, 3)
		m.load(6, 9)
		for _, n := range []int{12, 18} {
			account := m.audited()
			account.Use("app", source)
			account.Trim(shard, at(n).Sequence)
			m.commit(account, ledger.Stretches{shard: between(n, n+1)}, m.live(), start.Add(time.Duration(n)*time.Minute))
		}
		all := slices.Concat(between(0, 3), between(6, 9), between(12, 13), between(18, 19))
		for snapshot := int64(4); snapshot > 0; snapshot-- {
			m.history.Current = &snapshot
			account := m.audited()
			if got := account.Holding(source, "a").Whole; !slices.Equal(got, all[:snapshot]) {
				t.Errorf("at snapshot %d the table has %v, want %v", snapshot, got, all[:snapshot])
			}
			if loaded := account.Loaded(shard); snapshot == 4 && len(loaded) != 1 {
				t.Errorf("the positions are %v", loaded)
			}
		}
	}
}

func TestOnlyShardsThatHaveLeftTheStreamArePacked(t *testing.T) {
	account, now := ledger.Read(nil), start.Add(400*24*time.Hour)
	described := stream.Description{Identity: source, Shards: []stream.Shard{{ID: "quiet"}, {ID: "ancient"}}}
	kept := map[ledger.Key]bool{}
	add := func(app string, source stream.Identity, id string, age time.Duration, keep bool) {
		key := ledger.KeyOf(app, source, id)
		account.Use(app, source)
		account.Add(ledger.Stretches{key: between(0, 1)}, now.Add(-age))
		kept[key] = keep
	}
	const months = 300 * 24 * time.Hour
	add("app", source, "quiet", months, true)
	add("app", source, "ancient", 2*months, true)
	add("app", source, "trimmed", months, false)
	add("app", source, "newer than the listing", time.Minute, true)
	add("app", stream.Identity{ARN: source.ARN + "2", Created: start}, "of another stream", months, true)
	add("app", stream.Identity{ARN: source.ARN, Created: start.Add(-time.Hour)}, "quiet", months, false)
	add("app", stream.Identity{ARN: source.ARN, Created: start.Add(time.Hour)}, "quiet", months, true)
	closed := ledger.Stretches{}
	for n := range 1100 {
		described.Shards = append(described.Shards, stream.Shard{ID: strconv.Itoa(n), Closed: true})
		key := ledger.KeyOf("app", source, strconv.Itoa(n))
		closed[key], kept[key] = between(0, 1), true
	}
	account.Add(closed, now.Add(-months))
	account.Thin(described, now)
	for key, want := range kept {
		if got := len(account.Loaded(key)) > 0; got != want {
			t.Errorf("%s kept: %v", key, got)
		}
	}
}
