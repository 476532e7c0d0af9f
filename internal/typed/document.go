package typed

import (
	"cmp"
	"net/url"
	"strconv"
	"strings"

	"s3-loader/internal/jsonscan"
)

// maxIDBytes bounds a schema's address. Relative ones grow with each that encloses them.
const maxIDBytes = 2048

// draft is a version of JSON Schema. Later ones are greater.
type draft int

const (
	draft3 draft = iota
	draft4
	draft6
	draft7
	draft2019
	draft2020
	// unknownDraft has the keywords of all drafts.
	unknownDraft
)

// draftNames are parts of the values of $schema.
var draftNames = [...]string{
	draft3: "/draft-03/", draft4: "/draft-04/", draft6: "/draft-06/", draft7: "/draft-07/",
	draft2019: "/draft/2019-09/", draft2020: "/draft/2020-12/",
}

// scope is what a subschema inherits from those around it.
type scope struct {
	draft draft
	// resource is the nearest schema that has an $id, or else the root. address is its URI.
	resource jsonscan.Node
	address  *url.URL
}

// anchor is a name that a subschema has within its resource.
type anchor struct {
	resource jsonscan.Node
	name     string
}

// document finds what the references of one schema point to. It fetches nothing.
type document struct {
	root jsonscan.Node
	// scopes has an entry for each object that may be a subschema.
	scopes    map[jsonscan.Node]*scope
	resources map[string]jsonscan.Node
	anchors   map[anchor]jsonscan.Node
	// children and links are caches.
	links    map[jsonscan.Node]link
	children map[jsonscan.Node]map[string]jsonscan.Node
}

func newDocument(root jsonscan.Node) *document {
	d := &document{
		root: root, scopes: map[jsonscan.Node]*scope{}, resources: map[string]jsonscan.Node{},
		anchors: map[anchor]jsonscan.Node{}, links: map[jsonscan.Node]link{},
		children: map[jsonscan.Node]map[string]jsonscan.Node{},
	}
	unknown := d.index(root, &scope{draft: unknownDraft, resource: root, address: &url.URL{Scheme: "file", Path: "/"}}, nil)
	// An unknown keyword may hold schemas, as OpenAPI's components does. Index those last, so that their ids replace no real one.
	for len(unknown) > 0 {
		unknown = d.index(unknown[0].value, unknown[0].scope, unknown[1:])
	}
	return d
}

// scopedValue is the value of a keyword, with the scope of its schema.
type scopedValue struct {
	value jsonscan.Node
	scope *scope
}

// index notes the scopes, ids and anchors of a subschema, or of a list of them, and of all that they hold.
// It appends the values of the keywords that it does not know to unknown.
func (d *document) index(schema jsonscan.Node, outer *scope, unknown []scopedValue) []scopedValue {
	for _, element := range schema.Elements() {
		unknown = d.index(element, outer, unknown)
	}
	if schema.Kind() != '{' {
		return unknown
	}
	inner := d.newScope(schema, *outer)
	d.scopes[schema] = inner
	for keyword, value := range schema.Members() {
		switch textOf(keyword) {
		case "properties", "patternProperties", "definitions", "$defs", "dependencies", "dependentSchemas":
			for _, member := range value.Members() {
				unknown = d.index(member, inner, unknown)
			}
		case "items", "prefixItems", "additionalItems", "unevaluatedItems", "contains", "additionalProperties", "unevaluatedProperties",
			"propertyNames", "allOf", "anyOf", "oneOf", "not", "if", "then", "else", "extends", "contentSchema":
			unknown = d.index(value, inner, unknown)
		case "enum", "const", "default", "example", "examples":
			// These hold values, and no schemas.
		default:
			unknown = append(unknown, scopedValue{value, inner})
		}
	}
	return unknown
}

// newScope takes the scope around a subschema, and returns the subschema's own. It also notes its id and anchors.
func (d *document) newScope(schema jsonscan.Node, s scope) *scope {
	keywords := d.childrenOf(schema)
	for i, name := range draftNames {
		if strings.Contains(textOf(keywords["$schema"]), name) {
			s.draft = draft(i)
		}
	}
	id := textOf(keywords["$id"])
	_, hasRef := keywords["$ref"]
	switch {
	case hasRef && s.draft <= draft7 && schema != d.root:
		id = ""
	case s.draft <= draft4, s.draft == unknownDraft:
		id = cmp.Or(id, textOf(keywords["id"]))
	}

	location, fragment, _ := strings.Cut(id, "#")
	if address := s.locate(location); address != nil && address.String() != s.address.String() {
		s.resource, s.address = schema, address
		d.resources[address.String()] = cmp.Or(d.resources[address.String()], schema)
	}
	for _, name := range []string{fragment, textOf(keywords["$anchor"]), textOf(keywords["$dynamicAnchor"])} {
		if key := (anchor{s.resource, name}); name != "" {
			d.anchors[key] = cmp.Or(d.anchors[key], schema)
		}
	}
	return &s
}

// locate makes a URI absolute. It gives nil for an empty or unusable one.
func (s *scope) locate(location string) *url.URL {
	if location == "" {
		return nil
	}
	address, err := s.address.Parse(location)
	if err != nil || len(address.String()) > maxIDBytes {
		return nil
	}
	return address
}

// scopeOf takes any subschema, even one that a pointer finds where no subschema belongs.
func (d *document) scopeOf(schema jsonscan.Node) *scope {
	return cmp.Or(d.scopes[schema], d.scopes[d.root])
}

// childrenOf remembers its results, which the caller must not change.
func (d *document) childrenOf(value jsonscan.Node) map[string]jsonscan.Node {
	if d.children[value] == nil {
		d.children[value] = childrenOf(value)
	}
	return d.children[value]
}

// link is where a $ref leads. A target is absent if the document does not have it.
type link struct {
	target jsonscan.Node
	// fromTop is the target for a reader that knows no ids or anchors.
	fromTop jsonscan.Node
}

// linkOf takes a subschema that has a $ref.
func (d *document) linkOf(from jsonscan.Node) link {
	l, known := d.links[from]
	if known {
		return l
	}
	reference := textOf(d.childrenOf(from)["$ref"])
	if isLocalPointer(reference) {
		l.fromTop = d.at(d.root, reference[len("#"):])
	}
	// Many schemas give their parts ids, and yet mean their pointers to start at the top.
	l.target = cmp.Or(d.resolve(d.scopeOf(from), reference), l.fromTop)
	d.links[from] = l
	return l
}

func (d *document) resolve(s *scope, reference string) jsonscan.Node {
	location, fragment, _ := strings.Cut(reference, "#")
	resource := s.resource
	if location != "" {
		address := s.locate(location)
		if address == nil {
			return jsonscan.Node{}
		}
		resource = d.resources[address.String()]
	}
	switch {
	case fragment == "":
		return resource
	case !isPointer(fragment):
		return d.anchors[anchor{resource, unescapeFragment(fragment)}]
	}
	return d.at(resource, fragment)
}

func isLocalPointer(reference string) bool {
	fragment, local := strings.CutPrefix(reference, "#")
	return local && isPointer(fragment)
}

func isPointer(fragment string) bool { return strings.HasPrefix(unescapeFragment(fragment), "/") }

// unescapeFragment takes a stray % as it is.
func unescapeFragment(fragment string) string {
	if text, err := url.PathUnescape(fragment); err == nil {
		return text
	}
	return fragment
}

var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

// at follows a JSON pointer, as a URI's fragment spells it.
func (d *document) at(value jsonscan.Node, fragment string) jsonscan.Node {
	for token := range strings.SplitSeq(unescapeFragment(fragment)[len("/"):], "/") {
		value = d.childrenOf(value)[pointerEscapes.Replace(token)]
	}
	return value
}

// childrenOf gives an object's members, or an array's elements by index.
func childrenOf(value jsonscan.Node) map[string]jsonscan.Node {
	children := map[string]jsonscan.Node{}
	for name, member := range value.Members() {
		children[textOf(name)] = member
	}
	for i, element := range value.Elements() {
		children[strconv.Itoa(i)] = element
	}
	return children
}
