package hocon

import (
	"slices"
	"strings"

	"s3-loader/config/source"
)

type kind int

const (
	kindText     kind = iota // quoted, joined, or from the environment
	kindUnquoted             // may spell a number, a boolean or null
	kindSpace                // between the parts of a concatenation
	kindList
	kindObject
	kindConcatenation
	kindSubstitution
	kindLink // stands for a slot; only the resolver makes these
)

// node is a value as written.
type node struct {
	kind   kind
	at     source.Position
	text   string
	parts  []*node // of a list or a concatenation
	fields []field // in order, repeated keys included
	sub    *substitution
	link   *slot
}

// field is one definition of a key. The parser turns a dotted key into objects.
type field struct {
	key   string
	at    source.Position
	value *node
}

type substitution struct {
	path     []string
	optional bool
	// owner is the path of the key being defined, and mount that of the include that holds it.
	owner, mount []string
	// appends marks the ${?key} that key += value stands for.
	appends bool
}

// parser reads one file.
type parser struct {
	scanner
	docs  *documents
	mount []string
}

// inList stands in a path for a list's element. No key equals it, as keys are valid UTF-8.
const inList = "\xff"

func (p *parser) document(depth int) *node {
	p.skipBlanks()
	if p.sees("[") {
		panic(p.at.Errorf("a config is an object, not a list"))
	}
	root := p.object(p.mount, depth)
	p.skipBlanks()
	if p.peek() != endOfFile {
		panic(p.expected("the end of the file"))
	}
	return root
}

// object reads fields up to the closing brace or, if it does not start with a brace, the file's end.
func (p *parser) object(path []string, depth int) *node {
	object := &node{kind: kindObject, at: p.at}
	closer := endOfFile
	if p.accept("{") {
		closer = '}'
	}
	p.sequence(object.at, closer, func() {
		if p.seesInclude() {
			object.fields = append(object.fields, p.include(path, depth)...)
		} else {
			object.fields = append(object.fields, p.field(path, depth))
		}
	})
	return object
}

func (p *parser) list(path []string, depth int) *node {
	list := &node{kind: kindList, at: p.at}
	p.accept("[")
	path = slices.Concat(path, []string{inList})
	p.sequence(list.at, ']', func() { list.parts = append(list.parts, p.value(path, depth+1)) })
	return list
}

// sequence reads elements, separated by commas or line ends, and then the closer.
func (p *parser) sequence(opened source.Position, closer rune, element func()) {
	for separated := true; ; {
		p.skipBlanks()
		switch next := p.peek(); {
		case next == closer:
			p.accept(string(closer))
			return
		case next == endOfFile:
			panic(opened.Errorf("this is never closed; add the missing %c", closer))
		case next == '}' || next == ']':
			panic(p.at.Errorf("this %c has no partner; check the braces and brackets before it", next))
		case !separated:
			panic(p.at.Errorf("unexpected %q; put the whole value in double quotes, or part two values with a comma", next))
		}
		element()
		newLine := p.skipBlanks()
		separated = p.accept(",") || newLine
	}
}

func (p *parser) field(parent []string, depth int) field {
	at := p.at
	keys := p.path()
	path := slices.Concat(parent, keys)
	depth += len(keys)
	afterKey := p.scanner
	p.skipBlanks()
	appends := p.accept("+=")
	if !appends && !p.accept("=") && !p.accept(":") && !p.sees("{") {
		panic(afterKey.expected("'=', ':' or '{' after the key"))
	}
	p.skipBlanks()
	var value *node
	if appends {
		value = p.appended(path, depth)
	} else {
		value = p.value(path, depth)
	}
	for _, key := range slices.Backward(keys[1:]) {
		p.docs.budget.Value(at)
		value = &node{kind: kindObject, at: at, fields: []field{{key, at, value}}}
	}
	return field{keys[0], at, value}
}

// appended reads the value of key += value, which means key = ${?key} [value].
func (p *parser) appended(path []string, depth int) *node {
	at := p.at
	item := p.value(slices.Concat(path, []string{inList}), depth+1)
	return &node{kind: kindConcatenation, at: at, parts: []*node{
		{kind: kindSubstitution, at: at, sub: &substitution{optional: true, appends: true}},
		{kind: kindList, at: at, parts: []*node{item}},
	}}
}

// path reads a key or a substitution's name, and splits it at each unquoted dot.
func (p *parser) path() []string {
	start := p.at
	var keys []string
	var key strings.Builder
	begun := false
	gap := ""
	endKey := func() {
		if !begun {
			panic(start.Errorf("a key cannot start or end with a dot, or hold two in a row; put it in double quotes"))
		}
		start.CheckDepth(len(keys) + 1)
		keys = append(keys, key.String())
		begun = false
		key.Reset()
	}
	for ; ; gap = p.spaces() {
		if p.sees(`"`) {
			key.WriteString(gap + p.quoted())
			begun = true
			continue
		}
		text := p.unquoted()
		switch {
		case text == "" && p.at == start:
			panic(p.expected("a key"))
		case text == "":
			endKey()
			return keys
		}
		for text, dotted := gap+text, true; dotted; {
			var piece string
			piece, text, dotted = strings.Cut(text, ".")
			key.WriteString(piece)
			begun = begun || piece != ""
			if dotted {
				endKey()
			}
		}
	}
}

// value reads one value, or several that stand side by side on a line.
func (p *parser) value(path []string, depth int) *node {
	p.at.CheckDepth(depth)
	joined := &node{kind: kindConcatenation, at: p.at}
	for gap := ""; ; gap = p.spaces() {
		part := p.part(path, depth)
		if part == nil {
			break
		}
		p.docs.budget.Value(part.at)
		if gap != "" {
			joined.parts = append(joined.parts, &node{kind: kindSpace, at: part.at, text: gap})
		}
		joined.parts = append(joined.parts, part)
	}
	switch len(joined.parts) {
	case 0:
		panic(p.expected("a value"))
	case 1:
		return joined.parts[0]
	}
	return joined
}

// part returns nil where no value starts.
func (p *parser) part(path []string, depth int) *node {
	at := p.at
	switch {
	case p.sees("{"):
		return p.object(path, depth)
	case p.sees("["):
		return p.list(path, depth)
	case p.sees("${"):
		return p.substitution(path)
	case p.sees(`"`):
		return &node{kind: kindText, at: at, text: p.quoted()}
	}
	text := p.unquoted()
	if text == "" {
		return nil
	}
	return &node{kind: kindUnquoted, at: at, text: text}
}

func (p *parser) substitution(owner []string) *node {
	at := p.at
	p.accept("${")
	optional := p.accept("?")
	p.spaces()
	path := p.path()
	if p.sees(":") {
		panic(p.at.Errorf("a substitution takes no default; set the key, then set it again to ${?NAME}"))
	}
	if !p.accept("}") {
		panic(at.Errorf("this ${ is not closed; add the missing }"))
	}
	// The reference counts even if a later definition overrides this one, as that may depend on the environment.
	p.docs.referenced.Add(path, owner)
	if len(p.mount) > 0 {
		p.docs.referenced.Add(slices.Concat(p.mount, path), owner)
	}
	return &node{kind: kindSubstitution, at: at, sub: &substitution{path: path, optional: optional, owner: owner, mount: p.mount}}
}
