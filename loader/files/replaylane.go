package files

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"time"

	"s3-loader/internal/badrow"
	"s3-loader/internal/label"
	"s3-loader/internal/provenance"
	"s3-loader/internal/stream"
	"s3-loader/loader/decode"
)

type badRow struct {
	badrow.Row
	name string
	// place is what the good table knows the row by. former is what the first release would know it by, if that is another.
	place
	former place
	// source is zero unless the record is known to have come from a file.
	source place
	// storedIn is the content of the file that the row was found in. It is empty for a table's row.
	storedIn string
	// related are the contents, beside its place, that say whether the table has the row's record.
	related []string
}

// place is a record of a file.
type place struct {
	content string
	number  int64
}

// placeByText is for a row that is known only by a text. Good tables keep the hash, so neither may change.
func placeByText(identity string) place {
	return place{fmt.Sprintf("%x", sha256.Sum256([]byte("bad row "+identity))), 1}
}

func originText(streamName string, from stream.Origin) string {
	return fmt.Sprintf("stream %s, shard %s, record %s", streamName, from.Shard, from.Position)
}

// mirrorText is for a mirror's row. The log has its change, so no range says whether it was replayed.
func mirrorText(origin string, row badrow.Row) string {
	return fmt.Sprintf("%s change %x", origin, sha256.Sum256(row.Payload))
}

// placeByOrigin gives a row that names its record the same place, wherever it was found.
func (row *badRow) placeByOrigin() {
	from := row.Origin
	if from == nil {
		return
	}
	row.former = row.place
	switch lane := row.lane(); {
	case row.FromMirror:
		row.place = placeByText(mirrorText(originText(from.Stream.Name(), *from), row.Row))
	case provenance.IsOfFile(lane):
		row.source = place{from.Shard, provenance.RecordAt(from.Position)}
		row.place = place{provenance.FileReplayContent(from.Shard), row.source.number}
	default:
		row.place = place{provenance.ReplayContent(lane, from.Arrival), provenance.ReplayNumber(*from)}
	}
}

func (row *badRow) lane() label.Lane { return label.LaneOf(row.Origin.Stream, row.Origin.Shard) }

func laneOf(in *badrow.Range) label.Lane {
	return label.LaneOf(stream.Identity{ARN: in.Stream, Created: time.UnixMilli(in.Created)}, in.Shard)
}

// isOfStream and isOfKnownFile are both false for a mirror's row, and for one that does not name its record.
func (row *badRow) isOfStream() bool {
	return row.Origin != nil && !row.FromMirror && !provenance.IsOfFile(row.lane())
}

func (row *badRow) isOfKnownFile() bool {
	return row.Origin != nil && !row.FromMirror && provenance.IsOfFile(row.lane())
}

// isOfOriginal reports whether the row is of a line in an object that was made of a file.
func (row *badRow) isOfOriginal() bool {
	return row.Within != nil && provenance.IsOfFile(laneOf(row.Within))
}

// findRelated must follow each change of the row's place.
func (row *badRow) findRelated() {
	related := []string{provenance.ViaObjectsContent(row.content)}
	if row.isOfKnownFile() {
		file := row.source.content
		related = append(related, file, provenance.RefusedContent(file), provenance.ViaObjectsContent(file))
	}
	if row.isOfOriginal() {
		related = append(related, row.Within.Shard, provenance.FileReplayContent(row.Within.Shard))
	}
	row.related = related
}

// replayedRange is the lane of one bad row. It fulfils provenance.Lane.
type replayedRange struct {
	fileRange
	row     *badRow
	overlap Overlap
	// note says which records the row gave. It is empty unless the row is of a stream.
	note string
}

func (l *replayedRange) Stream() stream.Identity {
	if l.row.isOfStream() {
		return provenance.ReplayStream(*l.row.Origin)
	}
	return l.fileRange.Stream()
}

func (l *replayedRange) String() string { return cmp.Or(l.note, l.name) }

func (l *replayedRange) Related() []string { return l.row.related }

func (l *replayedRange) Elsewhere(table, _ provenance.Account, list *provenance.List) (provenance.Numbers, error) {
	switch standing := l.row.standingIn(table, list); {
	case standing == superseded, standing == awaited, standing == uncertain && l.overlap == OverlapSkip:
		return provenance.Numbers{{l.row.number, l.row.number}}, nil
	// A row may seem unloaded, since the list of a rule's table lacks the ranges that had no rows for it.
	case standing != uncertain, l.overlap == OverlapLoad:
		return nil, nil
	case list.IsOfOtherRule && l.row.isOfKnownFile():
		return nil, errInOtherForm
	}
	return nil, provenance.ErrOvertaken
}

func (*replayedRange) Aliases(provenance.Numbers) []provenance.Alias { return nil }

func (l *replayedRange) Claim() *provenance.Claim {
	// Nothing says where in its range an object's line was. So a table that lacks the range gets the rest from the archive too.
	if in := l.row.Within; in != nil && !l.row.isOfOriginal() {
		return &provenance.Claim{Reserved: provenance.Ranges{laneOf(in): {in.Records}}}
	}
	if !l.row.isOfStream() {
		return nil
	}
	at := l.row.Origin.Position
	record := stream.Interval{After: stream.Position{Sequence: at.Sequence, Sub: at.Sub - 1}, Last: at}
	return &provenance.Claim{Replayed: provenance.Ranges{l.row.lane(): {record}}}
}

// noteOf says which records of its stream a row has given.
func noteOf(row *badRow, outcomes []decode.Outcome, isMissing func(*decode.Outcome) bool) string {
	if !row.isOfStream() {
		return ""
	}
	replay := provenance.Replay{Sequence: row.Origin.Sequence, Sub: row.Origin.Sub, Line: row.LineHash, MayBeArchived: row.MayBeArchived}
	first := row.Origin.Inner
	if row.InnerLimit > 0 {
		first = 0 // the payload is the whole user record
	}
	for i := range outcomes {
		switch last := len(replay.Inner) - 1; {
		case row.WholeRecord || !isMissing(&outcomes[i]):
		case last >= 0 && replay.Inner[last][1] == first+i-1:
			replay.Inner[last][1]++
		default:
			replay.Inner = append(replay.Inner, [2]int{first + i, first + i})
		}
	}
	return replay.Note()
}
