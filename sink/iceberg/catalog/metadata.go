package catalog

import (
	"bytes"
	"encoding/json"
)

const metadataSuffix = ".metadata.json"

// metadataFile is a metadata.json that the library writes, which it does with one call to Write.
type metadataFile struct{ File }

func (f metadataFile) Write(document []byte) (int, error) {
	if _, err := f.File.Write(withSnapshotMembers(document)); err != nil {
		return 0, err
	}
	return len(document), nil
}

// withSnapshotMembers adds the two members that the library leaves out for an empty table, and that
// Iceberg 1.0 requires. Anything else, such as a piece of a compressed file, is returned as it is.
func withSnapshotMembers(document []byte) []byte {
	if bytes.Contains(document, []byte(`"current-snapshot-id":`)) {
		return document
	}
	var members map[string]json.RawMessage
	if json.Unmarshal(document, &members) != nil || members["table-uuid"] == nil {
		return document
	}
	members["current-snapshot-id"] = json.RawMessage("-1")
	if members["snapshots"] == nil {
		members["snapshots"] = json.RawMessage("[]")
	}
	completed, _ := json.Marshal(members) // each member was read as JSON
	return completed
}
