package main

import (
	"context"
	"slices"
	"time"

	"s3-loader/test/workload"
)

// group is some cases. Its name chooses all of them.
type group string

const (
	streamGroup group = "stream"
	// scaleGroup has ten times as much of one thing in its large size.
	scaleGroup group = "scale"
	// recordsGroup and filesGroup have each framing, on a stream and in the load command.
	recordsGroup group = "records"
	filesGroup   group = "files"
	routingGroup group = "routing"
	loadGroup    group = "load"
	// commandsGroup works on what a loader has stored.
	commandsGroup group = "commands"
	mirrorGroup   group = "mirror"
	// boundsGroup has no speeds. It fails if a case takes longer than shutdownTimeout, or more memory than the start-up sum.
	boundsGroup group = "bounds"
)

var groups = []group{streamGroup, scaleGroup, recordsGroup, filesGroup, routingGroup, loadGroup, commandsGroup, mirrorGroup, boundsGroup}

// outputs are where a case stores good records.
type outputs int

const (
	objectsOnly outputs = iota
	tableOnly
	objectsAndTable
)

// The programs that do a case's work beside the loader.
const (
	bento     = "Bento"
	duckDB    = "DuckDB"
	pyiceberg = "pyiceberg"
	spark     = "Spark"
)

// benchCase is one line of the report.
type benchCase struct {
	name  string
	group group
	// job runs the case once, in a folder of its own. Nil means measureStream.
	job   func(trial, context.Context, string) (result, error)
	to    outputs
	input input
	// records is how many lines the large size sends, or how many rows its mirror has. Zero means the input's size.
	records int
	// shards is zero unless the records are on a stream.
	shards  int
	framing framing
	// settings are the loader's, beyond those that the other fields imply.
	settings string
	// iglu gives the entities of enriched events their own columns.
	iglu   bool
	scrubs bool
	fanOut bool
	// routing is nil unless the case is about that. Its zero value is for a case to compare with.
	routing   *routing
	mirroring mirroring

	// yardstick is a peer, or else the nearest plain case. aim is the ratio to its speed that this case should reach.
	yardstick string
	aim       float64
	// mustMeetAim makes a miss fail the benchmark.
	mustMeetAim bool
	// largeOnly has no small size. That of a case with growsShards has a tenth of the shards too.
	largeOnly, growsShards bool

	// bare has no TLS and no delay.
	bare bool
	// delay is the least that every call to a service takes.
	delay time.Duration
	// stall is how long S3 answers nothing, from the first object on.
	stall time.Duration
	// cpus, if set, is the loader's GOMAXPROCS.
	cpus int
	// stopAfter, if set, is when SIGTERM comes, counted from the first record.
	stopAfter time.Duration
}

func (c benchCase) toTable() bool   { return c.to != objectsOnly }
func (c benchCase) toObjects() bool { return c.to != tableOnly }

var (
	events      = input{kind: workload.Enriched, size: 100_000}
	orders      = input{kind: untypedOrders, size: 300_000}
	typedOrders = input{kind: workload.Orders, size: 300_000}
	logs        = input{kind: logEvents, size: 300_000}
	crowded     = input{kind: untypedOrders, size: 300_000, types: 100}
)

// tenTimesAim allows each unit to cost a fifth more.
const tenTimesAim = 1 / 1.2

var streamCases = []benchCase{
	{name: "enriched", yardstick: bento, aim: 4},
	{name: "enriched-bare", bare: true, yardstick: bento, aim: 4},
	{name: "json-100b", input: input{kind: clicks, size: 400_000}, records: 1_600_000, yardstick: bento, aim: 3},
	{name: "json-1kb", input: input{kind: longOrders, size: 150_000}, records: 600_000, yardstick: bento, aim: 3},
	{name: "gzip", job: trial.measureGzip, records: 100_000, largeOnly: true, yardstick: "enriched"},
	{name: "zstd", settings: "output.good.compressionType = zstd", yardstick: "enriched", aim: 1.7},
	{name: "self-describing", input: input{kind: workload.SelfDescribing, size: 100_000}, yardstick: "enriched"},
	{name: "fan-out", fanOut: true, yardstick: "enriched"},
	{name: "stalled", stall: time.Minute, largeOnly: true, yardstick: "enriched"},
	{name: "table", to: tableOnly, yardstick: "enriched", aim: 0.9},
	{name: "objects-and-table", to: objectsAndTable, yardstick: "table"},
	{name: "iglu", to: tableOnly, iglu: true, yardstick: "table", aim: 1 / 1.5},
}

var scaleCases = []benchCase{
	{name: "10x-data", records: 4_000_000},
	{name: "10x-shards", records: 4_000_000, shards: 640, growsShards: true},
	{name: "10x-tables", to: tableOnly, input: input{kind: untypedOrders, size: 300_000, types: 50}, records: 3_000_000, routing: &routing{tables: true}},
	{name: "10x-files", job: trial.measureSmallFiles, to: tableOnly, input: typedOrders, records: 600_000, routing: &routing{}},
}

var recordsCases = []benchCase{
	{name: "records-one-value"},
	{name: "records-one-pretty", framing: framing{frame: pretty, lines: 1}},
	{name: "records-scrubbed", scrubs: true},
	{name: "records-kpl", framing: framing{frame: aggregate, lines: usualLines}},
	{name: "records-lines", framing: framing{frame: text, lines: usualLines}},
	{name: "records-concatenated", framing: framing{frame: concatenated, lines: usualLines}},
	{name: "records-pretty", framing: framing{frame: pretty, lines: usualLines}},
	{name: "records-array", framing: framing{frame: array, lines: usualLines}},
	{name: "records-gzip", framing: framing{frame: gzipLines, lines: usualLines}},
	{name: "records-zlib", framing: framing{frame: zlibLines, lines: usualLines}},
	{name: "records-zstd", framing: framing{frame: zstdLines, lines: usualLines}},
	{name: "records-gzip-twice", framing: framing{frame: gzipTwiceLines, lines: usualLines}},
	{name: "records-text", settings: asText},
	{name: "records-cloudwatch", input: logs, framing: framing{frame: logMessage, lines: usualLines}, settings: asLogs},
}

var filesCases = []benchCase{
	{name: "files-lines"},
	{name: "files-concatenated", framing: framing{frame: concatenated}},
	{name: "files-pretty", framing: framing{frame: pretty}},
	{name: "files-array", framing: framing{frame: array}},
	{name: "files-gzip", framing: framing{frame: gzipLines}},
	{name: "files-zlib", framing: framing{frame: zlibLines}},
	{name: "files-zstd", framing: framing{frame: zstdLines}},
	{name: "files-text", settings: asText},
	{name: "files-cloudwatch", input: logs, framing: framing{frame: firehoseLogs}, settings: asLogs},
}

var routingCases = []benchCase{
	{name: "plain", shards: 64},
	{name: "folders", shards: 64, routing: &routing{folders: true}, yardstick: "plain", aim: 0.7, mustMeetAim: true},
	{name: "typed", shards: 64, to: tableOnly, yardstick: "plain"},
	{name: "inferred", shards: 64, to: tableOnly, routing: &routing{tables: true}, yardstick: "typed", aim: 0.8, mustMeetAim: true},
	{name: "load-plain", yardstick: "plain"},
	{name: "load-folders", routing: &routing{folders: true}, yardstick: "load-plain", aim: 0.7, mustMeetAim: true},
	{name: "load-typed", to: tableOnly, yardstick: "typed"},
	{name: "load-inferred", to: tableOnly, routing: &routing{tables: true}, yardstick: "load-typed", aim: 0.8, mustMeetAim: true},
}

var loadCases = []benchCase{
	{name: "load-enriched", input: events},
	{name: "load-iglu", input: events, iglu: true},
	{name: "load-orders", input: typedOrders, records: 600_000},
}

var commandsCases = []benchCase{
	{name: "load-archive", job: trial.measureArchiveLoad, shards: 64, to: tableOnly, yardstick: "load-typed"},
	{name: "load-small-objects", job: trial.measureSmallObjects, to: tableOnly, yardstick: "load-typed"},
	{name: "load-small-files", job: trial.measureSmallFiles, to: tableOnly, yardstick: "load-typed"},
	{name: "replay", job: trial.measureReplay, shards: 64, to: tableOnly, yardstick: "load-typed"},
	{name: "bad-rows", job: trial.measureBadRows, shards: 64, to: tableOnly, yardstick: "load-typed"},
	{name: "verify", job: verifying(), shards: 64, routing: &routing{folders: true}, yardstick: "folders"},
	{name: "verify-deep", job: verifying("--deep"), shards: 64, routing: &routing{folders: true}, yardstick: "folders"},
	{name: "compaction", job: trial.measureCompaction, shards: 64, to: tableOnly, yardstick: "typed"},
}

var mirrorCases = []benchCase{
	{name: "mirror-scattered", records: 2_000_000, mirroring: scatteredChanges, yardstick: pyiceberg, aim: 10, mustMeetAim: true},
	{name: "mirror-10x-scattered", records: 20_000_000, mirroring: scatteredChanges, largeOnly: true, yardstick: "mirror-scattered"},
	{name: "mirror-recent", records: 2_000_000, mirroring: recentChanges, yardstick: "mirror-scattered"},
	{
		name: "mirror-10x-recent", records: 20_000_000, mirroring: recentChanges, largeOnly: true,
		yardstick: "mirror-recent", aim: 0.67, mustMeetAim: true,
	},
	{name: "mirror-load", records: 500_000, mirroring: randomLoad},
	{name: "mirror-16x-load", records: 8_000_000, mirroring: randomLoad, largeOnly: true, yardstick: "mirror-load", aim: 0.67, mustMeetAim: true},
}

var boundsCases = []benchCase{
	{name: "start", job: trial.measureStart, input: events, records: 6400, shards: 64},
	{name: "start-640-shards", job: trial.measureStart, input: events, records: 6400, shards: 640},
	{name: "idle", job: trial.measureIdle, input: events, records: 4, shards: 4},
	{
		name: "drain", to: objectsAndTable, input: input{kind: smallRows, size: 5_000_000},
		shards: 4, framing: framing{frame: zstdLines, lines: 20_000}, stopAfter: 35 * time.Second,
	},
	{name: "64-cpus", input: events, records: 400_000, shards: 64, cpus: 64},
	{name: "64-cpus-zstd", input: events, records: 400_000, shards: 64, cpus: 64, framing: framing{frame: zstdLines, lines: 2000}},
	{
		name: "64-cpus-both", to: objectsAndTable, input: events, records: 400_000, shards: 64, cpus: 64,
		framing: framing{frame: zstdLines, lines: 2000},
	},
	{name: "wide-list", to: tableOnly, input: input{kind: wideList, size: 300_000}, shards: 1},
	{name: "10x-wide-list", to: tableOnly, input: input{kind: wideList, size: 3_000_000}, shards: 1},
	{
		name: "crowded", to: objectsAndTable, input: crowded, records: 400_000, shards: 4,
		routing: &routing{folders: true, tables: true}, delay: 50 * time.Millisecond,
	},
	{
		name: "load-crowded", job: trial.measureRoutedFile, to: objectsAndTable, input: crowded, records: 400_000,
		routing: &routing{folders: true, tables: true}, delay: 50 * time.Millisecond,
	},
}

var allCases = slices.Concat(
	inGroup(streamCases, benchCase{group: streamGroup, input: events, records: 400_000, shards: 64}),
	inGroup(scaleCases, benchCase{group: scaleGroup, input: events, shards: 64}),
	inGroup(recordsCases, benchCase{group: recordsGroup, input: orders, records: 900_000, shards: 64, yardstick: "records-one-value"}),
	inGroup(filesCases, benchCase{group: filesGroup, job: trial.measureFile, input: orders, yardstick: "files-lines"}),
	inGroup(routingCases, benchCase{group: routingGroup, input: typedOrders, records: 900_000, routing: &routing{}}),
	inGroup(loadCases, benchCase{group: loadGroup, job: trial.measureBesideDuckDB, yardstick: duckDB, aim: 1}),
	inGroup(commandsCases, benchCase{group: commandsGroup, input: typedOrders, routing: &routing{}}),
	inGroup(mirrorCases, benchCase{group: mirrorGroup, job: trial.measureMirror, to: tableOnly, input: input{kind: accountRows}}),
	inGroup(boundsCases, benchCase{group: boundsGroup, largeOnly: true}),
)
