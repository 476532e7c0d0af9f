package verify

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"s3-loader/internal/label"
	"s3-loader/internal/stream"
	"s3-loader/internal/terminal"
	"s3-loader/loader"
)

// walk goes through a path's clusters, shard by shard and in the order of their records.
type walk struct {
	*pathCheck
	// reached has each shard's last cluster so far.
	reached map[string]extent
	// parents are those of the shards whose first lines are in the window. An expired parent is known only through its children.
	parents  []string
	holes    []hole
	overlaps overlaps
	// shortfall is the gap of the latest clusters that have too few lines. It is held back, since the next cluster may extend it.
	shortfall    Finding
	missingLines int64
}

// extent is a cluster's range, and when its records arrived.
type extent struct {
	stream.Interval
	earliest, latest time.Time
}

func extentOf(c label.Cluster) extent {
	e := extent{Interval: c.Span(), earliest: c[0].Earliest}
	for _, piece := range c {
		if piece.Earliest.Before(e.earliest) {
			e.earliest = piece.Earliest
		}
		e.latest = later(e.latest, piece.Latest)
	}
	return e
}

func (p *pathCheck) judge(ctx context.Context) error {
	j := p.job
	j.begin("sorting the labels of "+p.Setting, "", 0)
	w := &walk{pathCheck: p, reached: map[string]extent{}, overlaps: overlaps{pathCheck: p}}
	err := p.inventory.Each(func(c label.Cluster) error {
		w.visit(c)
		return ctx.Err()
	})
	if err != nil {
		return fmt.Errorf("read the labels back from TMPDIR: %w", err)
	}
	w.reportShortfall()
	w.overlaps.report()

	for _, shard := range j.shards.all(slices.AppendSeq(w.parents, maps.Keys(w.reached))) {
		last, hasAny := w.reached[shard]
		if hasAny && !last.latest.Before(j.Since) {
			p.shards = append(p.shards, shard)
		}
		tail, hadLast := j.shards.tail(shard, p.Name, last.Last)
		h := hole{shard: shard, Interval: tail, hadLast: hadLast, from: last.latest}
		w.addHole(h)
		if j.Deep {
			p.claimNothingAfter(h, j.shards.until(shard))
		}
	}
	p.out.Shards = len(p.shards)
	hasLines := func(shard string) bool { return !w.reached[shard].Last.IsZero() }
	for i, h := range w.holes {
		w.holes[i].hadBegun = !h.After.IsZero() || j.shards.follows(h.shard, hasLines)
	}
	p.settle(ctx, w.holes)

	if p.Part == loader.ObjectsPart && p.out.Lines == 0 && p.lastUnread.IsZero() && p.lastUnlabelled.IsZero() && p.out.Findings == 0 {
		p.unchecked(NothingToCheck, "it has no record that arrived in the window and has been checkpointed; give an earlier --since")
	}
	return nil
}

func (w *walk) visit(c label.Cluster) {
	shard, here := c[0].Shard, extentOf(c)
	until := w.job.shards.until(shard)
	if c[0].Records().After.Compare(until) >= 0 {
		return
	}
	before := w.reached[shard]
	w.reached[shard] = here
	h := holeBefore(c, before)
	w.addHole(h)
	if c[0].IsFirst() && !here.earliest.Before(w.job.Since) {
		w.parents = append(w.parents, w.job.shards.listed[shard].Parents...)
	}

	if here.Last.Compare(until) > 0 {
		return // a worker may still be storing it
	}
	if here.latest.Before(w.job.Since) {
		w.overlaps.addFromBeforeWindow(c)
		return
	}
	w.out.Lines += c.Lines()
	single := c.WithoutCopies()
	expected, isKnown := single.Expected()
	hasCopies := len(single) < len(c)
	hasTooMany := isKnown && single.Lines() > expected
	mayRepeat := !isKnown && !single.RepeatsNothing()
	if hasCopies || hasTooMany || mayRepeat {
		w.overlaps.add(c)
	}
	switch whole := single.Whole(); {
	case isKnown && single.Lines() < expected:
		w.addShortfall(single, before, expected-single.Lines())
	case whole != nil && w.job.Deep:
		w.claimLines(whole, here, h)
	case whole != nil: // each line is there
	case isKnown && single.Lines() == expected, !isKnown && single.RepeatsNothing(), w.job.Deep:
		w.unchecked(NotCounted, fmt.Sprintf("several batches share records of %s from %s, and their labels do not show whether each line is there",
			shard, timeText(here.earliest)))
	}
}

// holeBefore is the records between a cluster and the one before it, without those that are known to have given no line.
func holeBefore(c label.Cluster, before extent) hole {
	h := hole{shard: c[0].Shard, from: before.latest, to: extentOf(c).earliest}
	h.After, h.Last = before.Last, c[0].After
	for _, piece := range c {
		if !piece.Previous.IsZero() && piece.Previous.Compare(h.Last) <= 0 {
			h.Last, h.hadLast = piece.Previous, true
		}
	}
	return h
}

func (w *walk) addHole(h hole) {
	h.hadLast = h.hadLast && !isBeforeRecord(h.Last)
	switch {
	case isEmpty(h.Interval), h.isBeforeFirstRead():
	case !h.to.IsZero() && h.to.Before(w.job.Since):
	case len(w.holes) < maxHoles+len(w.job.shards.listed):
		w.holes = append(w.holes, h)
	case h.hadLast && !h.from.Before(w.job.Since):
		w.reportHole(h)
	default:
		w.unchecked(NotCounted, fmt.Sprintf("it has over %d holes, and the rest were not looked into; give a later --since", maxHoles))
	}
}

func (w *walk) addShortfall(c label.Cluster, before extent, missing int64) {
	here := extentOf(c)
	if mayBeAmong(w.lastUnread, here.latest) {
		w.unchecked(NotCounted, fmt.Sprintf("lines of %s from %s may be in the objects that could not be read", c[0].Shard, timeText(here.earliest)))
		return
	}
	if w.shortfall.Shard != c[0].Shard || w.shortfall.Records.Last != before.Last {
		w.reportShortfall()
		w.shortfall = Finding{Kind: Gap, Shard: c[0].Shard, Records: here.Interval, From: here.earliest, Files: []string{w.uri(fileOf(c[0]).key)}}
	}
	w.shortfall.Records.Last, w.shortfall.To = here.Last, here.latest
	w.missingLines += missing
}

func (w *walk) reportShortfall() {
	if w.missingLines == 0 {
		return
	}
	w.shortfall.Problem = fmt.Sprintf("it lacks %s, of objects that were stored together with this one:", terminal.Count(w.missingLines, "line"))
	w.shortfall.Mend = restoreMend
	w.job.report.found(w.out, w.shortfall)
	w.shortfall, w.missingLines = Finding{}, 0
}
