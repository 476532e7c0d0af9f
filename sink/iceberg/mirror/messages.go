package mirror

import "go.uber.org/zap"

func (j *job) logMerge() {
	if j.found == edited {
		j.log.Warn("another writer has changed the mirror's rows; they stay as they are until the source changes them")
	}
	if j.rebuilds != "" {
		j.log.Info("built the mirror from the change log", zap.String("because", j.rebuilds))
	}
	if j.total.BadRows > 0 {
		j.log.Warn("the mirror does not show some changes as they were sent; see the bad rows", zap.Int64("badRows", j.total.BadRows))
	}
	j.log.Info("merged changes", zap.Int64("inserts", j.total.Inserts), zap.Int64("updates", j.total.Updates),
		zap.Int64("deletes", j.total.Deletes), zap.Duration("took", j.opts.Now().Sub(j.began)))
}

// warnOfGuesses tells, once, of what the source has not said.
func (j *job) warnOfGuesses() {
	if j.layout.isKeyless() && !j.warned.keyless {
		j.warned.keyless = true
		j.log.Warn("the table has no key, so each change is appended as a row, with its operation in _op; " +
			"to mirror it, set key in output.mirror.tables. From PostgreSQL, Debezium needs provide.transaction.metadata=true, " +
			"or a change that it sends again is appended again")
	}
	for _, c := range j.layout.columns {
		if c.isInferred && !j.warned.inferred {
			j.warned.inferred = true
			j.log.Warn("the changes give some columns no type, so theirs are inferred; columnTypes in output.mirror.tables can choose them. " +
				"From Debezium, turn schemas on, or else set decimal.handling.mode to string; from DMS, set IncludeControlDetails")
		}
	}
}

// warnOfOldRows tells of what only a rebuild would give the rows that the mirror has.
func (j *job) warnOfOldRows(d *draft) {
	if j.rebuilds != "" {
		return
	}
	if d.restores != "" {
		j.log.Warn("a column that was dropped from the mirror is back, as the source still sends it, and is null in the older rows; "+
			"to fill it, "+reloadRemedy, zap.String("column", d.restores))
	}
	if j.next.Reading != j.before.Reading {
		j.log.Warn("the mirror's settings have changed, but the change log cannot give its older rows again; if they are wrong, " + reloadRemedy)
	}
}
