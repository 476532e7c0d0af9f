package verify

import (
	"fmt"
	"slices"

	"s3-loader/internal/label"
	"s3-loader/internal/terminal"
)

const (
	// maxOverlapPieces bounds the memory in which objects that can be removed are looked for.
	maxOverlapPieces = 100_000
	// maxNamedFiles is how many a finding names, apart from those in its commands.
	maxNamedFiles = 4
)

// overlaps gathers the clusters that hold a line twice, to find the objects that can go.
type overlaps struct {
	*pathCheck
	clusters []*overlap
	pieces   int
}

type overlap struct {
	all label.Cluster
	// isFinding is false for a cluster from before the window.
	// That is kept only because an object can be removed only if none of its clusters needs it.
	isFinding bool
}

func (o *overlaps) add(c label.Cluster) {
	found := &overlap{all: c, isFinding: true}
	if !o.keep(found) {
		f := o.describe(found)
		f.Mend = "mend the overlaps that have commands, and verify again"
		o.job.report.found(o.out, f)
	}
}

func (o *overlaps) addFromBeforeWindow(c label.Cluster) {
	if expected, _ := c.WithoutCopies().Expected(); c.Lines() > expected {
		o.keep(&overlap{all: c})
	}
}

func (o *overlaps) keep(found *overlap) bool {
	if o.pieces+len(found.all) > maxOverlapPieces {
		return false
	}
	o.pieces += len(found.all)
	o.clusters = append(o.clusters, found)
	return true
}

// report makes a finding of each cluster. Running all of their commands removes no line's last copy.
func (o *overlaps) report() {
	spare := spareObjects(o.clusters)
	for _, found := range o.clusters {
		if !found.isFinding {
			continue
		}
		f := o.describe(found)
		for _, key := range keysOf(found.all) {
			if spare[key] {
				f.Commands = append(f.Commands, o.removal(key))
			}
		}
		kept := slices.DeleteFunc(slices.Clone(found.all), func(piece label.Piece) bool { return spare[fileOf(piece).key] })
		expected, isKnown := kept.WithoutCopies().Expected()
		switch {
		case isKnown && kept.Lines() <= expected:
			f.Mend = "remove the objects whose lines are all in others"
		case len(f.Commands) > 0:
			f.Mend = "remove the objects whose lines are all in others; some lines will still repeat, in objects that have lines of their own too"
		default:
			f.Mend = "no object can be removed, since each has lines that no other has, or that could not be checked; " +
				"a table that is loaded from this path still gets each record once"
		}
		o.job.report.found(o.out, f)
	}
}

func (o *overlaps) describe(found *overlap) Finding {
	c, here := found.all, extentOf(found.all)
	f := Finding{Kind: Overlap, Shard: c[0].Shard, Records: here.Interval, From: here.earliest, To: here.latest}
	keys := keysOf(c)
	f.Problem = fmt.Sprintf("%d objects hold ranges that overlap", len(keys))
	if expected, isKnown := c.WithoutCopies().Expected(); isKnown && c.Lines() > expected {
		f.Problem = fmt.Sprintf("%d objects hold %s, where the records give %d", len(keys), terminal.Count(c.Lines(), "line"), expected)
	}
	if len(keys) > maxNamedFiles {
		f.Problem += "; these are some"
	}
	f.Problem += ":"
	for _, key := range keys[:min(len(keys), maxNamedFiles)] {
		f.Files = append(f.Files, o.uri(key))
	}
	return f
}

func (o *overlaps) removal(key string) []string {
	command := []string{"aws", "s3", "rm", o.uri(key)}
	if o.Endpoint != "" {
		command = append(command, "--endpoint-url", o.Endpoint)
	}
	return command
}

func keysOf(c label.Cluster) (keys []string) {
	for _, piece := range c {
		keys = append(keys, fileOf(piece).key)
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}
