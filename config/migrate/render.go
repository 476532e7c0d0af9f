package migrate

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
)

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
