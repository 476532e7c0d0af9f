package scrub

import (
	"bytes"
	"fmt"
	"math/bits"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

const (
	maxPathBytes = 255
	// maxSteps keeps a path within the bits of a progress.
	maxSteps = 50
	// maxAddedSteps is how many a purpose may put before the written ones.
	maxAddedSteps = 2

	anyName  = "*"
	anyDepth = "**"
	// anyIndex leads only to what a path names in every element of a list.
	anyIndex = -1
)

var (
	bracketedStep = regexp.MustCompile(`\[(\d+|\*)\]`)
	// repeatedAnyDepth means no more than one such step does.
	repeatedAnyDepth = regexp.MustCompile(`(^|\.)\*\*(\.\*\*)+\.`)
)

// splitPath reads a path as a setting has it.
func splitPath(written string) ([]string, error) {
	text := strings.ReplaceAll(strings.TrimSpace(written), "[]", "[*]")
	text = strings.TrimPrefix(strings.TrimPrefix(text, "$."), ".")
	text = strings.TrimPrefix(bracketedStep.ReplaceAllString(text, ".$1"), ".")
	steps := strings.Split(repeatedAnyDepth.ReplaceAllString(text, "$1**."), ".")
	switch {
	case len(text) > maxPathBytes || len(steps) > maxSteps:
		return nil, fmt.Errorf("a path has at most %d bytes and %d steps", maxPathBytes, maxSteps)
	case strings.Contains(text, ","):
		return nil, fmt.Errorf("%q has a comma; give each path its own quotes, or write * for a comma in a name", written)
	case slices.Contains(steps, ""), strings.ContainsAny(text, `[]|"`), steps[len(steps)-1] == anyDepth:
		return nil, fmt.Errorf("%q is not a path; write it like user.email, items.*.note or **.password", written)
	}
	return steps, nil
}

// path names values by the steps that lead to them from the top of a record. It never changes.
type path struct {
	steps []step
	// These have a bit for each step of their kind.
	anyNames, anyDepths, indexes progress
}

type step struct {
	name []byte
	// pieces are what lies between the name's stars, in lower case. They are nil if it has none.
	pieces [][]byte
	// index is the name as a number, or else -1.
	index int
}

// progress is how far along a path a value lies. Bit n is set if the first n steps can lead to it.
// Wildcards and lists can set several bits. With none, the path names nothing inside the value.
type progress uint64

func newPath(names []string) *path {
	p := &path{}
	for i, name := range names {
		s := step{name: []byte(name), index: -1}
		switch {
		case name == anyName:
			p.anyNames |= 1 << i
		case name == anyDepth:
			p.anyDepths |= 1 << i
		case strings.Contains(name, "*"):
			s.pieces = bytes.Split(bytes.ToLower(s.name), []byte("*"))
		case isDigits(s.name):
			p.indexes |= 1 << i
			s.index, _ = strconv.Atoi(name) // one that is too large gives the largest, which no list reaches
		}
		p.steps = append(p.steps, s)
	}
	return p
}

// String is the path in its one spelling.
func (p *path) String() string {
	names := make([][]byte, len(p.steps))
	for i, s := range p.steps {
		names[i] = s.name
	}
	return string(bytes.Join(names, []byte(".")))
}

// start is the progress at the top of a record.
func (p *path) start() progress { return p.skipAnyDepth(1) }

func (p *path) beginsWith(name []byte) bool { return p.namedSteps(1) != 0 && p.steps[0].matches(name) }

func (p *path) hasLaterStep(name []byte) bool {
	for i := 1; i < len(p.steps); i++ {
		if p.namedSteps(1<<i) != 0 && p.steps[i].matches(name) {
			return true
		}
	}
	return false
}

func (p *path) end() progress { return 1 << len(p.steps) }

// names reports whether the path names the value, or one that holds it.
func (p *path) names(at progress) bool { return at&p.end() != 0 }

// hasPassedName reports whether the path names the value, or has come to it by a name of its own and not by a wildcard.
func (p *path) hasPassedName(at progress) bool {
	return p.names(at) || at>>1&^(p.anyNames|p.anyDepths) != 0
}

// skipAnyDepth lets ** stand for no step at all.
func (p *path) skipAnyDepth(at progress) progress { return at | (at&p.anyDepths)<<1 }

// afterAny is the progress that any name or index makes.
func (p *path) afterAny(at progress) progress {
	return p.skipAnyDepth(at&(p.end()|p.anyDepths) | (at&p.anyNames)<<1)
}

// namedSteps are those that come next, and are no wildcards.
func (p *path) namedSteps(at progress) uint64 {
	return uint64(at &^ (p.end() | p.anyNames | p.anyDepths))
}

// afterName takes a name for one step.
func (p *path) afterName(at progress, name []byte) progress {
	next := p.afterAny(at)
	for left := p.namedSteps(at); left != 0; left &= left - 1 {
		if i := bits.TrailingZeros64(left); p.steps[i].matches(name) {
			next |= p.skipAnyDepth(2 << i)
		}
	}
	return next
}

// afterFlatName takes a name such as user.email or items[0].sku for one step, and also for several.
func (p *path) afterFlatName(at progress, name []byte) progress {
	asOneStep := p.afterName(at, name)
	// One * may stand for several parts, as in an address that is a member's name.
	var insideAnyName progress
	isFirst := true
	for part := range bytes.FieldsFuncSeq(name, isSeparator) {
		insideAnyName |= p.skipAnyDepth((at & p.anyNames) << 1)
		next := p.afterName(at, part) | insideAnyName
		if !isFirst && isDigits(part) {
			next |= p.throughList(at)
		}
		at = next
		isFirst = false
	}
	if isFirst {
		return asOneStep
	}
	return at | asOneStep
}

// throughList lets a path leave out the step into a list, unless an index or a * comes next.
func (p *path) throughList(at progress) progress { return at &^ (p.indexes | p.anyNames) }

// afterIndex is for an element of a list.
func (p *path) afterIndex(at progress, index int) progress {
	next := p.afterAny(at) | p.throughList(at)
	for left := uint64(at & p.indexes); left != 0; left &= left - 1 {
		if i := bits.TrailingZeros64(left); p.steps[i].index == index {
			next |= p.skipAnyDepth(2 << i)
		}
	}
	return next
}

// mayBeNamedIn reports whether a text in lower case has the path's last name in it, but for its stars.
func (p *path) mayBeNamedIn(text []byte) bool {
	last := p.steps[len(p.steps)-1]
	for piece := range bytes.SplitSeq(bytes.ToLower(last.name), []byte("*")) {
		if last.index < 0 && !bytes.Contains(text, piece) {
			return false
		}
	}
	return true
}

// matches ignores letter case, since names that differ only in that fill the same column.
func (s *step) matches(name []byte) bool {
	if s.pieces == nil {
		return bytes.EqualFold(s.name, name)
	}
	if slices.ContainsFunc(name, mayBeCapital) {
		name = bytes.ToLower(name)
	}
	last := len(s.pieces) - 1
	rest, found := bytes.CutPrefix(name, s.pieces[0])
	for i := 1; found && i < last; i++ {
		_, rest, found = bytes.Cut(rest, s.pieces[i])
	}
	return found && bytes.HasSuffix(rest, s.pieces[last])
}

func mayBeCapital(c byte) bool { return 'A' <= c && c <= 'Z' || c >= utf8.RuneSelf }

// separators part the steps of a flattened name.
var separators = [256]bool{'.': true, '[': true, ']': true}

func isSeparator(r rune) bool { return r < utf8.RuneSelf && separators[r] }

// isFlat reports whether a name may stand for several steps.
func isFlat(name []byte) bool {
	return slices.ContainsFunc(name, func(c byte) bool { return separators[c] })
}

func isDigits(name []byte) bool {
	return len(name) > 0 && !slices.ContainsFunc(name, func(c byte) bool { return c < '0' || c > '9' })
}
