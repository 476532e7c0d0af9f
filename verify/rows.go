package verify

import (
	"context"
	"errors"
	"fmt"

	"s3-loader/internal/fault"
	"s3-loader/internal/terminal"
	"s3-loader/sink/iceberg"
)

// checkRows looks for what positions cannot show: rows that were removed or added after their commits.
func (g *goodTableCheck) checkRows(ctx context.Context, t *tableCheck) {
	j := g.job
	for _, snapshot := range t.evidence.History {
		if snapshot.Stamp.IsZero() && snapshot.ChangesRows && !snapshot.Time.Before(j.Since) && !g.IsChangeLog {
			j.report.unchecked(t.out, OtherWriter, fmt.Sprintf("another writer changed its rows at %s (%+d), and positions do not show which",
				timeText(snapshot.Time), snapshot.Rows))
		}
	}
	if !j.Deep {
		return
	}
	census := j.readFiles(ctx, t)
	if census == nil || g.IsChangeLog {
		return
	}
	for _, snapshot := range t.evidence.History {
		rows := census.Rows[snapshot.Stamp.UnixMilli()]
		if snapshot.Stamp.Before(j.Since) || rows == snapshot.Rows {
			continue
		}
		f := Finding{
			Kind: Gap, From: snapshot.Stamp, To: snapshot.Stamp,
			Problem: fmt.Sprintf("the commit with this load_tstamp added %s, and the table now has %d", terminal.Count(snapshot.Rows, "row"), rows),
			Mend:    "if that was not meant, roll the table back to before the other writer's change, and verify again",
		}
		if rows > snapshot.Rows {
			f.Kind = Overlap
		}
		j.report.found(t.out, f)
	}
	if census.Others > 0 {
		j.report.unchecked(t.out, NotCounted, fmt.Sprintf("no snapshot is left to say whether it should have the %s loaded up to %s; give a later --since",
			terminal.Count(census.Others, "row"), timeText(census.NewestOther)))
	}
}

// readFiles reads a table's data files. It gives nil unless it could read them all.
func (j *Job) readFiles(ctx context.Context, t *tableCheck) *iceberg.Census {
	progress := j.begin("reading table "+t.Name, "data file", 0)
	isComplete := true
	census, err := t.evidence.ReadFiles(ctx, j.Since, func(path string, failure error) {
		progress.done.Add(1)
		if failure == nil {
			return
		}
		j.report.locked(func() { isComplete = false })
		if !errors.Is(failure, iceberg.ErrBrokenFile) {
			j.report.unchecked(t.out, NotReadable, "a data file cannot be read: "+fault.Brief(failure))
			return
		}
		j.report.found(t.out, Finding{Kind: Damage, Problem: failure.Error(), Files: []string{path}, Mend: replaceMend})
	})
	t.out.Files = progress.done.Load()
	switch {
	case errors.Is(err, iceberg.ErrBrokenFile):
		j.report.found(t.out, Finding{Kind: Damage, Problem: err.Error(), Mend: "restore it, from an earlier version, a replica or a backup"})
	case err != nil:
		j.report.unchecked(t.out, NotReadable, "its files cannot be listed: "+fault.Brief(err))
	case isComplete:
		return census
	}
	return nil
}

// checkBadTable can only read the files. A bad table's positions are one span for each shard, which shows no gap.
func (j *Job) checkBadTable(ctx context.Context) {
	name := fmt.Sprintf("%s %s: ", j.BadTable.Setting, j.BadTable.Name)
	if !j.Deep {
		j.report.Limits = append(j.report.Limits, name+"nothing is checked; --deep reads its files")
		return
	}
	j.report.Limits = append(j.report.Limits, name+"its files were read, but not whether it has each bad row once")
	t := &tableCheck{Table: *j.BadTable, out: j.report.addDestination(j.BadTable.Setting, j.BadTable.Name)}
	opening, cancel := context.WithTimeout(ctx, metadataTimeout)
	defer cancel()
	var err error
	if t.evidence, err = t.Sink.Evidence(opening, j.shards.stream.Identity); err != nil {
		j.report.unchecked(t.out, NotReadable, "nothing was checked: "+fault.Brief(err))
	} else if t.evidence != nil {
		j.readFiles(ctx, t)
	}
}

func (g *goodTableCheck) noteLimits() {
	limit := "its positions and snapshots were checked; --deep reads its files, and counts its rows"
	switch {
	case g.job.Deep && g.IsChangeLog:
		limit = "its files were read, but its rows were not counted, since mirrors remove those that they have merged"
	case g.job.Deep:
		limit = "its rows were counted for each commit; their values were not compared with the stream, since a row does not name its record"
	case g.IsRouted:
		limit = "the rule's positions and each table's snapshots were checked; only --deep finds a rollback whose snapshots have expired"
	}
	g.job.report.Limits = append(g.job.report.Limits, fmt.Sprintf("%s %s: %s", g.Setting, g.Address, limit))
}
