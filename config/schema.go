package config

import (
	"reflect"
	"strings"
	"time"
)

// inert holds the keys of Snowplow's that are checked and then have no effect.
type inert struct {
	License struct {
		Accept string `koanf:"accept"`
	} `koanf:"license"`
	Input struct {
		CloudWatchCustomEndpoint string `koanf:"cloudwatchCustomEndpoint" as:"url"`
	} `koanf:"input"`
	Output struct {
		Good struct {
			Compression string `koanf:"compression" oneof:"gzip"`
		} `koanf:"good"`
	} `koanf:"output"`
	InitialBufferSize int64             `koanf:"initialBufferSize" as:"size"`
	Streams           map[string]string `koanf:"streams"`
}

// setting is one key that takes a value, bound to the field that receives it.
type setting struct {
	key   string
	tag   reflect.StructTag
	field reflect.Value
}

// settingsOf lists the settings of a pointer to a struct, in the order of its fields.
func settingsOf(target any) []setting {
	var settings []setting
	var walk func(prefix string, section reflect.Value)
	walk = func(prefix string, section reflect.Value) {
		for field, value := range section.Fields() {
			key := prefix + field.Tag.Get("koanf")
			if value.Kind() == reflect.Struct && value.Type() != reflect.TypeFor[time.Time]() {
				walk(key+".", value)
			} else {
				settings = append(settings, setting{key, field.Tag, value})
			}
		}
	}
	walk("", reflect.ValueOf(target).Elem())
	return settings
}

type keyKind int

const (
	sectionKey keyKind = iota
	valueKey
	listKey
	mapKey
)

// knownKey is a section or a setting, under its canonical name.
type knownKey struct {
	name string
	kind keyKind
}

// kinesisCopy is where Snowplow 3.1 and later also look for the input keys.
const kinesisCopy = "input.kinesis"

// knownKeys is indexed by folded name.
var knownKeys = func() map[string]knownKey {
	keys := map[string]knownKey{}
	add := func(name string, kind keyKind) {
		for ; name != ""; name, kind = parent(name), sectionKey {
			keys[fold(name)] = knownKey{name, kind}
		}
	}
	for _, s := range append(settingsOf(&Config{}), settingsOf(&inert{})...) {
		kind := valueKey
		switch s.field.Kind() {
		case reflect.Map:
			kind = mapKey
		case reflect.Slice:
			kind = listKey
		}
		add(s.key, kind)
		if rest, isInput := strings.CutPrefix(s.key, "input."); isInput {
			add(kinesisCopy+"."+rest, kind)
		}
	}
	return keys
}()

// IsSetting reports whether a dotted key, in any letter case, is a setting or an entry of a map of tags.
func IsSetting(key string) bool {
	if known, ok := knownKeys[fold(key)]; ok {
		return known.kind != sectionKey
	}
	_, _, isTag := cutTag(key)
	return isTag
}

// cutTag parts a dotted key into a map of tags and a name in it.
func cutTag(key string) (tags, name string, found bool) {
	for more := true; more; {
		var part string
		part, key, more = strings.Cut(key, ".")
		known, ok := knownKeys[fold(join(tags, part))]
		if !ok {
			break
		}
		if tags = known.name; known.kind == mapKey {
			return tags, key, more
		}
	}
	return "", "", false
}

var wordSeparators = strings.NewReplacer("_", "", "-", "")

// fold makes maxDelay, MAX_DELAY and max-delay one name.
func fold(name string) string { return wordSeparators.Replace(strings.ToLower(name)) }

func parent(key string) string { return key[:max(strings.LastIndexByte(key, '.'), 0)] }

func lastPart(key string) string { return key[strings.LastIndexByte(key, '.')+1:] }

func join(section, name string) string {
	if section == "" {
		return name
	}
	return section + "." + name
}
