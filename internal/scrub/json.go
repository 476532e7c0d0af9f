package scrub

import (
	"s3-loader/internal/format"
	"s3-loader/internal/jsonscan"
)

var null, emptyList = []byte("null"), []byte("[]")

// scrubValue edits a value that is not itself dropped. The cursors lead to it.
func (s *Scrubber) scrubValue(value jsonscan.Node, cursors []cursor) {
	switch kind := value.Kind(); {
	case len(cursors) == 0, kind == 'n':
	case kind == '{':
		s.scrubObject(value, cursors)
	case kind == '[':
		s.scrubList(value, cursors)
	case namedBy(cursors, Hash) != nil:
		s.hashScalar(value, cursors)
	case kind == '"':
		s.scrubString(value, cursors)
	}
}

func (s *Scrubber) scrubObject(object jsonscan.Node, cursors []cursor) {
	// previousEnd is where the member before ends, or 0. A member's comma lies between there and its name.
	previousEnd := 0
	hasKeptOne := false
	for name, value := range object.Members() {
		start, _ := name.Span()
		_, end := value.Span()
		inner := s.pushMember(cursors, name.Unquoted())
		switch isDropped := len(inner) > 0 && arrive(inner); {
		case isDropped && previousEnd == 0:
			s.edit(start, end, nil)
		case isDropped:
			s.edit(previousEnd, end, nil)
		default:
			if !hasKeptOne && previousEnd > 0 {
				s.edit(previousEnd, start, nil)
			}
			hasKeptOne = true
			s.scrubValue(value, inner)
		}
		s.pop(inner)
		previousEnd = end
	}
}

// scrubList leaves null for an element that is dropped by its index. If the others moved up, a second pass would drop another.
func (s *Scrubber) scrubList(list jsonscan.Node, cursors []cursor) {
	anyElement := s.pushElement(cursors, anyIndex)
	dropsAll := arrive(anyElement)
	s.pop(anyElement)
	if dropsAll {
		s.replace(list, emptyList)
		return
	}
	for index, element := range list.Elements() {
		inner := s.pushElement(cursors, index)
		if arrive(inner) {
			s.replace(element, null)
		} else {
			s.scrubValue(element, inner)
		}
		s.pop(inner)
	}
}

func (s *Scrubber) replace(value jsonscan.Node, with []byte) {
	start, end := value.Span()
	s.edit(start, end, with)
}

func (s *Scrubber) hashScalar(value jsonscan.Node, cursors []cursor) {
	text := value.Text()
	if value.Kind() == '"' {
		text = value.Unquoted()
	}
	start, end := value.Span()
	s.hash(start, end, text, quotes[s.depth], cursors)
}

// StartsEveryPath reports whether a JSON record has, at its top, the name that each path begins with, and none of a path's later names.
// It is false if a path begins with a wildcard, which any object would match.
func (s *Scrubber) StartsEveryPath(record []byte) bool {
	root, err := s.column.Parse(record, format.MaxJSONDepth)
	if err != nil || root.Kind() != '{' {
		return false
	}
	for _, c := range s.rules.top {
		found := false
		for name := range root.Members() {
			if c.path.beginsWith(name.Unquoted()) {
				found = true
			} else if c.path.hasLaterStep(name.Unquoted()) {
				return false
			}
		}
		if !found {
			return false
		}
	}
	return true
}
