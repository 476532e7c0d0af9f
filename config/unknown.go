package config

import (
	"maps"
	"math"
	"slices"
	"strings"

	"s3-loader/config/source"
)

const migrateHint = "`s3-loader migrate-config --config FILE` converts the whole file"

// successors says what became of each key of Snowplow's 2.x. It is indexed by lower-case name.
var successors = map[string]string{
	"region":                        "set AWS_REGION instead",
	"input.position":                "use input.initialPosition.type",
	"input.maxrecords":              "use input.retrievalMode.maxRecords",
	"output.s3":                     "use output.good",
	"output.s3.path":                "use output.good.path",
	"output.s3.partitionformat":     "use output.good.partitionFormat, where {mm} is the minute and {MM} the month",
	"output.s3.dateformat":          "use output.good.partitionFormat",
	"output.s3.filenameprefix":      "use output.good.filenamePrefix, and end it with the hyphen that 2.x added",
	"output.s3.compression":         "use output.good.compressionType",
	"output.s3.maxtimeout":          "remove it, as uploads are retried until they succeed",
	"output.s3.customendpoint":      "use output.good.customEndpoint",
	"buffer":                        "use batching",
	"buffer.bytelimit":              "use batching.maxBytes, which counts compressed bytes of all shards",
	"buffer.recordlimit":            "remove it, as batching.maxBytes and batching.maxDelay end a batch",
	"buffer.timelimit":              "use batching.maxDelay",
	"monitoring.snowplow":           "remove it, as the loader sends no tracking events",
	"monitoring.metrics.cloudwatch": "use monitoring.metrics.emf.enabled",
}

// unknownInFile reports a key that is neither a section nor a setting.
func (l *loader) unknownInFile(key string, value any, place *source.Outline) {
	at, folded := place.String(), fold(key)
	if successor, retired := successors[folded]; retired {
		members, _ := value.(map[string]any)
		if len(members) == 0 || folded != "buffer" && folded != "output.s3" {
			l.mistake(at, key, "a key of Snowplow's 2.x; %s; %s", successor, migrateHint)
			return
		}
		for _, name := range inFileOrder(members, place) {
			l.unknownInFile(join(key, name), members[name], place.Key(name))
		}
		return
	}
	topLevel := !strings.Contains(key, ".")
	if topLevel && full(l.warnings) || !topLevel && full(l.mistakes) {
		return // spares the search for the nearest key
	}
	nearest, isClose := nearestKey(key)
	switch {
	case folded == "input.http":
		l.mistake(at, key, "this loader reads only Kinesis; remove it")
	case !topLevel:
		l.mistake(at, key, "unknown key; the nearest is %s", nearest)
	case isClose:
		l.warn(at, key, "not a setting, so only substitutions can use it; did you mean %s?", nearest)
	default:
		l.warn(at, key, "not a setting, so only substitutions can use it")
	}
}

// candidates are the keys worth suggesting, in a fixed order.
var candidates = slices.DeleteFunc(slices.Sorted(maps.Keys(knownKeys)), func(key string) bool {
	return strings.HasPrefix(key, kinesisCopy)
})

// nearestKey finds a misspelt key's sibling, or else the right name in another section.
func nearestKey(key string) (nearest string, isClose bool) {
	key = strings.Replace(fold(clip(key)), kinesisCopy+".", "input.", 1)
	name, least := lastPart(key), math.MaxInt
	for _, candidate := range candidates {
		typos := editDistance(name, lastPart(candidate))
		if parent(key) == parent(candidate) && len(name) > 3 && strings.Contains(lastPart(candidate), name) {
			typos = min(typos, 1)
		}
		near := typos <= max(1, len(name)/4)
		// A far name is better guessed among siblings; a near one may stand in any section.
		cost := 100*typos + editDistance(parent(key), parent(candidate))
		if parent(key) != parent(candidate) {
			cost += 250
			if !near {
				cost += 100_000
			}
		}
		if cost < least {
			nearest, isClose, least = knownKeys[candidate].name, near, cost
		}
	}
	return nearest, isClose
}

// editDistance is Levenshtein's.
func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			replace := diagonal
			if a[i] != b[j] {
				replace++
			}
			diagonal, row[j+1] = row[j+1], min(replace, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
