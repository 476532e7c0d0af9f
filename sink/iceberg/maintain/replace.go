package maintain

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/apache/iceberg-go"
	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"s3-loader/internal/retry"
	"s3-loader/sink/iceberg/catalog"
)

// errOvertaken means that an input has left the table, or that a delete file may now apply to it.
var errOvertaken = errors.New("another writer changed the compacted files")

// replacement is one commit that swaps small files for merged ones.
//
// The snapshot is built here because the library's rewrite holds every entry of the table in memory,
// and sets a table property.
type replacement struct {
	snapshotID int64
	deadline   time.Time
	// inputs counts entries by path, since a file that someone has listed twice gives its rows twice.
	inputs  map[string]int
	outputs []iceberg.DataFile

	removedFiles                       int
	removedBytes, rows, oldestSequence int64
	// holdsInput is known for each manifest that has been seen.
	holdsInput map[string]bool
	// written takes the place of the manifests in replaced. Both outlast a conflict with an append.
	replaced []string
	written  []iceberg.ManifestFile
	// sent has the sequence numbers with which the snapshot was offered to the catalog.
	sent []int64
}

func newReplacement(planned []iceberg.ManifestFile, deadline time.Time) *replacement {
	r := &replacement{
		snapshotID: 1 + rand.Int64N(math.MaxInt64), deadline: deadline, oldestSequence: math.MaxInt64,
		inputs: map[string]int{}, holdsInput: map[string]bool{},
	}
	for _, manifest := range planned {
		r.holdsInput[manifest.FilePath()] = false
	}
	return r
}

func (r *replacement) add(inputs []input, output iceberg.DataFile) {
	r.outputs = append(r.outputs, output)
	for _, in := range inputs {
		r.holdsInput[in.manifest] = true
		r.inputs[in.path]++
		r.removedFiles++
		r.removedBytes += in.size
		r.rows += in.rows
		r.oldestSequence = min(r.oldestSequence, in.sequence)
	}
}

// replace commits r. Its files are never deleted here: if they did not make it, the sweep finds them.
func (m *Maintainer) replace(ctx context.Context, tbl *table.Table, r *replacement) error {
	// The timeout covers a process that freezes after the check below.
	ctx, cancel := context.WithTimeout(ctx, r.deadline.Sub(m.opts.Now()))
	defer cancel()
	var failure error
	for attempt := 1; ; attempt++ {
		fresh, err := m.reload(ctx, tbl)
		switch {
		case err != nil:
		case fresh.SnapshotByID(r.snapshotID) != nil:
			return nil // only the reply was lost
		case slices.ContainsFunc(r.sent, func(sequence int64) bool { return !catalog.NeverLanded(fresh.Metadata(), r.snapshotID, sequence) }):
			return errOvertaken // expiry may have deleted the merged files
		case attempt > commitAttempts:
			return failure
		case m.opts.Now().After(r.deadline):
			return errors.New("the merged files are too old to commit")
		default:
			if err = m.commitReplacement(ctx, fresh, r); err == nil || errors.Is(err, errOvertaken) {
				return err
			}
		}
		if failure = err; attempt > commitAttempts || retry.Sleep(ctx, commitBackoff.Delay(attempt)) != nil {
			return failure
		}
	}
}

func (m *Maintainer) commitReplacement(ctx context.Context, tbl *table.Table, r *replacement) error {
	parent := tbl.CurrentSnapshot()
	if parent == nil || tbl.Metadata().Version() != 2 {
		return errOvertaken
	}
	files, err := tbl.FS(ctx)
	if err != nil {
		return err
	}
	manifests, err := parent.Manifests(files)
	if err != nil {
		return err
	}
	if deleteBarrier(manifests) >= r.oldestSequence {
		return errOvertaken
	}
	holding, others, err := r.split(files, manifests)
	if err != nil {
		return err
	}
	if paths := pathsOf(holding); r.written == nil || !slices.Equal(paths, r.replaced) {
		if r.written, err = r.writeManifests(ctx, files, tbl, holding); err != nil {
			return err
		}
		r.replaced = paths
	}
	snapshot := &table.Snapshot{
		SnapshotID: r.snapshotID, ParentSnapshotID: &parent.SnapshotID, SequenceNumber: tbl.Metadata().LastSequenceNumber() + 1,
		TimestampMs: time.Now().UnixMilli(), SchemaID: &tbl.Schema().ID, Summary: r.summary(parent),
		ManifestList: fmt.Sprintf("%s/snap-%d-0-%s.avro", metadataFolder(tbl), r.snapshotID, uuid.New()),
	}
	if err := catalog.WriteManifestList(ctx, tbl, snapshot, slices.Concat(r.written, others)); err != nil {
		return err
	}
	r.sent = append(r.sent, snapshot.SequenceNumber)
	main := maps.Collect(tbl.Metadata().Refs())[table.MainBranch]
	return m.commit(ctx, tbl, []table.Requirement{table.AssertRefSnapshotID(table.MainBranch, &parent.SnapshotID)},
		table.NewAddSnapshotUpdate(snapshot),
		table.NewSetSnapshotRefUpdate(table.MainBranch, r.snapshotID, table.BranchRef,
			valueOr(main.MaxRefAgeMs, 0), valueOr(main.MaxSnapshotAgeMs, 0), valueOr(main.MinSnapshotsToKeep, 0)))
}

// split finds the manifests that hold the inputs now, since an append may have merged them.
// It leaves out those that only record earlier removals.
func (r *replacement) split(files iceio.IO, manifests []iceberg.ManifestFile) (holding, others []iceberg.ManifestFile, err error) {
	for _, manifest := range manifests {
		holds, known := r.holdsInput[manifest.FilePath()]
		if !known && manifest.ManifestContent() == iceberg.ManifestContentData {
			if err := eachLiveFile(files, manifest, func(entry iceberg.ManifestEntry) { holds = holds || r.inputs[entry.DataFile().FilePath()] > 0 }); err != nil {
				return nil, nil, err
			}
			r.holdsInput[manifest.FilePath()] = holds
		}
		if holds {
			holding = append(holding, manifest)
		} else if manifest.HasAddedFiles() || manifest.HasExistingFiles() {
			others = append(others, manifest)
		}
	}
	return holding, others, nil
}

func pathsOf(manifests []iceberg.ManifestFile) (paths []string) {
	for _, manifest := range manifests {
		paths = append(paths, manifest.FilePath())
	}
	return paths
}

// writeManifests streams the holding manifests into new ones. The removals get manifests of their own,
// which the next commit can drop unread.
func (r *replacement) writeManifests(ctx context.Context, files iceio.IO, tbl *table.Table, holding []iceberg.ManifestFile) ([]iceberg.ManifestFile, error) {
	live, removed := newManifestWriter(tbl, r.snapshotID), newManifestWriter(tbl, r.snapshotID)
	defer live.abort()
	defer removed.abort()
	for _, output := range r.outputs {
		entry := iceberg.NewManifestEntry(iceberg.EntryStatusADDED, &r.snapshotID, nil, nil, output)
		if err := live.write(ctx, output.SpecID(), entry, (*iceberg.ManifestWriter).Add); err != nil {
			return nil, err
		}
	}
	missing, found := maps.Clone(r.inputs), 0
	for _, manifest := range holding {
		count := 0
		for entry, err := range manifest.Entries(files, true) {
			if err != nil {
				return nil, err
			}
			count++
			if name := entry.DataFile().FilePath(); missing[name] > 0 {
				missing[name]--
				found++
				err = removed.write(ctx, manifest.PartitionSpecID(), entry, (*iceberg.ManifestWriter).Delete)
			} else {
				err = live.write(ctx, manifest.PartitionSpecID(), entry, (*iceberg.ManifestWriter).Existing)
			}
			if err != nil {
				return nil, err
			}
		}
		if err := checkComplete(manifest, count); err != nil {
			return nil, err
		}
	}
	if found < r.removedFiles {
		return nil, errOvertaken
	}
	if err := errors.Join(live.close(), removed.close()); err != nil {
		return nil, err
	}
	return slices.Concat(live.done, removed.done), nil
}

func (r *replacement) summary(parent *table.Snapshot) *table.Summary {
	var addedBytes int64
	for _, output := range r.outputs {
		addedBytes += output.FileSizeBytes()
	}
	added, removed := int64(len(r.outputs)), int64(r.removedFiles)
	properties := iceberg.Properties{catalog.PropertyPrefix + "compaction": "true"}
	for key, value := range map[string]int64{
		"added-data-files": added, "added-records": r.rows, "added-files-size": addedBytes,
		"deleted-data-files": removed, "deleted-records": r.rows, "removed-files-size": r.removedBytes,
	} {
		properties[key] = strconv.FormatInt(value, 10)
	}
	for key, change := range map[string]int64{
		"total-data-files": added - removed, "total-files-size": addedBytes - r.removedBytes,
		"total-records": 0, "total-delete-files": 0, "total-position-deletes": 0, "total-equality-deletes": 0,
	} {
		// Engines answer count(*) from these, so an unknown total stays unknown.
		if total, err := strconv.ParseInt(valueOr(parent.Summary, table.Summary{}).Properties[key], 10, 64); err == nil {
			properties[key] = strconv.FormatInt(total+change, 10)
		}
	}
	return &table.Summary{Operation: table.OpReplace, Properties: properties}
}
