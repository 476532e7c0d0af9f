package jsonscan

import (
	"bytes"
	"iter"
	"math"
)

// A Tree keeps the room of a text only up to these sizes, so that one huge record does not stay in memory.
const (
	maxKeptTokens = 1 << 12
	maxKeptBytes  = 1 << 16
)

// Tree parses JSON texts, in room that it reuses. The zero value is ready. It is for one goroutine.
type Tree struct {
	// Bulk is for a trusted sender's large texts with long strings. The tree then keeps
	// its room however large that is, and may let a raw control character through in a string.
	Bulk bool

	tape *tape
}

// tape lists a text's values and member names in the order in which they start.
type tape struct {
	text   []byte
	tokens []token
}

// span is where a token lies in the text.
type span struct{ start, end uint32 }

// token has no more than four fields, so that the compiler keeps it in registers.
type token struct {
	span
	// after is the index of the first token that is not part of this value.
	// While an object or array is being parsed, it is the index of the one that holds it.
	after uint32
	// kind is the first byte.
	kind byte
	// escaped marks a string that has a backslash.
	escaped bool
}

// Parse accepts what Check does, up to 4 GiB. Its nodes point into text, and are valid until the next Parse or Release.
func (t *Tree) Parse(text []byte, maxDepth int) (Node, error) {
	if uint64(len(text)) >= math.MaxUint32 {
		return Node{}, ErrInvalid
	}
	if t.tape == nil {
		t.tape = new(tape)
	}
	tape := t.tape
	if !t.Bulk && len(text) > maxKeptBytes {
		// Growing a long tape step by step would take several times its memory.
		tape.tokens = make([]token, 0, mostTokens(text))
	}
	s := scanner{maxDepth: maxDepth, lists: true, bulk: t.Bulk}
	tokens, end := s.scan(text, tape.tokens[:0])
	tape.text, tape.tokens = text, tokens
	if !t.Bulk && (cap(tokens) > maxKeptTokens || len(text) > maxKeptBytes) {
		t.tape = nil
	}
	if end != len(text) {
		return Node{}, errorAt(end)
	}
	return Node{tape: tape}, nil
}

// Release lets go of the last text, which may be a part of a large buffer.
func (t *Tree) Release() {
	if t.tape != nil {
		t.tape.text = nil
	}
}

// mostTokens relies on each token but the first following one of four bytes, and on each taking two bytes with that one.
func mostTokens(text []byte) int {
	count := 0
	for _, before := range []byte("{[,:") {
		count += bytes.Count(text, []byte{before})
	}
	return 1 + min(count, len(text)/2)
}

// Node is a value in a Tree, or a member's name. The zero Node stands for a value that is absent.
type Node struct {
	tape  *tape
	index uint32
}

// Kind is the value's first byte: one of {["tfn, a minus sign or a digit. It is 0 if the value is absent.
func (n Node) Kind() byte {
	if n.tape == nil {
		return 0
	}
	return n.tape.tokens[n.index].kind
}

// Text is the value's JSON, without the space around it. It is nil if the value is absent.
func (n Node) Text() []byte {
	if n.tape == nil {
		return nil
	}
	token := &n.tape.tokens[n.index]
	return n.tape.text[token.start:token.end]
}

// Plain returns what a string without escapes stands for. For any other value, ok is false.
func (n Node) Plain() (text []byte, ok bool) {
	if n.tape == nil {
		return nil, false
	}
	token := &n.tape.tokens[n.index]
	if token.kind != '"' || token.escaped {
		return nil, false
	}
	return n.tape.text[token.start+1 : token.end-1], true
}

// Unquoted returns what a string stands for, and nil for other values. It allocates only if the string has escapes.
func (n Node) Unquoted() []byte {
	if text, ok := n.Plain(); ok {
		return text
	}
	return Unquote(n.Text())
}

// Members yields an object's names and values, repeated names too. It yields nothing for other values.
func (n Node) Members() iter.Seq2[Node, Node] {
	return func(yield func(name, value Node) bool) {
		if n.Kind() != '{' {
			return
		}
		tokens := n.tape.tokens[:n.tape.tokens[n.index].after]
		for i := n.index + 1; int(i) < len(tokens); i = tokens[i+1].after {
			if !yield(Node{n.tape, i}, Node{n.tape, i + 1}) {
				return
			}
		}
	}
}

// Member gives an object's last member of that name. It is absent if there is none, and for other values.
func (n Node) Member(name string) (found Node) {
	if n.Kind() != '{' {
		return Node{}
	}
	tokens := n.tape.tokens[:n.tape.tokens[n.index].after]
	for i := n.index + 1; int(i) < len(tokens); i = tokens[i+1].after {
		mayMatch := tokens[i].escaped || int(tokens[i].end-tokens[i].start) == len(name)+len(`""`)
		if mayMatch && string(Node{n.tape, i}.Unquoted()) == name {
			found = Node{n.tape, i + 1}
		}
	}
	return found
}

// Elements yields an array's elements with their indexes. It yields nothing for other values.
func (n Node) Elements() iter.Seq2[int, Node] {
	return func(yield func(int, Node) bool) {
		if n.Kind() != '[' {
			return
		}
		tokens := n.tape.tokens[:n.tape.tokens[n.index].after]
		for count, i := 0, n.index+1; int(i) < len(tokens); count, i = count+1, tokens[i].after {
			if !yield(count, Node{n.tape, i}) {
				return
			}
		}
	}
}

// Element gives an array's element. It is absent if there is none at that index, and for other values.
func (n Node) Element(index int) Node {
	for i, element := range n.Elements() {
		if i == index {
			return element
		}
	}
	return Node{}
}
