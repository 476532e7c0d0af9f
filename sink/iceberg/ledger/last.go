package ledger

import "encoding/json"

// LastCommit reads the last commit by any loader from a table's properties. It is nil if there has been none.
func LastCommit(properties map[string]string) *Commit {
	var commit *Commit
	if json.Unmarshal([]byte(properties[headProperty]), &commit) != nil {
		return nil
	}
	return commit
}
