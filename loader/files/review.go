package files

import (
	"cmp"
	"errors"

	"s3-loader/internal/badrow"
	"s3-loader/loader/decode"
)

// maxReportedRows is how many rows that still fail are named. The summary counts them all.
const maxReportedRows = 20

// RowState is what has become of a bad row's record.
type RowState int

// The states, from the least in need of attention to the most.
const (
	// AlreadyLoaded says that the good table has the record.
	AlreadyLoaded RowState = iota
	// Loadable says that a replay would load it now.
	Loadable
	// MayBeLoaded says that nothing tells whether the table has it.
	MayBeLoaded
	// OfMirror says that the change log has it, and that a mirror did not apply it as it was sent.
	OfMirror
	// StillFailing says that a replay would not load it.
	StillFailing
)

// Reviewed is a bad row, and what a replay would make of it.
type Reviewed struct {
	// Brief is of the row as it was stored. Name says where that is.
	badrow.Brief
	Name  string
	State RowState
	// Obstacle is why a replay would not load it, or empty.
	Obstacle string
}

// reviews reports whether the replay only looks.
func (p *replay) reviews() bool { return p.opts.Review != nil }

func (p *replay) review(row *badRow, state RowState, obstacle string) {
	if !p.reviews() {
		return
	}
	brief := row.Brief()
	if mark := p.opts.Decoding.Scrubbing.MarkText(); mark != "" && mark != row.Scrubbed && brief.Record != "" {
		brief.Record = "(left out, since it was stored before the present records.drop and records.hash)"
	}
	p.opts.Review(Reviewed{Brief: brief, Name: row.name, State: state, Obstacle: obstacle})
}

// skipLoaded is for a row whose record the table has.
func (p *replay) skipLoaded(row *badRow) {
	p.count(func(s *Summary) { s.Known++ })
	p.review(row, AlreadyLoaded, "")
}

// reject is for a row that still fails. reason may be empty.
func (p *replay) reject(row *badRow, cause badrow.Cause, reason string) {
	message := "the row still fails: " + string(cause)
	if reason != "" {
		message += ": " + reason
	}
	// Today's cause is the best guess for a row that does not give its own.
	row.Cause = cmp.Or(row.Cause, cause)
	p.refuse(row, cause, message)
}

func (p *replay) refuse(row *badRow, cause badrow.Cause, message string) {
	p.count(func(s *Summary) { s.reject(cause) })
	switch {
	case p.reviews() && cause == causeMayBeLoaded:
		p.review(row, MayBeLoaded, message)
	case p.reviews():
		p.review(row, StillFailing, message)
	case p.reported < maxReportedRows:
		p.reported++
		p.opts.Report(row.name, errors.New(message))
	}
}

// reasonFor gives the words of the first outcome with a cause.
func reasonFor(cause badrow.Cause, outcomes []decode.Outcome) string {
	for i := range outcomes {
		if brief := outcomes[i].Brief; brief != nil && brief.Cause == cause {
			return brief.Reason
		}
	}
	return ""
}
