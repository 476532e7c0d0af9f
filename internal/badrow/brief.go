package badrow

import (
	"bytes"
	"cmp"
	"encoding/json"
	"regexp"
	"strings"
	"unicode/utf8"

	"s3-loader/internal/terminal"
	"s3-loader/internal/typed"
)

// These are in characters: for a Brief's Record, and for each of its other texts.
const maxRecordLength, maxBriefLength = 8000, 400

// Kind is what rejected records have in common if one change would mend them all. Any part but Cause may be empty.
type Kind struct {
	Cause Cause `json:"cause"`
	// Schema is an Iglu URI. Table is the table that rejected them or, for a mirror's rows, its source table.
	Schema string `json:"schema"`
	Table  string `json:"table"`
	// Field has [*] for each index.
	Field string `json:"field"`
}

// Brief is what a person needs to know of a rejected record. It shares no memory with the record.
type Brief struct {
	Kind
	// Reason is the failure's Text, and Record is the start of its Payload.
	Reason, Record string
}

// Brief gives the same as that of the failure's stored row.
func (f *Failure) Brief() Brief {
	row := Row{Cause: f.Cause, Text: f.Text(), Payload: f.Payload, Table: f.Table, TableOnly: f.Cause.TableOnly(), FromMirror: f.Cause.FromMirror()}
	return row.Brief()
}

var (
	// A table's reason begins with the field, and ends with the schema if the field lies in an entity.
	fieldOpening = regexp.MustCompile(`^(?s)(.+?): `)
	schemaEnding = regexp.MustCompile(` \((iglu:[^ ()]+)\)$`)
	// A mirror's reason names the source table, and then a column unless it is about the whole change.
	mirrorOpening = regexp.MustCompile(`^.+? a change of (.+?): (?:([^ :]+): )?`)
	listIndex     = regexp.MustCompile(`\[\d+\]`)
)

// Brief has no Cause for a row that does not name its record.
func (r Row) Brief() Brief {
	kind := Kind{Cause: r.Cause, Table: r.Table}
	if match := fieldOpening.FindStringSubmatch(r.Text); match != nil && r.TableOnly && match[1] != WholeRecord {
		kind.Field = shorten(listIndex.ReplaceAllString(match[1], "[*]"))
	}
	if match := schemaEnding.FindStringSubmatch(r.Text); match != nil && r.TableOnly {
		kind.Schema = match[1]
	}
	if match := mirrorOpening.FindStringSubmatch(r.Text); match != nil && r.FromMirror {
		kind.Table, kind.Field = shorten(match[1]), shorten(match[2])
	}
	kind.Schema = shorten(cmp.Or(kind.Schema, declaredSchema(r.Payload)))
	start := r.Payload[:min(len(r.Payload), utf8.UTFMax*maxRecordLength+1)]
	return Brief{Kind: kind, Reason: shorten(r.Text), Record: terminal.Shorten(string(start), maxRecordLength)}
}

func shorten(text string) string { return strings.Clone(terminal.Shorten(text, maxBriefLength)) }

// declaredSchema is empty unless the record is self-describing JSON.
func declaredSchema(record []byte) string {
	var described struct{ Schema string }
	if !bytes.Contains(record, []byte("iglu:")) || json.Unmarshal(record, &described) != nil {
		return ""
	}
	if _, isKey := typed.ParseKey(described.Schema); !isKey {
		return ""
	}
	return described.Schema
}
