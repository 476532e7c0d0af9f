package provenance

import (
	"cmp"
	"strings"

	"s3-loader/internal/stream"
)

// A record that is read twice may be judged differently, so that it has both a bad row and a row. A table therefore notes
// where it has refused any record of a stream, and under which settings. A bad row says under which settings it was made.

// Judge is a fingerprint of the settings that decide whether a record is rejected.
type Judge struct {
	// Reading covers what rejects a record for every destination, and Table what only a table rejects it for.
	Reading, Table string
	// AsksRegistry says that the table's answer can change while the settings do not.
	AsksRegistry bool
}

const asksRegistry = "?"

// String is the form that a table keeps.
func (j Judge) String() string {
	if j.AsksRegistry {
		return j.Reading + "." + j.Table + asksRegistry
	}
	return j.Reading + "." + j.Table
}

// IsSteady reports whether a judge, in the form that a bad row keeps, gives each record the same answer every time.
func IsSteady(judge string) bool { return judge != "" && !strings.HasSuffix(judge, asksRegistry) }

// Refusal is a range of a shard in which a table may have refused records. Its Judge is empty if that was an earlier owner, whose settings are unknown.
type Refusal struct {
	Records stream.Interval `json:"records"`
	Judge   string          `json:"judge,omitempty"`
}

// severalJudges matches no bad row, so a replay asks.
const severalJudges = "several"

// JoinedWith spans two refusals. Who gave the table the records between them is unknown, unless each new reader of one judge leaves such a gap.
func (r Refusal) JoinedWith(later Refusal) Refusal {
	joined := Refusal{Records: stream.Set{r.Records}.Plus(later.Records).Span()[0], Judge: severalJudges}
	if judge := cmp.Or(r.Judge, later.Judge); !IsSteady(judge) && (later.Judge == judge || later.Judge == "") {
		joined.Judge = judge
	}
	return joined
}

// Refusals may overlap.
type Refusals []Refusal

// Ranges is all of theirs together.
func (r Refusals) Ranges() (ranges stream.Set) {
	for _, refusal := range r {
		ranges = ranges.Plus(refusal.Records)
	}
	return ranges
}

// Divide gives one judge's ranges, and the other refusals.
func (r Refusals) Divide(judge string) (own stream.Set, others Refusals) {
	for _, refusal := range r {
		if refusal.Judge == judge {
			own = own.Plus(refusal.Records)
		} else {
			others = append(others, refusal)
		}
	}
	return own, others
}

// JudgedBy reports whether a bad row's judge gave the table the row's record, and whether that is unknown.
func (r Refusals) JudgedBy(judge string, at stream.Position) (same, unknown bool) {
	for _, refusal := range r {
		if (stream.Set{refusal.Records}).Contains(at) {
			same = same || refusal.Judge != "" && strings.HasPrefix(refusal.Judge, judge)
			unknown = unknown || refusal.Judge == ""
		}
	}
	return same, unknown
}
