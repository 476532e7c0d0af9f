package verify

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"s3-loader/internal/label"
	"s3-loader/internal/stream"
	"s3-loader/loader"
)

// walk goes through a path's clusters, shard by shard and in the order of their records.
type walk struct {
	*pathCheck
	// reached has each shard's last cluster so far.
	reached map[string]extent
	// parents are those of the shards whose first lines are in the window. If one has expired, nothing else may name it.
	parents  []string
	holes    []hole
	overlaps overlaps
	// short is the last gap that was found inside clusters. It is held back, since the next cluster may go on with it.
	short        Finding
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
	w.reportShort()
	w.overlaps.report()

	for _, shard := range j.shards.all(slices.AppendSeq(w.parents, maps.Keys(w.reached))) {
		last, hasAny := w.reached[shard]
		if hasAny && !last.latest.Before(j.Since) {
			p.shards = append(p.shards, shard)
		}
		tail, isVouched := j.shards.tail(shard, p.Name, last.Last)
		h := hole{shard: shard, Interval: tail, isVouched: isVouched, from: last.latest}
		w.addHole(h)
		if j.Deep {
			p.claimNothingAfter(h, j.shards.until(shard))
		}
	}
	p.out.Shards = len(p.shards)
	for i, h := range w.holes {
		w.holes[i].isOwed = !h.After.IsZero() || j.shards.follows(h.shard, func(shard string) bool { return !w.reached[shard].Last.IsZero() })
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
		w.overlaps.addUnjudged(c)
		return
	}
	w.out.Lines += c.Lines()
	single := c.WithoutCopies()
	expected, isKnown := single.Expected()
	if len(single) < len(c) || !single.RepeatsNothing() && !isKnown || isKnown && single.Lines() > expected {
		w.overlaps.add(c)
	}
	switch whole := single.Whole(); {
	case isKnown && single.Lines() < expected:
		w.addShort(single, before, expected-single.Lines())
	case whole != nil && w.job.Deep:
		w.claimLines(whole, here, h)
	case whole != nil:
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
			h.Last, h.isVouched = piece.Previous, true
		}
	}
	return h
}

func (w *walk) addHole(h hole) {
	h.isVouched = h.isVouched && !isReadersStart(h.Last)
	switch {
	case isEmpty(h.Interval), h.isBeforeFirstRead():
	case !h.to.IsZero() && h.to.Before(w.job.Since):
	case len(w.holes) < maxHoles+len(w.job.shards.listed):
		w.holes = append(w.holes, h)
	case h.isVouched && !h.from.Before(w.job.Since):
		w.reportHole(h)
	default:
		w.unchecked(NotCounted, fmt.Sprintf("it has over %d holes, and the rest were not looked into; give a later --since", maxHoles))
	}
}

func (w *walk) addShort(c label.Cluster, before extent, missing int64) {
	here := extentOf(c)
	if mayBeAmong(w.lastUnread, here.latest) {
		w.unchecked(NotCounted, fmt.Sprintf("lines of %s from %s may be in the objects that could not be read", c[0].Shard, timeText(here.earliest)))
		return
	}
	if w.short.Shard != c[0].Shard || w.short.Records.Last != before.Last {
		w.reportShort()
		w.short = Finding{Kind: Gap, Shard: c[0].Shard, Records: here.Interval, From: here.earliest, Files: []string{w.uri(fileOf(c[0]).key)}}
	}
	w.short.Records.Last, w.short.To = here.Last, here.latest
	w.missingLines += missing
}

func (w *walk) reportShort() {
	if w.missingLines == 0 {
		return
	}
	w.short.Problem = fmt.Sprintf("it lacks %s, of objects that were stored together with this one:", count(w.missingLines, "line"))
	w.short.Mend = restoreMend
	w.job.report.found(w.out, w.short)
	w.short, w.missingLines = Finding{}, 0
}
