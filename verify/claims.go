package verify

import (
	"fmt"
	"time"

	"s3-loader/internal/label"
	"s3-loader/internal/stream"
	"s3-loader/internal/terminal"
)

// A path's neighbouring clusters are joined into about claimsPerShard claims, so that memory follows the shards and not the objects.
// Clusters with a hole between them cannot be joined, so maxClaimsPerShard is higher.
const (
	claimsPerShard    = 128
	maxClaimsPerShard = 8 * claimsPerShard
)

// claim is what a destination says that it holds of a range of a shard. A deep run compares it with the stream.
type claim struct {
	stream.Interval
	// first is the sequence number from which the stream must still have the records. It is empty if it need have none.
	first string
	// The records arrived between from and to, if those are not zero.
	from, to time.Time
	// held is the destination's lines, and given is those that the stream's records give.
	held, given sum
	// isPartlyRead says that the two cannot be compared: some records were not read, or the range divides an aggregate.
	isPartlyRead bool
}

// claimLines adds a cluster to the claims. whole has each of the cluster's lines once, and before is the hole in front of it.
func (p *pathCheck) claimLines(whole label.Cluster, here extent, before hole) {
	j, shard := p.job, whole[0].Shard
	next := &claim{Interval: here.Interval, first: whole[0].First, from: here.earliest, to: here.latest}
	for _, piece := range whole {
		file := fileOf(piece)
		if !file.HasSum {
			if !file.IsDamaged {
				p.unchecked(NotCounted, terminal.ShellWord(p.uri(file.key))+" was not compared with the stream, since its label had no room for the order of its lines")
			}
			return
		}
		next.held.add(file.Sum)
	}
	if here.earliest.Before(j.horizon) {
		p.noteExpired(shard, here.earliest)
		return
	}

	claims := p.claims[shard]
	if len(claims) > 0 && isEmpty(before.Interval) && claims[len(claims)-1].Last == before.After {
		last := claims[len(claims)-1]
		if next.to.Sub(last.from) < j.shards.stream.At.Sub(later(j.Since, j.horizon))/claimsPerShard {
			last.Last, last.to = next.Last, next.to
			last.held.add(next.held)
			return
		}
	}
	p.claimNothingAfter(before, here.After)
	p.addClaim(shard, next)
}

// claimNothingAfter claims that the records from a hole's end up to last gave the path no line, if a label or a lease row says so.
func (p *pathCheck) claimNothingAfter(h hole, last stream.Position) {
	quiet := stream.Interval{After: h.Last, Last: last}
	if isEmpty(h.Interval) {
		quiet.After = h.After
	}
	// If the range has no start, none of its records was read.
	if h.hadLast && !isEmpty(quiet) && !quiet.After.IsZero() {
		p.addClaim(h.shard, &claim{Interval: quiet})
	}
}

func (p *pathCheck) addClaim(shard string, c *claim) {
	if len(p.claims[shard]) == maxClaimsPerShard {
		p.unchecked(NotCounted, shard+" has so many findings that the rest of it was not compared with the stream")
		return
	}
	p.claims[shard] = append(p.claims[shard], c)
}

func (p *pathCheck) noteExpired(shard string, from time.Time) {
	p.unchecked(LeftStream, fmt.Sprintf("lines of %s from %s were not compared, since their records have left the stream", shard, timeText(from)))
}

// judgeClaims reports each claim that differs from the stream. Call it once the shard has been read.
func (p *pathCheck) judgeClaims(shard string) {
	report := p.job.report
	for _, c := range p.claims[shard] {
		switch {
		case c.isPartlyRead:
			p.noteExpired(shard, c.from)
		case c.held == c.given:
			report.locked(func() { p.out.Compared += c.held.Lines })
		default:
			problem := fmt.Sprintf("it holds %s, and the stream's records give %d", terminal.Count(c.held.Lines, "line"), c.given.Lines)
			if c.held.Lines == c.given.Lines {
				problem = fmt.Sprintf("it holds %s, but not the same that the stream's records give", terminal.Count(c.held.Lines, "line"))
			}
			report.found(p.out, Finding{
				Kind: Difference, Shard: shard, Records: c.Interval, From: c.from, To: c.to, Problem: problem,
				Mend: "if the settings under purpose, records or decompression have changed since, verify with those of the time; " +
					"otherwise restore the objects as they were first stored",
			})
		}
	}
}
