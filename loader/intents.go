package loader

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"
	"go.uber.org/zap"

	"s3-loader/batching"
	"s3-loader/checkpoint"
	"s3-loader/internal/stream"
	"s3-loader/sink"
)

// pathRoles maps each path's part to its name in an intent.
var pathRoles = map[int]string{ObjectsPart: "good", BadPathPart: "bad"}

// Store fulfils streamSource. No object is sent before the leases of its records say where it will be.
//
// A shard's new owner trusts that an object which landed under an intent has all the shard's lines for its folder.
// So whenever a batch loses a lane or an object, what is left of it needs a new intent.
func (l *Loader) Store(ctx context.Context, batch *batching.Batch) (*batching.Batch, error) {
	batch, err := l.prepareUploads(ctx, batch, slices.Concat(stages...))
	if err != nil {
		return nil, err
	}
	for i, parts := range stages {
		for len(parts) > 0 {
			fenced, err := l.storeParts(ctx, batch, parts)
			if err != nil {
				return nil, err
			}
			parts = slices.Collect(maps.Keys(fenced))
			if len(parts) == 0 {
				break
			}
			l.options.Log.Info("a shard's new owner has fenced some objects; storing what is left of them under new keys")
			batch, err = l.prepareUploads(ctx, onlyFenced(batch, fenced), slices.Concat(parts, slices.Concat(stages[i+1:]...)))
			if err != nil {
				return nil, err
			}
		}
	}
	return batch, nil
}

// storeParts stores some parts side by side, and returns those that were fenced. A fence cuts no other upload short.
func (l *Loader) storeParts(ctx context.Context, batch *batching.Batch, parts []int) (map[int]*sink.FencedError, error) {
	var mu sync.Mutex // guards fenced
	fenced := map[int]*sink.FencedError{}
	store := func(destination sink.Destination, ctx context.Context, part *batching.Part) error {
		err := destination.Store(ctx, part)
		if fence, isFenced := errors.AsType[*sink.FencedError](err); isFenced {
			mu.Lock()
			defer mu.Unlock()
			fenced[slices.Index(batch.Parts, part)] = fence
			return nil
		}
		return err
	}
	err := l.options.Plan.inParallel(ctx, parts, store, batch)
	return fenced, err
}

// onlyFenced gives a batch without the objects that landed beside the fenced ones.
func onlyFenced(batch *batching.Batch, fenced map[int]*sink.FencedError) *batching.Batch {
	for part, fence := range fenced {
		batch = batch.WithOnlyObjects(part, fence.Objects)
		for i := range batch.Parts[part].Marks {
			mark := &batch.Parts[part].Marks[i]
			mark.MayRepeat = mark.MayRepeat || fence.MayRepeat
		}
	}
	return batch
}

// prepareUploads gives a new intent to those of the parts that are exactly once, and has the leases note it.
// It returns the batch without the lanes that turn out to be lost.
func (l *Loader) prepareUploads(ctx context.Context, batch *batching.Batch, parts []int) (*batching.Batch, error) {
	paths, err := l.exactlyOncePaths(ctx, batch, parts)
	for err == nil && (len(paths) > 0 || slices.ContainsFunc(batch.Marks, l.mayBeJudgedOtherwise)) {
		intent := &batching.Intent{ID: uuid.New(), Time: time.Now()}
		var lost []batching.Lane
		lost, err = l.writeIntent(ctx, batch, paths, intent)
		if err != nil {
			break
		}
		if len(lost) == 0 {
			for _, part := range paths {
				assignIntent(intent, batch.Parts[part])
			}
			break
		}
		batch, err = l.dropLostShards(batch, lost)
	}
	return batch, err
}

// mayBeJudgedOtherwise reports whether a mark has bad rows whose records the next owner's table may take, with the same settings.
func (l *Loader) mayBeJudgedOtherwise(mark batching.Mark) bool {
	return mark.BadRows > 0 && l.options.Decoding.Judge.AsksRegistry
}

// exactlyOncePaths picks the parts that have objects for a path that is exactly once.
func (l *Loader) exactlyOncePaths(ctx context.Context, batch *batching.Batch, parts []int) (paths []int, _ error) {
	for _, part := range parts {
		path := l.options.Paths[part]
		if path == nil || len(batch.Parts[part].Objects) == 0 {
			continue
		}
		once, err := path.IsExactlyOnce(ctx)
		if err != nil {
			return nil, err
		}
		if once {
			paths = append(paths, part)
		}
	}
	return paths, nil
}

// writeIntent writes an intent to all the batch's leases at once. If any lease is lost, the intent must not be used.
func (l *Loader) writeIntent(ctx context.Context, batch *batching.Batch, paths []int, intent *batching.Intent) (lost []batching.Lane, _ error) {
	intents := l.intentsByShard(batch, paths, intent)
	noted := map[*shard]func(context.Context) error{}
	for s, own := range intents {
		noted[s] = s.Confirm
		if len(own.Paths) > 0 || own.AskedRegistry {
			noted[s] = s.Intend(*own)
		}
	}
	for s, await := range noted {
		if err := await(ctx); errors.Is(err, checkpoint.ErrTaken) {
			lost = append(lost, s)
		} else if err != nil {
			return nil, err
		}
	}
	if len(lost) > 0 {
		for s := range intents {
			s.Withdraw(intent.ID)
		}
	}
	return lost, nil
}

// intentsByShard gives the intent as each lease notes it. Each names only the paths that its shard has lines for.
func (l *Loader) intentsByShard(batch *batching.Batch, paths []int, intent *batching.Intent) map[*shard]*checkpoint.Intent {
	hasItems := map[int][]bool{}
	for _, part := range paths {
		hasItems[part] = batch.Parts[part].HasItemsOf()
	}
	intents := map[*shard]*checkpoint.Intent{}
	for i, mark := range batch.Marks {
		s, leased := mark.Lane.(*shard)
		if !leased {
			continue
		}
		if intents[s] == nil {
			intents[s] = &checkpoint.Intent{
				ID: intent.ID, Time: intent.Time.Unix(), Records: stream.Interval{After: mark.After}, Paths: map[string]string{},
			}
		}
		own := intents[s]
		own.Records.Last = mark.Position
		own.OverLimit = own.OverLimit.Through(mark.OverLimit)
		own.RejectedNonObject = own.RejectedNonObject || mark.RejectedNonObject
		own.AskedRegistry = own.AskedRegistry || l.mayBeJudgedOtherwise(mark)
		for _, part := range paths {
			if hasItems[part][i] {
				own.Paths[pathRoles[part]] = l.options.Paths[part].Fingerprint()
			}
		}
	}
	return intents
}

// assignIntent has a part stored under the keys of an intent that its leases have noted.
func assignIntent(intent *batching.Intent, part *batching.Part) {
	part.Intent = intent
	for i := range part.Marks {
		mark := &part.Marks[i]
		mark.OnceUnder = 0
		if s, leased := mark.Lane.(*shard); leased && !mark.MayRepeat {
			mark.OnceUnder = s.OnceUnder()
		}
	}
}

func (l *Loader) dropLostShards(batch *batching.Batch, lost []batching.Lane) (*batching.Batch, error) {
	l.options.Log.Info("leaving the buffered records of lost leases to their new owners", zap.Int("shards", len(lost)))
	return batch.WithoutLanes(lost)
}
