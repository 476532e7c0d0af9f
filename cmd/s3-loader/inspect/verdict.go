package inspect

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"s3-loader/checkpoint"
	"s3-loader/internal/fault"
	"s3-loader/internal/terminal"
	"s3-loader/sink/iceberg/mirror"
)

// Verdict sums up a StatusReport.
type Verdict string

const (
	// OK says that each shard has a live owner, and that none reports a problem.
	OK Verdict = "OK"
	// Degraded says that an owner is unhealthy, records are near their expiry or past it, or a mirror is stuck.
	Degraded Verdict = "DEGRADED"
	// Down says that some shard has no live owner.
	Down Verdict = "DOWN"
)

// judge sets the verdict and its reason. unread is why the routed tables or the mirrors could not be read, or nil.
func (r *StatusReport) judge(unread error) {
	var toRead, ownerless int
	var firstProblem string
	workers := map[checkpoint.Worker]bool{}
	for _, shard := range r.Shards {
		switch shard.State {
		case finished, waiting:
			continue
		case unowned, abandoned:
			ownerless++
		default:
			workers[shard.worker] = true
			if firstProblem == "" && shard.OwnerProblem != "" {
				firstProblem = fmt.Sprintf("worker %s says that %s", shard.Owner, shard.OwnerProblem)
			}
		}
		toRead++
	}
	stuck := slices.IndexFunc(r.Mirrors, func(m mirror.Status) bool { return strings.HasPrefix(m.State, "stuck: ") })

	r.Verdict = Degraded
	switch {
	case toRead == 0:
		r.Verdict, r.Reason = Down, "no open shard has a lease"
	case ownerless > 0:
		r.Verdict, r.Reason = Down, fmt.Sprintf("no live worker owns %d of %s", ownerless, terminal.Count(toRead, "shard"))
	case firstProblem != "":
		r.Reason = firstProblem
	case r.expiredShards() > 0:
		r.Reason = "records may have left the stream unread"
	case r.RetentionLeftSeconds != nil && *r.RetentionLeftSeconds < r.RetentionSeconds/2:
		r.Reason = "the oldest unstored record has used up over half of the stream's retention"
	case unread != nil:
		r.Reason = "the tables cannot be read: " + fault.Brief(unread)
	case stuck >= 0:
		r.Reason = fmt.Sprintf("the mirror of %s is %s", r.Mirrors[stuck].Source, r.Mirrors[stuck].State)
	default:
		r.Verdict, r.Reason = OK, fmt.Sprintf("%s owned by %s", terminal.Count(toRead, "shard"), terminal.Count(len(workers), "live worker"))
	}
	if r.Verdict == Down && unread != nil {
		r.Reason += ", and the tables cannot be read: " + fault.Brief(unread)
	}
}

// WriteText writes the verdict, and then a line for each shard, destination, routed table and mirror.
func (r *StatusReport) WriteText(out io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	terminal.Row(table, fmt.Sprintf("%s: %s", r.Verdict, r.Reason))
	terminal.Row(table, r.describeRetention())
	r.writeShards(table)

	fmt.Fprintln(table, "\nDESTINATION\tSETTING\tROWS\tLAST COMMIT\tSTATE")
	for _, line := range r.Destinations {
		rows, lastCommit := "-", "-"
		if line.Size != nil {
			rows, lastCommit = fmt.Sprint(line.Rows), timeOrDash(line.LastCommit)
		}
		terminal.Row(table, line.Address, cmp.Or(line.Setting, "-"), rows, lastCommit, line.State)
	}
	if len(r.Routed) > 0 {
		fmt.Fprintln(table, "\nTABLE\tVALUES\tSTATE\tROWS\tLAST COMMIT")
	}
	for _, line := range r.Routed {
		terminal.Row(table, line.Name, fmt.Sprintf("%q", line.Values), line.State, line.Rows, timeOrDash(line.LastCommit))
	}
	// A stuck mirror's state is long, so it comes last.
	if len(r.Mirrors) > 0 {
		fmt.Fprintln(table, "\nSOURCE\tMIRROR\tLAG\tINSERTS\tUPDATES\tDELETES\tBAD ROWS\tLAST MERGE\tSTATE")
	}
	for _, m := range r.Mirrors {
		terminal.Row(table, m.Source, cmp.Or(m.Table, "-"), m.Lag.Round(time.Second),
			m.Inserts, m.Updates, m.Deletes, m.BadRows, timeOrDash(m.LastMerge), m.State)
	}
	return table.Flush()
}

func (r *StatusReport) describeRetention() string {
	retention := durationOf(r.RetentionSeconds)
	switch lag, isKnown := r.worstLag(); {
	case r.expiredShards() > 0:
		return fmt.Sprintf("The checkpoints of %s are older than the stream's retention of %s, so any records after them are expiring unread.",
			terminal.Count(r.expiredShards(), "shard"), retention)
	case !isKnown:
		return fmt.Sprintf("The stream keeps records for %s. How long the unstored ones have left is unknown.", retention)
	case lag == 0:
		return fmt.Sprintf("No record is waiting. The stream keeps records for %s.", retention)
	default:
		return fmt.Sprintf("The oldest unstored record has waited %s. It leaves the stream's retention in %s.", lag, durationOf(*r.RetentionLeftSeconds))
	}
}

func (r *StatusReport) expiredShards() (count int) {
	for _, shard := range r.Shards {
		if shard.MayHaveExpired {
			count++
		}
	}
	return count
}

func (r *StatusReport) writeShards(table io.Writer) {
	fmt.Fprintln(table, "\nSHARD\tSTATE\tOWNER\tCHECKPOINT\tLAG")
	var unhealthy []ShardReport
	for _, line := range r.Shards {
		lag := "unknown: " + line.Error
		if line.LagSeconds != nil {
			lag = durationOf(*line.LagSeconds).String()
		}
		terminal.Row(table, line.Shard, line.State, cmp.Or(line.Owner, "-"), line.Checkpoint, lag)
		isListed := slices.ContainsFunc(unhealthy, func(other ShardReport) bool { return other.worker == line.worker })
		if line.OwnerProblem != "" && !isListed {
			unhealthy = append(unhealthy, line)
		}
	}
	if len(unhealthy) > 0 {
		fmt.Fprintln(table, "\nOWNER\tPROBLEM")
	}
	for _, line := range unhealthy {
		terminal.Row(table, line.Owner, line.OwnerProblem)
	}
}

func timeOrDash(at *time.Time) string {
	if at == nil {
		return "-"
	}
	return at.UTC().Format(time.RFC3339)
}
