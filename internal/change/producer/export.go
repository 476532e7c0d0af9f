package producer

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"s3-loader/internal/change"
	"s3-loader/internal/jsonscan"
)

// An export's lines have only itemMember. Export.AppendRecord adds exportMember.
const (
	itemMember   = "Item"
	exportMember = "export"
)

// The exports that are refused.
var (
	ErrIonExport         = errors.New("it is part of an export in Amazon Ion; export the table again, in the format DYNAMODB_JSON")
	ErrIncrementalExport = errors.New("it is part of an incremental export; load a full export, and take the changes from the table's stream")
)

var (
	errNotASummary = errors.New("it is not the summary of an export of DynamoDB, which has tableArn and exportTime")
	errNoItem      = errors.New("a line of an export has no Item")
)

// Export is a full export of a DynamoDB table to S3.
type Export struct {
	// opening begins each record, up to the line's own members.
	opening []byte
}

// ParseExport reads an export's manifest-summary.json.
func ParseExport(summary []byte) (*Export, error) {
	var s struct {
		TableARN, OutputFormat, ExportType string
		ExportTime                         time.Time
	}
	err := json.Unmarshal(summary, &s)
	_, table, _ := strings.Cut(s.TableARN, ":table/")
	switch {
	case s.ExportType == "INCREMENTAL_EXPORT":
		return nil, ErrIncrementalExport
	case s.OutputFormat == "ION":
		return nil, ErrIonExport
	case err != nil || table == "" || s.ExportTime.IsZero():
		return nil, errNotASummary
	}
	// A table knows a file by a hash of its records, so this text must not change.
	about, err := json.Marshal(map[string]any{"tableName": table, "exportTime": s.ExportTime.UTC()})
	return &Export{opening: []byte(`{"` + exportMember + `":` + string(about) + ",")}, err
}

// IsExportLine reports whether a file's first record is a line of a full export. That of an incremental one is an error.
func IsExportLine(record []byte) (bool, error) {
	root, _ := new(jsonscan.Tree).Parse(record, jsonscan.StandardDepth) // what is not JSON has no members
	if isObject(root.Member("Metadata")) && isObject(root.Member("Keys")) {
		return false, ErrIncrementalExport
	}
	return isObject(root.Member(itemMember)) && isAbsent(root.Member(exportMember)), nil
}

// AppendRecord appends a line of a data file as a record for DynamoDB to translate. That names the table and the time itself,
// so a bad row of it can be replayed, and equal files of two exports are not taken for one.
func (e *Export) AppendRecord(to, line []byte) []byte {
	members, isObject := bytes.CutPrefix(bytes.TrimSpace(line), []byte("{"))
	if !isObject {
		return append(to, line...)
	}
	return append(append(to, e.opening...), members...)
}

func (d *DynamoDB) readItem(export, item jsonscan.Node) error {
	if !isObject(item) {
		return errNoItem
	}
	d.change.Op = change.Load
	d.setSource(nil, dynamoDBSchema, export.Member("tableName").Unquoted())
	d.setTimes(timeInText(export.Member("exportTime")), time.Time{})
	d.setLoadVersion()
	return d.setRow(item, exported)
}
