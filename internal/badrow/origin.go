package badrow

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"strconv"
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
func readOrigin(record jsonscan.Node) (s storedOrigin, err error) {
	for name, value := range record.Members() {
		switch string(name.Unquoted()) {
		case "stream":
			s.Stream = string(value.Unquoted())
		case "created":
			s.Created, err = strconv.ParseInt(string(value.Text()), 10, 64)
		case "shard":
			s.Shard = string(value.Unquoted())
		case "sequence":
			s.Sequence = string(value.Unquoted())
		case "sub":
			s.Sub, err = strconv.ParseInt(string(value.Text()), 10, 64)
		case "inner":
			s.Inner, err = strconv.Atoi(string(value.Text()))
		case "arrival":
			s.Arrival, err = strconv.ParseInt(string(value.Text()), 10, 64)
		case "cause":
			s.Cause = Cause(value.Unquoted())
		case "refusedBy":
			s.Table = string(value.Unquoted())
		case "tableUuid":
			s.TableUUID = string(value.Unquoted())
		case "line":
			s.LineHash = string(value.Unquoted())
		case "settings":
			s.Judge = string(value.Unquoted())
		case "within":
			var within *Range
			err = json.Unmarshal(value.Text(), &within)
			s.Within = within
		case "mayBeArchived":
			s.MayBeArchived = value.Kind() == 't'
		}
		if err != nil {
			return s, err
		}
	}
	if s.Shard != "" && s.Sequence == "" {
		return s, errNotBadRow
	}
	return s, nil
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
