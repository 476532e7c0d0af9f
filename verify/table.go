package verify

import (
	"context"
	"maps"
	"slices"

	"s3-loader/internal/fault"
	"s3-loader/internal/stream"
	"s3-loader/sink/iceberg"
)

// Table is one Iceberg table.
type Table struct {
	Setting, Name string
	Sink          *iceberg.Sink
}

// GoodTable is what output.good.table names: one table, or a rule with its tables.
type GoodTable struct {
	Setting, Address string
	// Name is what the lease rows call it.
	Name     string
	Coverage func(context.Context, stream.Identity) (stream.Coverage, error)
	// Tables finds the tables.
	Tables   func(context.Context) ([]Table, error)
	IsRouted bool
	// IsChangeLog says that mirrors remove the rows that they have merged.
	IsChangeLog bool
}

// goodTableCheck is the verification of the good table's positions.
type goodTableCheck struct {
	*GoodTable
	job *Job
	out *Destination
	// archive is nil unless the good path was listed.
	archive  *pathCheck
	coverage stream.Coverage
	members  []*tableCheck
}

// tableCheck is the verification of one table's rows.
type tableCheck struct {
	Table
	out *Destination
	// evidence is nil for a table that is absent.
	evidence *iceberg.Evidence
}

// checkTables returns nil unless the good table could be read.
func (j *Job) checkTables(ctx context.Context, archive *pathCheck) (good *goodTableCheck) {
	if j.GoodTable != nil {
		good = &goodTableCheck{GoodTable: j.GoodTable, job: j, out: j.report.addDestination(j.GoodTable.Setting, j.GoodTable.Address)}
		if archive != nil && archive.isListed {
			good.archive = archive
		}
		if err := good.readMetadata(ctx); err != nil {
			j.report.unchecked(good.out, NotReadable, "nothing was checked: "+fault.Brief(err))
			good = nil
		} else {
			good.judge(ctx)
		}
	}
	if j.BadTable != nil {
		j.checkBadTable(ctx)
	}
	return good
}

func (g *goodTableCheck) readMetadata(ctx context.Context) (err error) {
	g.job.begin("reading "+g.Setting, "", 0)
	ctx, cancel := context.WithTimeout(ctx, metadataTimeout)
	defer cancel()
	source := g.job.shards.stream.Identity
	if g.coverage, err = g.Coverage(ctx, source); err != nil {
		return err
	}
	tables, err := g.Tables(ctx)
	if err != nil {
		return err
	}
	for _, t := range tables {
		member := &tableCheck{Table: t, out: g.out}
		if g.IsRouted {
			member.out = g.job.report.addDestination(t.Setting, t.Name)
		}
		if member.evidence, err = t.Sink.Evidence(ctx, source); err != nil {
			return err
		}
		if member.evidence != nil {
			member.out.Shards = len(member.evidence.Given)
		}
		g.members = append(g.members, member)
	}
	g.out.Shards = len(g.coverage.Shards)
	return nil
}

func (g *goodTableCheck) judge(ctx context.Context) {
	j := g.job
	shards := slices.Collect(maps.Keys(g.coverage.Shards))
	if g.archive != nil {
		shards = append(shards, g.archive.shards...) // some may have expired
	}
	var holes []hole
	for _, shard := range j.shards.all(shards) {
		holes = append(holes, g.holesOf(shard)...)
		for _, reserved := range g.coverage.Reserved[shard] {
			f := hole{shard: shard, Interval: reserved}.finding("a load from the archive has begun these records, and has not finished")
			g.mendFromArchive(&f)
			j.report.found(g.out, f)
		}
	}
	g.settle(ctx, g.out, holes)

	hasRecent := false
	for _, t := range g.members {
		if t.evidence == nil && g.IsRouted {
			j.report.unchecked(t.out, NotReadable, "the rule's list names it, but the catalog has no such table of the rule's")
		}
		if t.evidence == nil {
			continue
		}
		hasRecent = hasRecent || !t.evidence.LastCommit.Before(j.Since)
		g.reportDoubts(ctx, t)
		if g.IsRouted {
			// The rule's positions do not go back when one of its tables does.
			g.settle(ctx, t.out, holesIn(t.evidence.Lost))
		}
		g.checkRows(ctx, t)
	}
	if !hasRecent && g.out.Findings == 0 {
		j.report.unchecked(g.out, NothingToCheck, "no rows were committed in the window; give an earlier --since")
	}
	g.noteLimits()
}

func holesIn(lost map[string]stream.Set) (holes []hole) {
	for shard, set := range lost {
		for _, in := range set {
			holes = append(holes, hole{shard: shard, Interval: in, hadBegun: true})
		}
	}
	return holes
}

// holesOf gives the ranges up to a shard's checkpoint that the positions lack.
// One is what precedes the first position, since a rewind or a load may have begun too late.
func (g *goodTableCheck) holesOf(shard string) (holes []hole) {
	c := g.job.shards
	given := g.coverage.Shards[shard]
	var end stream.Position
	if len(given) > 0 {
		end = given[len(given)-1].Last
	}
	tail, hadLast := c.tail(shard, g.Name, end)
	owed := stream.Set{}.Plus(stream.Interval{Last: earlier(end, c.until(shard))}, tail)
	followsAny := c.follows(shard, func(ancestor string) bool { return len(g.coverage.Shards[ancestor]) > 0 })
	for _, in := range owed.Minus(given) {
		h := hole{shard: shard, Interval: in, hadBegun: followsAny || !in.After.IsZero()}
		// Until a shard gives the table a row, its lease names the checkpoint at which the table joined, and no record that it had.
		h.hadLast = hadLast && in.Last == tail.Last && !isBeforeRecord(in.Last) && !in.After.IsZero()
		holes = append(holes, h)
	}
	return holes
}
