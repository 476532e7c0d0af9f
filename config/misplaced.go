package config

import (
	"cmp"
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

// synonyms are other programs' names for some settings.
var synonyms = []spelling{
	{"prefix", "output.good.filenamePrefix"},
	{"loglevel", "monitoring.logging.level"},
	{"startingposition", "input.initialPosition"},
}

// spellings are in the order of Config's fields. So where two keys share one, the good records' comes before the bad rows'.
var spellings = sync.OnceValue(func() []spelling {
	all := slices.Clone(synonyms)
	seen := map[string]bool{}
	for _, s := range settingsOf(&Config{}) {
		// starts holds each choice among the parts so far, joined.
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

// keySpelled returns the key that a name spells. It is empty if there is none.
func keySpelled(name string) string {
	name = squeeze(clip(name))
	if key := keysBySpelling()[name]; key != "" {
		return key
	}
	// A KMS key goes by many names, and objects that were stored without it cannot be called back.
	if strings.Contains(name, "kms") {
		return "output.good.kmsKeyId"
	}
	return ""
}

// keyLike returns the key that a name spells, cuts short or misspells. It is empty if there is none.
func (l *loader) keyLike(name string) string {
	// A search goes through every spelling, which would take seconds for the largest file.
	const maxSearches = 1000
	l.searches++
	if l.searches > maxSearches {
		return keySpelled(name)
	}
	name = squeeze(clip(name))
	return cmp.Or(keySpelled(name), keyCutShort(name), keyMisspelt(name))
}

func keyCutShort(squeezed string) string {
	const shortest = 5
	for _, s := range spellings() {
		if len(squeezed) >= shortest && strings.HasPrefix(s.text, squeezed) {
			return s.key
		}
	}
	return ""
}

// keyMisspelt allows one typo for every four letters.
func keyMisspelt(squeezed string) (nearest string) {
	allowed := len(squeezed) / 4
	for _, s := range spellings() {
		if max(len(s.text)-len(squeezed), len(squeezed)-len(s.text)) > allowed {
			continue
		}
		if typos := editDistance(squeezed, s.text); typos <= allowed {
			nearest = s.key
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
