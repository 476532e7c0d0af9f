package verify

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"s3-loader/internal/stream"
)

// Verdict is the result in one word.
type Verdict string

const (
	// Verified says that nothing is wrong, and that nothing in the window was left unchecked.
	Verified Verdict = "verified"
	// Failed says that there is a finding.
	Failed Verdict = "failed"
	// Incomplete says that there is no finding, but that something could not be checked.
	Incomplete Verdict = "incomplete"
)

// Kind is what is wrong.
type Kind string

const (
	// Gap is records that a destination lacks, and Overlap is records that it holds more than once.
	Gap     Kind = "gap"
	Overlap Kind = "overlap"
	// Doubt is records that a table may or may not have, and that wait for the operator.
	Doubt Kind = "doubt"
	// Damage is a file that does not hold what its label or its manifest says.
	Damage Kind = "damage"
	// Difference is lines that are not those which the stream's records give.
	Difference Kind = "difference"
)

// The advice for a missing object, and for a damaged file.
const (
	restoreMend = "restore the missing objects, from their earlier versions in a versioned bucket, or from a replica or a backup"
	replaceMend = "put a sound copy in its place, from an earlier version, a replica or a backup"
)

// Reason is why something was not checked.
type Reason string

// docs/verify.md explains each.
const (
	NotReadable    Reason = "not-readable"
	Archived       Reason = "archived"
	NoLabel        Reason = "no-label"
	NotFromStream  Reason = "not-from-stream"
	NoCheckpoints  Reason = "no-checkpoints"
	OtherLoader    Reason = "other-loader"
	OtherWriter    Reason = "other-writer"
	LeftStream     Reason = "left-stream"
	BeforeItBegan  Reason = "before-it-began"
	CatchingUp     Reason = "catching-up"
	Skipped        Reason = "skipped"
	NotCounted     Reason = "not-counted"
	NeedsDeep      Reason = "needs-deep"
	NothingToCheck Reason = "nothing-to-check"
)

// maxListed is how many findings a report keeps of each destination. It counts them all.
const maxListed = 1000

// Report is what a job found. The tags are the names in the command's JSON.
type Report struct {
	Verdict Verdict   `json:"verdict"`
	Stream  string    `json:"stream"`
	Since   time.Time `json:"since"`
	Deep    bool      `json:"deep"`
	// Counts has every finding, though Findings may not.
	Counts       map[Kind]int   `json:"counts"`
	Destinations []*Destination `json:"destinations"`
	Findings     []Finding      `json:"findings"`
	Unchecked    []*Unchecked   `json:"unchecked"`
	// Limits say what this kind of run never checks.
	Limits []string `json:"limits"`

	mu sync.Mutex // guards the report while the job runs
	// rewindTo is the earliest time that a finding needs, so that one rewind mends them all.
	rewindTo time.Time
}

// Destination is a path or a table, and how much of it was looked at.
type Destination struct {
	Setting string `json:"setting"`
	Address string `json:"address"`
	// Files counts the objects or data files that were opened.
	Files int64 `json:"files"`
	// Lines is how many a path holds of the window, up to the checkpoints.
	Lines int64 `json:"lines"`
	// Shards is how many the destination has records of.
	Shards int `json:"shards"`
	// Compared counts the lines, or the rows, that were compared with the stream's records.
	Compared int64 `json:"compared"`
	Findings int   `json:"findings"`
}

// Finding is something that is wrong.
type Finding struct {
	Kind        Kind   `json:"kind"`
	Destination string `json:"destination"`
	// Shard and Records are zero for a finding about a file or a commit.
	Shard   string          `json:"shard,omitempty"`
	Records stream.Interval `json:"records,omitzero"`
	// From and To are about when the records arrived. Either is zero if it is unknown.
	From    time.Time `json:"from,omitzero"`
	To      time.Time `json:"to,omitzero"`
	Problem string    `json:"problem"`
	// Files are some of those concerned.
	Files []string `json:"files,omitempty"`
	// Mend says what to do. Commands do it, in order, if any can. Each is a program and its arguments.
	Mend     string     `json:"mend"`
	Commands [][]string `json:"commands,omitempty"`

	// rewinds says that the last of Commands is a rewind. Report.finish adds its time.
	rewinds bool
}

// Unchecked is all that one reason kept from being checked in one destination.
type Unchecked struct {
	Reason Reason `json:"reason"`
	// Destination is empty if it concerns them all.
	Destination string `json:"destination,omitempty"`
	// Count is of objects, or else of ranges. Detail tells of the first.
	Count  int64  `json:"count"`
	Detail string `json:"detail"`
}

func newReport(deep bool) *Report {
	return &Report{
		Deep: deep, Counts: map[Kind]int{},
		Destinations: []*Destination{}, Findings: []Finding{}, Unchecked: []*Unchecked{}, Limits: []string{},
	}
}

func (r *Report) addDestination(setting, address string) *Destination {
	d := &Destination{Setting: setting, Address: address}
	r.Destinations = append(r.Destinations, d)
	return d
}

func (r *Report) locked(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
}

func (r *Report) found(in *Destination, f Finding) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.Counts[f.Kind]++
	in.Findings++
	if f.rewinds && (r.rewindTo.IsZero() || f.From.Before(r.rewindTo)) {
		r.rewindTo = f.From
	}
	if in.Findings > maxListed {
		return
	}
	f.Destination, f.From, f.To = in.Address, f.From.UTC(), f.To.UTC()
	if f.Records.Last == stream.PastAllRecords {
		f.Records.Last = stream.Position{}
	}
	r.Findings = append(r.Findings, f)
}

// unchecked notes something that could not be checked. A nil destination stands for them all.
func (r *Report) unchecked(in *Destination, reason Reason, detail string) {
	address := cmp.Or(in, &Destination{}).Address
	r.mu.Lock()
	defer r.mu.Unlock()
	i := slices.IndexFunc(r.Unchecked, func(u *Unchecked) bool { return u.Reason == reason && u.Destination == address })
	if i < 0 {
		r.Unchecked = append(r.Unchecked, &Unchecked{Reason: reason, Destination: address, Count: 1, Detail: detail})
		return
	}
	r.Unchecked[i].Count++
}

func (r *Report) finish(since time.Time) {
	r.Since = since
	for _, f := range r.Findings {
		if last := len(f.Commands) - 1; f.rewinds {
			f.Commands[last] = append(f.Commands[last], timeText(r.rewindTo))
		}
	}
	slices.SortStableFunc(r.Findings, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(a.Destination, b.Destination), a.From.Compare(b.From), cmp.Compare(a.Shard, b.Shard))
	})
	slices.SortStableFunc(r.Unchecked, func(a, b *Unchecked) int {
		return cmp.Or(cmp.Compare(a.Destination, b.Destination), cmp.Compare(a.Reason, b.Reason))
	})
	switch {
	case len(r.Counts) > 0:
		r.Verdict = Failed
	case len(r.Unchecked) > 0:
		r.Verdict = Incomplete
	default:
		r.Verdict = Verified
	}
}
