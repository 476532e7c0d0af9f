package config

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"

	"s3-loader/config/source"
	"s3-loader/internal/typo"
)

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
	at := place.String()
	folded := fold(key)
	successor, retired := successors[folded]
	members, _ := value.(map[string]any)
	switch {
	case len(members) > 0 && (folded == "buffer" || folded == "output.s3"):
		for _, name := range inFileOrder(members, place) {
			l.unknownInFile(join(key, name), members[name], place.Key(name))
		}
	case folded == "region" && l.referenced(key):
		l.warn(at, key, "used only for substitutions; AWS_REGION sets the region")
	case retired:
		l.mistake(at, key, "a key of Snowplow's 2.x; %s; `s3-loader migrate-config --config FILE` converts the whole file", successor)
	case isFull(l.mistakes): // spares the search for a key
	case folded == "input.http":
		l.mistake(at, key, "this loader reads only Kinesis; remove it")
	case strings.Contains(key, "."):
		l.mistake(at, key, "unknown key; the nearest is %s", nearestKey(key))
	default:
		l.unknownAtTop(key, value, at)
	}
}

// unknownAtTop allows the keys that files define for their substitutions, and those of other programs.
func (l *loader) unknownAtTop(key string, value any, at string) {
	var meant string
	if !l.referenced(key) {
		meant = cmp.Or(l.keyLike(key), l.keyInside(value))
	}
	if meant == "" {
		l.warn(at, key, "not a setting, so only substitutions can use it")
		return
	}
	l.mistake(at, key, "not a setting, and no substitution uses it; did you mean %s? If not, remove it", meant)
}

// candidates are the keys worth suggesting, in a fixed order.
var candidates = slices.DeleteFunc(slices.Sorted(maps.Keys(knownKeys)), func(key string) bool {
	return strings.HasPrefix(key, kinesisCopy)
})

// nearestKey finds a misspelt key's sibling, or else the right name in another section.
func nearestKey(key string) (nearest string) {
	if spelled := spellings().keys[foldAndDropDots(key)]; spelled != "" {
		return spelled
	}
	key = strings.Replace(fold(clip(key)), kinesisCopy+".", "input.", 1)
	name := lastPart(key)
	least := math.MaxInt
	for _, candidate := range candidates {
		typos := typo.Distance(name, lastPart(candidate))
		if parent(key) == parent(candidate) && len(name) > 3 && strings.Contains(lastPart(candidate), name) {
			typos = min(typos, 1)
		}
		near := typos <= max(1, len(name)/4)
		// A key in another section costs a little more if its name is close, and far more if it is not.
		cost := 100*typos + typo.Distance(parent(key), parent(candidate))
		if parent(key) != parent(candidate) {
			cost += 250
			if !near {
				cost += 100_000
			}
		}
		// The bad rows share names such as table with the good records, which are more often meant.
		if strings.HasPrefix(candidate, "output.bad.") && !strings.Contains(key, "bad") {
			cost += 10
		}
		if cost < least {
			nearest = knownKeys[candidate].name
			least = cost
		}
	}
	return nearest
}

// spellingIndex finds keys by spelling. A spelling names a section or a setting
// without its dots, and with any of the sections above it left out.
type spellingIndex struct {
	// inOrder follows Config's fields. So where two keys share a spelling, the good records' comes before the bad rows'.
	inOrder []string
	keys    map[string]string
}

func (x *spellingIndex) add(spelling, key string) {
	if x.keys[spelling] == "" && !slices.Contains(commonWords, spelling) {
		x.inOrder = append(x.inOrder, spelling)
		x.keys[spelling] = key
	}
}

// commonWords are the last parts of some keys. They are too common to suggest, on their own, that a setting is meant.
var commonWords = strings.Fields("config enabled environment format host hostname interval level namespace " +
	"period port properties tags type uri")

var spellings = sync.OnceValue(func() spellingIndex {
	all := spellingIndex{keys: map[string]string{}}
	// These are other programs' names.
	all.add("prefix", "output.good.filenamePrefix")
	all.add("loglevel", "monitoring.logging.level")
	all.add("startingposition", "input.initialPosition")
	for _, s := range settingsOf(&Config{}) {
		key := ""
		// starts has every subsequence of the key's parts so far, each joined into one word.
		starts := []string{""}
		for part := range strings.SplitSeq(s.key, ".") {
			key = join(key, part)
			for _, start := range slices.Clone(starts) {
				starts = append(starts, start+fold(part))
				all.add(start+fold(part), key)
			}
		}
	}
	return all
})

func foldAndDropDots(name string) string { return strings.ReplaceAll(fold(name), ".", "") }

// keySpelled returns the key that a name spells. It is empty if there is none.
func keySpelled(name string) string {
	name = foldAndDropDots(clip(name))
	if key := spellings().keys[name]; key != "" {
		return key
	}
	// A KMS key goes by many names, and a missed one is costly: objects would be stored without it.
	if strings.Contains(name, "kms") {
		return "output.good.kmsKeyId"
	}
	return ""
}

// keyLike returns the key that a name spells, abbreviates or misspells. It is empty if there is none.
func (l *loader) keyLike(name string) string {
	// A search goes through every spelling, which would take seconds for the largest file.
	const maxSearches = 1000
	l.searches++
	if l.searches > maxSearches {
		return keySpelled(name)
	}
	return cmp.Or(keySpelled(name), spellings().keys[nearestSpelling(foldAndDropDots(clip(name)))])
}

// nearestSpelling returns the first spelling that starts with the name,
// or else the closest that has at most one typo for every four letters.
func nearestSpelling(folded string) (nearest string) {
	const shortestCut = 5
	allowed := len(folded) / 4
	for _, spelling := range spellings().inOrder {
		if len(folded) >= shortestCut && strings.HasPrefix(spelling, folded) {
			return spelling
		}
		if max(len(spelling)-len(folded), len(folded)-len(spelling)) > allowed {
			continue
		}
		if typos := typo.Distance(folded, spelling); typos <= allowed {
			nearest = spelling
			allowed = typos - 1
		}
	}
	return nearest
}

// keyInside returns the first key that a name inside an unknown object stands for. It is empty if there is none.
func (l *loader) keyInside(value any) string {
	// The object may be another program's, and some of its short names would be near ours by chance.
	const shortestInexact = 10
	members, _ := value.(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(members)) {
		key := keySpelled(name)
		if len(name) >= shortestInexact {
			key = l.keyLike(name)
		}
		if key == "" {
			key = l.keyInside(members[name])
		}
		if key != "" {
			return key
		}
	}
	return ""
}
