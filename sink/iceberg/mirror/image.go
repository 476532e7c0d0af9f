package mirror

import (
	"slices"

	"s3-loader/internal/change"
	"s3-loader/internal/jsonscan"
	"s3-loader/internal/typed"
)

// imageReader reads the row images of changes. It is for one goroutine.
type imageReader struct {
	*layout
	converter
	partialImages bool
	isDropped     func(column string) bool
	// lackedColumn says that some value so far has had no column.
	lackedColumn bool

	tree, otherTree jsonscan.Tree
	// isGiven says, for each column, whether the last image had it.
	isGiven []bool
	part    typed.Value
}

func (j *job) newImageReader() *imageReader {
	return &imageReader{
		layout: j.layout, converter: converter{zone: j.opts.TimeZone}, partialImages: j.override.PartialImages,
		isDropped: j.opts.IsDropped, isGiven: make([]bool, len(j.layout.columns)),
	}
}

// isPartial reports whether a change leaves out values that its row keeps.
func (r *imageReader) isPartial(e *event) bool {
	if r.isKeyless() || e.removes() {
		return false
	}
	return len(e.parts[unchangedPart]) > len("[]") || r.partialImages && e.op() == change.Update
}

// read fills a row from a change's image. It returns the name of the first value that its column cannot hold in full, if any.
// What the image leaves out as unchanged comes from the first of the earlier rows that has it.
func (r *imageReader) read(to *row, e *event, earlier bases) (unfit string, fits bool) {
	to.clear()
	clear(r.isGiven)
	image, _ := r.tree.Parse(e.parts[rowPart], jsonscan.StandardDepth) // it has given its key
	fits = true
	for quoted, value := range image.Members() {
		if name := quoted.Unquoted(); !r.readMember(to, name, value) && fits {
			unfit, fits = string(name), false
		}
	}
	if r.isPartial(e) {
		r.keepUnchanged(to, e, image, earlier[:])
	}
	return unfit, fits
}

func (r *imageReader) readMember(to *row, name []byte, value jsonscan.Node) (fits bool) {
	i, hasColumn := r.bySource[string(name)]
	fits = value.Kind() == 'n'
	if hasColumn {
		r.isGiven[i] = true
		c := &to.cells[i]
		c.value = nil
		if !fits {
			c.value, fits = r.appendValue(c.room[:0], &r.columns[i], value)
		}
		if c.value != nil {
			c.room = c.value
		}
	}
	if !hasColumn && !fits {
		if r.isDropped(string(name)) {
			return true // the log has it from before records.drop named it
		}
		r.lackedColumn = true
	}
	if !fits {
		to.unmapped[string(name)] = string(value.Text())
	}
	return fits
}

func (r *imageReader) keepUnchanged(to *row, e *event, image jsonscan.Node, earlier []*row) {
	listed, _ := r.otherTree.Parse(e.parts[unchangedPart], jsonscan.StandardDepth) // it may be absent
	keepsAll := r.partialImages && e.op() == change.Update
	isKept := func(name string) bool {
		for _, element := range listed.Elements() {
			if string(element.Unquoted()) == name {
				return true
			}
		}
		return keepsAll
	}
	for i, c := range r.columns {
		if !r.isGiven[i] && isKept(c.source) {
			to.take(r.layout, i, earlier...)
		}
	}
	// A value that has no column is kept in the same way.
	for _, other := range slices.Backward(earlier) {
		if other == nil {
			continue
		}
		for name, text := range other.unmapped {
			if _, hasColumn := r.bySource[name]; !hasColumn && isKept(name) && image.Member(name).Kind() == 0 {
				to.unmapped[name] = text
			}
		}
	}
}

// unchangedWithNoColumn names a value that a change lists as unchanged, and that no change so far has given. It may be empty.
func (r *imageReader) unchangedWithNoColumn(e *event) string {
	listed, _ := r.otherTree.Parse(e.parts[unchangedPart], jsonscan.StandardDepth) // it may be absent
	for _, element := range listed.Elements() {
		name := string(element.Unquoted())
		if _, hasColumn := r.bySource[name]; !hasColumn && !r.isDropped(name) {
			return name
		}
	}
	return ""
}

// appendKeys appends the key of a change's row to key. If the change has moved the row, it appends its former key to former.
// It reports false, with the name of a column of the key, if that has no usable value.
func (r *imageReader) appendKeys(key, former []byte, e *event) (_, _ []byte, lacking string, ok bool) {
	if r.isKeyless() {
		return appendKeyPart(key, r.changeID.Type, changeID(e)), former, "", true
	}
	image, _ := r.tree.Parse(e.parts[rowPart], jsonscan.StandardDepth) // what is not JSON has no members
	var before jsonscan.Node
	op := e.op()
	if (op == change.Update || op == change.Delete) && e.parts[beforePart] != nil {
		before, _ = r.otherTree.Parse(e.parts[beforePart], jsonscan.StandardDepth)
	}
	for k, i := range r.key {
		if i == noColumn {
			return key, former, r.keyNames[k], false
		}
		c := &r.columns[i]
		now, then := image.Member(c.source), before.Member(c.source)
		if now.Kind() == 0 && (r.partialImages || op == change.Delete) {
			now = then
		}
		if key, ok = r.appendKeyValue(key, c, now); !ok {
			return key, former, c.source, false
		}
		if before.Kind() == 0 || op == change.Delete {
			continue
		}
		// An old image may have only the columns that changed.
		if then.Kind() == 0 || then.Kind() == 'n' {
			then = now
		}
		if former, ok = r.appendKeyValue(former, c, then); !ok {
			return key, former, c.source, false
		}
	}
	if slices.Equal(key, former) {
		former = former[:0]
	}
	return key, former, "", true
}

func (r *imageReader) appendKeyValue(key []byte, c *column, value jsonscan.Node) (_ []byte, fits bool) {
	if value.Kind() == 0 || value.Kind() == 'n' {
		return key, false
	}
	if r.part, fits = r.appendValue(r.part[:0], c, value); !fits {
		return key, false
	}
	return appendKeyPart(key, c.field.Type, r.part), true
}

// changeID is what a table with no key has in place of one. Two equal rows can have one version,
// so only the source's own id shows that a change was sent twice.
func changeID(e *event) []byte {
	id := string(e.parts[idPart])
	if id == "" {
		id = hashOf(string(e.parts[streamPart]), string(e.appendTieBreak(nil)))
	}
	return []byte(string(e.version()) + "/" + hashOf(string(e.parts[opPart]), id))
}
