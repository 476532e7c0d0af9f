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
	m.snapshot(rows, account.Add(stretches, stamp))
	set, remove := account.Changes(ledger.Commit{Snapshot: m.last, Sequence: m.last, Stamp: stamp})
	maps.Copy(m.properties, set)
	for _, name := range remove {
		delete(m.properties, name)
	}
}

func (m *model) load(after, last int) {
	account, rows, stamp := m.audited(), m.live(), start.Add(time.Duration(m.last)*time.Second)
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

// The account never claims a record that the table lacks. It also claims every record that the table
// has, unless the table was moved to a snapshot outside its lineage, or rolled back as well as expired.
func TestTheAccountAgreesWithTheTable(t *testing.T) {
	for seed := range uint64(120) {
		random, m := rand.New(rand.NewPCG(seed, 0)), newModel()
		rollsBack, expires, jumps := seed%3 != 0, seed%3 != 1, seed%3 == 2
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
					m.expire(id, seed%2 == 0)
				}
			default:
				after := random.IntN(records)
				m.load(after, after+1+random.IntN(4))
			}
			loaded, live := m.audited().Loaded(shard), m.live()
			for n := range records + 5 {
				if _, has := live[n]; loaded.Contains(at(n)) != has && (!has || !jumps) {
					t.Fatalf("seed %d, step %d: record %d is in the table: %v, but the account is %v", seed, step, n, has, loaded)
				}
			}
		}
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

func TestWhatCannotBeReadIsForgotten(t *testing.T) {
	for _, damage := range []string{"", "null", `{"loaded":[["1.x","9"]]}`} {
		for _, name := range []string{"s3-loader.last-commit", "s3-loader.position." + string(shard)} {
			m := newModel()
			m.load(0, 3)
			if m.properties[name] = damage; len(m.properties) != 2 || len(m.audited().Loaded(shard)) > 0 {
				t.Errorf("%v still gives %v", m.properties, m.audited().Loaded(shard))
			}
		}
	}
}

func TestASnapshotsSummaryIsBounded(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for shards, exact := range map[int]bool{100: true, 1000: false} {
		m, stretches := newModel(), ledger.Stretches{}
		for n := range shards {
			head := fmt.Sprintf("49590338271490256%07d", random.IntN(1e7))
			stretches[ledger.KeyOf("app", source, fmt.Sprintf("shardId-%012d", n))] = stream.Set{{
				After: stream.Position{Sequence: fmt.Sprintf("%s1%015d%016d", head, random.Int64N(1e15), random.Int64N(1e16))},
				Last:  stream.Position{Sequence: fmt.Sprintf("%s2%015d%016d", head, random.Int64N(1e15), random.Int64N(1e16))},
			}}
		}
		m.load(0, 3)
		m.commit(m.audited(), stretches, m.live(), start.Add(time.Hour))
		m.history.Current = new(int64(1))
		account := m.audited()
		if size := len(fmt.Sprint(m.history.Snapshots[2].Summary)); size > 9000 || len(account.Loaded(shard)) > 0 != exact {
			t.Errorf("%d shards take %d bytes, and a rollback leaves %v", shards, size, account.Loaded(shard))
		}
		for key := range stretches {
			if len(account.Loaded(key)) > 0 {
				t.Fatalf("%s outlived the rollback", key)
			}
		}
	}
}

func TestTheEarliestIntervalsGoButNeverTheOneJustAdded(t *testing.T) {
	m := newModel()
	for n := 10; n < 200; n += 2 {
		m.load(n, n+1)
	}
	m.load(0, 1)
	if loaded := m.audited().Loaded(shard); len(loaded) != 32 || !loaded.Contains(at(1)) || !loaded.Contains(at(199)) {
		t.Errorf("kept %v", loaded)
	}
}

func TestOnlyFinishedShardsAreForgotten(t *testing.T) {
	account, now := ledger.Read(nil), start.Add(400*24*time.Hour)
	described := stream.Description{Identity: source, Shards: []stream.Shard{{ID: "quiet"}, {ID: "ancient"}}}
	kept := map[ledger.Key]bool{}
	add := func(app string, source stream.Identity, id string, age time.Duration, keep bool) {
		key := ledger.KeyOf(app, source, id)
		account.Add(ledger.Stretches{key: between(0, 1)}, now.Add(-age))
		kept[key] = keep
	}
	const months = 300 * 24 * time.Hour
	add("app", source, "quiet", months, true)
	add("app", source, "ancient", 2*months, false)
	add("app", source, "trimmed", months, false)
	add("app", source, "newer than the listing", time.Minute, true)
	add("other", source, "trimmed", months, true)
	add("app", stream.Identity{ARN: source.ARN, Created: start.Add(-time.Hour)}, "quiet", months, false)
	add("app", stream.Identity{ARN: source.ARN, Created: start.Add(time.Hour)}, "quiet", months, true)
	for n := range 1100 {
		described.Shards = append(described.Shards, stream.Shard{ID: strconv.Itoa(n), Closed: true})
		add("app", source, strconv.Itoa(n), time.Duration(48+n)*time.Hour, n < 996)
	}
	account.Expire(now)
	account.Thin("app", described, now)
	for key, want := range kept {
		if got := len(account.Loaded(key)) > 0; got != want {
			t.Errorf("%s kept: %v", key, got)
		}
	}
}
