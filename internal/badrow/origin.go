package badrow

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"strconv"
	"strings"
	"time"

	"s3-loader/internal/jsonscan"
	"s3-loader/internal/stream"
)

// storedOrigin is a row's member "record". Snowplow's schemas allow no other member inside data, so it goes beside that.
type storedOrigin struct {
	Stream string `json:"stream"`
	// Created is the stream's, and Arrival the record's, in Unix milliseconds.
	Created       int64  `json:"created,omitempty"`
	Shard         string `json:"shard"`
	Sequence      string `json:"sequence"`
	Sub           int64  `json:"sub,omitempty"`
	Inner         int    `json:"inner,omitempty"`
	Arrival       int64  `json:"arrival,omitempty"`
	Cause         Cause  `json:"cause,omitempty"`
	Table         string `json:"refusedBy,omitempty"`
	TableUUID     string `json:"tableUuid,omitempty"`
	LineHash      string `json:"line,omitempty"`
	Judge         string `json:"settings,omitempty"`
	Within        *Range `json:"within,omitempty"`
	MayBeArchived bool   `json:"mayBeArchived,omitempty"`
}

// Range is some records of a shard. Created is the stream's, in Unix milliseconds.
type Range struct {
	Stream  string          `json:"stream"`
	Created int64           `json:"created"`
	Shard   string          `json:"shard"`
	Records stream.Interval `json:"records"`
}

// LineHash is enough to find a record's line among its neighbours in the archive.
func LineHash(line []byte) string {
	sum := sha256.Sum256(bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\uFEFF"))))
	return hex.EncodeToString(sum[:12])
}

// ending is what follows a row's payload.
func (f *Failure) ending() string {
	from := f.Origin
	if from.Shard == "" {
		return rowEnd
	}
	member, _ := json.Marshal(storedOrigin{ // strings and numbers always marshal
		Stream: from.Stream.ARN, Created: toMillis(from.Stream.Created), Shard: from.Shard,
		Sequence: from.Sequence, Sub: from.Sub, Inner: from.Inner, Arrival: toMillis(from.Arrival),
		Cause: f.Cause, Table: f.Table, TableUUID: f.TableUUID, LineHash: f.LineHash, Within: f.Within, Judge: f.Judge, MayBeArchived: f.MayBeArchived,
	})
	return `},"record":` + string(member) + "}"
}

// readOrigin undoes json.Marshal, several times faster than json.Unmarshal. It gives zero for an absent member.
// It refuses a value of the wrong kind, since that could make the row pass for another record's.
func readOrigin(record jsonscan.Node) (s storedOrigin, ok bool) {
	ok = record.Kind() == '{' || record.Kind() == 'n' || record.Kind() == 0
	text := func(value jsonscan.Node) string {
		ok = ok && value.Kind() == '"'
		return string(value.Unquoted())
	}
	number := func(value jsonscan.Node) int64 {
		n, err := strconv.ParseInt(string(value.Text()), 10, 64)
		ok = ok && err == nil
		return n
	}
	for name, value := range record.Members() {
		if value.Kind() == 'n' {
			continue
		}
		// Some tools that export rows put the names in lower case.
		switch strings.ToLower(string(name.Unquoted())) {
		case "stream":
			s.Stream = text(value)
		case "created":
			s.Created = number(value)
		case "shard":
			s.Shard = text(value)
		case "sequence":
			s.Sequence = text(value)
		case "sub":
			s.Sub = number(value)
		case "inner":
			s.Inner = int(number(value))
		case "arrival":
			s.Arrival = number(value)
		case "cause":
			s.Cause = Cause(text(value))
		case "refusedby":
			s.Table = text(value)
		case "tableuuid":
			s.TableUUID = text(value)
		case "line":
			s.LineHash = text(value)
		case "settings":
			s.Judge = text(value)
		case "within":
			s.Within = new(Range)
			ok = ok && json.Unmarshal(value.Text(), s.Within) == nil
		case "maybearchived":
			s.MayBeArchived = value.Kind() == 't'
			ok = ok && (s.MayBeArchived || value.Kind() == 'f')
		}
	}
	return s, ok
}

// origin gives nil for a row with no such member.
func (s storedOrigin) origin() *stream.Origin {
	if s.Shard == "" {
		return nil
	}
	return &stream.Origin{
		Stream: stream.Identity{ARN: s.Stream, Created: fromMillis(s.Created)}, Shard: s.Shard,
		Position: stream.Position{Sequence: s.Sequence, Sub: s.Sub}, Inner: s.Inner, Arrival: fromMillis(s.Arrival),
	}
}

func toMillis(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMilli()
}

func fromMillis(millis int64) time.Time {
	if millis == 0 {
		return time.Time{}
	}
	return time.UnixMilli(millis).UTC()
}
