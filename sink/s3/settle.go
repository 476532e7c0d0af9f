package s3

import (
	"bufio"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/klauspost/compress/gzip"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"s3-loader/batching"
	"s3-loader/internal/badrow"
	"s3-loader/sink"
)

// shareFor is how long the shards that a worker takes over share what they find out about one intent.
const shareFor = time.Minute

// intentState is what the worker knows of one intent's objects.
type intentState struct {
	intent batching.Intent
	// objects has an *objectState for each group.
	objects sync.Map
}

// objectState is what became of one object. Once it is done, it does not change.
type objectState struct {
	lock    *semaphore.Weighted // guards the fields below
	done    bool
	verdict sink.Verdict
	// rows are the bad rows of an object that landed.
	rows map[rowID]bool
}

// settlement is the objects of an intent that one shard has asked about.
type settlement struct {
	sink   *Sink
	shared *intentState

	mu      sync.Mutex // guards settled during Fence
	settled map[any]*objectState
}

// Fingerprint fulfils sink.Path.
func (s *Sink) Fingerprint() string { return s.opts.Fingerprint }

// Settle fulfils sink.Path.
func (s *Sink) Settle(intent batching.Intent) sink.Settlement {
	shared, known := s.intents.LoadOrStore(intent.ID, &intentState{intent: intent})
	if !known {
		time.AfterFunc(shareFor, func() { s.intents.Delete(intent.ID) })
	}
	return &settlement{sink: s, shared: shared.(*intentState), settled: map[any]*objectState{}}
}

func (t *settlement) Fence(ctx context.Context, groups []any) error {
	return t.sink.observeFailures(func(failed func(error)) error {
		fences, ctx := errgroup.WithContext(ctx)
		fences.SetLimit(parallelUploads)
		for _, group := range groups {
			fences.Go(func() error { return t.settle(ctx, group, failed) })
		}
		return fences.Wait()
	})
}

// settle makes no request if another shard has settled the group, and waits if one is at it.
func (t *settlement) settle(ctx context.Context, group any, failed func(error)) (err error) {
	entry, _ := t.shared.objects.LoadOrStore(group, &objectState{lock: semaphore.NewWeighted(1)})
	state := entry.(*objectState)
	if err := state.lock.Acquire(ctx, 1); err != nil {
		return err
	}
	defer state.lock.Release(1)
	if !state.done {
		state.verdict, state.rows, err = t.sink.fenceAndRead(ctx, t.sink.keyOf(t.shared.intent, group), failed)
		if err != nil {
			return err
		}
		state.done = true
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.settled[group] = state
	return nil
}

// fenceAndRead fences a key, and says whether it holds records. For the bad path it also reads which rows those are.
func (s *Sink) fenceAndRead(ctx context.Context, key string, failed func(error)) (sink.Verdict, map[rowID]bool, error) {
	object := s.objectAt(key, failed)
	verdict, found, err := s.fenceOff(ctx, object)
	if isRefusal(err) {
		s.opts.Log.Warn("cannot fence an object that a shard's last owner may have stored", zap.Error(err))
		return sink.Unknown, nil, nil
	}
	if err != nil || verdict != sink.Stored || !s.opts.BadRows {
		return verdict, nil, err
	}
	// A table can judge a record differently the second time, so only the object itself says which rows it has.
	file := object.Download(ctx, found)
	defer file.Close()
	rows, err := readRows(file)
	if err != nil && ctx.Err() == nil {
		s.opts.Log.Warn("cannot read the bad rows that a shard's last owner stored", zap.Error(err))
		return sink.Unknown, nil, nil
	}
	return sink.Stored, rows, err
}

// rowID is a digest of a bad row's origin, with or without its payload.
type rowID [16]byte

// readRows gives two ids for each row: that of its origin, and that of its origin and payload.
func readRows(file io.Reader) (map[rowID]bool, error) {
	text, err := gzip.NewReader(file)
	if err != nil {
		return nil, err
	}
	rows := map[rowID]bool{}
	for lines := bufio.NewReader(text); ; {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return rows, nil
		}
		if err != nil {
			return nil, err
		}
		if origin, withPayload, ok := identify(line); ok {
			rows[origin] = true
			rows[withPayload] = true
		}
	}
}

// identify gives a bad row's two ids. The origin alone is not enough: an envelope's row can have that of a record inside it.
func identify(line []byte) (origin, withPayload rowID, ok bool) {
	row, err := badrow.Read(line)
	if err != nil || row.Origin == nil {
		return rowID{}, rowID{}, false
	}
	digest := sha256.New()
	fmt.Fprintln(digest, row.Origin.Shard, row.Origin.Position, row.Origin.Inner)
	origin = rowID(digest.Sum(nil))
	fmt.Fprintln(digest, len(row.Payload))
	digest.Write(row.Payload)
	return origin, rowID(digest.Sum(nil)), true
}

func (t *settlement) IsSettled(group any) bool { return t.settled[group] != nil }

func (t *settlement) Verdict(item *batching.Item) sink.Verdict {
	state := t.settled[item.Group]
	if state.verdict != sink.Stored || !t.sink.opts.BadRows {
		return state.verdict
	}
	origin, withPayload, ok := identify(item.Data)
	switch {
	case !ok:
		return sink.Unknown
	case state.rows[withPayload]:
		return sink.Stored
	case state.rows[origin]:
		return sink.Unknown // it may be the same record, under settings that give it another payload
	}
	return sink.NotStored
}

func (t *settlement) FoundNothing() bool {
	for _, state := range t.settled {
		if state.verdict != sink.NotStored {
			return false
		}
	}
	return len(t.settled) > 0
}
