package typed

import (
	"maps"

	"s3-loader/internal/jsonscan"
)

// maxConstraintSteps bounds the work of finding what all of a record's fields allow. The fields that are left allow anything.
const maxConstraintSteps = 2_000_000

// constraint is what a subschema certainly demands of a value. It differs from a shape, which guesses what the author
// meant in order to pick useful columns. A constraint leaves out the keywords that it cannot evaluate, such as format,
// not and if, which can only make it allow more. A nil constraint allows anything. References can make cycles.
type constraint struct {
	own valueSet
	// These apply if the value is an object. others is for the members that properties does not name.
	properties map[string]*constraint
	others     *constraint
	required   map[string]bool
	// These apply if it is an array. rest is for the elements after the tuple.
	tuple []*constraint
	rest  *constraint
	// The value must also pass every one of all and, unless there are none, one of branches.
	all, branches []*constraint

	// sum caches the result of valueSet.
	sum *valueSet
}

// valueSet returns the values that r allows, without regard to their members or elements.
func (r *constraint) valueSet() valueSet {
	if r == nil {
		return anything
	}
	if r.sum != nil {
		return *r.sum
	}
	r.sum = &anything // for a constraint that refers to itself
	sum := r.own
	for _, part := range r.all {
		sum = sum.and(part.valueSet())
	}
	if len(r.branches) > 0 {
		var either valueSet
		for _, branch := range r.branches {
			either = either.or(branch.valueSet())
		}
		sum = sum.and(either)
	}
	r.sum = &sum
	return sum
}

// orAbsent returns a constraint that allows these values, or no value. Only the parent says whether a member is required.
func orAbsent(a valueSet) *constraint {
	a.types |= absentType
	return &constraint{own: a}
}

func anyOf(branches ...*constraint) *constraint {
	return &constraint{own: anything, branches: branches}
}

// firstDrafts has the draft that introduced each keyword. In earlier drafts the keyword means nothing.
var firstDrafts = map[string]draft{
	"allOf": draft4, "anyOf": draft4, "oneOf": draft4, "multipleOf": draft4, "const": draft6, "prefixItems": draft2020,
}

// constraintReader reads each subschema of one document once, and derives the constraints of members and elements.
type constraintReader struct {
	*document
	constraints map[jsonscan.Node]*constraint
	// longestTuple is of all the constraints that have been read.
	longestTuple int
	steps        int
}

func (cr *constraintReader) read(schema jsonscan.Node) *constraint {
	switch {
	case schema.Kind() == 'f':
		return orAbsent(valueSet{})
	case schema.Kind() != '{':
		return nil
	case cr.constraints[schema] != nil:
		return cr.constraints[schema]
	}
	whole := &constraint{own: anything}
	cr.constraints[schema] = whole

	keywords := childrenOf(schema)
	draft := cr.scopeOf(schema).draft
	maps.DeleteFunc(keywords, func(keyword string, _ jsonscan.Node) bool { return draft < firstDrafts[keyword] })
	r := &constraint{own: anything}
	reference := keywords["$ref"]
	// Whether an id beside a $ref changes where that leads depends on the draft.
	isAmbiguous := draft == unknownDraft && schema != cr.root && cr.scopeOf(schema).resource == schema
	if reference.Kind() == '"' && !isAmbiguous {
		r.all = append(r.all, cr.read(cr.linkOf(schema).target))
	}
	// Up to draft 7, the keywords beside a $ref are ignored. A schema that names no draft may be of those.
	if reference.Kind() != '"' || draft == draft2019 || draft == draft2020 {
		readValueKeywords(r, keywords)
		cr.readObjectKeywords(r, keywords)
		cr.readArrayKeywords(r, keywords)
		r.all = append(r.all, cr.readList(keywords["allOf"])...)
		r.all = append(r.all, anyOf(cr.readList(keywords["anyOf"])...), anyOf(cr.readList(keywords["oneOf"])...))
	}
	whole.branches = []*constraint{r}
	if isNullable(keywords) {
		whole.branches = append(whole.branches, orAbsent(ofTypes(nullType)))
	}
	return whole
}

func (cr *constraintReader) readList(list jsonscan.Node) (constraints []*constraint) {
	for _, schema := range list.Elements() {
		constraints = append(constraints, cr.read(schema))
	}
	return constraints
}

func readValueKeywords(r *constraint, keywords map[string]jsonscan.Node) {
	types, _ := typesOf(keywords["type"])
	own := ofTypes(types)
	own.least, own.greatest = numberOf(keywords["minimum"]), numberOf(keywords["maximum"])

	more := anything
	more.least, more.greatest = numberOf(keywords["exclusiveMinimum"]), numberOf(keywords["exclusiveMaximum"])
	if step := numberOf(keywords["multipleOf"]); step != nil {
		more.decimals = step.decimals()
	}
	own = own.and(more)

	if list := keywords["enum"]; list.Kind() == '[' {
		var listed valueSet
		for _, value := range list.Elements() {
			listed = listed.or(like(value))
		}
		own = own.and(listed)
	}
	if value, given := keywords["const"]; given {
		own = own.and(like(value))
	}
	r.own = orAbsent(own).own
}

func (cr *constraintReader) readObjectKeywords(r *constraint, keywords map[string]jsonscan.Node) {
	r.properties = map[string]*constraint{}
	r.required = map[string]bool{}
	for name, schema := range keywords["properties"].Members() {
		r.properties[textOf(name)] = cr.read(schema)
	}
	for _, name := range keywords["required"].Elements() {
		r.required[textOf(name)] = true
	}
	// Any name may match a pattern, and additionalProperties does not apply to those that do.
	if _, hasPatterns := keywords["patternProperties"]; !hasPatterns {
		r.others = cr.read(keywords["additionalProperties"])
	}
}

func (cr *constraintReader) readArrayKeywords(r *constraint, keywords map[string]jsonscan.Node) {
	tuple, rest := itemKeywords(keywords)
	r.tuple = cr.readList(keywords[tuple])
	r.rest = cr.read(keywords[rest])
	cr.longestTuple = max(cr.longestTuple, len(r.tuple))
}

// member is the constraint for one member of the objects that r allows.
func (cr *constraintReader) member(r *constraint, name string) *constraint {
	return cr.descend(r, objectType, func(r *constraint) *constraint {
		member, declared := r.properties[name]
		if !declared {
			member = r.others
		}
		if r.required[name] {
			return &constraint{own: ofTypes(anyType), all: []*constraint{member}}
		}
		return member
	})
}

// element is the constraint for the element at one index of the arrays that r allows.
func (cr *constraintReader) element(r *constraint, index int) *constraint {
	return cr.descend(r, arrayType, func(r *constraint) *constraint {
		if index < len(r.tuple) {
			return r.tuple[index]
		}
		return r.rest
	})
}

// anyElement is element for all indexes.
func (cr *constraintReader) anyElement(r *constraint) *constraint {
	return cr.descend(r, arrayType, func(r *constraint) *constraint {
		cr.steps += len(r.tuple)
		if len(r.tuple) == 0 {
			return r.rest
		}
		return anyOf(append([]*constraint{r.rest}, r.tuple...)...)
	})
}

// descend gives the constraint for a value within an object or an array. pick says what one constraint's own keywords demand of it.
func (cr *constraintReader) descend(start *constraint, container typeSet, pick func(*constraint) *constraint) *constraint {
	found := map[*constraint]*constraint{}
	var visit func(r *constraint) *constraint
	visit = func(r *constraint) *constraint {
		cr.steps++
		if inner, visited := found[r]; visited || r == nil || cr.steps > maxConstraintSteps {
			return inner
		}
		if r.valueSet().types&container == 0 {
			return &constraint{} // the value cannot be in this branch
		}
		found[r] = nil // for a constraint that refers to itself
		inner := &constraint{own: anything, all: appendConstraint(nil, pick(r))}
		for _, part := range r.all {
			inner.all = appendConstraint(inner.all, visit(part))
		}
		for _, branch := range r.branches {
			inBranch := visit(branch)
			if inBranch == nil {
				inner.branches = nil
				break
			}
			inner.branches = append(inner.branches, inBranch)
		}
		found[r] = inner.simplified()
		return found[r]
	}
	return visit(start)
}

func appendConstraint(constraints []*constraint, r *constraint) []*constraint {
	if r == nil {
		return constraints
	}
	return append(constraints, r)
}

// simplified takes a constraint that only joins others, and returns its single part if it has just one.
func (r *constraint) simplified() *constraint {
	switch parts := len(r.all) + len(r.branches); {
	case parts == 0:
		return nil
	case parts > 1:
		return r
	case len(r.all) == 1:
		return r.all[0]
	}
	return r.branches[0]
}
