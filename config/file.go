package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"s3-loader/config/hocon"
	"s3-loader/config/source"
	"s3-loader/config/yaml"
)

// wrapper is a top-level key that may hold a whole config. Its settings win over those outside it.
const wrapper = "snowplow"

// ParseDocument reads YAML or HOCON, as the file's name says.
func ParseDocument(name string, data []byte, lookupEnv hocon.Environment) (source.Document, error) {
	if ext := strings.ToLower(filepath.Ext(name)); ext == ".yaml" || ext == ".yml" {
		return yaml.Parse(name, data)
	}
	return hocon.Parse(name, data, lookupEnv)
}

func (l *loader) loadFile(name string, data []byte) error {
	document, err := ParseDocument(name, data, l.lookupEnv)
	if err != nil {
		return err
	}
	if name != "" && len(document.Values) == 0 {
		l.warn("", name, "the file holds no settings")
	}
	keys := inFileOrder(document.Values, document.Outline)
	wrapperAt := slices.IndexFunc(keys, func(key string) bool { return fold(key) == wrapper })
	l.referenced = func(name string) bool {
		return document.References.Has(name) || wrapperAt >= 0 && document.References.Has(keys[wrapperAt], name)
	}
	outer, wrapped := layer{}, layer{}
	for _, key := range keys {
		value, place := document.Values[key], document.Outline.Key(key)
		head, rest, dotted := strings.Cut(key, ".")
		members, isObject := value.(map[string]any)
		switch {
		case fold(head) == wrapper && dotted:
			l.collect(wrapped, rest, value, place)
		case fold(head) == wrapper && isObject:
			l.collectAll(wrapped, "", members, place)
		default:
			l.collect(outer, key, value, place)
		}
	}
	l.warnings = append(l.warnings, document.Warnings...)
	return errors.Join(l.applyLayer(outer), l.applyLayer(wrapped), l.adoptKinesisCopy())
}

func (l *loader) collectAll(into layer, section string, members map[string]any, place *source.Outline) {
	for _, name := range inFileOrder(members, place) {
		l.collect(into, join(section, name), members[name], place.Key(name))
	}
}

func inFileOrder(members map[string]any, place *source.Outline) []string {
	return slices.SortedFunc(maps.Keys(members), func(a, b string) int {
		first, second := place.Key(a), place.Key(b)
		return cmp.Or(first.Line-second.Line, first.Column-second.Column, strings.Compare(a, b))
	})
}

// collect adds a key as written, and all below it, to a layer.
func (l *loader) collect(into layer, key string, value any, place *source.Outline) {
	at := place.String()
	known, isKnown := knownKeys[fold(key)]
	tagsKey, tag, isTag := cutTag(key)
	members, isObject := value.(map[string]any)
	switch {
	case isTag:
		l.collect(into, tagsKey, map[string]any{tag: value}, place)
	case !isKnown:
		l.unknownInFile(key, value, place)
	case value == nil:
		// A null asks for the default, also where an earlier layer set something else.
		for _, below := range knownKeys {
			if below.isSetting() && strings.HasPrefix(below.name+".", known.name+".") {
				l.put(into, below.name, entry{nil, place})
			}
		}
	case known.kind == sectionKey && isObject:
		l.collectAll(into, known.name, members, place)
	case known.kind == sectionKey && l.referenced(key):
		// A file may have defined this key for its substitutions before a section of that name existed.
		l.unknownInFile(key, value, place)
	case known.kind == sectionKey:
		l.mistake(at, known.name, "a section, not a value; set a key in it, such as %s", firstSetting(known.name))
	case known.kind == mapKey && isObject:
		tags := map[string]any{}
		l.collectTags(tags, known.name, "", members, at)
		l.put(into, known.name, entry{tags, place})
	case known.kind == mapKey:
		l.mistake(at, known.name, "takes names and values, as in { team: data }")
	case isScalar(value):
		l.put(into, known.name, entry{fmt.Sprint(value), place})
	case known.kind == listKey && isObject:
		l.put(into, known.name, entry{[]any{members}, place})
	case known.kind == listKey:
		l.put(into, known.name, entry{value, place})
	case known.name == resolverKey:
		// The resolver is a document of its own, which a variable or a secret gives as text.
		text, _ := json.Marshal(value) // the parsers give nothing that JSON lacks
		l.put(into, known.name, entry{string(text), place})
	default:
		l.mistake(at, known.name, takesOneValue)
		l.refused[known.name] = true
	}
}

// collectTags joins nested names with dots, because HOCON reads an unquoted k8s.pod as two objects.
func (l *loader) collectTags(tags map[string]any, key, prefix string, members map[string]any, at string) {
	for _, name := range slices.Sorted(maps.Keys(members)) {
		if len(prefix)+len(name) > maxTagName {
			l.mistake(at, key, "the name %s is longer than %d bytes; shorten it", quote(prefix+name), maxTagName)
			continue
		}
		switch value := members[name].(type) {
		case map[string]any:
			l.collectTags(tags, key, prefix+name+".", value, at)
		case []any:
			l.mistake(at, key, "%s holds a list; give it one value", quote(prefix+name))
		case nil:
			tags[prefix+name] = nil
		default:
			tags[prefix+name] = fmt.Sprint(value)
		}
	}
}

func isScalar(value any) bool {
	switch value.(type) {
	case map[string]any, []any:
		return false
	}
	return true
}

func firstSetting(section string) string {
	section = strings.Replace(section, kinesisCopy, "input", 1)
	for _, s := range allSettings {
		if strings.HasPrefix(s.key, section+".") {
			return s.key
		}
	}
	return section
}

// completeCopy is what Snowplow needs under input.kinesis before it reads any key there.
var completeCopy = []string{
	"streamName", "appName", "workerIdentifier", "initialPosition.type", "retrievalMode.type", "leaseDuration",
	"maxLeasesToStealAtOneTimeFactor", "checkpointThrottledBackoffPolicy.minBackoff",
	"checkpointThrottledBackoffPolicy.maxBackoff", "debounceCheckpoints", "maxRetries", "apiCallAttemptTimeout",
}

// adoptKinesisCopy handles input.kinesis, so that the loader reads the same stream and lease table as Snowplow would.
// Snowplow uses that section in place of the input keys if it is complete, and otherwise ignores it.
// This loader also uses an incomplete one if input.streamName is not set.
func (l *loader) adoptKinesisCopy() error {
	copied := l.values.Cut(kinesisCopy).All()
	maps.DeleteFunc(copied, func(_ string, value any) bool { return value == nil })
	l.values.Delete(kinesisCopy)
	missing := slices.DeleteFunc(slices.Clone(completeCopy), func(key string) bool { return copied[key] != nil })
	switch {
	case len(copied) == 0:
		return nil
	case len(missing) == 0:
		l.values.Delete("input")
	case l.isSet("input.streamName"):
		at := l.at(join(kinesisCopy, slices.Min(slices.Collect(maps.Keys(copied)))))
		l.warn(at, kinesisCopy, "ignored, as in Snowplow, because it lacks %s; move its keys up into input", strings.Join(missing, ", "))
		return nil
	}
	adopted := layer{}
	for key, value := range copied {
		adopted[join("input", key)] = entry{value, l.origins[join(kinesisCopy, key)]}
	}
	return l.applyLayer(adopted)
}
