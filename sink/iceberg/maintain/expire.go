package maintain

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"s3-loader/sink/iceberg/catalog"
	"s3-loader/sink/iceberg/commit"
)

var errSnapshotsKept = errors.New("the catalog accepted the commit but kept the snapshots")

// expire drops old snapshots, and then deletes the files that only they used.
func (m *Maintainer) expire(ctx context.Context, tbl *table.Table, report *Report) error {
	// Finding those files means reading every manifest, so snapshots go in bulk and not one in each round.
	if len(m.overdue(tbl)) == 0 {
		return nil
	}
	var sent, gone []table.Snapshot
	accepted := false
	// The table, and not the reply, says which snapshots are gone.
	reload := func() (isCommitted bool, err error) {
		if len(sent) == 0 {
			return false, nil
		}
		fresh, err := m.reload(ctx, tbl)
		if err != nil {
			return false, err
		}
		tbl = fresh
		gone = slices.DeleteFunc(slices.Clone(sent), func(snapshot table.Snapshot) bool { return tbl.SnapshotByID(snapshot.SnapshotID) != nil })
		if accepted && len(gone) == 0 {
			return false, errSnapshotsKept
		}
		return len(gone) > 0, nil
	}
	err := commitLoop.Run(ctx, reload, func() error {
		sent = m.retentionOf(tbl).withHeadroom().expirable(tbl.Metadata(), m.opts.Now())
		if len(sent) == 0 {
			return nil
		}
		if err := m.commit(ctx, tbl, m.refsUnchanged(tbl), m.removals(sent)...); err != nil {
			return err
		}
		accepted = true
		return commit.ErrReload
	})
	report.SnapshotsExpired += len(gone)
	if err != nil || len(gone) == 0 || m.catalog.MaintainsItself() {
		return err
	}
	return m.deleteFilesOf(ctx, tbl, gone, report)
}

// overdue returns the snapshots that are past a limit. It allows 1% more than the maximum age.
func (m *Maintainer) overdue(tbl *table.Table) []table.Snapshot {
	r := m.retentionOf(tbl)
	return r.expirable(tbl.Metadata(), m.opts.Now().Add(-r.maxAge/100))
}

// removals gives a server one update for each snapshot, since older Java servers refuse one that names several.
func (m *Maintainer) removals(expiring []table.Snapshot) (updates []table.Update) {
	ids := make([]int64, len(expiring))
	for i, snapshot := range expiring {
		ids[i] = snapshot.SnapshotID
	}
	each := len(ids)
	if m.catalog.ServerWritesMetadata() {
		each = 1
	}
	for some := range slices.Chunk(ids, each) {
		updates = append(updates, table.NewRemoveSnapshotsUpdate(some, false))
	}
	return updates
}

// refsUnchanged fails the commit after a rollback, or when a tag is made, since either may need an expiring snapshot.
func (m *Maintainer) refsUnchanged(tbl *table.Table) (requirements []table.Requirement) {
	known := onlyRefs{}
	for name, ref := range tbl.Metadata().Refs() {
		known[name] = true
		requirements = append(requirements, table.AssertRefSnapshotID(name, &ref.SnapshotID))
	}
	if m.catalog.ServerWritesMetadata() {
		return requirements // the REST protocol cannot say that there is no other ref
	}
	return append(requirements, known)
}

// onlyRefs requires that a table has no other tag or branch.
type onlyRefs map[string]bool

func (onlyRefs) GetType() string { return "assert-only-refs" }

func (known onlyRefs) Validate(metadata table.Metadata) error {
	for name := range metadata.Refs() {
		if !known[name] {
			return fmt.Errorf("requirement failed: ref %q is new", name)
		}
	}
	return nil
}

// deleteFilesOf deletes what the gone snapshots used and tbl does not. A file outside the table's
// folders was imported, and may belong to something else too.
func (m *Maintainer) deleteFilesOf(ctx context.Context, tbl *table.Table, gone []table.Snapshot, report *Report) error {
	files, err := tbl.FS(ctx)
	if err != nil {
		return err
	}
	live := newReachableFiles()
	if err := live.add(ctx, tbl); err != nil {
		return err
	}
	folders := []string{strings.TrimRight(tbl.Location(), "/"), catalog.DataFolder(tbl), commit.MetadataFolder(tbl)}
	var data, lists, manifests []string
	// queueIfUnused reports whether this is the first sight of a file that tbl does not use.
	queueIfUnused := func(queue *[]string, name string) bool {
		unused := !live.has(name)
		live.mark(name)
		if unused && slices.ContainsFunc(folders, func(folder string) bool { return strings.HasPrefix(name, folder+"/") }) {
			*queue = append(*queue, name)
		}
		return unused
	}
	// A file that is missing was deleted by another replica, which saw the same snapshots go.
	for _, snapshot := range gone {
		listed, err := snapshot.Manifests(files)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		queueIfUnused(&lists, snapshot.ManifestList)
		for _, manifest := range listed {
			if !queueIfUnused(&manifests, manifest.FilePath()) {
				continue
			}
			err := commit.EachLiveFile(files, manifest, func(entry iceberg.ManifestEntry) { queueIfUnused(&data, entry.DataFile().FilePath()) })
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	// If this is cut short, the sweep finishes it. Manifests go last, since the sweep needs them to tell that a manifest list is ours.
	deleted, err := commit.DeleteFiles(ctx, tbl, slices.Concat(data, lists, manifests))
	report.FilesDeleted += deleted
	return err
}

// Schemas are removed only past these limits, because older REST servers do not know that kind of update.
const (
	maxUnusedSchemas     = 20
	maxUnusedSchemaBytes = 1_000_000
)

// dropSchemas removes the old schemas that no snapshot has. Each change of schema adds a whole
// copy to the metadata that every commit reads and writes, so a table that grows a column at a time would slow down.
func (m *Maintainer) dropSchemas(ctx context.Context, tbl *table.Table, _ *Report) error {
	metadata := tbl.Metadata()
	current := tbl.Schema()
	used := map[int]bool{}
	for _, snapshot := range metadata.Snapshots() {
		if snapshot.SchemaID != nil {
			used[*snapshot.SchemaID] = true
		}
	}
	var unused []int
	unusedBytes := 0
	for _, schema := range metadata.Schemas() {
		// The highest id stays, so that none is given twice.
		if schema.ID < current.ID && !used[schema.ID] {
			unused = append(unused, schema.ID)
			unusedBytes += jsonSize(schema)
		}
	}
	// If a partition's source column was dropped, only an old schema has its type.
	needsOld := slices.ContainsFunc(metadata.PartitionSpecs(), func(spec iceberg.PartitionSpec) bool { return !commit.Writable(&spec, current) })
	few := len(unused) <= maxUnusedSchemas && unusedBytes <= maxUnusedSchemaBytes
	if few || needsOld || m.scopeIn(tbl) != allSnapshots {
		return nil
	}
	return m.commit(ctx, tbl, []table.Requirement{table.AssertCurrentSchemaID(current.ID)}, table.NewRemoveSchemasUpdate(unused))
}
