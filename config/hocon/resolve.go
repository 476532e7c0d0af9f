package hocon

import (
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"s3-loader/config/source"
)

// stepBytes is what one step of resolving takes from the budget, so that the budget bounds time too.
const stepBytes = 16

// slot is one key or list element with all its definitions. It is resolved on demand and one level
// deep, which lets objects refer to each other's keys, and to their own, in any order.
type slot struct {
	defs []field

	// While busy, defs[current] is being evaluated, and earlier caches the slot of those before it.
	busy    bool
	current int
	earlier *slot

	done     bool
	value    *value // nil if every definition is an unset ${?name}
	at       source.Position
	children map[string]*slot
}

// value is a text, a list or an object whose members may still be unresolved.
type value struct {
	kind   kind
	text   string
	items  []*slot
	fields []field
}

// before is the slot as it stood before its current definition, which is what a self-reference sees.
func (s *slot) before() *slot {
	if s.earlier == nil {
		s.earlier = &slot{defs: s.defs[:s.current]}
	}
	return s.earlier
}

func slotOf(n *node) *slot { return &slot{defs: []field{{at: n.at, value: n}}} }

type resolver struct {
	root      *slot
	lookupEnv Environment
	budget    source.Budget
	chain     int
}

// resolve goes from the last definition back to the first that is not an object. Those before it
// are hidden, and are never evaluated.
func (r *resolver) resolve(s *slot) *value {
	if s.done {
		return s.value
	}
	var objects []*value
	s.busy = true
	for i, def := range slices.Backward(s.defs) {
		s.current = i
		s.earlier = nil
		v := r.evaluate(def.value, s)
		if v == nil {
			continue
		}
		if s.value == nil {
			s.value = v
			s.at = def.at
		}
		if v.kind != kindObject {
			break
		}
		objects = append(objects, v)
	}
	s.busy = false
	s.done = true
	if len(objects) > 0 {
		r.merge(s, objects)
	}
	return s.value
}

// merge makes a slot for each key of the objects, which are in reverse order of definition.
// The merged object links to those slots, so a substitution that copies it shares their results.
func (r *resolver) merge(s *slot, objects []*value) {
	s.value = &value{kind: kindObject}
	s.children = map[string]*slot{}
	for _, object := range slices.Backward(objects) {
		for _, f := range object.fields {
			r.budget.Bytes(f.at, 4*stepBytes+len(f.key))
			child := s.children[f.key]
			if child == nil {
				child = &slot{}
				s.children[f.key] = child
				s.value.fields = append(s.value.fields, field{f.key, f.at, &node{kind: kindLink, at: f.at, link: child}})
			}
			child.defs = append(child.defs, f)
		}
	}
}

// evaluate returns nil for a value that is left out. n is part of owner's current definition.
func (r *resolver) evaluate(n *node, owner *slot) *value {
	r.budget.Bytes(n.at, stepBytes*(1+len(n.parts)))
	switch n.kind {
	case kindList:
		list := &value{kind: kindList, items: make([]*slot, len(n.parts))}
		for i, item := range n.parts {
			list.items[i] = slotOf(item)
		}
		return list
	case kindConcatenation:
		return r.concatenate(n, owner)
	case kindSubstitution:
		return r.substitute(n, owner)
	case kindLink:
		v, _ := r.find(n.at, n.link, nil)
		return v
	}
	return &value{kind: n.kind, text: n.text, fields: n.fields}
}

func (r *resolver) substitute(n *node, owner *slot) *value {
	sub := n.sub
	if sub.appends {
		v, _ := r.find(n.at, owner, nil)
		return v
	}
	name := strings.Join(sub.path, ".")
	r.budget.Bytes(n.at, len(name))
	paths := [][]string{sub.path}
	if len(sub.mount) > 0 {
		paths = [][]string{slices.Concat(sub.mount, sub.path), sub.path}
	}
	cyclic := false
	for _, path := range paths {
		from := r.root
		if hasPrefix(path, sub.owner) {
			from = owner
			path = path[len(sub.owner):]
		} else if hasPrefix(sub.owner, path) {
			cyclic = true
			continue
		}
		v, lookedBack := r.find(n.at, from, path)
		if v != nil {
			return v
		}
		cyclic = cyclic || lookedBack
	}
	text, set := r.lookupEnv(name, sub.optional)
	switch {
	case set:
		return &value{kind: kindText, text: text}
	case sub.optional:
		return nil
	case cyclic:
		panic(n.at.Errorf("${%s} depends on itself, and is not set in the environment", name))
	}
	panic(n.at.Errorf("${%[1]s} is set neither in the file nor in the environment; set it, or write ${?%[1]s} if it is optional", name))
}

func hasPrefix(path, prefix []string) bool {
	return len(path) >= len(prefix) && slices.Equal(path[:len(prefix)], prefix)
}

// find returns the value at a path below s, or nil. Where the path meets a slot that is being
// resolved, it looks back to that slot's earlier definitions.
func (r *resolver) find(at source.Position, s *slot, path []string) (v *value, lookedBack bool) {
	r.chain++
	if r.chain > maxChain {
		panic(at.Errorf("more than %d substitutions depend on each other in a chain", maxChain))
	}
	defer func() { r.chain-- }()
	for s != nil {
		r.budget.Bytes(at, 1)
		if s.busy {
			s = s.before()
			lookedBack = true
			continue
		}
		v = r.resolve(s)
		if len(path) == 0 {
			return v, lookedBack
		}
		r.budget.Bytes(at, len(path[0]))
		s = s.children[path[0]]
		path = path[1:]
	}
	return nil, lookedBack
}

// concatenate joins texts with the spaces between them, or lists, or objects.
func (r *resolver) concatenate(n *node, owner *slot) *value {
	var parts []*value
	joined := &value{kind: kindText}
	for _, part := range n.parts {
		v := r.evaluate(part, owner)
		if v == nil {
			continue
		}
		parts = append(parts, v)
		if v.kind == kindList || v.kind == kindObject {
			joined.kind = v.kind
		}
	}
	switch {
	case len(parts) == 0:
		return nil
	case len(parts) == 1 && parts[0].kind != kindSpace:
		return parts[0]
	}
	var text strings.Builder
	for _, v := range parts {
		if joined.kind != kindText && v.kind != joined.kind && v.kind != kindSpace {
			panic(n.at.Errorf("text, lists and objects cannot be joined to each other; if this is all text, put it in double quotes"))
		}
		r.budget.Bytes(n.at, len(v.text)+stepBytes*(len(v.items)+4*len(v.fields)))
		text.WriteString(v.text)
		joined.items = append(joined.items, v.items...)
		joined.fields = append(joined.fields, v.fields...)
	}
	if joined.kind == kindText {
		joined.text = text.String()
	}
	return joined
}

var number = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?$`)

// export resolves all of a slot into plain Go values. The outline is nil for a value that is left out.
func (r *resolver) export(s *slot, depth int) (any, *source.Outline) {
	v := r.resolve(s)
	if v == nil {
		r.budget.Bytes(s.defs[0].at, stepBytes)
		return nil, nil
	}
	s.at.CheckDepth(depth)
	r.budget.Value(s.at)
	r.budget.Bytes(s.at, len(s.defs[0].key)+len(v.text))
	outline := &source.Outline{Position: s.at}
	switch v.kind {
	case kindObject:
		object := make(map[string]any, len(v.fields))
		outline.Keys = make(map[string]*source.Outline, len(v.fields))
		for _, f := range v.fields {
			if member, place := r.export(s.children[f.key], depth+1); place != nil {
				object[f.key] = member
				outline.Keys[f.key] = place
			}
		}
		return object, outline
	case kindList:
		list := make([]any, 0, len(v.items))
		outline.Keys = make(map[string]*source.Outline, len(v.items))
		for _, item := range v.items {
			if member, place := r.export(item, depth+1); place != nil {
				outline.Keys[strconv.Itoa(len(list))] = place
				list = append(list, member)
			}
		}
		return list, outline
	case kindUnquoted:
		return literal(v.text), outline
	}
	return v.text, outline
}

func literal(text string) any {
	switch {
	case text == "null":
		return nil
	case text == "true" || text == "false":
		return text == "true"
	case !number.MatchString(text):
		return text
	}
	if _, err := strconv.ParseInt(text, 10, 64); err != nil && !strings.ContainsAny(text, ".eE") {
		return text
	}
	return json.Number(text)
}
