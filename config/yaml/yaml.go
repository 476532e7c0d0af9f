// Package yaml reads YAML within the limits of package source, and remembers where each key stands.
package yaml

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"s3-loader/config/source"
)

type parser struct {
	file   string
	budget source.Budget
}

// Parse gives map[string]any, []any, nil and string values. Every other scalar keeps its
// spelling, since YAML's own typing would turn the tag 1.10 into 1.1 and the name 007 into 7.
func Parse(file string, data []byte) (parsed source.Document, err error) {
	defer source.Recover(&err)
	p := parser{file: file}
	parsed.Outline = &source.Outline{Position: source.Position{File: file}}
	parsed.Outline.CheckSize(len(data))
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return parsed, nil
		} else if err != nil {
			return parsed, p.syntaxError(data, err)
		}
		top := document.Content[0]
		value := p.value(top, parsed.Outline, 0)
		object, isObject := value.(map[string]any)
		switch {
		case value == nil:
			continue
		case parsed.Values != nil:
			return parsed, p.position(top).Errorf("a second document starts here; remove the --- before it")
		case !isObject:
			return parsed, p.position(top).Errorf("a config is a mapping of key: value lines; a file of HOCON needs a name that does not end in .yaml or .yml")
		}
		parsed.Values = object
		parsed.References = referencesOf(top)
	}
}

// referencesOf takes a document whose depth has been checked.
func referencesOf(top *yaml.Node) source.References {
	references := source.References{}
	anchors := map[*yaml.Node][]string{}
	var walk func(n *yaml.Node, path []string)
	walk = func(n *yaml.Node, path []string) {
		if n.Anchor != "" {
			anchors[n] = slices.Clone(path)
		}
		if n.Kind == yaml.AliasNode {
			references.Add(anchors[n.Alias], path)
		}
		for i, child := range n.Content {
			if n.Kind == yaml.MappingNode && i%2 == 1 {
				walk(child, append(path, n.Content[i-1].Value))
			} else {
				walk(child, path)
			}
		}
	}
	walk(top, nil)
	return references
}

// The library gives a syntax error's line, when it knows it, only in the message.
// That line may be the enclosing block's first, or one after the fault, and the message seldom names the cause.
var libraryError = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)

// unknownAnchor is a message that must not be shown, since the name may be a secret that starts with *.
var unknownAnchor = regexp.MustCompile(`^unknown anchor '(.*)' referenced`)

// wordTag is a tag such as CloudFormation's !Ref. Any other may be a secret that starts with !.
var wordTag = regexp.MustCompile(`^![A-Za-z]{1,12}$`)

const remedyNoBreak = "this line has a no-break space, which YAML takes for text; type an ordinary space"

var usualCauses = []struct {
	line   *regexp.Regexp
	remedy string
}{
	{regexp.MustCompile(`^ *\t\s*[^#\s]`), "this line is indented with a tab; use spaces"},
	{regexp.MustCompile(`^ *([\w.]+:)?\x{a0}`), remedyNoBreak},
	{regexp.MustCompile("^ *```"), "remove this Markdown fence"},
	{regexp.MustCompile(`^ *[\w.]+: +\{\w+\}\S`), "put this value in double quotes, because it starts with {"},
}

func (p *parser) syntaxError(data []byte, err error) error {
	parts := libraryError.FindStringSubmatch(err.Error())
	from, _ := strconv.Atoi(parts[1])
	if strings.HasPrefix(parts[2], "exceeded max depth") {
		return source.Position{File: p.file, Line: from}.TooDeep()
	}
	if anchor := unknownAnchor.FindStringSubmatch(parts[2]); anchor != nil {
		before, _, _ := bytes.Cut(data, []byte("*"+anchor[1]))
		at := source.Position{File: p.file, Line: 1 + bytes.Count(before, []byte("\n"))}
		return at.Errorf("this * refers to no anchor; put text that starts with * in double quotes")
	}
	number := 0
	for line := range bytes.Lines(data) {
		number++
		for _, cause := range usualCauses {
			if cause.line.Match(line) {
				return source.Position{File: p.file, Line: number}.Errorf("%s; %s", parts[2], cause.remedy)
			}
		}
	}
	return source.Position{File: p.file, Line: from}.Errorf("%s; check the indents and quotes from here on, and that the file is UTF-8", parts[2])
}

func (p *parser) position(n *yaml.Node) source.Position {
	return source.Position{File: p.file, Line: n.Line, Column: n.Column}
}

func (p *parser) value(n *yaml.Node, outline *source.Outline, depth int) any {
	at := p.position(n)
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	at.CheckDepth(depth)
	p.budget.Value(at)
	p.budget.Bytes(at, len(n.Value))
	switch {
	case wordTag.MatchString(n.Tag):
		panic(at.Errorf("the tag %q means nothing here; write the value itself", n.Tag))
	case !strings.HasPrefix(n.ShortTag(), "!!"):
		panic(at.Errorf("a tag means nothing here; put text that starts with ! in double quotes"))
	case n.Kind == yaml.MappingNode:
		return p.mapping(n, outline, depth)
	case n.Kind == yaml.SequenceNode:
		list := make([]any, len(n.Content))
		outline.Keys = map[string]*source.Outline{}
		for i, item := range n.Content {
			place := &source.Outline{Position: p.position(item)}
			outline.Keys[strconv.Itoa(i)] = place
			list[i] = p.value(item, place, depth+1)
		}
		return list
	case n.ShortTag() == "!!null":
		return nil
	case n.Style == 0 && strings.Contains(n.Value, "${"):
		panic(at.Errorf("YAML has no ${...} substitutions; set this key with an S3_LOADER_ variable, or quote the value to keep it as text"))
	}
	return n.Value
}

func (p *parser) mapping(n *yaml.Node, outline *source.Outline, depth int) map[string]any {
	object := map[string]any{}
	outline.Keys = map[string]*source.Outline{}
	var inherited []*yaml.Node
	for i := 0; i < len(n.Content); i += 2 {
		key, member := n.Content[i], n.Content[i+1]
		place := &source.Outline{Position: p.position(key)}
		switch first := outline.Keys[key.Value]; {
		case key.Kind != yaml.ScalarNode:
			panic(place.Errorf("a key must be plain text; put a value that starts with { in quotes"))
		case strings.HasPrefix(key.Value, "\u00a0"):
			panic(place.Errorf(remedyNoBreak))
		case key.ShortTag() == "!!merge" && member.Kind == yaml.SequenceNode:
			inherited = append(inherited, member.Content...)
			continue
		case key.ShortTag() == "!!merge":
			inherited = append(inherited, member)
			continue
		case first != nil:
			panic(place.Errorf("%q is already set on line %d; YAML does not merge repeated keys, so join the two", key.Value, first.Line))
		}
		p.budget.Bytes(place.Position, len(key.Value))
		object[key.Value] = p.value(member, place, depth+1)
		outline.Keys[key.Value] = place
	}
	for _, parent := range inherited {
		var places source.Outline
		members, isObject := p.value(parent, &places, depth+1).(map[string]any)
		if !isObject {
			panic(p.position(parent).Errorf("<< merges only mappings"))
		}
		for key, member := range members {
			if _, set := object[key]; !set {
				object[key] = member
				outline.Keys[key] = places.Keys[key]
			}
		}
	}
	return object
}
