package iceberg

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"s3-loader/batching"
	"s3-loader/internal/stream"
	"s3-loader/sink/iceberg/ledger"
)

const (
	// tidyInterval spaces out the questions to the stream about what has expired.
	tidyInterval = time.Hour
	// tidyAllowance is how long those questions may delay a commit.
	tidyAllowance = 5 * time.Second
)

// positionStore keeps the positions that say which records a table has been given.
// A stream's are in the table's ledger, and those of files are in a list beside the table.
type positionStore interface {
	// begin comes first in each Store.
	begin(ctx context.Context, part *batching.Part) error
	// covered returns the part of each mark's range in which the table has the given share of the records.
	// It fails if any of the rest is in doubt.
	covered(ctx context.Context, given share, part *batching.Part, now *state) ([]stream.Set, error)
	// advance follows covered, and returns what the commit of a delivery adds to the ledger.
	advance(ctx context.Context, d *delivery, now *state) (ledger.Stretches, error)
	// mustCommit follows covered. It reports whether a delivery needs a commit even if the table has all its rows.
	mustCommit() bool
	// A delivery ends in committed, or else in passOver.
	committed()
	passOver(d *delivery)
}

func rangeOf(mark batching.Mark) stream.Set {
	return stream.Set{}.Plus(stream.Interval{After: mark.After, Last: mark.Position})
}

// emptyBefore is the range just before a mark that gave the table no rows. An earlier owner may have stopped before a commit could note it.
// One of a rule's tables takes no such range, since it may not have been open when those records were refused.
func (s *Sink) emptyBefore(mark batching.Mark) stream.Set {
	if mark.Previous.IsZero() || !s.share.isAll() {
		return nil
	}
	return stream.Set{}.Plus(stream.Interval{After: mark.Previous, Last: mark.After})
}

func (s *Sink) keyOf(mark batching.Mark) ledger.Key { return s.keyFor(s.share, mark) }

func (s *Sink) keyFor(given share, mark batching.Mark) ledger.Key {
	return ledger.KeyOf(s.opts.App, given.of(mark.Lane.Stream()), mark.Lane.Shard())
}

// shardSpans keeps a stream's positions in the ledger. By itself it keeps one span for each shard, from the first range
// that it was given to the last. That suits a bad table, whose positions only say where to look for copies.
type shardSpans struct {
	sink *Sink
	// tidied is when the stream was last asked what has expired.
	tidied time.Time
}

func (p *shardSpans) begin(context.Context, *batching.Part) error { return nil }

func (p *shardSpans) covered(ctx context.Context, given share, part *batching.Part, now *state) ([]stream.Set, error) {
	marks := part.Marks
	shards := map[stream.Identity]map[string]bool{}
	for _, mark := range marks {
		source := mark.Lane.Stream()
		if shards[source] == nil {
			shards[source] = map[string]bool{}
		}
		shards[source][mark.Lane.Shard()] = true
	}
	for source, inBatch := range shards {
		if err := p.sink.identify(ctx, now.ledger, given, source, func(shard string) bool { return inBatch[shard] }); err != nil {
			return nil, err
		}
	}
	covered := make([]stream.Set, len(marks))
	for i, mark := range marks {
		key := p.sink.keyFor(given, mark)
		if len(rangeOf(mark).Within(now.ledger.Doubtful(key))) > 0 {
			return nil, p.sink.doubtAbout("some records of "+mark.Lane.Shard(), now.ledger)
		}
		if err := p.sink.checkNotReserved(now.ledger, key, rangeOf(mark)); err != nil {
			return nil, err
		}
		covered[i] = rangeOf(mark).Within(now.ledger.Loaded(key))
	}
	return covered, nil
}

func (p *shardSpans) advance(ctx context.Context, d *delivery, now *state) (ledger.Stretches, error) {
	p.tidy(ctx, d.part.Marks, now.ledger)
	added := ledger.Stretches{}
	for _, mark := range d.part.Marks {
		key := p.sink.keyOf(mark)
		added[key] = added[key].Plus(rangeOf(mark)...).Plus(now.ledger.Loaded(key)...).Span()
	}
	return added, nil
}

func (p *shardSpans) mustCommit() bool { return false }

func (p *shardSpans) committed() {}

func (p *shardSpans) passOver(*delivery) {}

// exactShardRanges keeps just the ranges that a good table was given, with those that gave it no rows.
type exactShardRanges struct {
	*shardSpans
	// passed waits for the next commit, since a commit without a snapshot would not be fenced.
	passed   ledger.Stretches
	refusals refusalNotes
}

func (p *exactShardRanges) advance(ctx context.Context, d *delivery, now *state) (ledger.Stretches, error) {
	p.tidy(ctx, d.part.Marks, now.ledger)
	added := p.passedIn(now.ledger)
	p.noteRefusals(d, now.ledger)
	for _, mark := range d.part.Marks {
		key := p.sink.keyOf(mark)
		added[key] = added[key].Plus(rangeOf(mark)...).Plus(openToStream(now.ledger, key, p.sink.emptyBefore(mark))...)
		if lane, isOfFleet := mark.Lane.(fleetLane); isOfFleet {
			now.ledger.NoteJoined(key, lane.TableJoined())
		}
	}
	return added, nil
}

// fleetLane is a lane that knows when the first worker with the table started.
type fleetLane interface{ TableJoined() time.Time }

// passedIn is what the ranges that gave no rows add to a ledger.
func (p *exactShardRanges) passedIn(account *ledger.Ledger) ledger.Stretches {
	added := ledger.Stretches{}
	for key, passed := range p.passed {
		if fresh := openToStream(account, key, passed).Minus(account.Loaded(key)); len(fresh) > 0 {
			added[key] = fresh
		}
	}
	return added
}

// openToStream is for ranges that gave no rows. What is in doubt stays so, and what a load has reserved is left to that:
// with other settings, it may find rows there.
func openToStream(account *ledger.Ledger, key ledger.Key, ranges stream.Set) stream.Set {
	if len(ranges) == 0 {
		return nil
	}
	return ranges.Minus(account.Doubtful(key)).Minus(account.Unfinished(key))
}

func (p *exactShardRanges) committed() {
	clear(p.passed)
	p.refusals.committed()
}

// passOver leaves out what the table had already under any rule, since a rollback could yet undo that.
func (p *exactShardRanges) passOver(d *delivery) {
	p.addRefusals(p.refusals.passed, d)
	for i, rest := range d.uncovered() {
		for _, covered := range d.inTable.coveredByOthers {
			rest = rest.Minus(covered[i])
		}
		rest = rest.Plus(p.sink.emptyBefore(d.part.Marks[i])...)
		if len(rest) > 0 {
			key := p.sink.keyOf(d.part.Marks[i])
			p.passed[key] = p.passed[key].Plus(rest...)
		}
	}
}

// tidy packs away positions whose records have left the stream. It asks the stream only when the account is large.
func (p *shardSpans) tidy(ctx context.Context, marks []batching.Mark, account *ledger.Ledger) {
	s := p.sink
	now := s.opts.Now()
	fragmented := slices.DeleteFunc(slices.Clone(marks), func(mark batching.Mark) bool {
		return !account.Fragmented(s.keyOf(mark))
	})
	large := account.Crowded() || len(fragmented) > 0
	if !large || s.opts.Stream == nil || now.Sub(p.tidied) < tidyInterval {
		return
	}
	p.tidied = now
	ctx, cancel := context.WithTimeout(ctx, tidyAllowance)
	defer cancel()
	if err := s.forgetExpired(ctx, account, fragmented); err != nil {
		s.opts.Log.Warn("keeping the positions of expired records for now", zap.Error(err))
	}
}

func (s *Sink) forgetExpired(ctx context.Context, account *ledger.Ledger, fragmented []batching.Mark) error {
	if account.Crowded() {
		described, err := s.opts.Stream.Describe(ctx)
		if err != nil {
			return err
		}
		described.Identity = s.share.of(described.Identity)
		account.Thin(described, s.opts.Now())
	}
	for _, mark := range fragmented {
		key := s.keyOf(mark)
		loaded := account.Loaded(key)
		if len(loaded) == 0 {
			continue
		}
		// The first range ends at a record. If a later one comes first, that is the shard's oldest.
		first, err := s.opts.Stream.FirstFrom(ctx, mark.Lane.Shard(), loaded[0].Last.Sequence)
		if err != nil {
			return err
		}
		account.Trim(key, first)
	}
	return nil
}

// probe asks whether a stream has the record at which a key of unknown origin ends.
type probe struct {
	key  ledger.Key
	last string
}

// identify makes the account count all that the table has from some shards of a stream, under any appName.
// Format 1 did not note whose keys are whose. Such a key is of this stream if the shard has its very last record.
func (s *Sink) identify(ctx context.Context, account *ledger.Ledger, given share, source stream.Identity, wanted func(shard string) bool) error {
	account.Use(s.opts.App, given.of(source))
	if s.opts.Stream == nil || !given.isAll() {
		return nil
	}
	strangers := account.Strangers(source)
	// What is known comes first, since one key vouches for all with its hash.
	for _, stranger := range strangers {
		if s.probed[probe{stranger.Key, stranger.Last.Sequence}] {
			account.Adopt(stranger.Key, source)
		}
	}
	for _, stranger := range strangers {
		key := stranger.Key
		question := probe{key, stranger.Last.Sequence}
		_, asked := s.probed[question]
		// Each hash is tried at least once, so that format 1 finds new shards under its own name too.
		worthAsking := stranger.Newest || wanted(key.Shard())
		if asked || !worthAsking || account.Source(key).ARN != "" {
			continue
		}
		var first string
		err := s.within(ctx, catalogAllowance, func(ctx context.Context) (err error) {
			first, err = s.opts.Stream.FirstFrom(ctx, key.Shard(), question.last)
			return err
		})
		if err != nil {
			return fmt.Errorf("find out which stream the positions of table %s are of: %w", s.name, err)
		}
		maps.DeleteFunc(s.probed, func(earlier probe, _ bool) bool { return earlier.key == key })
		s.probed[question] = first == question.last
		if s.probed[question] {
			account.Adopt(key, source)
		}
	}
	return nil
}

// Coverage returns the records of a stream that the table has been given. Those in doubt are among them.
func (s *Sink) Coverage(ctx context.Context, source stream.Identity) (stream.Coverage, error) {
	coverage := stream.Coverage{Shards: map[string]stream.Set{}}
	err := s.lookAt(ctx, source, func(now *state) { coverage = s.coverageIn(now.ledger, source) })
	return coverage, err
}

func (s *Sink) coverageIn(account *ledger.Ledger, source stream.Identity) stream.Coverage {
	own := s.share.of(source)
	return stream.Coverage{
		Shards: account.Given(own), Reserved: account.ReservedOf(own), Upgraded: account.Upgraded(s.opts.Now()), Joined: account.Joined(own),
	}
}

// lookAt shows the table to look, once it is known which of its positions are the stream's. An absent table is not shown.
func (s *Sink) lookAt(ctx context.Context, source stream.Identity, look func(*state)) error {
	return s.inTurn(ctx, func() error {
		now, err := s.inspect(ctx)
		if now == nil {
			return err
		}
		if err := s.identify(ctx, now.ledger, s.share, source, func(string) bool { return true }); err != nil {
			return err
		}
		look(now)
		return nil
	})
}
