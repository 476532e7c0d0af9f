package s3

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"s3-loader/batching"
	"s3-loader/internal/badrow"
	"s3-loader/sink"
)

// settlement is what became of one shard's records under one intent.
type settlement struct {
	sink   *Sink
	intent batching.Intent
	shard  string

	mu sync.Mutex // guards the fields below during Fence
	// verdicts say, by group, whether its object landed.
	verdicts map[any]sink.Verdict
	// rows are the shard's bad rows in the objects that landed.
	rows map[rowID]bool
}

// Fingerprint fulfils sink.Path.
func (s *Sink) Fingerprint() string { return s.opts.Fingerprint }

// Settle fulfils sink.Path.
func (s *Sink) Settle(intent batching.Intent, shard string) sink.Settlement {
	return &settlement{sink: s, intent: intent, shard: shard, verdicts: map[any]sink.Verdict{}, rows: map[rowID]bool{}}
}

func (t *settlement) Fence(ctx context.Context, groups []any) error {
	var unsettled []any
	for _, group := range groups {
		if _, settled := t.verdicts[group]; !settled {
			unsettled = append(unsettled, group)
		}
	}
	return t.sink.watched(func(failed func(error)) error {
		fences, ctx := errgroup.WithContext(ctx)
		fences.SetLimit(parallelUploads)
		for _, group := range unsettled {
			fences.Go(func() error {
				verdict, err := t.fence(ctx, group, failed)
				if err == nil {
					t.mu.Lock()
					defer t.mu.Unlock()
					t.verdicts[group] = verdict
				}
				return err
			})
		}
		return fences.Wait()
	})
}

func (t *settlement) fence(ctx context.Context, group any, failed func(error)) (sink.Verdict, error) {
	s := t.sink
	key := s.keyOf(t.intent, group)
	verdict, found, err := s.claim(ctx, key, s.fence, failed)
	if err != nil || verdict != sink.Stored || !s.opts.BadRows {
		return verdict, err
	}
	// A table can judge a record differently the second time, so only the object itself says which rows it has.
	file := s.store.Object(s.opts.Layout.Location().Bucket, key, s.untilAnswered(key, failed)).Download(ctx, found)
	defer file.Close()
	if err := t.readRows(file); err != nil && ctx.Err() == nil {
		s.opts.Log.Warn("cannot read the bad rows that a shard's last owner stored", zap.String("shard", t.shard), zap.Error(err))
		return sink.Unknown, nil
	}
	return sink.Stored, ctx.Err()
}

func (t *settlement) readRows(file io.Reader) error {
	text, err := gzip.NewReader(file)
	if err != nil {
		return err
	}
	lines, shard := bufio.NewReader(text), []byte(t.shard)
	for {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if !bytes.Contains(line, shard) {
			continue
		}
		if id, isOurs := t.identify(line); isOurs {
			t.mu.Lock()
			t.rows[id] = true
			t.mu.Unlock()
		}
	}
}

// rowID tells a shard's bad rows apart.
type rowID [16]byte

// identify goes by the payload too, since the row for an envelope can have the origin of a record inside it.
func (t *settlement) identify(line []byte) (_ rowID, isOurs bool) {
	row, err := badrow.Read(line)
	if err != nil || row.Origin == nil || row.Origin.Shard != t.shard {
		return rowID{}, false
	}
	digest := sha256.New()
	fmt.Fprintln(digest, row.Origin.Position, row.Origin.Inner)
	digest.Write(row.Payload)
	return rowID(digest.Sum(nil)), true
}

func (t *settlement) Verdict(item *batching.Item) sink.Verdict {
	verdict := t.verdicts[item.Group]
	if verdict != sink.Stored || !t.sink.opts.BadRows {
		return verdict
	}
	switch id, isOurs := t.identify(item.Data); {
	case !isOurs:
		return sink.Unknown
	case t.rows[id]:
		return sink.Stored
	}
	return sink.NotStored
}

func (t *settlement) FoundNothing() bool {
	for _, verdict := range t.verdicts {
		if verdict != sink.NotStored {
			return false
		}
	}
	return len(t.verdicts) > 0
}
