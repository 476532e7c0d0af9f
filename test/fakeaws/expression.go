package fakeaws

import (
	"maps"
	"slices"
	"strings"
	"unicode"
)

// evaluator works out one request's expressions against a row while it parses them.
// It never short-circuits, so it sees every placeholder.
type evaluator struct {
	in     *DynamoInput
	row    Item
	used   map[string]bool
	tokens []string
	// malformed refuses the request whatever the row holds. mismatch counts only if the condition holds.
	malformed, mismatch error
}

// evaluate returns the row as the request's update expression leaves it, or why the request is refused.
func evaluate(in *DynamoInput, row Item, keyName string) (Item, error) {
	e := &evaluator{in: in, row: row, used: map[string]bool{}}
	holds := true
	updated := Item{}
	if in.ConditionExpression != nil {
		e.tokens = tokenize(*in.ConditionExpression)
		holds = e.or()
		e.expect("")
	}
	maps.Copy(updated, row)
	maps.Copy(updated, in.Key)
	if in.UpdateExpression != nil {
		e.tokens = tokenize(*in.UpdateExpression)
		e.update(updated, keyName)
	}
	requireUsed(e, "ExpressionAttributeNames", in.ExpressionAttributeNames)
	requireUsed(e, "ExpressionAttributeValues", in.ExpressionAttributeValues)

	switch {
	case e.malformed != nil:
		return nil, e.malformed
	case !holds:
		return nil, refuse("ConditionalCheckFailedException", "The conditional request failed")
	}
	return updated, e.mismatch
}

func requireUsed[V any](e *evaluator, field string, placeholders map[string]V) {
	if placeholders != nil && len(placeholders) == 0 {
		e.fail("%s must not be empty", field)
	}
	for name := range placeholders {
		if !e.used[name] {
			e.fail("Value provided in %s unused in expressions: keys: {%s}", field, name)
		}
	}
}

func isWordRune(r rune) bool {
	return r == '#' || r == ':' || r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r)
}

func tokenize(text string) []string {
	var tokens []string
	for text = strings.TrimSpace(text); text != ""; text = strings.TrimSpace(text) {
		n := len(text) - len(strings.TrimLeftFunc(text, isWordRune))
		if n == 0 {
			n = len(text) - len(strings.TrimLeft(text, "<>="))
		}
		n = max(n, 1)
		tokens = append(tokens, text[:n])
		text = text[n:]
	}
	return tokens
}

func (e *evaluator) fail(format string, args ...any) {
	if e.malformed == nil {
		e.malformed = invalid(format, args...)
	}
	e.tokens = nil
}

// peek returns "" at the end.
func (e *evaluator) peek() string {
	if len(e.tokens) == 0 {
		return ""
	}
	return e.tokens[0]
}

func (e *evaluator) next() string {
	token := e.peek()
	if token != "" {
		e.tokens = e.tokens[1:]
	}
	return token
}

func (e *evaluator) accept(token string) bool {
	if !strings.EqualFold(e.peek(), token) {
		return false
	}
	e.next()
	return true
}

func (e *evaluator) expect(token string) {
	if !e.accept(token) {
		e.syntaxError(e.peek())
	}
}

func (e *evaluator) syntaxError(token string) {
	e.fail("Invalid expression: Syntax error; token: %q", token)
}

func (e *evaluator) or() bool {
	holds := e.and()
	for e.accept("OR") {
		holds = e.and() || holds
	}
	return holds
}

func (e *evaluator) and() bool {
	holds := e.term()
	for e.accept("AND") {
		holds = e.term() && holds
	}
	return holds
}

func (e *evaluator) term() bool {
	switch function := e.peek(); {
	case e.accept("NOT"):
		return !e.term()
	case e.accept("("):
		defer e.expect(")")
		return e.or()
	case function == "attribute_exists" || function == "attribute_not_exists":
		e.next()
		e.expect("(")
		defer e.expect(")")
		_, exists := e.row[e.path()]
		return exists == (function == "attribute_exists")
	}
	left := e.operand()
	operator := e.next()
	right := e.operand()
	order, ok := left.compare(right)
	switch operator {
	case "=":
		return ok && order == 0
	case "<>":
		return !ok || order != 0
	case "<":
		return ok && order < 0
	case "<=":
		return ok && order <= 0
	case ">":
		return ok && order > 0
	case ">=":
		return ok && order >= 0
	}
	e.syntaxError(operator)
	return false
}

func (e *evaluator) path() string {
	token := e.next()
	if strings.HasPrefix(token, "#") {
		name, ok := e.in.ExpressionAttributeNames[token]
		if !ok {
			e.fail("An expression attribute name used in the document path is not defined; attribute name: %s", token)
		}
		e.used[token] = true
		return name
	}
	if token == "" || !unicode.IsLetter(rune(token[0])) {
		e.syntaxError(token)
	}
	return token
}

func (e *evaluator) operand() Value {
	if !strings.HasPrefix(e.peek(), ":") {
		return e.row[e.path()]
	}
	token := e.next()
	value, ok := e.in.ExpressionAttributeValues[token]
	if !ok {
		e.fail("An expression attribute value used in expression is not defined; attribute value: %s", token)
	}
	e.used[token] = true
	return value
}

// update writes to updated. Operands come from the row as it was.
func (e *evaluator) update(updated Item, keyName string) {
	var clauses, paths []string
	for more := true; more; more = e.peek() != "" {
		clause := strings.ToUpper(e.next())
		if slices.Contains(clauses, clause) {
			e.fail("The %q section can only be used once in an update expression", clause)
		}
		clauses = append(clauses, clause)
		for more := true; more; more = e.accept(",") {
			path := e.path()
			if path == keyName {
				e.fail("Cannot update attribute %s. This attribute is part of the key", path)
			}
			if slices.Contains(paths, path) {
				e.fail("Two document paths overlap with each other: [%s]", path)
			}
			paths = append(paths, path)
			switch clause {
			case "SET":
				e.expect("=")
				updated[path] = e.setOperand()
				if e.accept("+") {
					updated[path] = e.sum(updated[path], e.setOperand())
				}
			case "ADD":
				updated[path] = e.add(e.row[path], e.operand())
			case "REMOVE":
				delete(updated, path)
			default:
				e.syntaxError(clause)
			}
		}
	}
}

func (e *evaluator) setOperand() Value {
	if e.accept("if_not_exists") {
		e.expect("(")
		present, exists := e.row[e.path()]
		e.expect(",")
		fallback := e.operand()
		e.expect(")")
		if exists {
			return present
		}
		return fallback
	}
	value := e.operand()
	if value.kind() == "" {
		e.mismatch = invalid("The provided expression refers to an attribute that does not exist in the item")
	}
	return value
}

func (e *evaluator) sum(a, b Value) Value {
	if a.N != nil && b.N != nil {
		return a.plus(b)
	}
	if e.mismatch == nil {
		e.mismatch = invalid("An operand in the update expression has an incorrect data type")
	}
	return Value{}
}

func (e *evaluator) add(present, addend Value) Value {
	switch {
	case addend.SS != nil && (present.SS != nil || present.kind() == ""):
		return Set(members(slices.Concat(present.SS, addend.SS))...)
	case present.kind() == "":
		present = Number(0)
	}
	return e.sum(present, addend)
}
