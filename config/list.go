package config

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"s3-loader/config/hocon"
	"s3-loader/config/source"
	"s3-loader/internal/typo"
)

// decodeList converts each entry under a key of its own, such as output.retired[1].
func (l *loader) decodeList(s setting, value any) {
	if text, isText := value.(string); isText && strings.TrimSpace(text) == "" {
		return
	}
	entries, ok := s.entriesIn(value)
	if !ok {
		l.refuse(s.key, "is not a list; write it like %s", s.tag.Get("like"))
		return
	}
	if len(entries) == 0 && !s.emptyIsAChoice() {
		return
	}
	place := l.origins[s.key]
	if written, _ := value.([]any); len(written) != len(entries) {
		place = &source.Outline{Position: place.Position} // the entries were split or joined, and so have no places
	}
	s.field.Set(reflect.MakeSlice(s.field.Type(), len(entries), len(entries)))
	for i, value := range entries {
		entry := s.entry(i)
		l.origins[entry.key] = place.Key(strconv.Itoa(i))
		members, isObject := value.(map[string]any)
		switch {
		case s.listsObjects() && isObject:
			l.decodeObject(entry, members)
		case s.listsObjects(), value == nil, !isScalar(value):
			l.refuse(entry.key, "is the wrong kind of entry; write the list like %s", s.tag.Get("like"))
		default:
			l.convert(entry, strings.TrimSpace(fmt.Sprint(value)))
		}
	}
}

// decodeObject fills the struct that is one entry of a list. Its fields are single values or lists.
func (l *loader) decodeObject(entry setting, members map[string]any) {
	place := l.origins[entry.key]
	settings := entry.members()
	allKnown := true
	for _, name := range inFileOrder(members, place) {
		i := slices.IndexFunc(settings, func(s setting) bool { return fold(lastPart(s.key)) == fold(name) })
		if i < 0 {
			l.mistake(place.Key(name).String(), join(entry.key, name), "unknown key; write the list like %s; the nearest key is %s",
				entry.tag.Get("like"), nearestMember(name, settings))
			allKnown = false
			continue
		}
		key := settings[i].key
		if earlier := l.at(key); earlier != "" {
			l.mistake(place.Key(name).String(), key, alsoSet, earlier)
			continue
		}
		l.origins[key] = place.Key(name)
		l.decodeValue(settings[i], members[name])
	}
	// If a key was unknown, it is probably the missing one misspelt, and has been reported already.
	for _, s := range settings {
		if allKnown && s.tag.Get("required") != "" && s.field.IsZero() {
			l.origins[s.key] = place
			l.refuse(s.key, "missing; write the list like %s", entry.tag.Get("like"))
		}
	}
}

func nearestMember(name string, members []setting) string {
	names := make([]string, len(members))
	for i, member := range members {
		names[i] = lastPart(member.key)
	}
	return typo.Nearest(clip(name), names)
}

// splitters find the entries of the lists in which a comma never belongs to a value, quoted or not.
var splitters = map[string]func(string) []string{"partition": splitPartitions, "criterion": splitCriteria}

// entriesIn takes a list as a file gives it, or as the text of a variable.
func (s setting) entriesIn(value any) (entries []any, ok bool) {
	split := splitters[s.tag.Get("as")]
	switch value := value.(type) {
	case map[string]any:
		return []any{value}, true
	case []any:
		if split == nil || slices.ContainsFunc(value, func(item any) bool { return item == nil || !isScalar(item) }) {
			return value, true
		}
		// The parser has cut an unquoted bucket(5, x) at its comma, so join the entries and split them again.
		texts := make([]string, len(value))
		for i, item := range value {
			texts[i] = fmt.Sprint(item)
		}
		return asEntries(split(strings.Join(texts, ", "))), true
	}
	text := strings.TrimSpace(fmt.Sprint(value))
	if split == nil && (s.listsObjects() || strings.Contains(text, `"`)) {
		return parseList(text)
	}
	if strings.HasPrefix(text, "[") {
		text = strings.TrimSuffix(text[1:], "]")
	}
	if split != nil {
		return asEntries(split(text)), true
	}
	// HOCON would take the // of an unquoted path for a comment.
	return asEntries(strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == '\n' })), true
}

// asEntries leaves out blank texts.
func asEntries(texts []string) (entries []any) {
	for _, text := range texts {
		if strings.TrimSpace(text) != "" {
			entries = append(entries, text)
		}
	}
	return entries
}

// parseList reads a list in HOCON, whose brackets may be left out.
func parseList(text string) (entries []any, ok bool) {
	if !strings.HasPrefix(text, "[") {
		text = "[" + text + "]"
	}
	noVariables := func(string, bool) (string, bool) { return "", false }
	document, err := hocon.Parse("", []byte("list = "+text), noVariables)
	entries, ok = document.Values["list"].([]any)
	return entries, ok && err == nil && len(document.Values) == 1
}
