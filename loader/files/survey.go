package files

import (
	"bytes"
	"cmp"
	"errors"
	"iter"
	"slices"

	"s3-loader/internal/envelope"
	"s3-loader/internal/format"
	"s3-loader/internal/jsonscan"
	"s3-loader/internal/provenance"
	"s3-loader/internal/scrub"
)

var newline = []byte("\n")

// surveyed is a file that has been read to its end once, and found sound.
type surveyed struct {
	File
	identity
	// isWanted says that the file is sound and may need loading. survey returns no other.
	isWanted bool
	// asLines is the identity that the first release gave the file, if that may be another.
	asLines identity
	// scrubbing is what its records still need. If that cannot be done, refusal says why.
	scrubbing *scrub.Rules
	refusal   error

	// object is nil unless the file has a label, and there is a table. Its content is then its label's, and text is that of its lines.
	object *object
	text   string

	// known is the records that the table has, from any source. begun and rejected are as in provenance.Listed.
	known, begun, rejected provenance.Numbers
	// doubtful is the records that are left out since the table may have them, as doubt says.
	doubtful provenance.Numbers
	doubt    error
	// earlier are the shorter files that it begins with.
	earlier []shape
}

// identity is what a table knows a file and its records by.
type identity struct {
	// content is the SHA-256 of the records' lines, each with a newline. A sound record is one line.
	content string
	records int64
	// lines counts those lines. A table knows a record by the number of its last line.
	lines int64
	// opening and shape let a longer file be known as this one grown. opening is empty for an object.
	opening string
	shape   shape
	// byLines says that the records are the file's own lines, whatever each of those holds.
	byLines bool
	// hasRecordOnOwnLine says that a replay could load one of those lines as it is.
	hasRecordOnOwnLine bool
	// skippedMessages is 0 if byLines, since the decoder then opens the messages and counts them.
	skippedMessages int64
}

// survey reads files through before any of their records is loaded. A damaged file then leaves no
// rows behind, which its repaired copy would repeat.
func (r *run) survey(files []File) []*surveyed {
	found := make([]*surveyed, len(files))
	for i, file := range files {
		found[i] = &surveyed{File: file}
	}
	r.readEach(found, func(s *surveyed) {
		wanted, err := r.surveyFile(s)
		if err != nil {
			r.fail(s.File, err)
		}
		if s.isWanted = wanted && err == nil; !s.isWanted {
			r.done.Add(loadWork * s.Size)
		}
	})
	return slices.DeleteFunc(found, func(s *surveyed) bool { return !s.isWanted })
}

// surveyFile gives false, and no error, for a file that needs no loading.
func (r *run) surveyFile(s *surveyed) (wanted bool, _ error) {
	if r.archive != nil && r.archive.has(s.Name) {
		return r.surveyObject(s)
	}
	result, err := r.readThrough(s)
	if err != nil || r.opts.Table == nil {
		return true, err
	}
	if result.IsObject && !r.replays {
		if l, err := r.readLabel(s.File); l != nil || err != nil {
			return false, r.passOverLatecomer(s.File, err)
		}
	}
	// The first release loaded no changes.
	if result.SameAsLines || r.pipeline.Decoder.Unwrapping().Purpose == format.Changes {
		return true, nil
	}
	s.asLines.byLines = true
	_, err = r.identify(s, &s.asLines, 0, &hashSearch{})
	if _, tooLong := errors.AsType[*envelope.TooLongError](err); tooLong {
		return true, nil // the first release refused such a file
	}
	return true, err
}

// passOverLatecomer is for an object with a label that the plan does not have.
func (r *run) passOverLatecomer(file File, err error) error {
	if err == nil && file.Modified.Before(r.archive.newest.Add(-recent)) {
		err = errors.New("it could not be read at the start")
	}
	if err == nil {
		r.count(func(s *Summary) { s.LateFiles++ })
	}
	return err
}

func (r *run) surveyObject(s *surveyed) (wanted bool, _ error) {
	a := r.archive
	l, err := r.readLabel(s.File)
	if l == nil {
		r.done.Add(surveyWork * s.Size)
		return false, cmp.Or(err, errChanged)
	}
	a.mu.Lock()
	a.met++
	a.mu.Unlock()
	// Under another name, it may be several objects joined.
	if a.isAllFromStream(l) && isObjectName(baseName(s.File)) {
		r.count(func(s *Summary) { s.KnownFiles++; s.Known += l.Lines() })
		r.done.Add(surveyWork * s.Size)
		return false, nil
	}
	s.object = &object{Label: l, records: make([]provenance.Numbers, len(l.Stretches)), claim: &a.claim}
	if _, err := r.readThrough(s); err != nil {
		a.leaveOut(l.Stretches...)
		return false, err
	}
	s.text, s.content = s.content, provenance.ObjectContent(l)
	s.opening = ""
	return true, nil
}

// readThrough finds a file's identity, and the scrubbing that it needs.
func (r *run) readThrough(s *surveyed) (envelope.FileResult, error) {
	search := r.newHashSearch()
	result, err := r.identify(s, &s.identity, surveyWork, search)
	if err == nil && !r.replays {
		s.scrubbing, s.refusal = r.rulesForFile(result, search)
	}
	s.skippedMessages = int64(result.Skipped)
	return result, err
}

// identify reads a file in the way that id.byLines says, and fills in the rest of id.
func (r *run) identify(s *surveyed, id *identity, work int64, search *hashSearch) (envelope.FileResult, error) {
	text := newTextHash()
	var cursor lineCursor
	if s.object != nil {
		cursor.rest = s.object.Order
	}
	result, err := r.read(s.File, id.byLines, work, func(record envelope.FileRecord) error {
		// An archive's objects never grow, and two of them may well begin alike.
		if id.records == 0 && !isObjectName(baseName(s.File)) {
			id.opening = provenance.OpeningContent(firstLineOf(record.Data))
		}
		if id.records == 0 && isFirehoseError(record.Data) {
			return errFirehoseErrors
		}
		id.records++
		search.look(record)
		id.hasRecordOnOwnLine = id.hasRecordOnOwnLine || id.byLines && r.isOneRecord(record.Data)
		id.shape.LinesBeforeLast = id.lines
		id.lines += text.add(record)
		if s.object == nil {
			return nil
		}
		stretch, err := cursor.stretchOf(record.Line)
		s.object.note(stretch, id.shape.LinesBeforeLast+1, id.lines)
		return err
	})
	if err == nil {
		id.shape.Lines, id.shape.Bytes, id.shape.Hash = id.lines, text.bytes, text.sum()
		id.content = text.finish()
		id.shape.Content = id.content
	}
	return result, err
}

func firstLineOf(record []byte) []byte {
	for line := range linesOf(record) {
		return line
	}
	return nil
}

func (r *run) isOneRecord(line []byte) bool {
	if !r.pipeline.Decoder.Unwrapping().Purpose.IsJSON() {
		return true
	}
	return bytes.HasPrefix(bytes.TrimSpace(line), []byte("{")) && jsonscan.Check(line, format.MaxJSONDepth) == nil
}

// linesOf yields a record of one line as it is. Of a longer one, it yields the lines that are not blank, without their line ends.
func linesOf(record []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		if bytes.IndexByte(record, '\n') < 0 {
			yield(record)
			return
		}
		for line := range bytes.Lines(record) {
			line = bytes.TrimRight(bytes.TrimPrefix(line, []byte("\uFEFF")), "\r\n")
			if len(bytes.TrimLeft(line, " \t\r")) > 0 && !yield(line) {
				return
			}
		}
	}
}

func countLines(record []byte) (count int64) {
	for range linesOf(record) {
		count++
	}
	return count
}

// keepKnownLines switches a file to its asLines identity if the table knows it by that. Otherwise it would load a second time.
func (r *run) keepKnownLines(files []*surveyed) error {
	var contents []string
	for _, file := range files {
		if file.hasTwoIdentities() {
			contents = append(contents, file.content, file.asLines.content)
		}
	}
	earlier, err := r.historyOf(contents)
	for _, file := range files {
		own, lines := earlier[file.content], earlier[file.asLines.content]
		switch {
		case !file.hasTwoIdentities() || own.Loaded.Covers(1, file.lines):
		case len(lines.Loaded) > 0:
			file.identity = file.asLines
		// The file gave only bad rows. If a replay may still load one, both must note it in the same place.
		case len(lines.Rejected) > 0 && file.asLines.hasRecordOnOwnLine && len(own.Loaded) == 0:
			file.identity = file.asLines
		}
	}
	return err
}

func (s *surveyed) hasTwoIdentities() bool {
	return s.asLines.content != "" && s.asLines.content != s.content
}
