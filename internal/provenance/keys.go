package provenance

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"s3-loader/internal/label"
	"s3-loader/internal/stream"
)

// A list of files knows each thing as a content with numbered records. Lists keep what this file makes, so none of it may change.

func contentOf(format string, args ...any) string {
	sum := sha256.Sum256(fmt.Appendf(nil, format, args...))
	return hex.EncodeToString(sum[:])
}

// ObjectContent names an object with a label. Two objects can have the same lines, and yet hold different records.
func ObjectContent(l *label.Label) string { return contentOf("object %s %d", l.Batch, l.Object) }

// CopyContent names the lines of such an object, for the sake of an unpacked copy with the given content.
func CopyContent(content string) string { return contentOf("lines of an object %s", content) }

// RefusedContent names those of a file's records that gave a table no row.
func RefusedContent(content string) string { return contentOf("refused in %s", content) }

// ViaObjectsContent names those of a file's records that a table has been offered in the objects that a load of it wrote.
func ViaObjectsContent(content string) string { return contentOf("objects made of %s", content) }

// OpeningContent names the files that begin with the given line.
func OpeningContent(firstLine []byte) string { return contentOf("files that begin with %s", firstLine) }

// FileReplayContent names a file's replayed records.
func FileReplayContent(content string) string { return contentOf("replays of %s", content) }

// ReplayContent names the replayed records of a lane that arrived in one minute.
func ReplayContent(lane label.Lane, arrival time.Time) string {
	if IsOfFile(lane) {
		return FileReplayContent(lane.Shard) // a copy of the file has another date
	}
	return contentOf("replays of %s %d %s %d", lane.Stream.ARN, lane.Stream.Created.UnixMilli(), lane.Shard, arrival.Unix()/60)
}

// ReplayContents has a ReplayContent for each minute of some arrivals.
func ReplayContents(lane label.Lane, earliest, latest time.Time) (contents []string) {
	// A stretch begins in its last minute, and arrival times are only slightly out of order.
	const longest = 10 * time.Minute
	if latest.Sub(earliest) > longest {
		earliest = latest.Add(-longest)
	}
	for at := earliest.Truncate(time.Minute); !at.After(latest); at = at.Add(time.Minute) {
		contents = append(contents, ReplayContent(lane, at))
	}
	return contents
}

// ReplayNumber is the number of a stream's record in its ReplayContent. A file's record keeps its own number.
func ReplayNumber(origin stream.Origin) int64 {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %d", origin.Position, origin.Inner))
	return 1 + int64(binary.BigEndian.Uint64(sum[:])>>2)
}

// IsOfFile reports whether a lane is a file's, or a replayed bad row's.
func IsOfFile(lane label.Lane) bool { return strings.HasPrefix(lane.Stream.ARN, FileStream) }

// ReplayStream is the stream of a replayed bad row's lane. It tells the objects' labels which record that was.
func ReplayStream(of stream.Origin) stream.Identity {
	return stream.Identity{ARN: fmt.Sprintf("%s of %s %s %s", FileStream, of.Stream.ARN, of.Shard, of.Position), Created: of.Stream.Created}
}

// ReplayedRecord undoes ReplayStream. It reports false for any other stream.
func ReplayedRecord(source stream.Identity) (lane label.Lane, at stream.Position, isReplay bool) {
	var arn, shard, position string
	if _, err := fmt.Sscanf(source.ARN, FileStream+" of %s %s %s", &arn, &shard, &position); err != nil {
		return lane, at, false
	}
	at, err := stream.ParsePosition(position)
	return label.LaneOf(stream.Identity{ARN: arn, Created: source.Created}, shard), at, err == nil
}

// Replay is the note of a replayed record's entry. It says what the stream, or the archive, must not give the table again.
type Replay struct {
	Sequence string `json:"sequence"`
	Sub      int64  `json:"sub,omitempty"`
	// Inner has the first and the last of each range of records inside the user record. It is empty for a whole Kinesis record.
	Inner [][2]int `json:"inner,omitempty"`
	// Line is the badrow.LineHash of its line, if the archive has it.
	Line string `json:"line,omitempty"`
	// MayBeArchived is as in its bad row.
	MayBeArchived bool `json:"mayBeArchived,omitempty"`
}

// Position is that of the user record.
func (r Replay) Position() stream.Position { return stream.Position{Sequence: r.Sequence, Sub: r.Sub} }

// Includes reports whether the replay loaded a record inside its Kinesis record.
func (r Replay) Includes(sub int64, inner int) bool {
	return len(r.Inner) == 0 || sub == r.Sub && slices.ContainsFunc(r.Inner, func(in [2]int) bool { return in[0] <= inner && inner <= in[1] })
}

// Note is the form that a list keeps.
func (r Replay) Note() string {
	text, _ := json.Marshal(r) // strings and numbers always marshal
	return string(text)
}

// ReplaysIn takes a ReplayContent's notes. It passes over those that are of no replay.
func ReplaysIn(notes []string) (replays []Replay) {
	for _, note := range slices.Compact(slices.Sorted(slices.Values(notes))) {
		var r Replay
		if json.Unmarshal([]byte(note), &r) == nil && r.Sequence != "" {
			replays = append(replays, r)
		}
	}
	return replays
}
