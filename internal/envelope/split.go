package envelope

import (
	"bytes"

	"s3-loader/internal/format"
)

// cutter finds where the records of a text begin and end.
type cutter interface {
	// reset prepares for a new text. The cutter adds to work for what it skips slowly, so that a bomb of that reaches the limit.
	reset(work *int64)
	// skip passes what lies before the next record, and reports false at the end of the text.
	skip(t *text) bool
	// mayBeInner follows skip. It reports whether the record could be a piece of the broken one before it.
	mayBeInner() bool
	// pass passes the record, but not the line end after it.
	pass(t *text)
	// leftover is what must become a bad row at the end of the text, if anything must.
	leftover() []byte
}

// split opens a text: lines, or a sequence of JSON values. It does not open bytes that are blank or binary.
type split struct {
	cutter cutter
	inside step
	// anyText says that text may have any control characters, so that nothing counts as binary.
	anyText bool
	// inMemory is the text of content that came as bytes.
	inMemory text
}

func newSplit(options Options, inside step) *split {
	return &split{cutter: newCutter(options), inside: inside, anyText: options.Purpose == format.Text}
}

func newCutter(options Options) cutter {
	switch {
	case options.Service != "" || options.Purpose == format.JSON || options.Purpose == format.Changes:
		return &values{opensArrays: true}
	case options.Purpose == format.SelfDescribing:
		return &values{}
	case options.Purpose == format.Enriched:
		return lines{loneCR: endsWholeEvent}
	}
	return lines{loneCR: endsLine}
}

func (s *split) open(u *Unwrapper, c content) (bool, error) {
	if c.text != nil {
		if !s.anyText && !beginsAsText(c.text) {
			return false, nil
		}
		return true, s.cut(u, c.text)
	}
	if isBlank(c.data) || !s.anyText && isBinary(c.data) {
		return false, nil
	}
	s.inMemory = textOf(c.data)
	err := s.cut(u, &s.inMemory)
	s.inMemory = text{}
	return true, err
}

func beginsAsText(t *text) bool {
	head := t.next(1)
	return len(head) > 0 && !hasBinaryBytes(head, 1)
}

// isBinary finds a record in another format, such as Avro or Protobuf. Its bad row must keep it in one piece.
func isBinary(data []byte) bool {
	start := trimBlank(data)
	hasJSONLine := start[0] == '{' || start[0] == '[' || bytes.Contains(start, []byte("\n{\""))
	return !hasJSONLine && hasBinaryBytes(data, 1)
}

func (s *split) cut(u *Unwrapper, t *text) error {
	s.cutter.reset(&u.inflated)
	for s.cutter.skip(t) {
		// A piece cannot pass for a service's message.
		u.record.MayBeInner = s.cutter.mayBeInner() && u.options.Service == ""
		t.begin()
		s.cutter.pass(t)
		if err := t.finish(u, s.inside); err != nil {
			return err
		}
	}
	u.record.MayBeInner = false
	leftover := s.cutter.leftover()
	if t.failure() != nil || leftover == nil {
		return t.failure()
	}
	_, err := s.inside.open(u, content{data: leftover})
	return err
}
