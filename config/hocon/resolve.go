package hocon

import (
	"slices"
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

func newResolver(root *node, lookupEnv Environment) *resolver {
	return &resolver{root: slotOf(root), lookupEnv: lookupEnv}
}

// resolve goes from the last definition back to the first that is not an object. Those before it
// are hidden, and are never evaluated.
func (r *resolver) resolve(s *slot) (*value, error) {
	if s.done {
		return s.value, nil
	}
	var objects []*value
	s.busy = true
	for i, def := range slices.Backward(s.defs) {
		s.current, s.earlier = i, nil
		v, err := r.evaluate(def.value, s)
		if err != nil {
			return nil, err
		}
		if v == nil {
			continue
		}
		if s.value == nil {
			s.value, s.at = v, def.at
		}
		if v.kind != kindObject {
			break
		}
		objects = append(objects, v)
	}
	s.busy, s.done = false, true
	if len(objects) > 0 {
		if err := r.merge(s, objects); err != nil {
			return nil, err
		}
	}
	return s.value, nil
}

// merge gives each key of the objects, which come last first, a slot. The merged object links to
// those slots, so a substitution that copies it shares their results.
func (r *resolver) merge(s *slot, objects []*value) error {
	s.value, s.children = &value{kind: kindObject}, map[string]*slot{}
	for _, object := range slices.Backward(objects) {
		for _, f := range object.fields {
			if err := r.budget.Bytes(f.at, 4*stepBytes+len(f.key)); err != nil {
				return err
			}
			child := s.children[f.key]
			if child == nil {
				child = &slot{}
				s.children[f.key] = child
				s.value.fields = append(s.value.fields, field{f.key, f.at, &node{kind: kindLink, at: f.at, link: child}})
			}
			child.defs = append(child.defs, f)
		}
	}
	return nil
}

// evaluate returns nil for a value that is left out. n is part of owner's current definition.
func (r *resolver) evaluate(n *node, owner *slot) (*value, error) {
	if err := r.budget.Bytes(n.at, stepBytes*(1+len(n.parts))); err != nil {
		return nil, err
	}
	switch n.kind {
	case kindList:
		list := &value{kind: kindList, items: make([]*slot, len(n.parts))}
		for i, item := range n.parts {
			list.items[i] = slotOf(item)
		}
		return list, nil
	case kindConcatenation:
		return r.concatenate(n, owner)
	case kindSubstitution:
		return r.substitute(n, owner)
	case kindLink:
		v, _, err := r.find(n.at, n.link, nil)
		return v, err
	}
	return &value{kind: n.kind, text: n.text, fields: n.fields}, nil
}

func (r *resolver) substitute(n *node, owner *slot) (*value, error) {
	sub := n.sub
	if sub.appends {
		v, _, err := r.find(n.at, owner, nil)
		return v, err
	}
	name := strings.Join(sub.path, ".")
	if err := r.budget.Bytes(n.at, len(name)); err != nil {
		return nil, err
	}
	paths := [][]string{sub.path}
	if len(sub.mount) > 0 {
		paths = [][]string{slices.Concat(sub.mount, sub.path), sub.path}
	}
	cyclic := false
	for _, path := range paths {
		from := r.root
		if hasPrefix(path, sub.owner) {
			from, path = owner, path[len(sub.owner):]
		} else if hasPrefix(sub.owner, path) {
			cyclic = true
			continue
		}
		v, lookedBack, err := r.find(n.at, from, path)
		if v != nil || err != nil {
			return v, err
		}
		cyclic = cyclic || lookedBack
	}
	switch text, set := r.lookupEnv(name, sub.optional); {
	case set:
		return &value{kind: kindText, text: text}, nil
	case sub.optional:
		return nil, nil
	case cyclic:
		return nil, n.at.Errorf("${%s} depends on itself, and is not set in the environment", name)
	}
	return nil, n.at.Errorf("${%[1]s} is set neither in the file nor in the environment; set it, or write ${?%[1]s} if it is optional", name)
}

func hasPrefix(path, prefix []string) bool {
	return len(path) >= len(prefix) && slices.Equal(path[:len(prefix)], prefix)
}

// find returns the value at a path below s, or nil. Where the path meets a slot that is being
// resolved, it looks back to that slot's earlier definitions.
func (r *resolver) find(at source.Position, s *slot, path []string) (v *value, lookedBack bool, err error) {
	if r.chain++; r.chain > maxChain {
		return nil, false, at.Errorf("more than %d substitutions depend on each other in a chain", maxChain)
	}
	defer func() { r.chain-- }()
	for s != nil {
		if err := r.budget.Bytes(at, 1); err != nil {
			return nil, false, err
		}
		if s.busy {
			s, lookedBack = s.before(), true
			continue
		}
		if v, err = r.resolve(s); err != nil || len(path) == 0 {
			return v, lookedBack, err
		}
		if err := r.budget.Bytes(at, len(path[0])); err != nil {
			return nil, false, err
		}
		s, path = s.children[path[0]], path[1:]
	}
	return nil, lookedBack, nil
}

// concatenate joins texts with the spaces between them, or lists, or objects.
func (r *resolver) concatenate(n *node, owner *slot) (*value, error) {
	var parts []*value
	joined := &value{kind: kindText}
	for _, part := range n.parts {
		v, err := r.evaluate(part, owner)
		if err != nil {
			return nil, err
		}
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
		return nil, nil
	case len(parts) == 1 && parts[0].kind != kindSpace:
		return parts[0], nil
	}
	var text strings.Builder
	for _, v := range parts {
		if joined.kind != kindText && v.kind != joined.kind && v.kind != kindSpace {
			return nil, n.at.Errorf("text, lists and objects cannot be joined to each other; if this is all text, put it in double quotes")
		}
		if err := r.budget.Bytes(n.at, len(v.text)+stepBytes*(len(v.items)+4*len(v.fields))); err != nil {
			return nil, err
		}
		text.WriteString(v.text)
		joined.items = append(joined.items, v.items...)
		joined.fields = append(joined.fields, v.fields...)
	}
	if joined.kind == kindText {
		joined.text = text.String()
	}
	return joined, nil
}
