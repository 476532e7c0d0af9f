package iceberg

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go/table"

	"s3-loader/internal/format"
	"s3-loader/internal/route"
	"s3-loader/internal/stream"
	"s3-loader/internal/typed"
	"s3-loader/sink/iceberg/ledger"
)

// Evidence is what one version of a table's metadata shows of a stream's records. Its sets are by shard.
type Evidence struct {
	// Given is what the table has been given, under any rule. Doubtful is the part of it that is in doubt.
	Given, Doubtful map[string]stream.Set
	// DoubtCauses say why the table waits for an answer from the operator, if it does.
	DoubtCauses []string
	// Lost is what rollbacks took away and nothing has put back, as far as the metadata still shows.
	Lost map[string]stream.Set
	// LastCommit is the load_tstamp of the last commit by a loader, or zero.
	LastCommit time.Time
	// History is the current snapshot and those of its ancestors that have not expired, the oldest first.
	History []Snapshot

	sink  *Sink
	table *table.Table
}

// Snapshot is what a snapshot's summary says.
type Snapshot struct {
	Time time.Time
	// Stamp is the load_tstamp of the rows that a loader added. It is zero in any other snapshot.
	Stamp time.Time
	// Rows is how many it added, less those that it removed.
	Rows int64
	// ChangesRows is false if it only rewrote files.
	ChangesRows bool
	// Records are those of the stream that it was the first to add to the positions.
	Records map[string]stream.Set
}

// Evidence returns nil if the table is absent. It changes nothing.
func (s *Sink) Evidence(ctx context.Context, source stream.Identity) (found *Evidence, err error) {
	err = s.lookAt(ctx, source, func(now *state) { found = s.evidenceIn(now, source) })
	return found, err
}

func (s *Sink) evidenceIn(now *state, source stream.Identity) *Evidence {
	account := now.ledger
	byShard := func(keys []ledger.Key, records func(ledger.Key) stream.Set) map[string]stream.Set {
		shards := map[string]stream.Set{}
		for _, key := range keys {
			if set := records(key); len(set) > 0 && isShareOf(account.Source(key), source) && !account.IsReservation(key) {
				shards[key.Shard()] = shards[key.Shard()].Plus(set...)
			}
		}
		return shards
	}
	beforeAudit := ledger.Read(now.table.Properties())
	e := &Evidence{
		Given:       account.Given(source),
		Doubtful:    byShard(account.Keys(), account.Doubtful),
		Lost:        byShard(beforeAudit.Keys(), beforeAudit.Loaded),
		DoubtCauses: account.Causes(), sink: s, table: now.table,
	}
	for _, one := range sharesIn(now.table, format.Purpose(s.opts.Shape)) {
		for shard, set := range account.Given(one.of(source)) {
			e.Given[shard] = e.Given[shard].Plus(set...)
		}
	}
	if last := ledger.LastCommit(now.table.Properties()); last != nil {
		e.LastCommit = last.Stamp
	}

	lineage := now.history.Lineage()
	earlier := map[string]stream.Set{}
	inOrder := func(a, b table.Snapshot) int { return cmp.Compare(a.SequenceNumber, b.SequenceNumber) }
	for _, snapshot := range slices.SortedFunc(slices.Values(now.table.Metadata().Snapshots()), inOrder) {
		summary := cmp.Or(snapshot.Summary, &table.Summary{})
		added := ledger.AddedIn(summary.Properties)
		records := byShard(slices.Collect(maps.Keys(added)), func(key ledger.Key) stream.Set { return added[key] })
		if !lineage[snapshot.SnapshotID] {
			for shard, set := range records {
				e.Lost[shard] = e.Lost[shard].Plus(set...)
			}
			continue
		}
		// The first commit under a new appName lists all that the table has.
		for shard, set := range records {
			records[shard] = set.Minus(earlier[shard])
			earlier[shard] = earlier[shard].Plus(set...)
		}
		stamp, _ := ledger.StampIn(summary.Properties)
		e.History = append(e.History, Snapshot{
			Time: time.UnixMilli(snapshot.TimestampMs), Stamp: stamp, Records: records, ChangesRows: summary.Operation != table.OpReplace,
			Rows: int64(summary.Properties.GetInt("added-records", 0) - summary.Properties.GetInt("deleted-records", 0)),
		})
	}
	for shard, set := range e.Lost {
		e.Lost[shard] = set.Minus(e.Given[shard])
	}
	return e
}

// isShareOf reports whether the ledger's name for some records is that of a stream, or of a share of it.
func isShareOf(name, source stream.Identity) bool {
	arn, _, _ := strings.Cut(name.ARN, " ")
	return arn == source.ARN && name.Created.UnixMilli() == source.Created.UnixMilli()
}

// SkipsGap reports whether the operator has said that the table is to do without a gap whose first record arrived at that time.
func (e *Evidence) SkipsGap(arrival time.Time) bool {
	verdict, _ := ledger.Read(e.table.Properties()).JudgeGap(arrival, e.sink.opts.Now(), true)
	return verdict == ledger.Keep
}

// unlisted stands for the name of a table that the rule would make.
const unlisted = "(a table that is yet to be made)"

// WouldGoTo is Table for a caller that stores nothing. It lists no table, and creates none.
func (r *Router) WouldGoTo(ctx context.Context, key route.Key) (string, error) {
	r.mu.RLock()
	listKnown := r.listKnown
	r.mu.RUnlock()
	// Without the list, a record is still judged by its own schema.
	if !listKnown && r.ReadList(ctx) != nil && ctx.Err() != nil {
		return "", ctx.Err()
	}
	name, err := r.knownTable(key)
	if err == nil || errors.Is(err, typed.ErrUnresolved) {
		return name, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if m := r.byKey[key]; m != nil {
		return m.name, nil
	}
	if r.byName[unlisted] == nil {
		r.byName[unlisted] = &member{Sink: r.prototype}
	}
	return unlisted, nil
}
