package verify

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	"s3-loader/internal/label"
	"s3-loader/internal/objectstore"
)

// settle finds out which of a path's holes are gaps.
func (p *pathCheck) settle(ctx context.Context, holes []hole) {
	j := p.job
	q := inquiry{out: p.out, gives: givesPart(p.Part), owedFrom: p.owedFrom()}
	var mu sync.Mutex // guards heads
	heads := map[string]hole{}
	j.eachHole(p.Setting, holes, func(h hole) {
		result, err := j.ask(ctx, &h, q)
		isAllInWindow := !h.from.Before(j.Since) || !j.Since.After(j.shards.stream.Created)
		switch {
		case result == hasSome, h.isVouched && isAllInWindow:
			p.reportHole(h)
		case result == hasEarlier && !p.mayHaveUnseen(h):
			j.noteEarlier(p.out, h, "a later --since leaves them out")
		case result == hasEarlier, result == hasNone && j.streamHolds(h):
		case h.isVouched && h.After.IsZero():
			mu.Lock()
			defer mu.Unlock()
			heads[h.shard] = h
		case result == unanswered:
			j.noteUnanswered(p.out, h, err)
		case h.isVouched:
			// The path has older objects, so no lifecycle rule took this one.
			p.reportHole(h)
		default:
			j.noteLeftStream(p.out, h)
		}
	})
	p.lookBack(ctx, heads)
}

// mayHaveUnseen reports whether a hole's records may be in objects that gave no label, and notes that if so.
func (p *pathCheck) mayHaveUnseen(h hole) bool {
	switch {
	case mayBeAmong(p.lastUnread, h.from):
		p.unchecked(NotCounted, fmt.Sprintf("records of %s may be in the objects that could not be read", h.shard))
	case !h.isVouched && mayBeAmong(p.lastUnlabelled, h.from):
		p.unchecked(OtherLoader, fmt.Sprintf("another loader checkpointed records of %s, and they may be in the objects that have no label", h.shard))
	default:
		return false
	}
	return true
}

func (p *pathCheck) reportHole(h hole) {
	if p.mayHaveUnseen(h) {
		return
	}
	f := h.finding("the objects that held these records are missing")
	f.Mend = restoreMend
	if !h.isVouched {
		f.Problem = "no object holds these records: their objects are missing, or a loader without this path read them"
	}
	p.job.report.found(p.out, f)
}

// lookBack is for shards whose first stretch in the window follows one that neither the objects so far nor the stream can date.
// It reads the labels of ever older objects until it has found those stretches.
func (p *pathCheck) lookBack(ctx context.Context, heads map[string]hole) {
	j := p.job
	progress := j.begin("reading older labels of "+p.Setting, "object", 0)
	var mu sync.Mutex // guards heads, and found
	found := map[string]bool{}
	note := func(s label.Stretch) {
		mu.Lock()
		defer mu.Unlock()
		h, isSought := heads[s.Shard]
		if !isSought || s.Partial || s.Lane != label.LaneOf(j.shards.stream.Identity, s.Shard) {
			return
		}
		if s.Last.Compare(h.Last) >= 0 {
			found[s.Shard] = true
		} else if s.Last.Compare(h.After) > 0 {
			h.After, h.from = s.Last, s.Latest
			heads[s.Shard] = h
		}
	}

	before, hasOlder := j.Since.Add(-clockSkew), p.hasOlder
	for reach := time.Hour; hasOlder && len(heads) > 0; reach *= 8 {
		from := before.Add(-reach)
		if reach > longestReach {
			from = time.Time{}
		}
		var missedSome bool
		var err error
		hasOlder, err = p.eachObject(ctx, from, before, parallelLabels, func(info objectstore.Info) error {
			defer progress.done.Add(1)
			object, err := p.read(ctx, info, nil)
			if err != nil {
				mu.Lock()
				defer mu.Unlock()
				missedSome = true
			} else if object.label != nil {
				for _, s := range object.label.Stretches {
					note(s)
				}
			}
			return nil
		})
		maps.DeleteFunc(heads, func(shard string, _ hole) bool { return found[shard] })
		if err != nil || missedSome {
			break
		}
		for shard, h := range heads {
			if !h.After.IsZero() {
				p.reportHole(h)
				delete(heads, shard)
			}
		}
		before = from
	}
	p.out.Files += progress.done.Load()
	for _, h := range heads {
		j.noteLeftStream(p.out, h)
	}
}

// longestReach is where looking back takes in all that is left.
const longestReach = 365 * 24 * time.Hour
