package verify

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"s3-loader/batching"
	"s3-loader/internal/fault"
	"s3-loader/internal/stream"
	"s3-loader/internal/terminal"
	"s3-loader/loader"
	"s3-loader/sink/iceberg"
)

// comparison compares what the destinations have with what the stream's records give. Each shard is read once, for them all.
type comparison struct {
	*Job
	paths []*pathCheck
	// good may be nil.
	good *goodTableCheck
	// commits are those of the window, for each table. commitClaims has their claims by shard, in order.
	commits      map[*tableCheck][]commitCount
	commitClaims map[*tableCheck]map[string][]*claim
}

// commitCount is the rows that a commit added, and a claim for each of its ranges.
type commitCount struct {
	iceberg.Snapshot
	claims []*claim
}

func (j *Job) compare(ctx context.Context, paths []*pathCheck, good *goodTableCheck) {
	c := &comparison{
		Job: j, paths: paths, good: good,
		commits: map[*tableCheck][]commitCount{}, commitClaims: map[*tableCheck]map[string][]*claim{},
	}
	var shards []string
	for _, p := range paths {
		shards = slices.AppendSeq(shards, maps.Keys(p.claims))
	}
	for _, t := range c.tables() {
		c.claimCommits(t)
		shards = slices.AppendSeq(shards, maps.Keys(c.commitClaims[t]))
	}
	j.eachShard("comparing with the stream", j.shards.all(shards), func(shard string) { c.compareShard(ctx, shard) })
	for _, t := range c.tables() {
		c.judgeCommits(t)
	}
}

// tables are the good ones that exist.
func (c *comparison) tables() []*tableCheck {
	if c.good == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(c.good.members), func(t *tableCheck) bool { return t.evidence == nil })
}

func (c *comparison) claimCommits(t *tableCheck) {
	byShard := map[string][]*claim{}
	for _, snapshot := range t.evidence.History {
		if snapshot.Stamp.Before(c.Since) {
			continue
		}
		commit := commitCount{Snapshot: snapshot}
		for shard, set := range snapshot.Records {
			for _, in := range set {
				next := &claim{Interval: in, first: in.After.Sequence}
				commit.claims = append(commit.claims, next)
				byShard[shard] = append(byShard[shard], next)
			}
		}
		c.commits[t] = append(c.commits[t], commit)
	}
	for _, claims := range byShard {
		slices.SortFunc(claims, func(a, b *claim) int { return a.After.Compare(b.After) })
	}
	c.commitClaims[t] = byShard
}

// judgeCommits makes no finding. A table may have rejected a record that it would take today, and the other way round.
func (c *comparison) judgeCommits(t *tableCheck) {
	for _, commit := range c.commits[t] {
		var given sum
		for _, one := range commit.claims {
			given.add(one.given)
		}
		stamp := timeText(commit.Stamp)
		switch {
		case slices.ContainsFunc(commit.claims, func(one *claim) bool { return one.isPartlyRead }):
			c.report.unchecked(t.out, LeftStream, "the commit of "+stamp+" was not compared, since its records could not be read from the stream")
		case given.Lines == commit.Rows:
			t.out.Compared += commit.Rows
		case len(commit.claims) == 0:
			c.report.unchecked(t.out, NotFromStream, "the commit of "+stamp+" was not compared, since load or the loader of another stream made it")
		default:
			c.report.unchecked(t.out, NotCounted, fmt.Sprintf("the commit of %s added %s, and its records give %d today; "+
				"a change of schemas or settings explains that, and so does a load", stamp, terminal.Count(commit.Rows, "row"), given.Lines))
		}
	}
}

// cursor goes through a destination's claims on one shard.
type cursor struct{ ahead []*claim }

// claimOn gives the claim that a document falls in, or nil. Documents must come in order.
func (c *cursor) claimOn(d document) *claim {
	for len(c.ahead) > 0 && c.ahead[0].Last.Compare(d.position) < 0 {
		c.ahead[0].noteSplitAggregate(c.ahead[0].Last, d)
		c.ahead = c.ahead[1:]
	}
	if len(c.ahead) == 0 || c.ahead[0].After.Compare(d.position) >= 0 {
		return nil
	}
	c.ahead[0].noteSplitAggregate(c.ahead[0].After, d)
	return c.ahead[0]
}

// noteSplitAggregate finds a claim that begins or ends inside an aggregate, as it may after a Java loader's checkpoint.
func (c *claim) noteSplitAggregate(end stream.Position, d document) {
	if end.Sequence == d.position.Sequence && !isBeforeRecord(end) {
		c.isPartlyRead = true
	}
}

// shardComparison is the comparison of one shard.
type shardComparison struct {
	*comparison
	shard string
	// all are the claims of every destination.
	all          []*claim
	pathCursors  []cursor
	fingerprints []fingerprinter
	tables       map[*iceberg.Sink]*tableCursor
}

type tableCursor struct {
	*tableCheck
	cursor
	// lacked spans the records that give a routed table rows, and that the rule's positions have but the table's own lack.
	lacked hole
}

func (c *comparison) compareShard(ctx context.Context, shard string) {
	s := &shardComparison{comparison: c, shard: shard, tables: map[*iceberg.Sink]*tableCursor{}}
	r := reading{shard: shard, notBefore: c.Since}
	for _, p := range c.paths {
		s.pathCursors = append(s.pathCursors, cursor{p.claims[shard]})
		s.fingerprints = append(s.fingerprints, fingerprinterOf(p.Part))
		s.all = append(s.all, p.claims[shard]...)
	}
	var firstOfTables stream.Position
	for _, t := range c.tables() {
		claims := c.commitClaims[t][shard]
		s.tables[t.Sink] = &tableCursor{tableCheck: t, cursor: cursor{claims}}
		s.all = append(s.all, claims...)
		if len(claims) > 0 && (firstOfTables.IsZero() || claims[0].After.Compare(firstOfTables) < 0) {
			firstOfTables = claims[0].After
		}
	}
	if c.good != nil && c.good.IsRouted {
		for _, in := range c.good.coverage.Shards[shard] {
			r.records.Last = in.Last
		}
	}
	beginAt := func(at time.Time) {
		if !at.IsZero() && at.Before(r.notBefore) {
			r.notBefore = at.Truncate(time.Second)
		}
	}
	if !firstOfTables.IsZero() {
		beginAt(c.arrivalOf(ctx, shard, firstOfTables))
	}
	for _, one := range s.all {
		beginAt(one.from)
		if one.Last.Compare(r.records.Last) > 0 {
			r.records.Last = one.Last
		}
	}
	if !r.records.Last.IsZero() {
		s.run(ctx, r)
	}
}

func (s *shardComparison) run(ctx context.Context, r reading) {
	var firstRead string
	r.take = func(ctx context.Context, records []stream.Record) error {
		if firstRead == "" {
			firstRead = records[0].Sequence
		}
		return s.decode(ctx, r, records, s.visit)
	}
	err := s.read(ctx, r)
	for _, one := range s.all {
		isUnread := one.first != "" && (firstRead == "" || stream.CompareSequences(one.first, firstRead) < 0)
		one.isPartlyRead = one.isPartlyRead || isUnread || err != nil
	}
	if err != nil {
		s.report.unchecked(nil, NotReadable, fmt.Sprintf("%s was not compared with the stream: %s", s.shard, fault.Brief(err)))
		return
	}
	for _, p := range s.paths {
		p.judgeClaims(s.shard)
	}
	for _, t := range s.tables {
		if !t.lacked.from.IsZero() {
			s.good.reportHole(t.out, t.lacked, s.good.mendFromStream)
		}
	}
}

func (s *shardComparison) visit(d document) error {
	for i, p := range s.paths {
		on := s.pathCursors[i].claimOn(d)
		for _, item := range d.Items {
			if on == nil || item.Part != p.Part {
				continue
			}
			line := s.fingerprints[i](item.Data)
			on.given.add(line)
			if on.first == "" && line.Lines > 0 {
				on.to = d.arrival
			}
		}
	}
	if s.good == nil || !givesPart(loader.TablePart)(d) {
		return nil
	}
	table := tableOf(d)
	if !s.good.IsRouted {
		table = s.good.members[0].Sink
	}
	t := s.tables[table]
	if t == nil {
		return nil
	}
	if on := t.claimOn(d); on != nil {
		on.given.Lines++
	} else if s.good.IsRouted && s.onlyTheRuleHas(t, d) {
		if t.lacked.from.IsZero() {
			t.lacked = hole{shard: s.shard, from: d.arrival}
			t.lacked.After = stream.Position{Sequence: d.position.Sequence, Sub: -1}
		}
		t.lacked.Last, t.lacked.to = d.position, d.arrival
	}
	return nil
}

// onlyTheRuleHas reports whether the rule's positions have a document that its table's positions lack.
// It leaves out reserved and rolled-back records, which have been reported already.
func (s *shardComparison) onlyTheRuleHas(t *tableCursor, d document) bool {
	in := func(shards map[string]stream.Set) bool { return shards[s.shard].Contains(d.position) }
	rule := s.good.coverage
	return !d.arrival.Before(s.Since) && in(rule.Shards) && !in(rule.Reserved) && !in(t.evidence.Given) && !in(t.evidence.Lost)
}

// tableOf is the one of a rule's tables that a document gives a row, or nil.
func tableOf(d document) *iceberg.Sink {
	for _, item := range d.Items {
		if group, isNested := item.Group.(batching.Nested); isNested && item.Part == loader.TablePart {
			table, _ := group.Division.(*iceberg.Sink)
			return table
		}
	}
	return nil
}
