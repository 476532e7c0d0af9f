package migrate

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"s3-loader/config"

	"s3-loader/config/source"
)

// text is a value in which each substitution of a variable stands as a placeholder.
type text string

// A placeholder is made of bytes that UTF-8 never has, so no text of the file can look like one.
// Between two marks stands the variable's name, with optionalMark before it for ${?name}.
const (
	mark         = "\xff"
	optionalMark = "\xfe"
)

// pieces splits t so that plain text is at even indexes, and the contents of placeholders at odd ones.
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

// valueWith returns the value that the setting has with the given variables, if it has one.
func (s setting) valueWith(variables map[string]string) (value text, known bool) {
definitions:
	for _, definition := range slices.Backward(s.values) {
		pieces := definition.pieces()
		for i := 1; i < len(pieces); i += 2 {
			name, optional := strings.CutPrefix(pieces[i], optionalMark)
			variable, set := variables[name]
			pieces[i] = variable
			switch {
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
			parsedValues += len(settings)
			parsedBytes += len(data)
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
	document, err := config.ParseDocument(name, data, func(variable string, optional bool) (string, bool) {
		if optional {
			return mark + optionalMark + variable + mark, !slices.Contains(unset, variable)
		}
		return mark + variable + mark, true
	})
	if err != nil {
		return nil, err
	}
	wrapped, _ := document.Values["snowplow"].(map[string]any)
	delete(document.Values, "snowplow")
	settings := map[string]setting{}
	if err := errors.Join(flatten(settings, nil, document.Values), flatten(settings, nil, wrapped)); err != nil {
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

var (
	digits   = regexp.MustCompile(`^(0|[1-9]\d*)$`)
	plainKey = regexp.MustCompile(`^[A-Za-z_][\w-]*$`)
)

// render writes HOCON. Each section stands where its first setting does.
func render(settings []setting) string {
	var out strings.Builder
	renderSection(&out, settings, 0)
	return out.String()
}

func renderSection(out *strings.Builder, settings []setting, depth int) {
	var names []string
	byName := map[string][]setting{}
	for _, s := range settings {
		name := s.path[depth]
		if byName[name] == nil {
			names = append(names, name)
		}
		byName[name] = append(byName[name], s)
	}
	indent := strings.Repeat("  ", depth)
	for i, name := range names {
		if depth == 0 && i > 0 {
			out.WriteByte('\n')
		}
		var below []setting
		for _, s := range byName[name] {
			if len(s.path) > depth+1 {
				below = append(below, s)
				continue
			}
			for _, value := range s.values {
				fmt.Fprintf(out, "%s%s = %s\n", indent, renderKey(name), renderValue(value, inTags.MatchString(s.key())))
			}
		}
		if len(below) > 0 {
			fmt.Fprintf(out, "%s%s {\n", indent, renderKey(name))
			renderSection(out, below, depth+1)
			fmt.Fprintf(out, "%s}\n", indent)
		}
	}
}

func renderKey(name string) string {
	if plainKey.MatchString(name) {
		return name
	}
	return quote(name)
}

// renderValue quotes a tag even if it is a number, as Snowplow takes only strings there.
func renderValue(value text, isTag bool) string {
	if !isTag && (value == "true" || value == "false" || digits.MatchString(string(value))) {
		return string(value)
	}
	var out strings.Builder
	for i, piece := range value.pieces() {
		switch name, optional := strings.CutPrefix(piece, optionalMark); {
		case optional:
			out.WriteString("${?" + renderKey(name) + "}")
		case i%2 == 1:
			out.WriteString("${" + renderKey(name) + "}")
		case piece != "" || value == "":
			out.WriteString(quote(piece))
		}
	}
	return out.String()
}

func quote(plain string) string {
	quoted, _ := json.Marshal(plain) // a string always encodes
	return string(quoted)
}
