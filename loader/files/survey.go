package files

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"iter"
	"slices"

	"s3-loader/internal/envelope"
	"s3-loader/internal/format"
	"s3-loader/internal/jsonscan"
	"s3-loader/internal/scrub"
)

var newline = []byte("\n")

// surveyed is a file that has been read to its end once, and found sound.
type surveyed struct {
	File
	identity
	// asLines is the identity that the first release gave the file, if that may be another.
	asLines identity
	// scrubbing is what its records still need. If that cannot be done, refusal says why.
	scrubbing *scrub.Rules
	refusal   error
}

// identity is what a table knows a file and its records by.
type identity struct {
	// content is the SHA-256 of the records' lines, each with a newline. A sound record is one line.
	content string
	records int64
	// lines counts those lines. A table knows a record by the number of its last line.
	lines int64
	// byLines says that the records are the file's own lines, whatever each of those holds.
	byLines bool
	// hasRecordOnOwnLine says that a replay could load one of those lines as it is.
	hasRecordOnOwnLine bool
	// skippedMessages is 0 if byLines, since the decoder then opens the messages and counts them.
	skippedMessages int64
}

// survey reads files through before any of their records is loaded. A damaged file then leaves no
// rows behind, which its repaired copy would repeat.
func (r *run) survey(files []File) []surveyed {
	found := make([]surveyed, len(files))
	inParallel(len(files), func(i int) {
		s, err := r.surveyFile(files[i])
		if err != nil {
			r.fail(files[i], err)
			r.done.Add(loadWork * files[i].Size)
			return
		}
		found[i] = s
	})
	return slices.DeleteFunc(found, func(s surveyed) bool { return s.content == "" })
}

func (r *run) surveyFile(file File) (s surveyed, err error) {
	s.File = file
	search := r.newHashSearch()
	result, err := r.identify(file, &s.identity, surveyWork, search)
	if err == nil && !r.replays {
		s.scrubbing, s.refusal = r.rulesForFile(result, search)
	}
	s.skippedMessages = int64(result.Skipped)
	// The first release loaded no changes.
	isChanges := r.pipeline.Decoder.Unwrapping().Purpose == format.Changes
	if err != nil || result.SameAsLines || r.opts.Table == nil || isChanges {
		return s, err
	}
	s.asLines.byLines = true
	_, err = r.identify(file, &s.asLines, 0, &hashSearch{})
	if _, tooLong := errors.AsType[*envelope.TooLongError](err); tooLong {
		return s, nil // the first release refused such a file
	}
	return s, err
}

// identify reads a file in the way that id.byLines says, and fills in the rest of id.
func (r *run) identify(file File, id *identity, work int64, search *hashSearch) (envelope.FileResult, error) {
	hash := sha256.New()
	result, err := r.read(file, id.byLines, work, func(record envelope.FileRecord) error {
		id.records++
		search.look(record)
		id.hasRecordOnOwnLine = id.hasRecordOnOwnLine || id.byLines && r.isOneRecord(record.Data)
		hash.Write(record.Event)
		for line := range linesOf(record.Data) {
			id.lines++
			hash.Write(line)
			hash.Write(newline)
		}
		return nil
	})
	if err == nil {
		id.content = hex.EncodeToString(hash.Sum(nil))
	}
	return result, err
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
func (r *run) keepKnownLines(files []surveyed) error {
	var contents []string
	for _, file := range files {
		if file.hasTwoIdentities() {
			contents = append(contents, file.content, file.asLines.content)
		}
	}
	if len(contents) == 0 {
		return nil
	}
	loaded, err := r.opts.Table.Loaded(r.reading, contents)
	if err != nil {
		return err
	}
	rejected, err := r.opts.Table.Rejected(r.reading, contents)
	for i, file := range files {
		lines := file.asLines
		switch {
		case !file.hasTwoIdentities() || file.isWholeIn(loaded):
		case len(loaded[lines.content]) > 0:
			files[i].identity = lines
		// The file gave only bad rows. If a replay may still load one, both must note it in the same place.
		case len(rejected[lines.content]) > 0 && lines.hasRecordOnOwnLine && len(loaded[file.content]) == 0:
			files[i].identity = lines
		}
	}
	return err
}

func (s surveyed) hasTwoIdentities() bool {
	return s.asLines.content != "" && s.asLines.content != s.content
}

func (id identity) isWholeIn(ranges map[string][][2]int64) bool {
	return slices.Equal(ranges[id.content], [][2]int64{{1, id.lines}})
}
