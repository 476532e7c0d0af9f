package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"s3-loader/test/workload"
)

// subject is what a case runs.
type subject int

const (
	loaderToObjects subject = iota
	loaderToTable
	loaderToBoth
	loadCommand
	bento
	standardGzip
)

// group is a table of the report. Its name chooses all of its cases.
type group string

const (
	// streamGroup compares the speeds of streams.
	streamGroup group = "stream"
	// loadGroup compares the load command with DuckDB.
	loadGroup group = "load"
	// recordsGroup and filesGroup compare each framing with their first case, on a stream and in the load command.
	recordsGroup group = "records"
	filesGroup   group = "files"
	// routingGroup fails if routing by fields costs more than it may.
	routingGroup group = "routing"
	// mirrorGroup fails if a mirror costs too much beside pyiceberg, or if its size costs more than it may.
	mirrorGroup group = "mirror"
	// boundsGroup fails if a hard case takes longer than shutdownTimeout, or more memory than the start-up sum.
	boundsGroup group = "bounds"
)

var groups = []group{streamGroup, loadGroup, recordsGroup, filesGroup, routingGroup, mirrorGroup, boundsGroup}

// benchCase is one line of the report.
type benchCase struct {
	name            string
	group           group
	subject         subject
	input           input
	shards, repeats int
	// iglu gives the entities of enriched events their own columns.
	iglu    bool
	framing framing
	// cpus, if set, is the loader's GOMAXPROCS.
	cpus int
	// stall is how long S3 answers nothing, from the first object on.
	stall time.Duration
	// idle is how long an empty stream is watched.
	idle time.Duration
	// stopAfter, if set, is when SIGTERM comes. No batch is due before that.
	stopAfter time.Duration
	// stopWhenBuffered sends SIGTERM as soon as the loader has taken in the whole stream.
	stopWhenBuffered bool
	// latency is what every call to a service takes.
	latency time.Duration
	// routing is nil unless the case is about that. Its zero value is for a case to compare with.
	routing *routing
	// fromFile gives a routing case's input to the load command, in place of a stream.
	fromFile  bool
	mirroring mirroring
	// withPeers has pyiceberg, and Spark if there is one, apply the same changes.
	withPeers bool
	// atLeast is the share of the baseline case's speed that this one must reach.
	atLeast  float64
	baseline string
}

const usualCases = "gzip,enriched,self-describing,table,load,routing,bounds"

var (
	events = input{workload.Enriched, 100_000}
	orders = input{untypedOrders, 300_000}
	logs   = input{logEvents, 300_000}

	typedOrders = input{workload.Orders, 300_000}
	crowded     = input{crowdedOrders, 400_000}
)

func recordsCase(name string, in input, f framing) benchCase {
	return benchCase{name: "records-" + name, group: recordsGroup, input: in, shards: 16, repeats: 4, framing: f}
}

func filesCase(name string, in input, f framing) benchCase {
	return benchCase{name: "files-" + name, group: filesGroup, subject: loadCommand, input: in, framing: f}
}

// onStream and onFile complete a case of routingGroup.
func onStream(c benchCase) benchCase {
	c.group, c.input, c.shards, c.repeats = routingGroup, typedOrders, 16, 3
	return c
}

func onFile(c benchCase) benchCase {
	c.group, c.input, c.fromFile, c.repeats = routingGroup, typedOrders, true, cmp.Or(c.repeats, 3)
	return c
}

func onMirror(rows int, c benchCase) benchCase {
	c.group, c.subject, c.input = mirrorGroup, loaderToTable, input{accountRows, rows}
	return c
}

var allCases = []benchCase{
	{name: "gzip", group: streamGroup, subject: standardGzip, input: events},
	{name: "bento", group: streamGroup, subject: bento, input: events, shards: 64, repeats: 4},
	{name: "enriched", group: streamGroup, input: events, shards: 64, repeats: 4},
	{name: "self-describing", group: streamGroup, input: input{workload.SelfDescribing, 100_000}, shards: 64, repeats: 4},
	{name: "table", group: streamGroup, subject: loaderToTable, input: events, shards: 64, repeats: 4},
	{name: "10x-data", group: streamGroup, input: events, shards: 64, repeats: 40},
	{name: "10x-data-and-shards", group: streamGroup, input: events, shards: 640, repeats: 40},
	{name: "stalled", group: streamGroup, input: events, shards: 64, repeats: 4, stall: time.Minute},
	{name: "idle", group: streamGroup, input: events, shards: 4, idle: 30 * time.Second},

	{name: "load-enriched", group: loadGroup, subject: loadCommand, input: events},
	{name: "load-iglu", group: loadGroup, subject: loadCommand, input: events, iglu: true},
	{name: "load-orders", group: loadGroup, subject: loadCommand, input: input{workload.Orders, 600_000}},

	recordsCase("one-value", orders, framing{}),
	recordsCase("one-pretty", orders, framing{frame: pretty, lines: 1}),
	recordsCase("lines", orders, framing{frame: text, lines: usualLines}),
	recordsCase("concatenated", orders, framing{frame: concatenated, lines: usualLines}),
	recordsCase("pretty", orders, framing{frame: pretty, lines: usualLines}),
	recordsCase("array", orders, framing{frame: array, lines: usualLines}),
	recordsCase("gzip", orders, framing{frame: gzipLines, lines: usualLines}),
	recordsCase("zlib", orders, framing{frame: zlibLines, lines: usualLines}),
	recordsCase("zstd", orders, framing{frame: zstdLines, lines: usualLines}),
	recordsCase("gzip-twice", orders, framing{frame: gzipTwiceLines, lines: usualLines}),
	recordsCase("text", orders, framing{frame: text, lines: usualLines, settings: asText}),
	recordsCase("cloudwatch", logs, framing{frame: logMessage, lines: usualLines, settings: asLogs}),

	filesCase("lines", orders, framing{}),
	filesCase("concatenated", orders, framing{frame: concatenated}),
	filesCase("pretty", orders, framing{frame: pretty}),
	filesCase("array", orders, framing{frame: array}),
	filesCase("gzip", orders, framing{frame: gzipLines}),
	filesCase("zlib", orders, framing{frame: zlibLines}),
	filesCase("zstd", orders, framing{frame: zstdLines}),
	filesCase("text", orders, framing{settings: asText}),
	filesCase("cloudwatch", logs, framing{frame: firehoseLogs, settings: asLogs}),

	onStream(benchCase{name: "plain", routing: &routing{}}),
	onStream(benchCase{name: "folders", routing: &routing{folders: true}, atLeast: 0.7, baseline: "plain"}),
	onStream(benchCase{name: "typed", subject: loaderToTable, routing: &routing{}}),
	onStream(benchCase{name: "inferred", subject: loaderToTable, routing: &routing{tables: true}, atLeast: 0.8, baseline: "typed"}),
	onFile(benchCase{name: "load-plain", routing: &routing{}}),
	onFile(benchCase{name: "load-folders", routing: &routing{folders: true}, atLeast: 0.7, baseline: "load-plain"}),
	onFile(benchCase{name: "load-typed", subject: loaderToTable, routing: &routing{}}),
	onFile(benchCase{name: "load-inferred", subject: loaderToTable, routing: &routing{tables: true}, atLeast: 0.8, baseline: "load-typed"}),
	// These are one batch, so they show what a start costs: creating the tables, and inferring their columns.
	onFile(benchCase{name: "short-typed", subject: loaderToTable, routing: &routing{}, repeats: 1}),
	onFile(benchCase{name: "short-inferred", subject: loaderToTable, routing: &routing{tables: true}, repeats: 1, baseline: "short-typed"}),

	onMirror(2_000_000, benchCase{name: "mirror-scattered", mirroring: scatteredChanges, withPeers: true}),
	onMirror(20_000_000, benchCase{name: "mirror-10x-scattered", mirroring: scatteredChanges}),
	onMirror(2_000_000, benchCase{name: "mirror-recent", mirroring: recentChanges}),
	onMirror(20_000_000, benchCase{name: "mirror-10x-recent", mirroring: recentChanges, atLeast: 0.67, baseline: "mirror-recent"}),
	onMirror(500_000, benchCase{name: "mirror-load", mirroring: randomLoad}),
	onMirror(2_000_000, benchCase{name: "mirror-4x-load", mirroring: randomLoad, atLeast: 0.67, baseline: "mirror-load"}),
	onMirror(8_000_000, benchCase{name: "mirror-16x-load", mirroring: randomLoad, atLeast: 0.67, baseline: "mirror-load"}),

	{
		name: "drain", group: boundsGroup, subject: loaderToBoth, input: input{smallRows, 5_000_000},
		shards: 4, repeats: 1, framing: framing{frame: zstdLines, lines: 20_000}, stopAfter: 35 * time.Second,
	},
	{name: "64-cpus", group: boundsGroup, input: events, shards: 64, repeats: 4, cpus: 64},
	{name: "64-cpus-zstd", group: boundsGroup, input: events, shards: 64, repeats: 4, cpus: 64, framing: framing{frame: zstdLines, lines: 2000}},
	{name: "64-cpus-both", group: boundsGroup, subject: loaderToBoth, input: events, shards: 64, repeats: 4, cpus: 64, framing: framing{frame: zstdLines, lines: 2000}},
	{name: "wide-list", group: boundsGroup, subject: loaderToTable, input: input{wideList, 300_000}, shards: 1, repeats: 1},
	{name: "10x-wide-list", group: boundsGroup, subject: loaderToTable, input: input{wideList, 3_000_000}, shards: 1, repeats: 1},
	{
		name: "crowded", group: boundsGroup, subject: loaderToBoth, input: crowded, shards: 4, repeats: 1,
		routing: &routing{folders: true, tables: true}, latency: 50 * time.Millisecond, stopWhenBuffered: true,
	},
	{
		name: "load-crowded", group: boundsGroup, subject: loaderToBoth, input: crowded, fromFile: true, repeats: 1,
		routing: &routing{folders: true, tables: true}, latency: 50 * time.Millisecond,
	},
}

func (c benchCase) toTable() bool   { return c.subject == loaderToTable || c.subject == loaderToBoth }
func (c benchCase) toObjects() bool { return c.subject != loaderToTable }

// choose adds the baseline, and Bento if there is one, to any case of streamGroup. It adds any other case's baseline too.
func choose(list string, withBento bool) ([]benchCase, error) {
	names := strings.FieldsFunc(strings.ToLower(cmp.Or(list, usualCases)), func(r rune) bool { return r == ',' || r == ' ' })
	cases := slices.DeleteFunc(slices.Clone(allCases), func(c benchCase) bool { return c.subject == bento && !withBento })
	known := []string{"all"}
	for _, g := range groups {
		known = append(known, string(g))
	}
	for _, c := range cases {
		known = append(known, c.name)
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("cannot run the case %q; choose from %s", name, strings.Join(known, ", "))
		}
	}

	named := func(c benchCase) bool {
		return slices.Contains(names, c.name) || slices.Contains(names, string(c.group)) || slices.Contains(names, "all")
	}
	anyStream := slices.ContainsFunc(cases, func(c benchCase) bool { return c.group == streamGroup && named(c) })
	return slices.DeleteFunc(cases, func(c benchCase) bool {
		if c.subject == standardGzip || c.subject == bento {
			return !anyStream
		}
		return !named(c) && !slices.ContainsFunc(allCases, func(other benchCase) bool { return other.baseline == c.name && named(other) })
	}), nil
}
