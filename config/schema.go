package config

import (
	"fmt"
	"reflect"
	"strings"
)

// ignoredSettings are keys of Snowplow's that are checked, but have no effect.
type ignoredSettings struct {
	License            string            `koanf:"license.accept"`
	CloudWatchEndpoint string            `koanf:"input.cloudwatchCustomEndpoint" as:"url"`
	Compression        string            `koanf:"output.good.compression" oneof:"gzip"`
	InitialBufferSize  int64             `koanf:"initialBufferSize" as:"size"`
	Streams            map[string]string `koanf:"streams"`
}

// setting is one key that takes a value, bound to the field that receives it.
type setting struct {
	key   string
	tag   reflect.StructTag
	field reflect.Value
}

// settingsOf lists the settings of a pointer to a struct, in the order of its fields.
func settingsOf(target any) []setting {
	return setting{field: reflect.ValueOf(target).Elem()}.members()
}

// members lists the settings of a section, or of an object in a list, and of the sections in it.
func (s setting) members() (settings []setting) {
	for field, value := range s.field.Fields() {
		member := setting{join(s.key, field.Tag.Get("koanf")), field.Tag, value}
		if isSection(field.Type) {
			settings = append(settings, member.members()...)
		} else {
			settings = append(settings, member)
		}
	}
	return settings
}

// isSection tells a struct of settings from one that is written as a single value, such as a time.
func isSection(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && t.Field(0).Tag.Get("koanf") != ""
}

// entry is one element of a list. It has the list's tags.
func (s setting) entry(i int) setting { return setting{entryKey(s.key, i), s.tag, s.field.Index(i)} }

func entryKey(list string, i int) string { return fmt.Sprintf("%s[%d]", list, i) }

func (s setting) listsObjects() bool { return isSection(s.field.Type().Elem()) }

// emptyIsAChoice reports whether an empty list means something other than an unset one. An empty partitionBy
// means no partitions and not the default ones. An empty key means no key and not the source's.
func (s setting) emptyIsAChoice() bool {
	return s.tag.Get("as") == "partition" || s.tag.Get("as") == "keyColumn"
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

// isSetting is false for a section, and for the zero value.
func (k knownKey) isSetting() bool { return k.kind != sectionKey }

// kinesisCopy is where Snowplow 3.1 and later also look for the input keys.
const kinesisCopy = "input.kinesis"

var allSettings = append(settingsOf(&Config{}), settingsOf(&ignoredSettings{})...)

// knownKeys is indexed by folded name.
var knownKeys = func() map[string]knownKey {
	keys := map[string]knownKey{}
	add := func(name string, kind keyKind) {
		for ; name != ""; name, kind = parent(name), sectionKey {
			keys[fold(name)] = knownKey{name, kind}
		}
	}
	for _, s := range allSettings {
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
	_, _, isTag := cutTag(key)
	return isTag || knownKeys[fold(key)].isSetting()
}

// cutTag splits a dotted key into the key of a map of tags, and a name in that map.
func cutTag(key string) (tags, name string, found bool) {
	for more := true; more; {
		var part string
		part, key, more = strings.Cut(key, ".")
		known, ok := knownKeys[fold(join(tags, part))]
		if !ok {
			break
		}
		tags = known.name
		if known.kind == mapKey {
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
