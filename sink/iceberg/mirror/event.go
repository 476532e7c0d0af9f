package mirror

import (
	"bytes"
	"encoding/binary"
	"time"

	"s3-loader/internal/badrow"
	"s3-loader/internal/change"
	"s3-loader/internal/columns"
	"s3-loader/internal/stream"
	"s3-loader/internal/typed"
)

// part is a column of the change log.
type part int

const (
	opPart part = iota
	versionPart
	sentPart
	timePart
	idPart
	rowPart
	beforePart
	unchangedPart
	streamPart
	shardPart
	sequencePart
	subPart
	placePart
	arrivalPart
	// The parts from here on are not needed once a change is sorted.
	keyPart
	typesPart
	sourcePart
	loadTimePart
	partCount
)

var partColumns = [partCount]string{
	opPart: columns.Operation, versionPart: columns.Version, sentPart: columns.SentTime, timePart: columns.SourceTime,
	idPart: columns.ChangeID, rowPart: columns.RowImage, beforePart: columns.OldImage, unchangedPart: columns.Unchanged,
	streamPart: columns.Stream, shardPart: columns.Shard, sequencePart: columns.Sequence, subPart: columns.SubSequence,
	placePart: columns.Place, arrivalPart: columns.Arrival,
	keyPart: columns.KeyColumns, typesPart: columns.ColumnTypes, sourcePart: columns.SourceTable, loadTimePart: columns.LoadTime,
}

// originParts are what a bad row needs to say which record it stands for.
var originParts = []part{timePart, streamPart, shardPart, sequencePart, subPart, placePart, arrivalPart}

// sortedParts are all that is needed to apply a change, or to reject it.
var sortedParts = append([]part{idPart, rowPart, beforePart, unchangedPart}, originParts...)

// flags say what a merge makes of a change.
type flags byte

const (
	// fresh changes reached the log after the last merge. Only they are counted.
	fresh flags = 1 << iota
	// judged changes can give a bad row. They are the fresh ones or, if they are now read in another way, all.
	judged
	// pending changes are to be applied. They are the fresh ones or, in a rebuild, all.
	pending
	// leaves marks the copy of an update that stands for the key which its row had before.
	leaves
	// enters marks a change that gives its key a new row. arrives marks those of them that are moves. See moves.go.
	enters
	arrives
)

// event is one row of the change log. A part that is null, or was not read, is nil.
type event struct {
	parts [partCount]typed.Value
	flags flags
}

func (e *event) is(f flags) bool { return e.flags&f != 0 }
func (e *event) version() []byte { return e.parts[versionPart] }

func (e *event) op() change.Op {
	// Comparing spares each row a new string.
	for _, op := range [...]change.Op{change.Update, change.Insert, change.Load, change.Delete} {
		if string(e.parts[opPart]) == string(op) {
			return op
		}
	}
	return change.Op(e.parts[opPart])
}

// removes reports whether the change leaves its key with no row.
func (e *event) removes() bool { return e.is(leaves) || e.op() == change.Delete }

// number is 0 for a null.
func (e *event) number(p part) int64 {
	if e.parts[p] == nil {
		return 0
	}
	return e.parts[p].Int()
}

func (e *event) time(p part) time.Time { return time.UnixMicro(e.number(p)).UTC() }

// identity is equal for two events of one key and version only if they are one change, sent twice.
func (e *event) identity() string {
	if id := e.parts[idPart]; len(id) > 0 {
		return string(id)
	}
	return hashOf(string(e.parts[opPart]), string(e.parts[rowPart]), string(e.parts[beforePart]))
}

// appendTo appends the flags and the parts that sorting keeps.
func (e *event) appendTo(to []byte) []byte {
	to = append(to, byte(e.flags))
	for _, value := range e.parts[:keyPart] {
		to = typed.AppendElement(to, value)
	}
	return to
}

// parse undoes appendTo. The event points into data.
func (e *event) parse(data []byte) {
	e.flags = flags(data[0])
	next := 0
	for value := range typed.Value(data[1:]).Elements() {
		e.parts[next] = value
		next++
	}
}

// appendTieBreak appends what orders the changes that the source gave one version.
func (e *event) appendTieBreak(to []byte) []byte {
	sequence := bytes.TrimLeft(e.parts[sequencePart], "0")
	to = appendOrdered(to, e.number(sentPart))
	to = append(append(to, e.parts[shardPart]...), 0)
	to = append(append(to, byte(len(sequence))), sequence...)
	to = binary.BigEndian.AppendUint32(to, uint32(e.number(subPart)))
	return binary.BigEndian.AppendUint32(to, uint32(e.number(placePart)))
}

// rejection names a column, or else badrow.WholeRecord. It keeps none of the event's bytes.
func (e *event) rejection(source change.Source, cause badrow.Cause, column, message string) Rejection {
	line := change.Change{
		Source: source, Op: e.op(), Version: string(e.version()), ID: string(e.parts[idPart]), Time: e.time(timePart), Sent: e.time(sentPart),
		Row: e.parts[rowPart], Before: e.parts[beforePart], Unchanged: e.parts[unchangedPart],
	}
	origin := stream.Origin{
		Stream: stream.Identity{ARN: string(e.parts[streamPart])}, Shard: string(e.parts[shardPart]),
		Position: stream.Position{Sequence: string(e.parts[sequencePart]), Sub: e.number(subPart)},
		Inner:    int(e.number(placePart)), Arrival: e.time(arrivalPart),
	}
	if column != badrow.WholeRecord {
		message = column + ": " + message
	}
	message = source.String() + ": " + message
	return Rejection{origin, badrow.Failure{Cause: cause, Path: column, Message: message, Payload: line.AppendLine(nil)}}
}
