package commit

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"s3-loader/internal/fault"
	"s3-loader/sink/iceberg/catalog"
)

// Snapshot is a snapshot that is yet to be placed after a table's current one. Snapshots are built here because
// the library writes wrong bounds into manifest lists, cannot merge manifests that record only removals,
// and holds every entry of the table in memory for a rewrite.
type Snapshot struct {
	ID        int64
	Operation table.Operation
	// Manifests list all of the table's files.
	Manifests      []iceberg.ManifestFile
	Added, Removed Tally
	// Properties go into the summary, beside the counts.
	Properties map[string]string
}

// NewSnapshotID returns a random id.
func NewSnapshotID() int64 { return 1 + rand.Int64N(math.MaxInt64) }

// Write stores the snapshot's manifest list, and returns the change that makes it the table's current snapshot.
func (s Snapshot) Write(ctx context.Context, base *table.Table) (*Change, error) {
	if version := base.Metadata().Version(); version != 2 {
		return nil, &fault.Mistake{
			Problem: fmt.Sprintf("the format version of table %s is %d", strings.Join(base.Identifier(), "."), version),
			Remedy:  "use a table of format version 2",
		}
	}
	parent := base.CurrentSnapshot()
	snapshot := &table.Snapshot{
		SnapshotID: s.ID, SequenceNumber: base.Metadata().LastSequenceNumber() + 1,
		TimestampMs: time.Now().UnixMilli(), SchemaID: &base.Schema().ID, Summary: s.summary(parent),
		ManifestList: fmt.Sprintf("%s/snap-%d-0-%s.avro", MetadataFolder(base), s.ID, uuid.New()),
	}
	if parent != nil {
		snapshot.ParentSnapshotID = &parent.SnapshotID
	}
	if err := writeManifestList(ctx, base, snapshot, s.Manifests); err != nil {
		return nil, err
	}
	// Moving a branch would otherwise clear its own limits on retention.
	main := maps.Collect(base.Metadata().Refs())[table.MainBranch]
	moveMain := table.NewSetSnapshotRefUpdate(table.MainBranch, s.ID, table.BranchRef,
		orZero(main.MaxRefAgeMs), orZero(main.MaxSnapshotAgeMs), orZero(main.MinSnapshotsToKeep))

	change := On(base)
	change.Snapshot = snapshot
	change.Updates = []table.Update{table.NewAddSnapshotUpdate(snapshot), moveMain}
	return change, nil
}

// MetadataFolder is where a table's manifests and metadata files go.
func MetadataFolder(tbl *table.Table) string {
	usual := strings.TrimRight(tbl.Location(), "/") + "/metadata"
	return strings.TrimRight(cmp.Or(tbl.Properties()[table.WriteMetadataPathKey], usual), "/")
}

func orZero[T any](pointer *T) (value T) {
	if pointer != nil {
		value = *pointer
	}
	return value
}

// writeManifestList stores a new snapshot's list of manifests.
func writeManifestList(ctx context.Context, tbl *table.Table, snapshot *table.Snapshot, manifests []iceberg.ManifestFile) error {
	listed := make([]iceberg.ManifestFile, len(manifests))
	for i, manifest := range manifests {
		listed[i] = withEmptyBounds(tbl, manifest)
	}
	list, err := catalog.Create(ctx, tbl, snapshot.ManifestList)
	if err != nil {
		return err
	}
	defer list.Abort()
	if err := iceberg.WriteManifestList(2, list, snapshot.SnapshotID, snapshot.ParentSnapshotID, &snapshot.SequenceNumber, 0, listed); err != nil {
		return err
	}
	return list.Close()
}

// withEmptyBounds restores the partition bounds that are empty text. The library writes those as null,
// which tells readers that the manifest has only nulls there, and so they skip it. One that does have
// only nulls cannot be told apart, and gets empty bounds too, which hide nothing.
func withEmptyBounds(tbl *table.Table, m iceberg.ManifestFile) iceberg.ManifestFile {
	spec, summaries := tbl.Metadata().PartitionSpecByID(int(m.PartitionSpecID())), m.Partitions()
	if spec == nil || spec.NumFields() != len(summaries) {
		return m
	}
	for i := range summaries {
		if !givesText(spec.Field(i), tbl.Schema()) {
			continue
		}
		for _, bound := range []**[]byte{&summaries[i].LowerBound, &summaries[i].UpperBound} {
			if *bound == nil || len(**bound) == 0 {
				*bound = &[]byte{}
			}
		}
	}
	return iceberg.NewManifestFile(m.Version(), m.FilePath(), m.Length(), m.PartitionSpecID(), m.SnapshotID()).
		Content(m.ManifestContent()).SequenceNum(m.SequenceNum(), m.MinSequenceNum()).KeyMetadata(m.KeyMetadata()).
		AddedFiles(m.AddedDataFiles()).ExistingFiles(m.ExistingDataFiles()).DeletedFiles(m.DeletedDataFiles()).
		AddedRows(m.AddedRows()).ExistingRows(m.ExistingRows()).DeletedRows(m.DeletedRows()).Partitions(summaries).Build()
}

// givesText counts binary as text.
func givesText(field iceberg.PartitionField, schema *iceberg.Schema) bool {
	source, found := schema.FindTypeByID(field.SourceID())
	return found && slices.ContainsFunc([]iceberg.Type{iceberg.PrimitiveTypes.String, iceberg.PrimitiveTypes.Binary}, field.Transform.ResultType(source).Equals)
}
