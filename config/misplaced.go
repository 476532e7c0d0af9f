package config

import (
	"maps"
	"slices"
	"strings"
	"sync"
)

// spelling is one way to name a section or a setting without its dots, and with any of the sections above it left out.
type spelling struct {
	text string
	key  string
}

// commonWords end the names of settings, but are too widely used to show alone that a setting is meant.
var commonWords = strings.Fields("config enabled environment format host hostname interval level namespace " +
	"period port properties tags type uri")

// spellings are in the order of Config's fields. So where two keys share one, the good records' comes before the bad rows'.
var spellings = sync.OnceValue(func() []spelling {
	all := []spelling{{"prefix", "output.good.filenamePrefix"}, {"loglevel", "monitoring.logging.level"}}
	seen := map[string]bool{}
	for _, s := range settingsOf(&Config{}) {
		key, starts := "", []string{""}
		for part := range strings.SplitSeq(s.key, ".") {
			key = join(key, part)
			for _, start := range slices.Clone(starts) {
				text := start + fold(part)
				starts = append(starts, text)
				if !seen[text] && !slices.Contains(commonWords, text) {
					all = append(all, spelling{text, key})
				}
				seen[text] = true
			}
		}
	}
	return all
})

var keysBySpelling = sync.OnceValue(func() map[string]string {
	keys := map[string]string{}
	for _, s := range slices.Backward(spellings()) {
		keys[s.text] = s.key
	}
	return keys
})

func squeeze(name string) string { return strings.ReplaceAll(fold(name), ".", "") }

// keyLike returns the key that a name spells, misspells or cuts short. It is empty if there is none.
func keyLike(name string) string {
	const shortestMisspelt, shortestCut = 4, 5
	name = squeeze(clip(name))
	if key := keysBySpelling()[name]; key != "" || len(name) < shortestMisspelt {
		return key
	}
	var nearest, longer string
	tooMany := 1 + max(1, len(name)/4)
	for _, s := range spellings() {
		if longer == "" && len(name) >= shortestCut && strings.HasPrefix(s.text, name) {
			longer = s.key
		}
		if max(len(s.text)-len(name), len(name)-len(s.text)) >= tooMany {
			continue
		}
		if typos := editDistance(name, s.text); typos < tooMany {
			nearest, tooMany = s.key, typos
		}
	}
	if nearest == "" {
		return longer
	}
	return nearest
}

// keyInside returns the first key that a name inside an unknown object spells. It is empty if there is none.
func keyInside(value any) string {
	members, _ := value.(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(members)) {
		if key := keysBySpelling()[squeeze(name)]; key != "" {
			return key
		}
		if key := keyInside(members[name]); key != "" {
			return key
		}
	}
	return ""
}
