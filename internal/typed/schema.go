package typed

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"unicode/utf8"

	"s3-loader/internal/jsonscan"
)

// The limits on one schema.
const (
	MaxSchemaBytes = 1 << 20
	// MaxDepth is the deepest nesting of structs and lists.
	MaxDepth = 32
	// MaxFields is the most fields, at all levels together, that an entity has or a record's structs are unfolded to.
	MaxFields = 5000
	// maxNesting bounds the schema's own JSON, and a chain of subschemas and references.
	maxNesting = 128
	// maxSteps and maxReadBytes bound the work of following references and merging branches.
	maxSteps     = 200_000
	maxReadBytes = 64 << 20
	// entryBytes is what one map entry counts for against maxReadBytes: about as much text as takes the same time to read.
	entryBytes = 64
)

var (
	errNoObject    = errors.New("the schema is not a JSON object")
	errTooMuchWork = errors.New("the schema is too large once its $ref, allOf, oneOf and anyOf are expanded")
)

// Schema is a JSON Schema. It never changes once made.
type Schema struct{ text []byte }

// Parse checks a schema's size and syntax.
func Parse(text []byte) (*Schema, error) {
	if len(text) > MaxSchemaBytes {
		return nil, fmt.Errorf("the schema is larger than %d bytes", MaxSchemaBytes)
	}
	text = bytes.TrimPrefix(text, []byte("\uFEFF"))
	if !utf8.Valid(text) {
		return nil, errors.New("the schema is not UTF-8 text")
	}
	if errors.Is(jsonscan.Check(text, maxNesting), jsonscan.ErrTooDeep) {
		return nil, fmt.Errorf("the schema's JSON is nested deeper than %d levels", maxNesting)
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text, new(json.RawMessage))); ok {
		line := 1 + bytes.Count(text[:max(syntax.Offset-1, 0)], []byte("\n"))
		return nil, fmt.Errorf("the schema is not JSON: line %d: %w", line, syntax)
	}
	text = jsonscan.AppendCompact(nil, text)
	if text[0] != '{' && text[0] != 't' && text[0] != 'f' {
		return nil, errNoObject
	}
	return &Schema{text}, nil
}

// root parses the text again, since a tree takes several times the memory.
func (s *Schema) root() jsonscan.Node {
	root, _ := new(jsonscan.Tree).Parse(s.text, maxNesting) // Parse has checked it
	return root
}

// textOf gives "" for anything but a JSON string.
func textOf(node jsonscan.Node) string { return string(node.Unquoted()) }

// dialect says which keywords count.
type dialect int

const (
	// iglu has only those that the Lake Loader reads, so that columns match its tables.
	iglu dialect = iota
	// general adds $ref, allOf, const, prefixItems and nullable, and takes properties to mean an object.
	general
)

// readOptions say how to read a schema.
type readOptions struct {
	*document
	dialect dialect
	// levels is how many subschemas and references deep to read. What lies deeper allows anything.
	levels int
	// ignoresIDs follows only pointers, and each from the top of the document.
	ignoresIDs bool
}

// reader turns a schema's text into a shape. After its first error it reads nothing more.
type reader struct {
	readOptions
	// expanding holds the targets of the references that are being expanded.
	expanding map[jsonscan.Node]bool

	nesting, deepest, steps, bytesRead int
	// stoppedShort says that something lay deeper than levels.
	stoppedShort bool
	// neededIDs says that ignoresIDs would have changed where a reference led.
	neededIDs bool
	err       error
}

// run reads the whole schema. It also returns the reader, which has any error and the limits that were reached.
func (how readOptions) run() (*shape, *reader) {
	r := &reader{readOptions: how, expanding: map[jsonscan.Node]bool{how.root: true}}
	return r.read(r.root, "#"), r
}

func (r *reader) fail(err error) { r.err = cmp.Or(r.err, err) }

// spend counts work against the limits, and reports whether reading may go on.
func (r *reader) spend(steps, size int) bool {
	r.steps += steps
	r.bytesRead += size
	if r.steps > maxSteps || r.bytesRead > maxReadBytes {
		r.fail(errTooMuchWork)
	}
	return r.err == nil
}

// read returns the shape of a subschema. place is its JSON pointer, for messages.
func (r *reader) read(schema jsonscan.Node, place string) *shape {
	r.nesting++
	defer func() { r.nesting-- }()
	r.deepest = max(r.deepest, r.nesting)
	if r.nesting > r.levels {
		r.stoppedShort = true
		return newShape(anyType)
	}
	switch {
	case !r.spend(1, len(schema.Text())+len(place)) || schema.Kind() == 't':
		return newShape(anyType)
	case schema.Kind() == 'f':
		return newShape(0)
	case schema.Kind() != '{':
		r.fail(fmt.Errorf("%s is not a schema: expected an object, true or false", place))
		return newShape(anyType)
	}
	keywords := r.childrenOf(schema)
	r.spend(0, entryBytes*len(keywords))
	s := newShape(anyType)
	r.readType(s, schema, keywords["type"], place)
	r.readScalars(s, keywords)
	r.readProperties(s, keywords, place)
	r.readItems(s, keywords, place)
	for _, keyword := range []string{"oneOf", "anyOf"} {
		s = r.both(s, r.readEither(keywords[keyword], place+"/"+keyword))
	}
	if r.dialect == general {
		for i, part := range keywords["allOf"].Elements() {
			s = r.both(s, r.read(part, place+"/allOf/"+strconv.Itoa(i)))
		}
		if reference := keywords["$ref"]; reference.Kind() == '"' {
			s = r.both(s, r.expandRef(schema, textOf(reference), place))
		}
		if isNullable(keywords) {
			s.allowNull()
		}
	}
	return s
}

// isNullable reads the keywords with which OpenAPI 3.0 and Swagger 2.0 allow null.
func isNullable(keywords map[string]jsonscan.Node) bool {
	return keywords["nullable"].Kind() == 't' || keywords["x-nullable"].Kind() == 't'
}

func (r *reader) readType(s *shape, schema, declared jsonscan.Node, place string) {
	types, known := typesOf(declared)
	s.types = types
	for range declared.Elements() {
		r.spend(0, entryBytes)
	}
	// Draft 3 also has "any", names of the author's own, and whole schemas as types.
	draft := r.scopeOf(schema).draft
	mayBeDraft3 := draft == draft3 || draft == unknownDraft && hasDraft3Type(declared)
	if !known && (r.dialect == iglu || !mayBeDraft3) {
		r.fail(fmt.Errorf("%s/type must name string, integer, number, boolean, object, array or null", place))
	}
}

// typesOf reads the value of type, which may be absent. What it does not know allows any type.
func typesOf(declared jsonscan.Node) (types typeSet, known bool) {
	if declared.Kind() == 0 {
		return anyType, true
	}
	for _, name := range listedTypes(declared) {
		named, known := typeNames[textOf(name)]
		if !known {
			return anyType, false
		}
		types |= named
	}
	return types, true
}

func hasDraft3Type(declared jsonscan.Node) bool {
	return slices.ContainsFunc(listedTypes(declared), func(name jsonscan.Node) bool { return name.Kind() == '{' || textOf(name) == "any" })
}

// listedTypes lists the one name or the several that type has.
func listedTypes(declared jsonscan.Node) (names []jsonscan.Node) {
	for _, name := range declared.Elements() {
		names = append(names, name)
	}
	if names == nil {
		return []jsonscan.Node{declared}
	}
	return names
}

func (r *reader) readScalars(s *shape, keywords map[string]jsonscan.Node) {
	s.format = textOf(keywords["format"])
	s.minimum, s.maximum = extentOf(keywords["minimum"]), extentOf(keywords["maximum"])
	s.step = extentOf(keywords["multipleOf"])
	for _, value := range keywords["enum"].Elements() {
		if r.spend(0, entryBytes) {
			s.enum.add(value)
		}
	}
	if value, given := keywords["const"]; given && r.dialect == general {
		s.enum.add(value)
	}
}

func (r *reader) readProperties(s *shape, keywords map[string]jsonscan.Node, place string) {
	s.closed = keywords["additionalProperties"].Kind() == 'f'
	for _, name := range keywords["required"].Elements() {
		if r.spend(0, entryBytes) {
			s.required[textOf(name)] = true
		}
	}
	for quoted, schema := range keywords["properties"].Members() {
		if name := textOf(quoted); r.err == nil {
			s.properties[name] = property{shape: r.read(schema, place+"/properties/"+name)}
		}
	}
	if r.dialect == general && s.types == anyType && len(s.properties) > 0 {
		s.types = objectType | nullType
	}
}

// itemKeywords names the keywords that a subschema has for its tuple, and for the elements after that.
func itemKeywords(keywords map[string]jsonscan.Node) (tuple, rest string) {
	if keywords["items"].Kind() == '[' {
		return "items", "additionalItems"
	}
	return "prefixItems", "items"
}

func (r *reader) readItems(s *shape, keywords map[string]jsonscan.Node, place string) {
	tuple, rest := itemKeywords(keywords)
	if tuple == "items" || r.dialect == general {
		s.items = r.readEither(keywords[tuple], place+"/"+tuple)
	}
	if schema := keywords[rest]; schema.Kind() == '{' {
		s.items = r.either(s.items, r.read(schema, place+"/"+rest))
	}
}

// readEither widens a list of schemas to one, or gives nil for none.
func (r *reader) readEither(list jsonscan.Node, place string) (wide *shape) {
	for i, schema := range list.Elements() {
		wide = r.either(wide, r.read(schema, place+"/"+strconv.Itoa(i)))
		if r.err != nil {
			return nil
		}
	}
	return wide
}

// expandRef reads the target of a $ref. A reference that is recursive, or leads out of the document, allows anything.
func (r *reader) expandRef(from jsonscan.Node, reference, place string) *shape {
	link := r.linkOf(from)
	target := link.fromTop
	if !r.ignoresIDs && link.target != link.fromTop && link.target != r.root {
		target = link.target
		r.neededIDs = true
	}
	if target.Kind() == 0 && isLocalPointer(reference) {
		r.fail(fmt.Errorf("%s/$ref points to %q, which the schema does not have", place, reference))
	}
	if target.Kind() == 0 || r.expanding[target] {
		return newShape(anyType)
	}
	r.expanding[target] = true
	defer delete(r.expanding, target)
	return r.read(target, reference)
}
