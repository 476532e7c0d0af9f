package badrow

import (
	"bytes"
	"cmp"
	"encoding/json"
	"regexp"
	"strings"

	"s3-loader/internal/terminal"
	"s3-loader/internal/typed"
)

// maxBriefLength is in characters, for each text of a Brief.
const maxBriefLength = 400

// Kind is what rejected records have in common if one change would mend them all. Any part but Cause may be empty.
type Kind struct {
	Cause Cause `json:"cause"`
	// Schema is an Iglu URI, and Table is the table that rejected them.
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
	row := Row{Cause: f.Cause, Text: f.Text(), Payload: f.Payload, Table: f.Table, TableOnly: f.Cause.TableOnly()}
	return row.Brief()
}

var (
	// A table's reason begins with the field, and ends with the schema if the field lies in an entity.
	fieldOpening = regexp.MustCompile(`^(?s)(.+?): `)
	schemaEnding = regexp.MustCompile(` \((iglu:[^ ()]+)\)$`)
	listIndex    = regexp.MustCompile(`\[\d+\]`)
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
	kind.Schema = shorten(cmp.Or(kind.Schema, declaredSchema(r.Payload)))
	start := r.Payload[:min(len(r.Payload), 4*maxBriefLength+1)]
	return Brief{Kind: kind, Reason: shorten(r.Text), Record: shorten(string(start))}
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
