package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"s3-loader/internal/layout"
)

const retiredKey = "output.retired"

// parseRetired gives each destination once, with paths in their canonical form.
func parseRetired(text string) ([]string, error) {
	entries, ok := splitRetired(text)
	if !ok {
		return nil, errors.New(`is not a list of paths and tables; write it like ["s3://bucket/prefix", "namespace.name"]`)
	}
	var retired []string
	for _, entry := range entries {
		destination, err := parseDestination(strings.TrimSpace(entry))
		if err != nil {
			return nil, fmt.Errorf("has the wrong entry %s: %w", quote(entry), err)
		}
		if !slices.Contains(retired, destination) {
			retired = append(retired, destination)
		}
	}
	return retired, nil
}

// splitRetired reads quoted entries as a list in HOCON, where a path may hold a comma.
// Unquoted ones are parted by commas or lines, since HOCON would take the // of a path for a comment.
func splitRetired(text string) (entries []string, ok bool) {
	if !strings.Contains(text, `"`) {
		if strings.HasPrefix(text, "[") {
			text = strings.TrimSuffix(text[1:], "]")
		}
		entries = strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == '\n' })
		return slices.DeleteFunc(entries, func(entry string) bool { return strings.TrimSpace(entry) == "" }), true
	}
	items, ok := parseList(text)
	for _, item := range items {
		entry, isText := item.(string)
		if !isText {
			return nil, false
		}
		entries = append(entries, entry)
	}
	return entries, ok
}

func parseDestination(entry string) (string, error) {
	if icebergName.MatchString(entry) {
		return entry, nil
	}
	if !strings.Contains(entry, "://") {
		return "", errors.New("neither a path nor a table; write s3://bucket/prefix or namespace.name")
	}
	location, err := layout.ParseLocation(entry)
	return location.String(), err
}

// pathEscapes puts back the escapes that a canonical path has lost, so that it can be parsed again.
var pathEscapes = strings.NewReplacer("%", "%25", "?", "%3F", "#", "%23", "{", "%7B", "}", "%7D", " ", "%20")

func printableRetired(retired []string) []string {
	printable := []string{}
	for _, destination := range retired {
		printable = append(printable, pathEscapes.Replace(destination))
	}
	return printable
}

func (l *loader) validateRetired(out Output, good layout.Location) {
	const problem = "%s is also %s, which is still loaded; remove it from one of the two"
	if good.Bucket != "" && slices.Contains(out.Retired, good.String()) {
		l.refuse(retiredKey, problem, quote(good.String()), "output.good.path")
	}
	if slices.Contains(out.Retired, out.Good.Table) {
		// A table that moves to another catalog keeps its name.
		l.caution(retiredKey, "%s is also %s, so this retires only a table of that name in another catalog", quote(out.Good.Table), goodTableKey)
	}
}
