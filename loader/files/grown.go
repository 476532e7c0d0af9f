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

func (s shape) records() provenance.Numbers { return provenance.Numbers{{1, s.Lines}} }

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

// alikeFiles are the files that begin with one line.
type alikeFiles struct {
	// shapes are by their sizes and hashes. sizes has those sizes in order.
	shapes map[int64]map[string]shape
	sizes  []int64
	// shortestNew is the size of the shortest one in the window that the table lacks any of, or 0.
	shortestNew int64
}

func (a *alikeFiles) add(s shape) {
	if a.shapes[s.Bytes] == nil {
		a.shapes[s.Bytes] = map[string]shape{}
	}
	a.shapes[s.Bytes][s.Hash] = s
}

// groupByOpening has the window's files, and those that the list has.
func groupByOpening(files []*surveyed, listed history) map[string]*alikeFiles {
	groups := map[string]*alikeFiles{}
	for _, file := range files {
		group := groups[file.opening]
		if group == nil {
			group = &alikeFiles{shapes: map[int64]map[string]shape{}}
			groups[file.opening] = group
			for _, note := range listed[file.opening].Notes {
				var s shape
				if json.Unmarshal([]byte(note), &s) == nil && s.Content != "" {
					group.add(s)
				}
			}
		}
		group.add(file.shape)
		if !file.isKnown() && (group.shortestNew == 0 || file.shape.Bytes < group.shortestNew) {
			group.shortestNew = file.shape.Bytes
		}
	}
	for _, group := range groups {
		group.sizes = slices.Sorted(maps.Keys(group.shapes))
	}
	return groups
}

func (s *surveyed) isKnown() bool { return s.known.Covers(1, s.lines) }

// skipEarlierVersions adds to each file's known records those of a shorter file that it begins with: one that the table has, or one in the window.
func (r *run) skipEarlierVersions(window []*surveyed, listed history) error {
	files := slices.DeleteFunc(slices.Clone(window), func(file *surveyed) bool { return file.opening == "" || file.refusal != nil })
	groups := groupByOpening(files, listed)
	inParallel(files, readers, func(file *surveyed) {
		if group := groups[file.opening]; group.shortestNew > 0 && (!file.isKnown() || group.shortestNew < file.shape.Bytes) {
			file.earlier, file.refusal = r.beginningsOf(file, group)
		}
	})
	var contents []string
	for _, file := range files {
		for _, s := range file.earlier {
			contents = append(contents, s.Content, provenance.RefusedContent(s.Content))
		}
	}
	if len(contents) == 0 {
		return nil
	}
	for _, file := range window {
		contents = append(contents, file.contents(r.archive.plan)...) // so that the list stays at hand for the commits
	}
	earlier, err := r.historyOf(contents)
	for _, file := range files {
		for _, s := range file.earlier {
			// What that file had rejected is left to its bad rows.
			had := earlier[s.Content]
			done := had.Loaded.Plus(had.Rejected...).Plus(earlier[provenance.RefusedContent(s.Content)].everGiven()...)
			file.known = file.known.Plus(done.Within(s.records())...)
			file.begun = file.begun.Plus(had.Begun.Within(s.records())...)
		}
	}
	shareWithinWindow(files)
	return err
}

// shareWithinWindow leaves the lines that two of a window's files have in common to the shorter, unless the table has them from the longer.
func shareWithinWindow(files []*surveyed) {
	byContent := map[string][]*surveyed{}
	for _, file := range files {
		if file.refusal == nil {
			byContent[file.content] = append(byContent[file.content], file)
		}
	}
	eachPair := func(visit func(longer, shorter *surveyed, common provenance.Numbers)) {
		for _, longer := range files {
			for _, s := range longer.earlier {
				for _, shorter := range byContent[s.Content] {
					visit(longer, shorter, s.records())
				}
			}
		}
	}
	eachPair(func(longer, shorter *surveyed, common provenance.Numbers) {
		shorter.known = shorter.known.Plus(longer.known.Within(common).Minus(shorter.rejected)...)
	})
	eachPair(func(longer, _ *surveyed, common provenance.Numbers) { longer.known = longer.known.Plus(common...) })
}

// beginningsOf reads a file again if it may begin with one of the others. It cuts their Lines to those that the file has unchanged.
func (r *run) beginningsOf(file *surveyed, others *alikeFiles) (found []shape, _ error) {
	text := newTextHash()
	shorter, _ := slices.BinarySearch(others.sizes, file.shape.Bytes)
	text.stops = others.sizes[:shorter]
	if len(text.stops) == 0 {
		return nil, nil
	}
	text.atStop = func(endsLine bool) {
		s, isAlike := others.shapes[text.bytes][text.sum()]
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
