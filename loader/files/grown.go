package files

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"hash"
	"maps"
	"slices"

	"s3-loader/internal/envelope"
	"s3-loader/internal/provenance"
)

// A file that has only grown begins with all of an earlier one. The list of files has each file's shape under the hash of
// its first line, so only those that begin alike are compared.

// shape is enough to tell whether a longer file begins with this one. Lists keep it as JSON.
type shape struct {
	Content string `json:"content"`
	// Bytes is how much text Content is the hash of, without the last newline. Hash is of just that much.
	Bytes int64  `json:"bytes"`
	Hash  string `json:"hash"`
	// Lines is the file's, and LinesBeforeLast those before its last record.
	Lines           int64 `json:"lines"`
	LinesBeforeLast int64 `json:"linesBeforeLast"`
}

func (s shape) note() string {
	text, _ := json.Marshal(s) // strings and numbers always marshal
	return string(text)
}

// textHash hashes records as an identity's content does. It holds the last newline back until more follows.
type textHash struct {
	hash  hash.Hash
	bytes int64
	// stops are the sizes at which atStop is called, in order. endsLine says that a newline, or nothing, comes next.
	stops  []int64
	atStop func(endsLine bool)
	// owesNewline is set once there is a line.
	owesNewline bool
}

func newTextHash() *textHash { return &textHash{hash: sha256.New()} }

// add returns how many lines the record has.
func (t *textHash) add(record envelope.FileRecord) (lines int64) {
	event := record.Event
	for line := range linesOf(record.Data) {
		if t.owesNewline {
			t.write(newline)
		}
		t.write(event)
		t.write(line)
		event = nil
		t.owesNewline = true
		lines++
	}
	return lines
}

func (t *textHash) write(text []byte) {
	for len(t.stops) > 0 && t.stops[0] < t.bytes+int64(len(text)) {
		head := t.stops[0] - t.bytes
		t.hash.Write(text[:head])
		t.bytes += head
		text = text[head:]
		t.atStop(text[0] == '\n')
		t.stops = t.stops[1:]
	}
	t.hash.Write(text)
	t.bytes += int64(len(text))
}

func (t *textHash) sum() string { return fmt.Sprintf("%x", t.hash.Sum(nil)) }

// finish gives the content.
func (t *textHash) finish() string {
	if t.owesNewline {
		t.hash.Write(newline)
	}
	return t.sum()
}

// earlierShapes are the files that begin with one line, by their sizes and hashes.
type earlierShapes map[int64]map[string]shape

func (e earlierShapes) add(s shape) {
	if e[s.Bytes] == nil {
		e[s.Bytes] = map[string]shape{}
	}
	e[s.Bytes][s.Hash] = s
}

// skipEarlierVersions adds to each file's known records those of a shorter file that it begins with: one that the table has, or one in the window.
func (r *run) skipEarlierVersions(files []*surveyed, listed history) error {
	byOpening := map[string]earlierShapes{}
	inWindow := map[string]bool{}
	for _, file := range files {
		if file.opening == "" {
			continue
		}
		if byOpening[file.opening] == nil {
			byOpening[file.opening] = shapesIn(listed[file.opening].Notes)
		}
		if file.refusal == nil {
			byOpening[file.opening].add(file.shape)
			inWindow[file.content] = true
		}
	}
	found := make([][]shape, len(files))
	inParallel(len(files), func(i int) {
		if file := files[i]; file.opening != "" && !file.known.Covers(1, file.lines) {
			var err error
			if found[i], err = r.beginningsOf(file, byOpening[file.opening]); err != nil {
				file.refusal = err
			}
		}
	})
	var contents []string
	for _, s := range slices.Concat(found...) {
		contents = append(contents, s.Content, provenance.ReplayContent(fileLane(s.Content), anyTime))
	}
	if len(contents) == 0 {
		return nil
	}
	for _, file := range files {
		contents = append(contents, file.contents(r.archive.plan)...) // so that the list stays at hand for the commits
	}
	earlier, err := r.historyOf(contents)
	for i, file := range files {
		for _, s := range found[i] {
			// What that file had rejected is left to its bad rows.
			has := earlier[s.Content].touched()
			if inWindow[s.Content] {
				has = provenance.Numbers{{1, s.Lines}}
			}
			file.known = file.known.Plus(has.Within(provenance.Numbers{{1, s.Lines}})...)
		}
	}
	return err
}

func shapesIn(notes []string) earlierShapes {
	shapes := earlierShapes{}
	for _, note := range notes {
		var s shape
		if json.Unmarshal([]byte(note), &s) == nil && s.Content != "" {
			shapes.add(s)
		}
	}
	return shapes
}

// beginningsOf reads a file again if it may begin with one of the others. It cuts their Lines to those that the file has unchanged.
func (r *run) beginningsOf(file *surveyed, others earlierShapes) (found []shape, _ error) {
	text := newTextHash()
	text.stops = slices.DeleteFunc(slices.Sorted(maps.Keys(others)), func(size int64) bool { return size >= file.shape.Bytes })
	if len(text.stops) == 0 {
		return nil, nil
	}
	text.atStop = func(endsLine bool) {
		s, isAlike := others[text.bytes][text.sum()]
		if !endsLine {
			s.Lines = s.LinesBeforeLast // its last record was still being written
		}
		if isAlike && s.Lines > 0 {
			found = append(found, s)
		}
	}
	_, err := r.read(file.File, file.byLines, 0, func(record envelope.FileRecord) error {
		text.add(record)
		return nil
	})
	return found, err
}
