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

// probe asks whether a stream has the record at which a key of unknown origin ends.
type probe struct {
	key  ledger.Key
	last string
}

// identify makes the account count all that the table has from some shards of a stream, under any appName.
// Format 1 did not note whose keys are whose. Such a key is of this stream if the shard has its very last record.
func (s *Sink) identify(ctx context.Context, account *ledger.Ledger, source stream.Identity, wanted func(shard string) bool) error {
	account.Use(s.opts.App, source)
	if s.opts.Stream == nil {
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

// vet readies the account for a batch from a stream, and fails if any of the batch's records is in doubt.
func (s *Sink) vet(ctx context.Context, batch *batching.Batch, account *ledger.Ledger) error {
	shards := map[stream.Identity]map[string]bool{}
	for _, mark := range batch.Marks {
		source := mark.Lane.Stream()
		if shards[source] == nil {
			shards[source] = map[string]bool{}
		}
		shards[source][mark.Lane.Shard()] = true
	}
	for source, inBatch := range shards {
		if err := s.identify(ctx, account, source, func(shard string) bool { return inBatch[shard] }); err != nil {
			return err
		}
	}
	for _, mark := range batch.Marks {
		if len(stretchOf(mark).Within(account.Doubtful(s.keyOf(mark)))) > 0 {
			return s.doubtAbout("some records of "+mark.Lane.Shard(), account)
		}
	}
	return nil
}

// account enters the batch in the ledger, and returns the summary for its snapshot.
func (s *Sink) account(ctx context.Context, d *delivery, account *ledger.Ledger) map[string]string {
	s.tidy(ctx, d.batch, account)
	stretches := maps.Clone(s.carried)
	for _, mark := range d.batch.Marks {
		key := s.keyOf(mark)
		stretches[key] = stretches[key].Plus(stretchOf(mark)...)
		if s.opts.Shape == BadRows {
			stretches[key] = stretches[key].Plus(account.Loaded(key)...).Span()
		}
	}
	return account.Add(stretches, d.written.stamp)
}

// tidy forgets positions whose records have left the stream. It asks the stream only when the account is large.
func (s *Sink) tidy(ctx context.Context, batch *batching.Batch, account *ledger.Ledger) {
	now := s.opts.Now()
	account.Expire(now)
	fragmented := slices.DeleteFunc(slices.Clone(batch.Marks), func(mark batching.Mark) bool {
		return !account.Fragmented(s.keyOf(mark))
	})
	large := account.Crowded() || len(fragmented) > 0
	if !large || s.opts.Stream == nil || now.Sub(s.tidied) < tidyInterval {
		return
	}
	s.tidied = now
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

// Coverage returns the records of a stream that the table has been given. Those in doubt are among them.
func (s *Sink) Coverage(ctx context.Context, source stream.Identity) (stream.Coverage, error) {
	coverage := stream.Coverage{Shards: map[string]stream.Set{}}
	err := s.inTurn(ctx, func() error {
		now, err := s.inspect(ctx)
		if now == nil {
			return err
		}
		account := now.ledger
		if err := s.identify(ctx, account, source, func(string) bool { return true }); err != nil {
			return err
		}
		coverage.Upgraded = account.Upgraded(s.opts.Now())
		for _, key := range account.Keys() {
			if of := account.Source(key); of.ARN == source.ARN && of.Created.UnixMilli() == source.Created.UnixMilli() {
				coverage.Shards[key.Shard()] = account.Loaded(key).Plus(account.Doubtful(key)...)
			}
		}
		return nil
	})
	return coverage, err
}
