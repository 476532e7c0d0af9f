// Package badrows sorts rejected records into kinds, and shows them to a person.
package badrows

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"s3-loader/internal/badrow"
	"s3-loader/internal/terminal"
	"s3-loader/loader/files"
)

// maxKinds bounds the memory, since senders choose schemas and fields. Further rows are told apart only by their causes.
const maxKinds = 200

// maxShownLength is in characters, for a record in text. JSON has more of it.
const maxShownLength = 400

// others stands for the schemas and fields beyond maxKinds.
const others = "(others)"

// Group is the rows of one kind.
type Group struct {
	badrow.Kind
	Counts
	Example Example `json:"example"`
}

// Counts sorts some rows by what has become of their records.
type Counts struct {
	Rows         int64 `json:"rows"`
	StillFailing int64 `json:"stillFailing"`
	Loadable     int64 `json:"loadable"`
	MayBeLoaded  int64 `json:"mayBeLoaded"`
	Loaded       int64 `json:"loaded"`
	NotMirrored  int64 `json:"notMirrored"`
}

func (c *Counts) add(state files.RowState) {
	c.Rows++
	switch state {
	case files.StillFailing:
		c.StillFailing++
	case files.Loadable:
		c.Loadable++
	case files.MayBeLoaded:
		c.MayBeLoaded++
	case files.OfMirror:
		c.NotMirrored++
	case files.AlreadyLoaded:
		c.Loaded++
	}
}

// Example is the first of a group's rows that most needs attention.
type Example struct {
	Reason string `json:"reason"`
	Record string `json:"record"`
	// From is where the row is stored, and Now is why a replay would not load it. Either may be empty.
	From string `json:"from"`
	Now  string `json:"now"`

	state files.RowState
}

// Groups is for one goroutine at a time. Its zero value is empty.
type Groups struct {
	Total  Counts
	byKind map[badrow.Kind]*Group
}

// Add counts a row.
func (g *Groups) Add(row files.Reviewed) {
	kind := row.Kind
	kind.Cause = cmp.Or(kind.Cause, "unknown")
	if g.byKind[kind] == nil && len(g.byKind) >= maxKinds {
		kind = badrow.Kind{Cause: kind.Cause, Schema: others, Field: others}
	}
	if g.byKind == nil {
		g.byKind = map[badrow.Kind]*Group{}
	}
	if g.byKind[kind] == nil {
		g.byKind[kind] = &Group{Kind: kind}
	}
	group := g.byKind[kind]
	if group.Rows == 0 || row.State > group.Example.state {
		group.Example = Example{Reason: row.Reason, Record: row.Record, From: row.Name, Now: row.Obstacle, state: row.State}
	}
	group.add(row.State)
	g.Total.add(row.State)
}

// Sorted puts the groups with the most rows that are not loaded first.
func (g *Groups) Sorted() []*Group {
	sorted := slices.AppendSeq([]*Group{}, maps.Values(g.byKind))
	slices.SortFunc(sorted, func(a, b *Group) int {
		return cmp.Or(cmp.Compare(b.Rows-b.Loaded, a.Rows-a.Loaded), cmp.Compare(b.Rows, a.Rows), strings.Compare(a.title(), b.title()))
	})
	return sorted
}

func (g *Group) title() string {
	title := string(g.Cause)
	for _, part := range [][2]string{{"schema", g.Schema}, {"table", g.Table}, {"field", g.Field}} {
		if part[1] != "" {
			title += ", " + part[0] + " " + part[1]
		}
	}
	return title
}

// WriteExample writes the group's kind and count, and its example below that.
func (g *Group) WriteExample(out io.Writer) {
	fmt.Fprintf(out, "%s: %s\n", terminal.Printable(g.title()), terminal.Count(g.Rows, "row"))
	example := g.Example
	example.Record = terminal.Shorten(example.Record, maxShownLength)
	if strings.HasSuffix(example.Now, example.Reason) {
		example.Now = "" // nothing has changed
	}
	for _, line := range [][2]string{{"reason:", example.Reason}, {"record:", example.Record}, {"from:", example.From}, {"now:", example.Now}} {
		if line[1] != "" {
			fmt.Fprintf(out, "  %-7s %s\n", line[0], terminal.Printable(line[1]))
		}
	}
}
