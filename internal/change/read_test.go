package change_test

import (
	"strings"
	"testing"

	"s3-loader/internal/change"
)

const line = `{"database":"a\"é","schema":"shop","table":"orders","op":"update","version":"1a","id":"b",` +
	`"time":"2026-03-04T10:00:01.1Z","sent":"2026-03-04T10:00:02Z","key":["id"],"types":{"id":"list<decimal(10,2)>"},` +
	`"row":{"id":7},"before":{},"unchanged":["memo"]}`

func TestALineIsReadBackAsItWasWritten(t *testing.T) {
	c, err := change.ParseLine([]byte(line))
	if got := string(c.AppendLine(nil)); err != nil || got != line {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestAnUnsoundLineIsRefused(t *testing.T) {
	for _, edit := range [][2]string{
		{`"id":"b"`, `"other":"b"`}, {`"id":"b"`, `"table":"b"`}, {`"id":"b"`, `"row":{}`}, {`"id":"b"`, `"id":7`}, {`"b"`, `"é"`},
		{`"shop"`, `""`}, {`"update"`, `"upsert"`}, {`"update"`, `"load"`}, {`"update"`, `"truncate"`}, {`"version":"1a",`, ""},
		{"10:00:02Z", "10:00:02"}, {`"time":"2026-03-04T10:00:01.1Z",`, ""}, {`["id"]`, `[7]`}, {`["memo"]`, `"memo"`},
		{"(10,2)", "(39,2)"}, {"(10,2)", "(10,02)"}, {")>", ")"}, {`"row":{"id":7},`, ""}, {`{"id":7}`, "null"}, {line, "[]"},
	} {
		if _, err := change.ParseLine([]byte(strings.Replace(line, edit[0], edit[1], 1))); err == nil {
			t.Errorf("the line was taken with %s for %s", edit[1], edit[0])
		}
	}
}
