package decode

import (
	"time"

	"s3-loader/batching"
	"s3-loader/internal/badrow"
	"s3-loader/internal/envelope"
	"s3-loader/internal/typed"
)

// Output is a group of units, in order.
type Output struct {
	Units []batching.Unit
	// Outcomes has one for each record inside the units, and one for each envelope that was rejected.
	Outcomes []Outcome
	// Messages and Skipped are as in an envelope.Result.
	Messages, Skipped int
	// Large says that a unit is beyond MaxBytesInBatch. Other calls with such a unit wait until emit returns.
	Large bool
	// items are those of all outcomes, in order.
	items []batching.Item
}

// Outcome is what became of one document.
type Outcome struct {
	// Unit is an index in Units.
	Unit int
	// Items are the good targets' and then, if there is a bad row, the bad targets'.
	Items []batching.Item
	// Cut is zero unless the record came from compressed data.
	Cut envelope.Cut
	// Cause is empty unless the document was rejected. Its TableOnly says that only the table did so.
	Cause badrow.Cause
	// Brief is nil unless it was rejected, and the options keep briefs.
	Brief *badrow.Brief
	// RefusedBy is the table that rejected it, if one did.
	RefusedBy string
	// TableCaused says that a worker with no table writes no such bad row. Either only the table rejected
	// the document, or its Kinesis record is too large only with the table's bad rows.
	TableCaused bool
	// TimeProblem is why the record has no usable time, if records.timeField is set.
	TimeProblem typed.Problem

	goodItems, badItems int16
	eventTime           time.Time
}

// Untimed counts the records that some good target took without a usable time, and gives the last one's reason.
func (o *Output) Untimed() (records int, why typed.Problem) {
	for i := range o.Outcomes {
		if outcome := &o.Outcomes[i]; outcome.TimeProblem != typed.Fits && outcome.goodItems > 0 {
			records++
			why = outcome.TimeProblem
		}
	}
	return records, why
}

// Keep drops the items for which keep is false, and counts each unit's Tally again. Every unit and outcome stays.
func (o *Output) Keep(keep func(outcome *Outcome, part int) bool) {
	kept := o.items[:0]
	for i := range o.Outcomes {
		outcome := &o.Outcomes[i]
		firstBad := int(outcome.goodItems)
		for n, item := range outcome.Items {
			switch {
			case keep(outcome, item.Part):
				kept = append(kept, item)
			case n < firstBad:
				outcome.goodItems--
			default:
				outcome.badItems--
			}
		}
	}
	clear(o.items[len(kept):])
	o.items = kept
	for i := range o.Units {
		o.Units[i].Items = nil
		o.Units[i].Tally = batching.Tally{}
	}
	o.distribute()
}

// distribute gives the outcomes and the empty units their items and tallies.
func (o *Output) distribute() {
	var start int
	for i := range o.Outcomes {
		outcome := &o.Outcomes[i]
		unit := &o.Units[outcome.Unit]
		end := start + int(outcome.goodItems+outcome.badItems)
		outcome.Items = o.items[start:end:end]
		unit.Items = o.items[start-len(unit.Items) : end : end]
		start = end
		if outcome.goodItems > 0 {
			unit.Add(batching.Tally{Records: 1, EventTime: outcome.eventTime})
		}
		if outcome.badItems > 0 {
			unit.BadRows++
		}
		if outcome.Cause != "" {
			unit.Refused++
		}
	}
}
