package main

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"testing"

	"s3-loader/internal/fakeaws"
)

func TestAuditPassesOnlyAnExactArchive(t *testing.T) {
	records := []fakeaws.Record{{Data: []byte("a")}, {Data: []byte("b")}}
	for archive, want := range map[string]string{
		"b\na\n":    "<nil>",
		"a\n":       "1 lost, 0 duplicated, 0 never sent",
		"a\nb\na\n": "0 lost, 1 duplicated, 0 never sent",
		"a\nb":      "1 lost, 0 duplicated, 1 never sent",
	} {
		var body bytes.Buffer
		writer := gzip.NewWriter(&body)
		fmt.Fprint(writer, archive)
		writer.Close()
		err := audit(io.Discard, records, []fakeaws.Object{{Key: goodFolder + "object.gz", Body: body.Bytes()}})
		if fmt.Sprint(err) != want {
			t.Errorf("%q: got %v, want %s", archive, err, want)
		}
	}
}
