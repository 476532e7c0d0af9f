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
	var mu sync.Mutex // guards undated
	undated := map[string]hole{}
	j.eachHole(p.Setting, holes, func(h hole) {
		result, err := j.ask(ctx, &h, q)
		isAllInWindow := !h.from.Before(j.Since) || !j.Since.After(j.shards.stream.Created)
		switch {
		case result == hasSome, h.hadLast && isAllInWindow:
			p.reportHole(h)
		case result == hasEarlier && !p.mayBeInUnreadObjects(h):
			j.noteEarlier(p.out, h, "a later --since leaves them out")
		case result == hasEarlier: // mayBeInUnreadObjects has noted it
		case result == hasNone && j.streamHolds(h): // it is no gap
		case h.hadLast && h.After.IsZero():
			mu.Lock()
			defer mu.Unlock()
			undated[h.shard] = h
		case result == unanswered:
			j.noteUnanswered(p.out, h, err)
		case h.hadLast:
			// The path has older objects, so no lifecycle rule took this one.
			p.reportHole(h)
		default:
			j.noteLeftStream(p.out, h)
		}
	})
	p.lookBack(ctx, undated)
}

// mayBeInUnreadObjects reports whether a hole's records may be in objects that gave no label, and notes that if so.
func (p *pathCheck) mayBeInUnreadObjects(h hole) bool {
	switch {
	case mayBeAmong(p.lastUnread, h.from):
		p.unchecked(NotCounted, fmt.Sprintf("records of %s may be in the objects that could not be read", h.shard))
	case !h.hadLast && mayBeAmong(p.lastUnlabelled, h.from):
		p.unchecked(OtherLoader, fmt.Sprintf("another loader checkpointed records of %s, and they may be in the objects that have no label", h.shard))
	default:
		return false
	}
	return true
}

func (p *pathCheck) reportHole(h hole) {
	if p.mayBeInUnreadObjects(h) {
		return
	}
	f := h.finding("the objects that held these records are missing")
	f.Mend = restoreMend
	if !h.hadLast {
		f.Problem = "no object holds these records: their objects are missing, or a loader without this path read them"
	}
	p.job.report.found(p.out, f)
}

// lookBack settles holes at the start of the window whose records have left the stream.
// Each ends with a stretch that the path once stored, so it reads the labels of ever older objects until it finds that stretch.
// If it finds an earlier stretch first, the hole is a gap.
func (p *pathCheck) lookBack(ctx context.Context, undated map[string]hole) {
	j := p.job
	progress := j.begin("reading older labels of "+p.Setting, "object", 0)
	var mu sync.Mutex // guards undated, and found
	found := map[string]bool{}
	note := func(s label.Stretch) {
		mu.Lock()
		defer mu.Unlock()
		h, isSought := undated[s.Shard]
		if !isSought || s.Partial || s.Lane != label.LaneOf(j.shards.stream.Identity, s.Shard) {
			return
		}
		if s.Last.Compare(h.Last) >= 0 {
			found[s.Shard] = true
		} else if s.Last.Compare(h.After) > 0 {
			h.After, h.from = s.Last, s.Latest
			undated[s.Shard] = h
		}
	}

	before, hasOlder := j.Since.Add(-clockSkew), p.hasOlder
	for reach := time.Hour; hasOlder && len(undated) > 0; reach *= 8 {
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
		maps.DeleteFunc(undated, func(shard string, _ hole) bool { return found[shard] })
		if err != nil || missedSome {
			break
		}
		for shard, h := range undated {
			if !h.After.IsZero() {
				p.reportHole(h)
				delete(undated, shard)
			}
		}
		before = from
	}
	p.out.Files += progress.done.Load()
	for _, h := range undated {
		j.noteLeftStream(p.out, h)
	}
}

// longestReach is the longest step of lookBack. The next one reads all the objects that are left.
const longestReach = 365 * 24 * time.Hour
