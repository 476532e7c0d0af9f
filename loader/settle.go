package loader

import (
	"slices"

	"go.uber.org/zap"

	"s3-loader/batching"
	"s3-loader/checkpoint"
	"s3-loader/internal/stream"
	"s3-loader/loader/decode"
	"s3-loader/sink"
)

// inheritance is the intents of a shard's earlier owners, while its reader is among their records.
type inheritance struct {
	// intents are oldest first.
	intents []*inheritedIntent
	// edges are the lease's Edges that the reader has not passed yet.
	edges []stream.Position
	// leftOut and mayRepeat count lines, for the log.
	leftOut, mayRepeat int
}

// inheritedIntent is an earlier owner's intent, and what has been found out about it.
type inheritedIntent struct {
	checkpoint.Intent
	// settlements are by part. An entry is nil if this worker cannot settle that part.
	settlements map[int]sink.Settlement
}

func inheritanceOf(lease *checkpoint.Lease) (h inheritance) {
	for _, intent := range lease.Inherited() {
		h.intents = append(h.intents, &inheritedIntent{Intent: intent, settlements: map[int]sink.Settlement{}})
	}
	h.edges = lease.Edges()
	return h
}

// covers reports whether the intent's owner meant to store some of a unit in a part.
func (in *inheritedIntent) covers(unit *batching.Unit, part int) bool {
	role, isPath := pathRoles[part]
	return isPath && in.Paths[role] != "" && stream.Set{in.Records}.Contains(unit.Position)
}

// fate is what the earlier owners did with an item.
type fate struct{ stored, mayRepeat bool }

// settle takes out of an output the items that earlier owners have stored. It never waits, since its caller holds a decode worker.
// If it lacks a verdict, it changes nothing and returns an *unsettledError.
func (l *Loader) settle(s *shard, output *decode.Output) error {
	h := &s.inheritance
	if len(h.intents) == 0 {
		h.divideMarks(output.Units)
		return nil
	}
	fates := make([][]fate, len(output.Units))
	for u := range output.Units {
		fates[u] = make([]fate, len(output.Units[u].Items))
	}
	for _, in := range h.intents {
		if groups := in.unsettledGroups(output.Units, fates); len(groups) > 0 {
			return &unsettledError{sequence: output.Units[0].Position.Sequence, intent: in, groups: groups}
		}
		for u := range output.Units {
			in.judge(&output.Units[u], fates[u])
		}
	}
	h.divideMarks(output.Units)
	h.markReread(output.Units)
	h.apply(output, fates)
	l.passIntents(s, output.Units[len(output.Units)-1].Position)
	return nil
}

// unsettledGroups gives, by part, the groups that have no verdict yet. It skips the items that an older intent has stored.
func (in *inheritedIntent) unsettledGroups(units []batching.Unit, fates [][]fate) map[int]map[any]bool {
	groups := map[int]map[any]bool{}
	for u := range units {
		for i, item := range units[u].Items {
			if fates[u][i].stored || !in.covers(&units[u], item.Part) || in.hasVerdict(&item) {
				continue
			}
			if groups[item.Part] == nil {
				groups[item.Part] = map[any]bool{}
			}
			groups[item.Part][item.Group] = true
		}
	}
	return groups
}

func (in *inheritedIntent) hasVerdict(item *batching.Item) bool {
	settlement, begun := in.settlements[item.Part]
	return begun && (settlement == nil || settlement.IsSettled(item.Group))
}

// judge adds what the intent's owner did with a unit's items to their fates.
func (in *inheritedIntent) judge(unit *batching.Unit, fates []fate) {
	if !in.covers(unit, ObjectsPart) && !in.covers(unit, BadPathPart) {
		return
	}
	unit.EachItem(func(i int, item *batching.Item) {
		if f := &fates[i]; !f.stored && in.covers(unit, item.Part) {
			verdict := in.verdict(unit, item)
			f.stored = verdict == sink.Stored
			f.mayRepeat = f.mayRepeat || verdict == sink.Unknown
		}
	})
}

func (in *inheritedIntent) verdict(unit *batching.Unit, item *batching.Item) sink.Verdict {
	settlement := in.settlements[item.Part]
	if settlement == nil {
		return sink.Unknown
	}
	verdict := settlement.Verdict(item)
	// A good object is not read, so it proves only that the records which its writer took are stored.
	if verdict == sink.Stored && item.Part == ObjectsPart && in.mayHaveRejected(unit) {
		return sink.Unknown
	}
	return verdict
}

// mayHaveRejected reports whether the intent's owner could have made a bad row of what is now a good line.
func (in *inheritedIntent) mayHaveRejected(unit *batching.Unit) bool {
	if in.RejectedNonObject && unit.TookNonObject {
		return true
	}
	return !in.OverLimit.Last.IsZero() && stream.Set{in.OverLimit}.Contains(unit.Position)
}

// divideMarks keeps each new stretch wholly inside an intent's records or outside them, so that the labels of both add up.
func (h *inheritance) divideMarks(units []batching.Unit) {
	for u := 0; u < len(units) && len(h.edges) > 0; u++ {
		for len(h.edges) > 0 && h.edges[0].Compare(units[u].Position) < 0 {
			units[u].BeginsMark = true
			h.edges = h.edges[1:]
		}
	}
}

// markReread tells the table which records may have bad rows already, from a registry's earlier answers.
func (h *inheritance) markReread(units []batching.Unit) {
	for _, in := range h.intents {
		for u := range units {
			if in.AskedRegistry && (stream.Set{in.Records}).Contains(units[u].Position) {
				units[u].EarlierIn(TablePart).MayRepeat = true
			}
		}
	}
}

// apply drops the stored items, and has their units count them.
func (h *inheritance) apply(output *decode.Output, fates [][]fate) {
	for u := range output.Units {
		unit := &output.Units[u]
		for i, f := range fates[u] {
			switch part := unit.Items[i].Part; {
			case f.stored:
				unit.EarlierIn(part).Stored++
				h.leftOut++
			case f.mayRepeat:
				unit.EarlierIn(part).MayRepeat = true
				h.mayRepeat++
			}
		}
	}
	// Keep asks about the items in their order.
	inOrder := slices.Concat(fates...)
	output.Keep(func(*decode.Outcome, int) bool {
		stored := inOrder[0].stored
		inOrder = inOrder[1:]
		return !stored
	})
}

// passIntents forgets the intents that the reader has left behind.
func (l *Loader) passIntents(s *shard, read stream.Position) {
	h := &s.inheritance
	h.intents = slices.DeleteFunc(h.intents, func(in *inheritedIntent) bool {
		passed := in.Records.Last.Compare(read) <= 0
		if passed && in.storedNothing() {
			s.WithdrawInherited(in.Intent) // or each restart during an outage would leave one more
		}
		return passed
	})
	if len(h.intents) > 0 {
		return
	}
	log := l.options.Log.With(zap.String("shard", s.Shard()))
	log.Info("settled the uploads that the shard's last owner had begun", zap.Int("linesLeftOut", h.leftOut))
	if h.mayRepeat > 0 {
		log.Warn("some lines may now be stored twice, since this worker cannot read or fence the last owner's objects, "+
			"has other settings for them, is not exactly once, or takes records that the last owner may have rejected", zap.Int("lines", h.mayRepeat))
	}
}

// storedNothing reports whether all the intent's objects are fenced, and no bad row of its owner's can matter.
func (in *inheritedIntent) storedNothing() bool {
	if in.AskedRegistry {
		return false
	}
	for part, role := range pathRoles {
		if settlement := in.settlements[part]; in.Paths[role] != "" && (settlement == nil || !settlement.FoundNothing()) {
			return false
		}
	}
	return true
}
