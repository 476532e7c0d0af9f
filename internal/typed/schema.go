package typed

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"unicode/utf8"
)

// The limits on one schema.
const (
	MaxSchemaBytes = 1 << 20
	// MaxDepth is the deepest nesting of structs and lists.
	MaxDepth = 32
	// MaxFields counts fields at every level.
	MaxFields = 5000
	// maxNesting bounds the schema's own JSON, and a chain of subschemas and references.
	maxNesting = 128
	// maxSteps and maxReadBytes bound the work of following references and merging branches.
	maxSteps     = 200_000
	maxReadBytes = 64 << 20
	// entryBytes is as much text as can be read in the time that a map entry takes.
	entryBytes = 64
)

var errTooMuchWork = errors.New("the schema is too large once its $ref, allOf, oneOf and anyOf are expanded")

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
	if _, nesting := measure(text); nesting > maxNesting {
		return nil, fmt.Errorf("the schema's JSON is nested deeper than %d levels", maxNesting)
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text, new(json.RawMessage))); ok {
		line := 1 + bytes.Count(text[:max(syntax.Offset-1, 0)], []byte("\n"))
		return nil, fmt.Errorf("the schema is not JSON: line %d: %w", line, syntax)
	}
	if text = appendCompact(nil, text); text[0] != '{' {
		return nil, errors.New("the schema is not a JSON object")
	}
	return &Schema{text}, nil
}

// dialect says which keywords count.
type dialect int

const (
	// iglu has only those that the Lake Loader reads, so that columns match its tables.
	iglu dialect = iota
	// general adds $ref, allOf, const and prefixItems, and takes properties to mean an object.
	general
)

// reader turns a schema's text into a shape. After its first error it reads nothing more.
type reader struct {
	dialect dialect
	root    []byte
	// following holds the references that are being expanded.
	following map[string]bool
	// children caches the members or elements at each JSON pointer.
	children map[string]map[string][]byte

	nesting, steps, bytesRead int
	err                       error
}

func (s *Schema) shape(d dialect) (*shape, error) {
	r := reader{dialect: d, root: s.text, following: map[string]bool{"": true}, children: map[string]map[string][]byte{}}
	root := r.read(s.text, "#")
	return root, r.err
}

func (r *reader) fail(err error) {
	if r.err == nil {
		r.err = err
	}
}

// spend reports whether work may go on.
func (r *reader) spend(steps, size int) bool {
	if r.steps, r.bytesRead = r.steps+steps, r.bytesRead+size; r.steps > maxSteps || r.bytesRead > maxReadBytes {
		r.fail(errTooMuchWork)
	}
	return r.err == nil
}

// childrenOf gives an object's members, or an array's elements by index.
func childrenOf(value []byte) map[string][]byte {
	children := map[string][]byte{}
	for name, member := range members(value) {
		children[textOf(name)] = member
	}
	for i, element := range elements(value) {
		children[strconv.Itoa(i)] = element
	}
	return children
}

// read takes the subschema's place for messages.
func (r *reader) read(text []byte, place string) *shape {
	r.nesting++
	defer func() { r.nesting-- }()
	if r.nesting > maxNesting {
		r.fail(fmt.Errorf("the schema's subschemas and references are nested deeper than %d levels", maxNesting))
	}
	switch {
	case !r.spend(1, len(text)+len(place)) || string(text) == "true":
		return anything()
	case string(text) == "false":
		nothing := anything()
		nothing.types = 0
		return nothing
	case opening(text) != '{':
		r.fail(fmt.Errorf("%s is not a schema: expected an object, true or false", place))
		return anything()
	}
	keywords := childrenOf(text)
	r.spend(0, entryBytes*len(keywords))
	s := anything()
	r.readScalars(s, keywords, place)
	r.readProperties(s, keywords, place)
	r.readItems(s, keywords, place)
	for _, keyword := range []string{"oneOf", "anyOf"} {
		if either := r.readEither(keywords[keyword], place+"/"+keyword); either != nil {
			s = r.both(s, either)
		}
	}
	if r.dialect == general {
		for i, part := range elements(keywords["allOf"]) {
			s = r.both(s, r.read(part, place+"/allOf/"+strconv.Itoa(i)))
		}
		if reference := keywords["$ref"]; reference != nil {
			s = r.both(s, r.follow(textOf(reference), place))
		}
	}
	return s
}

func (r *reader) readScalars(s *shape, keywords map[string][]byte, place string) {
	if declared := keywords["type"]; declared != nil {
		names := childrenOf(declared)
		if len(names) == 0 {
			names[""] = declared
		}
		r.spend(0, entryBytes*len(names))
		s.types = 0
		for _, name := range names {
			named, known := typeNames[textOf(name)]
			if !known {
				r.fail(fmt.Errorf("%s/type must name string, integer, number, boolean, object, array or null", place))
			}
			s.types |= named
		}
	}
	s.format = textOf(keywords["format"])
	s.minimum, s.maximum = extentOf(keywords["minimum"]), extentOf(keywords["maximum"])
	s.step = extentOf(keywords["multipleOf"])
	for _, value := range elements(keywords["enum"]) {
		if r.spend(0, entryBytes) {
			s.enum.add(value)
		}
	}
	if value := keywords["const"]; value != nil && r.dialect == general {
		s.enum.add(value)
	}
}

func (r *reader) readProperties(s *shape, keywords map[string][]byte, place string) {
	s.closed = string(keywords["additionalProperties"]) == "false"
	for _, name := range elements(keywords["required"]) {
		if r.spend(0, entryBytes) {
			s.required[textOf(name)] = true
		}
	}
	for quoted, text := range members(keywords["properties"]) {
		if name := textOf(quoted); r.err == nil {
			s.properties[name] = property{shape: r.read(text, place+"/properties/"+name)}
		}
	}
	if r.dialect == general && s.types == anyType && len(s.properties) > 0 {
		s.types = objectType | nullType
	}
}

func (r *reader) readItems(s *shape, keywords map[string][]byte, place string) {
	tuple, rest := "items", "additionalItems"
	if opening(keywords["items"]) != '[' {
		tuple, rest = "prefixItems", "items"
	}
	if tuple == "items" || r.dialect == general {
		s.items = r.readEither(keywords[tuple], place+"/"+tuple)
	}
	if text := keywords[rest]; opening(text) == '{' {
		if others := r.read(text, place+"/"+rest); s.items == nil {
			s.items = others
		} else {
			s.items = r.either(s.items, others)
		}
	}
}

// readEither widens a list of schemas to one, or gives nil for none.
func (r *reader) readEither(list []byte, place string) (wide *shape) {
	for i, text := range elements(list) {
		branch := r.read(text, place+"/"+strconv.Itoa(i))
		switch {
		case r.err != nil:
			return nil
		case wide == nil:
			wide = branch
		default:
			wide = r.either(wide, branch)
		}
	}
	return wide
}

var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

// follow allows anything for a reference that is recursive, or is no pointer into this schema.
func (r *reader) follow(reference, place string) *shape {
	fragment, local := strings.CutPrefix(reference, "#")
	pointer, err := url.PathUnescape(fragment)
	if err != nil {
		pointer = fragment
	}
	if !local || !strings.HasPrefix(pointer, "/") || r.following[pointer] {
		return anything()
	}
	text, walked := r.root, 0
	for token := range strings.SplitSeq(pointer[1:], "/") {
		parent := pointer[:walked]
		if r.children[parent] == nil && r.spend(1, len(text)) {
			r.children[parent] = childrenOf(text)
			r.spend(0, entryBytes*len(r.children[parent]))
		}
		if text = r.children[parent][pointerEscapes.Replace(token)]; text == nil {
			r.fail(fmt.Errorf("%s/$ref points to %q, which the schema does not have", place, reference))
			return anything()
		}
		walked += 1 + len(token)
	}
	r.following[pointer] = true
	defer delete(r.following, pointer)
	return r.read(text, reference)
}
