package migrate

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"s3-loader/config/hocon"
	"s3-loader/config/source"
	"s3-loader/config/yaml"
)

// text is a value in which each substitution of a variable stands as a placeholder.
type text string

// A placeholder is made of bytes that UTF-8 never has, so no text of the file can look like one.
// Between two marks stands the variable's name, with optionalMark before it for ${?name}.
const (
	mark         = "\xff"
	optionalMark = "\xfe"
)

// pieces returns plain text and placeholders' contents in turn, plain text first and last.
func (t text) pieces() []string { return strings.Split(string(t), mark) }

func (t text) is(word string) bool { return strings.EqualFold(strings.TrimSpace(string(t)), word) }

func (t text) startsWithVariable() bool { return strings.HasPrefix(string(t), mark) }

// isOptional reports whether t is one ${?name}, which leaves an earlier value standing if unset.
func (t text) isOptional() bool {
	pieces := t.pieces()
	return len(pieces) == 3 && pieces[0]+pieces[2] == "" && strings.HasPrefix(pieces[1], optionalMark)
}

// setting is a key and its definitions. All but the first are optional substitutions.
type setting struct {
	path   []string
	values []text
}

func (s setting) key() string { return strings.Join(s.path, ".") }

func (s setting) isSet() bool { return len(s.values) > 0 }

func (s setting) variables() []string {
	names := map[string]bool{}
	for _, value := range s.values {
		for i, piece := range value.pieces() {
			if i%2 == 1 {
				names[strings.TrimPrefix(piece, optionalMark)] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(names))
}

// under returns the value that the setting has with the given variables, if it has one.
func (s setting) under(variables map[string]string) (value text, known bool) {
definitions:
	for _, definition := range slices.Backward(s.values) {
		pieces := definition.pieces()
		for i := 1; i < len(pieces); i += 2 {
			name, optional := strings.CutPrefix(pieces[i], optionalMark)
			var set bool
			switch pieces[i], set = variables[name]; {
			case !set && definition.isOptional():
				continue definitions
			case !set && !optional:
				return "", false
			}
		}
		return text(strings.ToValidUTF8(strings.Join(pieces, ""), "\uFFFD")), true
	}
	return "", false
}

const maxKeyBytes = 512

// readSettings returns a file's settings by lower-case key.
//
// The parser gives only each key's last definition. To find the one that an optional substitution
// falls back on, the file is parsed again with that variable unset.
func readSettings(name string, data []byte) (map[string]setting, error) {
	settings, err := parseWithout(name, data, nil)
	if err != nil {
		return nil, err
	}
	// Parsing again may cost about as much as the largest config does, and no more.
	var parsedValues, parsedBytes int
	for key, s := range settings {
		var unset []string
		for s.values[0].isOptional() {
			parsedValues, parsedBytes = parsedValues+len(settings), parsedBytes+len(data)
			if parsedValues > source.MaxValues || parsedBytes > 2*source.MaxBytes {
				return nil, fmt.Errorf("%s has too many optional substitutions for a file of its size; remove the keys that are not settings", name)
			}
			unset = append(unset, strings.TrimPrefix(s.values[0].pieces()[1], optionalMark))
			earlier, err := parseWithout(name, data, unset)
			if err != nil {
				return nil, err
			}
			if !earlier[key].isSet() {
				break
			}
			s.values = slices.Concat(earlier[key].values, s.values)
		}
		settings[key] = s
	}
	return settings, nil
}

func parseWithout(name string, data []byte, unset []string) (map[string]setting, error) {
	unmarshal := hocon.NewParser(name, func(variable string, optional bool) (string, bool) {
		if optional {
			return mark + optionalMark + variable + mark, !slices.Contains(unset, variable)
		}
		return mark + variable + mark, true
	}).Unmarshal
	if yaml.Named(name) {
		unmarshal = yaml.NewParser(name).Unmarshal
	}
	document, err := unmarshal(data)
	if err != nil {
		return nil, err
	}
	wrapped, _ := document["snowplow"].(map[string]any)
	delete(document, "snowplow")
	settings := map[string]setting{}
	if err := errors.Join(flatten(settings, nil, document), flatten(settings, nil, wrapped)); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return settings, nil
}

// inTags matches the key of a map whose names keep their letter case.
var inTags = regexp.MustCompile(`(?i)^monitoring\..*?\.(tags|dimensions)\.`)

func flatten(into map[string]setting, parent []string, members map[string]any) error {
	for _, name := range slices.Sorted(maps.Keys(members)) {
		s := setting{path: slices.Concat(parent, []string{name})}
		key := s.key()
		if len(key) > maxKeyBytes {
			return fmt.Errorf("the key that starts %.40q is longer than %d bytes", key, maxKeyBytes)
		}
		switch value := members[name].(type) {
		case nil:
		case map[string]any:
			if err := flatten(into, s.path, value); err != nil {
				return err
			}
		default:
			section := inTags.FindString(key)
			if section == "" {
				section = key
			}
			s.values = []text{text(fmt.Sprint(value))}
			into[strings.ToLower(section)+key[len(section):]] = s
		}
	}
	return nil
}
