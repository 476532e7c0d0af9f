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

func (p *parser) document(depth int) (*node, error) {
	p.blanks()
	if p.sees("[") {
		return nil, p.at.Errorf("a config is an object, not a list")
	}
	root, err := p.object(p.mount, depth)
	if err != nil {
		return nil, err
	}
	if p.blanks(); p.peek() != endOfFile {
		return nil, p.expected("the end of the file")
	}
	return root, nil
}

// object reads fields up to the closing brace or, if it does not start with a brace, the file's end.
func (p *parser) object(path []string, depth int) (*node, error) {
	object := &node{kind: kindObject, at: p.at}
	closer := endOfFile
	if p.accept("{") {
		closer = '}'
	}
	return object, p.sequence(object.at, closer, func() error {
		if p.seesInclude() {
			included, err := p.include(path, depth)
			object.fields = append(object.fields, included...)
			return err
		}
		f, err := p.field(path, depth)
		object.fields = append(object.fields, f)
		return err
	})
}

func (p *parser) list(path []string, depth int) (*node, error) {
	list := &node{kind: kindList, at: p.at}
	p.accept("[")
	path = slices.Concat(path, []string{inList})
	return list, p.sequence(list.at, ']', func() error {
		item, err := p.value(path, depth+1)
		list.parts = append(list.parts, item)
		return err
	})
}

// sequence reads elements, parted by commas or line ends, and the closer.
func (p *parser) sequence(opened source.Position, closer rune, element func() error) error {
	for parted := true; ; {
		p.blanks()
		switch next := p.peek(); {
		case next == closer:
			p.accept(string(closer))
			return nil
		case next == endOfFile:
			return opened.Errorf("this is never closed; add the missing %c", closer)
		case next == '}' || next == ']':
			return p.at.Errorf("this %c has no partner; check the braces and brackets before it", next)
		case !parted:
			return p.at.Errorf("unexpected %q; put the whole value in double quotes, or part two values with a comma", next)
		}
		if err := element(); err != nil {
			return err
		}
		newLine := p.blanks()
		parted = p.accept(",") || newLine
	}
}

func (p *parser) field(parent []string, depth int) (field, error) {
	at := p.at
	keys, err := p.path()
	if err != nil {
		return field{}, err
	}
	path, depth := slices.Concat(parent, keys), depth+len(keys)
	afterKey := p.scanner
	p.blanks()
	appends := p.accept("+=")
	if !appends && !p.accept("=") && !p.accept(":") && !p.sees("{") {
		return field{}, afterKey.expected("'=', ':' or '{' after the key")
	}
	p.blanks()
	var value *node
	if appends {
		value, err = p.appended(path, depth)
	} else {
		value, err = p.value(path, depth)
	}
	if err != nil {
		return field{}, err
	}
	for _, key := range slices.Backward(keys[1:]) {
		if err := p.docs.budget.Value(at); err != nil {
			return field{}, err
		}
		value = &node{kind: kindObject, at: at, fields: []field{{key, at, value}}}
	}
	return field{keys[0], at, value}, nil
}

// appended reads the value of key += value, which means key = ${?key} [value].
func (p *parser) appended(path []string, depth int) (*node, error) {
	at := p.at
	item, err := p.value(slices.Concat(path, []string{inList}), depth+1)
	return &node{kind: kindConcatenation, at: at, parts: []*node{
		{kind: kindSubstitution, at: at, sub: &substitution{optional: true, appends: true}},
		{kind: kindList, at: at, parts: []*node{item}},
	}}, err
}

// path reads a key or a substitution's name. Only an unquoted dot parts it.
func (p *parser) path() ([]string, error) {
	start := p.at
	var keys []string
	var key strings.Builder
	begun, gap := false, ""
	endKey := func() error {
		if !begun {
			return start.Errorf("a key cannot start or end with a dot, or hold two in a row; put it in double quotes")
		}
		if len(keys) == source.MaxDepth {
			return start.TooDeep()
		}
		keys, begun = append(keys, key.String()), false
		key.Reset()
		return nil
	}
	for ; ; gap = p.spaces() {
		if p.sees(`"`) {
			text, err := p.quoted()
			if err != nil {
				return nil, err
			}
			key.WriteString(gap + text)
			begun = true
			continue
		}
		text, err := p.unquoted()
		switch {
		case err != nil:
			return nil, err
		case text == "" && p.at == start:
			return nil, p.expected("a key")
		case text == "":
			err := endKey()
			return keys, err
		}
		for text, dotted := gap+text, true; dotted; {
			var piece string
			piece, text, dotted = strings.Cut(text, ".")
			key.WriteString(piece)
			begun = begun || piece != ""
			if dotted {
				if err := endKey(); err != nil {
					return nil, err
				}
			}
		}
	}
}

// value reads one value, or several that stand side by side on a line.
func (p *parser) value(path []string, depth int) (*node, error) {
	if depth > source.MaxDepth {
		return nil, p.at.TooDeep()
	}
	joined := &node{kind: kindConcatenation, at: p.at}
	for gap := ""; ; gap = p.spaces() {
		part, err := p.part(path, depth)
		if err != nil {
			return nil, err
		}
		if part == nil {
			break
		}
		if err := p.docs.budget.Value(part.at); err != nil {
			return nil, err
		}
		if gap != "" {
			joined.parts = append(joined.parts, &node{kind: kindSpace, at: part.at, text: gap})
		}
		joined.parts = append(joined.parts, part)
	}
	switch len(joined.parts) {
	case 0:
		return nil, p.expected("a value")
	case 1:
		return joined.parts[0], nil
	}
	return joined, nil
}

// part returns nil where no value starts.
func (p *parser) part(path []string, depth int) (*node, error) {
	at := p.at
	switch {
	case p.sees("{"):
		return p.object(path, depth)
	case p.sees("["):
		return p.list(path, depth)
	case p.sees("${"):
		return p.substitution(path)
	case p.sees(`"`):
		text, err := p.quoted()
		return &node{kind: kindText, at: at, text: text}, err
	}
	text, err := p.unquoted()
	if text == "" {
		return nil, err
	}
	return &node{kind: kindUnquoted, at: at, text: text}, nil
}

func (p *parser) substitution(owner []string) (*node, error) {
	at := p.at
	p.accept("${")
	optional := p.accept("?")
	p.spaces()
	path, err := p.path()
	if err != nil {
		return nil, err
	}
	if p.sees(":") {
		return nil, p.at.Errorf("a substitution takes no default; set the key, then set it again to ${?NAME}")
	}
	if !p.accept("}") {
		return nil, at.Errorf("this ${ is not closed; add the missing }")
	}
	p.docs.referenced.Add(path, owner)
	if len(p.mount) > 0 {
		p.docs.referenced.Add(slices.Concat(p.mount, path), owner)
	}
	return &node{kind: kindSubstitution, at: at, sub: &substitution{path: path, optional: optional, owner: owner, mount: p.mount}}, nil
}
