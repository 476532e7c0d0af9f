package catalog_test

import (
	"encoding/json"
	"io"
	"testing"

	"github.com/apache/iceberg-go/table"

	"s3-loader/sink/iceberg/catalog"
)

func storedMetadata(t *testing.T, tbl *table.Table) (members map[string]json.RawMessage) {
	file := must(must(tbl.FS(t.Context())).Open(tbl.MetadataLocation()))
	defer file.Close()
	if err := json.Unmarshal(must(io.ReadAll(file)), &members); err != nil {
		t.Fatal(err)
	}
	return members
}

// Iceberg 1.0 cannot parse metadata that lacks either member.
func TestAnEmptyTablesMetadataHasItsSnapshotMembers(t *testing.T) {
	for _, opts := range []catalog.Options{newWorld().options(catalog.Glue, nil), {Type: catalog.Local, Warehouse: t.TempDir()}} {
		tbl := create(t, opts, nil)
		members := storedMetadata(t, tbl)
		if string(members["snapshots"]) != "[]" || string(members["current-snapshot-id"]) != "-1" {
			t.Errorf("%s has snapshots %q and the current one %q", opts.Type, members["snapshots"], members["current-snapshot-id"])
		}
		if tbl.CurrentSnapshot() != nil {
			t.Errorf("%s has the snapshot %v", opts.Type, tbl.CurrentSnapshot())
		}
		tbl = must(appendFile(t.Context(), tbl, "a"))
		want := must(json.Marshal(tbl.CurrentSnapshot().SnapshotID))
		if got := storedMetadata(t, tbl)["current-snapshot-id"]; string(got) != string(want) {
			t.Errorf("%s has the current snapshot %s, want %s", opts.Type, got, want)
		}
	}
}

// An upload in parts that a killed loader leaves is found by its name, and these names do not say who wrote them.
func TestMetadataIsNeverUploadedInParts(t *testing.T) {
	w := newWorld()
	tbl := create(t, w.options(catalog.Glue, nil), nil)
	for _, name := range []string{"00001-a.metadata.json", "snap-1-0-a.avro"} {
		before := w.Calls()["s3:PutObject"]
		if err := write(t.Context(), tbl, tbl.Location()+"/metadata/"+name, make([]byte, 6<<20)); err != nil {
			t.Fatal(err)
		}
		if got := w.Calls()["s3:PutObject"] - before; got != 1 {
			t.Errorf("%s took %d requests", name, got)
		}
	}
}
