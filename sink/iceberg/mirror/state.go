package mirror

import (
	"context"
	"encoding/json"
	"hash/fnv"
	"time"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"s3-loader/internal/typed"
	"s3-loader/sink/iceberg/catalog"
	"s3-loader/sink/iceberg/scan"
)

const (
	// sourceProperty names the source table of a mirror.
	sourceProperty = catalog.PropertyPrefix + "mirror.source"
	// stateKey is both an entry in the summary of each merge's snapshot, and a property of the mirror.
	// A rollback rewinds only the former, and expiry spares only the latter.
	stateKey = catalog.PropertyPrefix + "mirror.state"
	// sourcesProperty has the comment that the loader gave each field, by its id. So a user may write another.
	sourcesProperty = catalog.PropertyPrefix + "mirror.columns"
	// snapshotProperty is the snapshot of the last merge.
	snapshotProperty = catalog.PropertyPrefix + "mirror.snapshot"
)

// state is how far a mirror has got. It is committed together with the rows that it describes.
type state struct {
	// Log is the change log's UUID, or empty before the first merge.
	Log string `json:"log"`
	// Cursor is the sequence number up to which the log is merged, and LogSnapshot is the snapshot that has it.
	Cursor      int64 `json:"cursor"`
	LogSnapshot int64 `json:"logSnapshot"`
	floors

	// SourceKey is the key that the source named last, at KeySent. It is nil until the source names one.
	SourceKey []string  `json:"sourceKey"`
	KeySent   time.Time `json:"keySent,omitzero"`
	// Key is what tells the rows apart.
	Key []string `json:"key"`

	// Mode and ReloadedAt are the settings of the last merge. Reading is a hash of those that say how a change is read.
	Mode       Mode      `json:"mode"`
	ReloadedAt time.Time `json:"reloadedAt,omitzero"`
	Reading    string    `json:"reading"`
	// HasUnfit says that some value or key did not fit its column, so that a wider type may mend rows.
	HasUnfit bool `json:"hasUnfit,omitempty"`
	// LogWasEdited says that the log may lack merged changes that it never trimmed.
	LogWasEdited bool `json:"logWasEdited,omitempty"`
	// LastMove is the highest version of any move. See moves.go.
	LastMove string `json:"lastMove,omitempty"`
	// Retypes counts the times that a column got a new field, since Iceberg could not change its type.
	Retypes int `json:"retypes,omitempty"`
	// Checksum is the sum of checksumOf over the rows. It tells whether they are still those of this state, once no snapshot does.
	Checksum uint64 `json:"checksum,string"`

	Merged time.Time `json:"merged,omitzero"`
	Totals Counts    `json:"totals"`
}

func (s state) String() string {
	text, _ := json.Marshal(s) // it has only plain values
	return string(text)
}

func parseState(text string) (s state, ok bool) {
	err := json.Unmarshal([]byte(text), &s)
	return s, err == nil
}

func checksumOf(version []byte) uint64 {
	hash := fnv.New64a()
	hash.Write(version)
	// FNV's sums over similar texts can agree, so its bits are mixed once more.
	return mix(hash.Sum64())
}

// finding is what became of a mirror since its last merge.
type finding int

const (
	// intact mirrors have at most been compacted.
	intact finding = iota
	// edited mirrors have had rows added or deleted by another writer.
	edited
	// unproven mirrors have lost the snapshots that would tell.
	unproven
	// broken mirrors have rows that no state describes.
	broken
)

// stateOf gives the state of the mirror's current snapshot, as far as its metadata tells.
func stateOf(tbl *table.Table) (state, finding) {
	noted, isNoted := parseState(tbl.Properties()[stateKey])
	found := intact
	lineage := lineageOf(tbl)
	for _, snapshot := range lineage {
		summary := summaryOf(snapshot)
		if s, isMerge := parseState(summary.Properties[stateKey]); isMerge {
			if s.Retypes < noted.Retypes {
				s.Retypes = noted.Retypes
				return s, broken // its files lack a field that the table has now
			}
			return s, found
		}
		if summary.Operation != table.OpReplace {
			found = edited
		}
	}
	if !isNoted {
		return state{}, broken
	}
	if len(lineage) > 0 {
		parent := lineage[len(lineage)-1].ParentSnapshotID
		if parent != nil && *parent == tbl.Properties().GetInt64(snapshotProperty, 0) {
			return noted, found
		}
	}
	return noted, unproven
}

// checksumRows reads the version of every row.
func checksumRows(ctx context.Context, tbl *table.Table, files []*scan.File) (sum uint64, err error) {
	version, _ := tbl.Schema().FindFieldByName(versionColumn)
	for _, file := range files {
		err := eachRow(ctx, tbl, file, []ice.NestedField{version}, nil, func(_ int64, row []typed.Value) error {
			sum += checksumOf(row[0])
			return nil
		})
		if err != nil {
			return 0, err
		}
	}
	return sum, nil
}
