package envelope

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"golang.org/x/text/encoding/unicode"

	"s3-loader/internal/enriched"
	"s3-loader/internal/format"
	"s3-loader/internal/jsonscan"
	"s3-loader/internal/stream"
)

const (
	// maxFileRatio is how many times its own size a file may expand to, beyond MaxExpandedBytes.
	// One layer of gzip cannot pass it.
	maxFileRatio = 1100
	// headBytes of a file tell its format.
	headBytes = 64
)

// The kinds of file that are refused.
var (
	ErrLZO = errors.New("it is LZO, whose Elephant Bird blocks are not lines; write its records out as lines, " +
		"with Elephant Bird's reader in Spark or Hadoop, and load those")
	ErrNotText = errors.New("it is neither text, nor text in gzip, zstd or zlib; unpack it, or convert it to UTF-8, and load the result")
)

// otherFormats begin bzip2, xz, zip, Parquet and Avro files.
var otherFormats = []string{"BZh91AY", "\xfd7zXZ", "PK\x03\x04", "PAR1\x15", "Obj\x01"}

// FileRecord is a record of a file.
type FileRecord struct {
	Data []byte
	// Form is Unwrapped or AfterCut, or else Indivisible for what the decoder must look into again.
	Form stream.Form
	// Event is the id and time of the log event that Data is a line of, or empty. It tells equal lines apart.
	Event []byte
	// Details is as in a Record.
	Details []byte
	// InObject is the FileResult's IsObject.
	InObject bool
	// Line is the number, from 1, of the line on which the record begins. It is set only InObject.
	Line int64
}

// Visit takes a record, which is valid until it returns.
type Visit func(FileRecord) error

// FileResult is what a file was found to be.
type FileResult struct {
	// Skipped counts the Service's control messages.
	Skipped int
	// SameAsLines says that ReadLines surely gives the same records.
	SameAsLines bool
	// IsObject says that the file has a Note, as the loader's own objects do.
	IsObject bool
	Note     Note
}

// FileReader takes a file of any size through the steps that a compressed record takes.
// It keeps its buffers from one file to the next, and is for one goroutine at a time.
type FileReader struct {
	u      Unwrapper
	layers layers
	text   text
	visit  Visit
	// isObject says that the file has a note.
	isObject bool
	// sawLineEnd is set once a record has had a line end inside it.
	sawLineEnd bool
	// compact is room for a value that came on several lines.
	compact []byte
}

// NewFileReader returns a reader that needs no closing.
func NewFileReader(options Options) *FileReader { return &FileReader{u: Unwrapper{options: options}} }

// Read hands a file's records to visit, with all envelopes off. A record that an error cut short is never one.
func (f *FileReader) Read(file io.Reader, visit Visit) (FileResult, error) {
	defer f.release()
	note, err := f.open(file, visit)
	if err != nil {
		return FileResult{}, f.explain(err)
	}
	options := f.u.options
	if note.Unwrapped == options.Service || note.Unwrapped.SendsChanges() && options.Service.SendsChanges() {
		options.Service = ""
	}
	var value step = visitor{file: f, form: stream.Unwrapped, compacts: options.Purpose.IsJSON()}
	asSent := visitor{file: f, form: stream.Indivisible, compacts: true}
	switch {
	case options.Service.SendsChanges() && f.isObject:
		value = asSent
	case options.Service.SendsChanges():
		value = &fileOfChanges{asSent: asSent, asStored: value}
	case options.Service == CloudWatchLogs:
		// What is not a message is passed on, for the decoder to make a bad row of.
		value = oneOf{newCloudWatch(options.Purpose, value), asSent}
	}
	cuts := &watchedCutter{cutter: newCutter(options)}
	err = (&split{cutter: cuts, inside: value}).cut(&f.u, &f.text)
	sameAsLines := !cuts.differs && !f.sawLineEnd && options.Service == ""
	return FileResult{Skipped: int(f.u.result.Skipped), SameAsLines: sameAsLines, IsObject: f.isObject, Note: note}, f.explain(err)
}

// ReadLines is Read for a file that a table knows by its lines. It gives whole lines, which only a line feed ends:
// each that is not blank, or the few that a JSON value spans.
func (f *FileReader) ReadLines(file io.Reader, visit Visit) error {
	defer f.release()
	if _, err := f.open(file, visit); err != nil {
		return f.explain(err)
	}
	cuts := &wholeLines{lines: lines{loneCR: endsNothing}, json: f.u.options.Purpose.IsJSON() || f.u.options.Service != ""}
	return f.explain((&split{cutter: cuts, inside: visitor{file: f, form: stream.Indivisible}}).cut(&f.u, &f.text))
}

// open makes f.text the file's text. It goes by the content, since a download may have unpacked a file and kept its name.
func (f *FileReader) open(file io.Reader, visit Visit) (note Note, err error) {
	f.visit = visit
	f.layers.start(meteredFile{file, &f.u})
	f.isObject = false
	if format := f.layers.nextFormat(&f.u); format != "" {
		if format == zstdFormat {
			note, f.isObject = peekZstdNote(f.layers.content())
		}
		f.layers.peel(&f.u, format)
		if format == gzipFormat {
			note, f.isObject = parseNote(f.layers.inflaters[0].gzip.Extra)
		}
	}
	if f.isObject {
		// zstd packs repeated lines far beyond maxFileRatio, and an archive must always open.
		f.u.allowance = math.MaxInt64 / 4
	}
	// One of the loader's own objects holds lines, whatever the first of them looks like.
	var text io.Reader = f.layers.content()
	if !f.isObject {
		if text, err = f.findText(); err != nil {
			return note, err
		}
	}
	f.text.reset(text, f.u.options.MaxInnerBytes, func(int64) bool { return true })
	f.text.limitIsFatal = true
	if string(f.text.next(len(byteOrderMark))) == byteOrderMark {
		f.text.pass(len(byteOrderMark))
	}
	// A zero byte is the sign of a binary file, except in an archive, which is compressed once and may hold any bytes.
	if f.layers.depth != 1 && bytes.IndexByte(f.text.next(headBytes), 0) >= 0 && !holdsWholeEvent(f.text.next(lookahead)) {
		return note, ErrNotText
	}
	return note, nil
}

// findText takes off any further compression, and returns the text in UTF-8.
func (f *FileReader) findText() (io.Reader, error) {
	if err := f.layers.peelAll(&f.u); err != nil {
		return nil, err
	}
	content := f.layers.content()
	head, _ := content.Peek(lookahead)
	begins := func(magic string) bool { return bytes.HasPrefix(head, []byte(magic)) }
	switch {
	case f.layers.depth == 0 && begins("\x89LZO"):
		return nil, ErrLZO
	case f.layers.depth == 0 && slices.ContainsFunc(otherFormats, begins):
		return nil, ErrNotText
	// An archive's first record may begin with these two bytes. Real UTF-16 has a zero byte in each tab, space and line end.
	case (begins("\xff\xfe") || begins("\xfe\xff")) && bytes.IndexByte(head, 0) >= 0 && !holdsWholeEvent(head):
		return unicode.UTF16(unicode.BigEndian, unicode.ExpectBOM).NewDecoder().Reader(content), nil
	}
	return content, nil
}

// holdsWholeEvent reports whether one of the lines is plainly an enriched event in UTF-8.
func holdsWholeEvent(head []byte) bool {
	for line := range bytes.Lines(head) {
		// In UTF-16, each tab has a zero byte beside it.
		if bytes.Count(line, []byte("\t")) == enriched.FieldCount-1 && bytes.Count(line, []byte{0}) < enriched.FieldCount/2 {
			return true
		}
	}
	return false
}

// TooLongError says that a file has a record beyond MaxInnerBytes.
type TooLongError struct{ Line, Offset, Limit int64 }

func (e *TooLongError) Error() string {
	return fmt.Sprintf("the record that starts on line %d, %d bytes into the text, is longer than %d bytes, or is never closed; "+
		"raise decompression.maxBytesSinglePayload, or take it out", e.Line, e.Offset, e.Limit)
}

// explain adds the way forward to an error of the file's own.
func (f *FileReader) explain(err error) error {
	damage, damaged := errors.AsType[*damagedError](err)
	switch {
	case errors.Is(err, errTooLong):
		return &TooLongError{Line: f.text.line(), Offset: f.text.start, Limit: f.text.limit}
	case errors.Is(err, errOverflow):
		return fmt.Errorf("it expands to over %d times its size; if that is right, unpack it and load the result", maxFileRatio)
	case errors.Is(err, errTooManyLayers):
		return fmt.Errorf("%w; unpack it and load the result", err)
	case damaged && damage.window > 0:
		return fmt.Errorf("%w, or needs a window above %d bytes; unpack it and load the result", err, damage.window)
	case damaged:
		return fmt.Errorf("%w; load a sound copy, or what can be unpacked of it", err)
	}
	return err
}

func (f *FileReader) release() {
	f.layers.release()
	f.text.release()
	f.u.progress = progress{}
	f.visit = nil
	f.sawLineEnd = false
	if cap(f.compact) > maxKeptBytes {
		f.compact = nil
	}
}

// meteredFile raises the limit on expansion with each byte that is read.
type meteredFile struct {
	from io.Reader
	u    *Unwrapper
}

func (m meteredFile) Read(p []byte) (int, error) {
	n, err := m.from.Read(p)
	m.u.allowance += maxFileRatio * int64(n)
	return n, err
}

// visitor is the last step for a file.
type visitor struct {
	file *FileReader
	form stream.Form
	// compacts puts JSON on one line, so that a file's records do not depend on its layout.
	compacts bool
}

func (v visitor) open(u *Unwrapper, c content) (bool, error) {
	f, data := v.file, c.data
	hasLineEnd := indexLineEnd(data) >= 0
	f.sawLineEnd = f.sawLineEnd || hasLineEnd
	if v.compacts && hasLineEnd && jsonscan.Check(data, format.MaxJSONDepth) == nil {
		f.compact = jsonscan.AppendCompact(f.compact[:0], data)
		data = f.compact
	}
	u.made += int64(len(data) + len(u.event))
	if !f.isPlainOrGzip() {
		u.made += LineOverhead
	}
	form := v.form
	if u.record.MayBeInner && form == stream.Unwrapped {
		form = stream.AfterCut
	}
	record := FileRecord{Data: data, Form: form, Event: u.event, Details: u.record.Details, InObject: f.isObject}
	if f.isObject {
		record.Line = f.text.line()
	}
	return true, f.visit(record)
}

// isPlainOrGzip reports whether the file is compressed at most once, with gzip. Such a file cannot pass maxFileRatio.
func (f *FileReader) isPlainOrGzip() bool {
	return f.layers.depth == 0 || f.layers.depth == 1 && f.layers.innermost() == gzipFormat
}
