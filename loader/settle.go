package loader

import (
	"context"
	"maps"
	"slices"
	"time"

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
	intents []*inherited
	// edges are where their records begin and end, in order.
	edges []stream.Position
	// leftOut and mayRepeat count lines, for the log.
	leftOut, mayRepeat int
}

// inherited is an intent, and what has been found out about it.
type inherited struct {
	checkpoint.Intent
	// settlements are by part. There is none for a part that this worker cannot settle.
	settlements map[int]sink.Settlement
}

func inheritanceOf(lease *checkpoint.Lease) (h inheritance) {
	for _, intent := range lease.Inherited() {
		h.intents = append(h.intents, &inherited{Intent: intent, settlements: map[int]sink.Settlement{}})
		h.edges = append(h.edges, intent.Records.After, intent.Records.Last)
	}
	slices.SortFunc(h.edges, stream.Position.Compare)
	return h
}

// covers reports whether the intent's owner meant to store some of a unit in a part.
func (in *inherited) covers(unit *batching.Unit, part int) bool {
	role, isPath := pathRoles[part]
	return isPath && in.Paths[role] != "" && stream.Set{in.Records}.Contains(unit.Position)
}

// fate is what the earlier owners did with an item.
type fate struct{ stored, mayRepeat bool }

// settle takes out of an output the items that earlier owners have stored, and makes sure that those can no longer store the others.
func (l *Loader) settle(ctx context.Context, s *shard, output *decode.Output) error {
	h := &s.inheritance
	h.divideMarks(output.Units)
	if len(h.intents) == 0 {
		return nil
	}
	fates := make([][]fate, len(output.Units))
	for u := range output.Units {
		fates[u] = make([]fate, len(output.Units[u].Items))
	}
	for _, in := range h.intents {
		for part := range pathRoles {
			if err := l.settlePart(ctx, s, in, part, output.Units, fates); err != nil {
				return err
			}
		}
	}
	h.apply(output, fates)
	l.passIntents(s, output.Units[len(output.Units)-1].Position)
	return nil
}

// settlePart asks about the items that no older intent has stored.
func (l *Loader) settlePart(ctx context.Context, s *shard, in *inherited, part int, units []batching.Unit, fates [][]fate) error {
	groups := map[any]bool{}
	for u := range units {
		if !in.covers(&units[u], part) {
			continue
		}
		for i, item := range units[u].Items {
			if item.Part == part && !fates[u][i].stored {
				groups[item.Group] = true
			}
		}
	}
	if len(groups) == 0 {
		return nil
	}
	settlement, err := l.settlementOf(ctx, s, in, part)
	if err == nil && settlement != nil {
		err = settlement.Fence(ctx, slices.Collect(maps.Keys(groups)))
	}
	if err != nil {
		return err
	}

	for u := range units {
		if !in.covers(&units[u], part) {
			continue
		}
		units[u].EachItem(func(i int, item *batching.Item) {
			f := &fates[u][i]
			if item.Part != part || f.stored {
				return
			}
			verdict := sink.Unknown
			if settlement != nil {
				verdict = settlement.Verdict(item)
			}
			f.stored = verdict == sink.Stored
			f.mayRepeat = f.mayRepeat || verdict == sink.Unknown
		})
	}
	return nil
}

// settlementOf gives nil if this worker would look for the objects in the wrong place, or may not look.
func (l *Loader) settlementOf(ctx context.Context, s *shard, in *inherited, part int) (sink.Settlement, error) {
	if settlement, begun := in.settlements[part]; begun {
		return settlement, nil
	}
	path := l.options.Paths[part]
	if path == nil || path.Fingerprint() != in.Paths[pathRoles[part]] {
		return nil, nil
	}
	once, err := path.IsExactlyOnce(ctx)
	if once {
		in.settlements[part] = path.Settle(batching.Intent{ID: in.ID, Time: time.Unix(in.Time, 0)}, s.Shard())
	}
	return in.settlements[part], err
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
	h.intents = slices.DeleteFunc(h.intents, func(in *inherited) bool {
		passed := in.Records.Last.Compare(read) <= 0
		if passed && in.storedNothing() {
			s.Withdraw(in.ID) // or each restart during an outage would leave one more
		}
		return passed
	})
	if len(h.intents) > 0 {
		return
	}
	log := l.options.Log.With(zap.String("shard", s.Shard()))
	log.Info("settled the uploads that the shard's last owner had begun", zap.Int("linesLeftOut", h.leftOut))
	if h.mayRepeat > 0 {
		log.Warn("some lines may now be stored twice, since this worker cannot read the last owner's objects, "+
			"has other settings for them, or is not exactly once", zap.Int("lines", h.mayRepeat))
	}
}

// storedNothing reports whether all the intent's objects are fenced.
func (in *inherited) storedNothing() bool {
	for part, role := range pathRoles {
		if settlement := in.settlements[part]; in.Paths[role] != "" && (settlement == nil || !settlement.FoundNothing()) {
			return false
		}
	}
	return true
}
