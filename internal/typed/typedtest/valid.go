package typedtest

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"math/rand/v2"
	"slices"
)

// Valid returns a schema, and records that are valid under it. Unlike those of Case, they often do not fit their columns.
// It draws the records first, and then keywords that hold for them.
func Valid(seed uint64) (schema []byte, records []string) {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 13)), definitions: keywords{}}
	g.draft = pick(g, drafts...)
	model := g.object(3)
	var values []any
	for range 1 + g.IntN(5) {
		values = append(values, g.vary(model))
	}
	root := g.plain(values, 4)
	root["$schema"], root["definitions"] = g.draft.uri, g.definitions
	for _, value := range values {
		records = append(records, jsonOf(value))
	}
	return []byte(jsonOf(root)), records
}

func jsonOf(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err) // it has only maps, slices and scalars
	}
	return string(text)
}

type draft struct {
	year    int
	uri, id string
}

var drafts = []draft{
	{2013, "http://json-schema.org/draft-04/schema#", "id"},
	{2018, "http://json-schema.org/draft-07/schema#", "$id"},
	{2019, "https://json-schema.org/draft/2019-09/schema", "$id"},
	{2020, "https://json-schema.org/draft/2020-12/schema", "$id"},
}

type generator struct {
	*rand.Rand
	draft draft
	// definitions are those of the resource that is being made.
	definitions keywords
	lastName    int
}

func pick[T any](g *generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g *generator) oneIn(n int) bool { return g.IntN(n) == 0 }

// memberNames are their own columns' names.
var memberNames = []string{"a", "b", "c", "d"}

// scalarFamilies hold values that one schema is likely to allow.
var scalarFamilies = [][]any{
	{true, false},
	{"x", "", "2024-02-30"},
	{"2024-01-02", "2024-01-02T03:04:05.678Z", "2024-01-02T03:04:05+02:00", "9999-12-31T23:59:59-01:00"},
	{json.Number("0"), json.Number("-7"), json.Number("3000000000"), json.Number("9007199254740993"), json.Number("9223372036854775808")},
	{json.Number("1.0"), json.Number("2e3"), json.Number("1e39"), json.Number("-1e400")},
	{json.Number("0.25"), json.Number("-19.99"), json.Number("0.125"), json.Number("1e-400"), json.Number("5")},
}

func (g *generator) value(depth int) any {
	switch choice := g.IntN(10); {
	case depth > 0 && choice < 3:
		return g.object(depth - 1)
	case depth > 0 && choice < 5:
		first := g.value(depth - 1)
		return []any{first, g.vary(first), g.vary(first)}[:g.IntN(4)]
	case choice == 9:
		return nil
	}
	return pick(g, pick(g, scalarFamilies...)...)
}

func (g *generator) object(depth int) keywords {
	object := keywords{}
	for range 1 + g.IntN(4) {
		object[pick(g, memberNames...)] = g.value(depth)
	}
	return object
}

// vary gives a value that is mostly like the model.
func (g *generator) vary(model any) any {
	if g.oneIn(12) {
		return g.value(1)
	}
	switch model := model.(type) {
	case keywords:
		object := keywords{}
		for _, name := range slices.Sorted(maps.Keys(model)) {
			if !g.oneIn(8) {
				object[name] = g.vary(model[name])
			}
		}
		return object
	case []any:
		list := []any{}
		for _, element := range model {
			list = append(list, g.vary(element))
		}
		return list
	}
	for _, family := range scalarFamilies {
		if slices.Contains(family, model) {
			return pick(g, family...)
		}
	}
	return model
}

// decoy returns a random schema, which the values need not satisfy.
func (g *generator) decoy(depth int) keywords { return g.plain([]any{g.value(1)}, min(depth, 1)) }

// schema returns a schema under which all the values are valid.
func (g *generator) schema(values []any, depth int) any {
	switch choice := g.IntN(16); {
	case len(values) == 0:
		return g.decoy(depth)
	case choice == 0 && g.draft.year > 2013:
		return true
	case choice == 1:
		return keywords{"enum": distinct(append([]any{g.value(0)}, values...))}
	case choice == 2 && len(distinct(values)) == 1:
		return keywords{"const": values[0]}
	case choice <= 5 && depth > 0:
		return g.reference(values, depth-1)
	}
	return g.plain(values, depth)
}

func distinct(values []any) (unique []any) {
	for _, value := range values {
		if !slices.ContainsFunc(unique, func(other any) bool { return jsonOf(other) == jsonOf(value) }) {
			unique = append(unique, value)
		}
	}
	return unique
}

func (g *generator) reference(values []any, depth int) keywords {
	g.lastName++
	name := fmt.Sprint("n", g.lastName)
	s := keywords{}
	if g.draft.year < 2019 && g.oneIn(2) {
		s = g.decoy(depth) // these drafts ignore what stands beside a $ref
	}
	outer := g.definitions
	switch g.IntN(3) {
	case 0:
		s["$ref"] = "#/definitions/" + name
		outer[name] = g.plain(values, depth)
	case 1:
		s["$ref"] = "#" + name
		target := g.plain(values, depth)
		if g.draft.year < 2019 {
			target[g.draft.id] = s["$ref"]
		} else {
			target["$anchor"] = name
		}
		outer[name] = target
	default:
		s["$ref"] = "https://example.com/" + name
		g.definitions = keywords{}
		target := g.plain(values, depth)
		target[g.draft.id], target["definitions"] = s["$ref"], g.definitions
		outer[name] = target
		g.definitions = outer
	}
	return s
}

// plain is schema with no $ref at its top.
func (g *generator) plain(values []any, depth int) keywords {
	s := keywords{}
	if !g.oneIn(4) {
		g.addType(s, values)
	}
	if g.oneIn(2) {
		s["format"] = pick(g, "date", "date-time")
	}
	g.addBounds(s, only[json.Number](values))
	if depth == 0 {
		return s
	}
	if objects := only[keywords](values); len(objects) > 0 {
		g.addProperties(s, objects, depth-1)
	} else if g.oneIn(10) {
		s["properties"], s["required"] = keywords{"a": g.decoy(0)}, []string{"a"}
	}
	if lists := only[[]any](values); len(lists) > 0 {
		g.addItems(s, lists, depth-1)
	}
	g.addCombination(s, values, depth-1)
	return s
}

func only[T any](values []any) (found []T) {
	for _, value := range values {
		if value, is := value.(T); is {
			found = append(found, value)
		}
	}
	return found
}

func ratOf(n json.Number) *big.Rat {
	exact, _ := new(big.Rat).SetString(string(n))
	return exact
}

func (g *generator) typeOf(value any) string {
	switch value := value.(type) {
	case nil:
		return "null"
	case bool:
		return "boolean"
	case string:
		return "string"
	case keywords:
		return "object"
	case []any:
		return "array"
	case json.Number:
		// In draft 4, 1.0 is no integer.
		if exact := ratOf(value); exact.IsInt() && (g.draft.year > 2013 || exact.RatString() == string(value)) {
			return "integer"
		}
	}
	return "number"
}

func (g *generator) addType(s keywords, values []any) {
	types := map[string]bool{}
	for _, value := range values {
		types[g.typeOf(value)] = true
	}
	if types["number"] {
		delete(types, "integer")
	}
	if types["null"] && len(types) > 1 && g.oneIn(2) {
		delete(types, "null")
		s["nullable"] = true
	}
	s["type"] = slices.Sorted(maps.Keys(types))
}

func (g *generator) addBounds(s keywords, numbers []json.Number) {
	if len(numbers) == 0 {
		return
	}
	slices.SortFunc(numbers, func(a, b json.Number) int { return ratOf(a).Cmp(ratOf(b)) })
	switch g.IntN(3) {
	case 0:
		s["minimum"], s["maximum"] = numbers[0], numbers[len(numbers)-1]
	case 1:
		if g.draft.year > 2013 {
			s["exclusiveMinimum"], s["maximum"] = json.Number("-1e401"), numbers[len(numbers)-1]
		}
	}
	step := pick[json.Number](g, "1", "0.01", "0.125")
	if !slices.ContainsFunc(numbers, func(n json.Number) bool { return !new(big.Rat).Quo(ratOf(n), ratOf(step)).IsInt() }) {
		s["multipleOf"] = step
	}
}

func (g *generator) addProperties(s keywords, objects []keywords, depth int) {
	properties, patterns := keywords{}, keywords{}
	var required []string
	for _, name := range memberNames {
		var values []any
		for _, object := range objects {
			if value, has := object[name]; has {
				values = append(values, value)
			}
		}
		if g.oneIn(5) {
			patterns["^"+name] = g.schema(values, depth)
		} else {
			properties[name] = g.schema(values, depth)
		}
		if len(values) == len(objects) && !g.oneIn(4) {
			required = append(required, name)
		}
	}
	s["properties"] = properties
	if len(patterns) > 0 {
		s["patternProperties"] = patterns
	}
	if len(required) > 0 {
		s["required"] = required
	}
	if g.oneIn(3) {
		s[pick(g, "additionalProperties", "unevaluatedProperties")] = false
	}
}

func (g *generator) addItems(s keywords, lists [][]any, depth int) {
	byPlace := make([][]any, g.IntN(3)+1) // the tuple, and then the rest
	for _, list := range lists {
		for i, element := range list {
			place := min(i, len(byPlace)-1)
			byPlace[place] = append(byPlace[place], element)
		}
	}
	var schemas []any
	for _, values := range byPlace {
		schemas = append(schemas, g.schema(values, depth))
	}
	tuple, rest := schemas[:len(schemas)-1], schemas[len(schemas)-1]
	tupleKeyword, restKeyword := "items", "additionalItems"
	if g.draft.year == 2020 || len(tuple) == 0 {
		tupleKeyword, restKeyword = "prefixItems", "items"
	}
	if len(tuple) > 0 {
		s[tupleKeyword] = tuple
	}
	if len(tuple) == 0 || g.oneIn(2) {
		s[restKeyword] = rest
	}
}

func (g *generator) addCombination(s keywords, values []any, depth int) {
	switch g.IntN(14) {
	case 0:
		s["allOf"] = []any{g.schema(values, depth), g.schema(values, depth)}
	case 1, 2:
		half := g.IntN(len(values) + 1)
		s["anyOf"] = []any{g.schema(values[:half], depth), g.schema(values[half:], depth)}
	case 3:
		// Only one branch holds, since the other excludes these very values.
		other := g.decoy(depth)
		other["not"] = keywords{"enum": distinct(values)}
		delete(other, "nullable")
		s["oneOf"] = []any{other, g.schema(values, depth)}
	case 4:
		s["if"], s["then"], s["else"] = keywords{"not": keywords{}}, g.decoy(depth), g.schema(values, depth)
	case 5:
		s["dependentSchemas"] = keywords{"absent": g.decoy(depth)}
	case 6:
		if g.draft.year >= 2019 {
			s["contains"], s["minContains"] = g.decoy(depth), 0
		}
	}
}
