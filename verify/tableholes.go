package verify

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"s3-loader/checkpoint"
	"s3-loader/internal/label"
	"s3-loader/internal/stream"
	"s3-loader/internal/terminal"
	"s3-loader/loader"
)

// joined is when the table became one of the fleet's destinations.
func (g *goodTableCheck) joined() (joined time.Time) {
	for _, row := range g.job.shards.rows {
		if since := row.Destinations[g.Name].Since; since != 0 {
			joined = later(joined, time.UnixMilli(since))
		}
	}
	if joined.IsZero() {
		return g.job.shards.stream.At.Add(time.Second)
	}
	return joined
}

// catchingUp names a worker that is giving the table what it lacks of a shard, or gives "".
func (g *goodTableCheck) catchingUp(shard string) string {
	c := g.job.shards
	for _, row := range c.rows {
		isOurs := row.Shard == shard || c.follows(row.Shard, func(ancestor string) bool { return ancestor == shard })
		if isOurs && row.OwnerOutputs != nil && slices.Contains(row.OwnerOutputs.Loads, g.Name) && !vouches(row, g.Name) {
			return row.Owner.Name
		}
	}
	return ""
}

// vouches reports whether a lease row says that the table has every record up to the checkpoint.
func vouches(row checkpoint.Row, table string) bool {
	through := row.Destinations[table].Through
	return through == row.Checkpoint || through == row.Position().String()
}

// settle finds out which of some holes are gaps in a table, or in all the tables of a rule.
func (g *goodTableCheck) settle(ctx context.Context, out *Destination, holes []hole) {
	j := g.job
	q := inquiry{out: out, gives: givesPart(loader.TablePart), owedFrom: g.joined()}
	if i := slices.IndexFunc(g.members, func(t *tableCheck) bool { return t.out == out }); i >= 0 && g.IsRouted {
		q.gives = func(d document) bool { return tableOf(d) == g.members[i].Sink }
	}
	if !j.streamHoldsWindow() {
		holes = g.settleByArchive(q, holes)
	}
	j.eachHole(g.Setting, holes, func(h hole) {
		result, err := j.ask(ctx, &h, q)
		isCertain := h.hadLast && !j.Since.After(j.shards.stream.Created)
		switch {
		case result == hasSome:
			g.reportHole(out, h, g.mendFromStream)
		case result == hasEarlier:
			j.noteEarlier(out, h, "s3-loader rewind loads them, and a later --since leaves them out")
		case isCertain:
			g.reportHole(out, h, g.mendFromArchive)
		case result == unanswered:
			j.noteUnanswered(out, h, err)
		case !j.streamHoldsWindow() && (g.archive == nil || !g.archive.isSound()):
			j.noteLeftStream(out, h)
		}
	})
}

// settleByArchive reports the holes of which the good path has records that have left the stream. It returns the others.
func (g *goodTableCheck) settleByArchive(q inquiry, holes []hole) []hole {
	j := g.job
	if g.archive == nil || len(holes) == 0 {
		return holes
	}
	byShard := map[string][]*hole{}
	for i := range holes {
		byShard[holes[i].shard] = append(byShard[holes[i].shard], &holes[i])
	}
	err := g.archive.inventory.Each(func(c label.Cluster) error {
		here := extentOf(c)
		records := stream.Set{{After: c[0].Records().After, Last: here.Last}}
		for _, h := range byShard[c[0].Shard] {
			if here.latest.Before(j.Since) || len(records.Within(stream.Set{h.Interval})) == 0 {
				continue
			}
			if h.from.IsZero() {
				h.from = here.earliest
			}
			h.to = here.latest
		}
		return nil
	})
	if err != nil {
		j.report.unchecked(q.out, NotReadable, "the archive's labels cannot be read back from TMPDIR: "+err.Error())
	}
	return slices.DeleteFunc(holes, func(h hole) bool {
		switch {
		case h.from.IsZero() || !h.from.Before(j.horizon):
			return false
		case h.hadLast || h.hadBegun || h.to.After(q.owedFrom):
			g.reportHole(q.out, h, g.mendFromArchive)
		default:
			j.noteEarlier(q.out, h, "s3-loader load "+terminal.ShellWord(g.archive.out.Address+"/")+" loads them, and a later --since leaves them out")
		}
		return true
	})
}

// isSound reports whether the path is known to hold all of the window.
func (p *pathCheck) isSound() (sound bool) {
	p.job.report.locked(func() {
		isOwn := func(u *Unchecked) bool { return u.Destination == p.out.Address }
		sound = p.out.Findings == 0 && !slices.ContainsFunc(p.job.report.Unchecked, isOwn)
	})
	return sound
}

func (g *goodTableCheck) reportHole(out *Destination, h hole, mend func(*Finding)) {
	report := g.job.report
	var doubts []string
	isSkipped := false
	for _, t := range g.members {
		if t.evidence != nil && (t.out == out || out == g.out) {
			doubts = append(doubts, t.evidence.DoubtCauses...)
			isSkipped = isSkipped || t.evidence.SkipsGap(h.from)
		}
	}
	f := h.finding("its positions lack these records: it was rolled back or made again, or a loader without it read them")
	mend(&f)
	switch worker := g.catchingUp(h.shard); {
	case isSkipped:
		report.unchecked(out, Skipped, fmt.Sprintf("its positions lack records of %s from %s, which s3-loader positions --keep said to skip", h.shard, timeText(h.from)))
	case len(doubts) > 0 && worker != "":
		f.Kind, f.Problem = Doubt, "it waits to be given these records, because "+strings.Join(slices.Compact(doubts), "; ")
		f.Mend, f.Commands = doubtMend, [][]string{append(g.job.Command("positions"), "--forget")}
		f.rewinds = false
		report.found(out, f)
	case worker != "":
		report.unchecked(out, CatchingUp, fmt.Sprintf("worker %q is still giving it records of %s from %s; verify again later", worker, h.shard, timeText(h.from)))
	default:
		report.found(out, f)
	}
}

const doubtMend = "if the table has these records, or should not, give --keep to s3-loader positions; if it has none of them, load them"

func (g *goodTableCheck) mendFromStream(f *Finding) {
	f.Mend = "have the loaders read them again; the stream still has them"
	f.Commands = [][]string{append(g.job.Command("rewind"), "--to")}
	f.rewinds = true
}

func (g *goodTableCheck) mendFromArchive(f *Finding) {
	if g.job.GoodPath == nil {
		f.Mend = "load an archive that has these records, if there is one"
		return
	}
	f.Mend = "load the archive; the table takes only what it lacks"
	f.Commands = [][]string{append(g.job.Command("load"), g.job.GoodPath.Location.String()+"/")}
}

// reportDoubts leaves none out for its age, since any doubt can stop a loader.
func (g *goodTableCheck) reportDoubts(ctx context.Context, t *tableCheck) {
	j := g.job
	j.eachHole(g.Setting, holesIn(t.evidence.Doubtful), func(h hole) {
		h.hadLast = true
		result, _ := j.ask(ctx, &h, inquiry{}) // it only gives the times
		f := h.finding("there is no telling whether it has these records, because " + strings.Join(t.evidence.DoubtCauses, "; "))
		if result == hasSome {
			g.mendFromStream(&f)
		} else {
			g.mendFromArchive(&f)
		}
		f.Kind, f.Mend = Doubt, doubtMend
		f.Commands = slices.Insert(f.Commands, 0, append(j.Command("positions"), "--forget"))
		j.report.found(t.out, f)
	})
}
