package files

import (
	"strconv"

	"s3-loader/internal/badrow"
	"s3-loader/internal/provenance"
	"s3-loader/internal/scrub"
	"s3-loader/internal/stream"
)

// fileRange is an unbroken range of a file's records, and their lane in the buffer.
type fileRange struct {
	content, name string
	scrubbing     *scrub.Rules
}

func (f *fileRange) Shard() string { return f.content }

// Stream is what the bad table's stream column shows.
func (f *fileRange) Stream() stream.Identity { return stream.Identity{ARN: provenance.FileStream} }

func (f *fileRange) String() string { return f.name }

// FileName and Scrubbing fulfil decode.FileLane.
func (f *fileRange) FileName() string        { return f.name }
func (f *fileRange) Scrubbing() *scrub.Rules { return f.scrubbing }

func position(record int64) stream.Position {
	return stream.Position{Sequence: strconv.FormatInt(record, 10)}
}

// loadedRange is a fileRange of a load. It fulfils provenance.Lane.
type loadedRange struct {
	fileRange
	file *surveyed
	// plan is nil unless the run has objects with labels.
	plan    *plan
	overlap Overlap
	// isBroken says that the last record was left out, so that the next must begin a mark. Only the chunk whose turn it is touches it.
	isBroken bool
}

// RangeOf fulfils decode.ObjectLane.
func (l *loadedRange) RangeOf(line stream.Position) *badrow.Range {
	if l.file.object == nil {
		return nil
	}
	s := l.file.object.stretchOf(provenance.RecordAt(line))
	if s == nil {
		return nil
	}
	in := &badrow.Range{Stream: s.Stream.ARN, Created: s.Stream.Created.UnixMilli(), Shard: s.Shard, Records: s.Records()}
	if provenance.IsOfFile(s.Lane) {
		in.Records = s.Interval // a file has no room between its records
	}
	return in
}

// replayed names those of the file's records that their bad rows have given the table.
func (s *surveyed) replayed() string { return provenance.FileReplayContent(s.content) }

func (l *loadedRange) Related() []string {
	related := []string{l.file.replayed()}
	if l.file.object != nil {
		return append(related, l.file.object.originals()...)
	}
	for _, earlier := range l.file.earlier {
		related = append(related, earlier.Content)
	}
	return append(related, provenance.ViaObjectsContent(l.file.content))
}

func (l *loadedRange) Elsewhere(table, under provenance.Account, list *provenance.List) (provenance.Numbers, error) {
	file := l.file
	has := list.Loaded(file.replayed())
	for _, earlier := range file.earlier {
		has = has.Plus(list.Loaded(earlier.Content).Within(earlier.records())...)
	}
	// Leaving such records out would list them as loaded, though the table may have rejected some. So the operator decides.
	if list.IsOfOtherRule && l.overlap != OverlapLoad {
		doubtful := file.inOtherForm(list).Minus(file.known).Minus(file.doubtful)
		if len(doubtful) > 0 && l.overlap != OverlapSkip {
			return nil, errInOtherForm
		}
		has = has.Plus(doubtful...)
	}
	if file.object == nil {
		return has, nil
	}
	more, err := l.plan.inTable(file, table, under, list)
	return has.Plus(more...), err
}

func (l *loadedRange) Aliases(records provenance.Numbers) []provenance.Alias {
	file := l.file
	switch {
	case file.opening != "":
		return []provenance.Alias{{Content: file.opening, Records: records, Note: file.shape.note(), AlwaysCounts: true, EvenIfRejected: true}}
	case file.object == nil:
		return nil
	}
	return append(file.object.originalAliases(records), provenance.Alias{Content: provenance.CopyContent(file.text), Records: records})
}

func (l *loadedRange) Claim() *provenance.Claim {
	if l.file.object == nil || len(l.file.object.originals()) > 0 {
		return nil
	}
	return l.file.object.claim
}
