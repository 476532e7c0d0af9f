// Package rewrite takes rows out of a table's data files, by copying the others or by writing delete files,
// and swaps the results in without undoing what another writer has done meanwhile.
package rewrite

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"

	"s3-loader/sink/iceberg/catalog"
	"s3-loader/sink/iceberg/commit"
	"s3-loader/sink/iceberg/scan"
)

// manifestBytes is where a new manifest is begun, so that no later commit has to copy a large one.
const manifestBytes = 512 << 10

// ErrOvertaken means that a Swap can never be committed: a file that it read has left the table, or has other rows now.
var ErrOvertaken = errors.New("another writer changed the files that were read")

// Swap is one commit that adds and removes data files and delete files. It also removes each delete file that then
// applies to no live file. Its files are never deleted here: if they do not make it, they are orphans.
//
// After the first Write, only Operation and Summary may change.
type Swap struct {
	Operation table.Operation
	// Added are data files, and position delete files from WriteDeletes.
	Added []iceberg.DataFile
	// Removed are data files, as they were read.
	Removed []*scan.File
	// Amended are the data files, as they were read, that get a delete file in Added.
	// That takes the place of their earlier ones that name only them.
	Amended []*scan.File
	// Summary goes into the snapshot's summary.
	Summary map[string]string

	snapshotID int64
	// sent has the sequence numbers with which the snapshot may have been offered to the catalog.
	sent   []int64
	survey *survey
	// written outlasts a conflict with an append.
	written *manifests
}

// manifests are those that a Swap has written for an edit.
type manifests struct {
	edit
	live, removals []iceberg.ManifestFile
	removed        commit.Tally
}

// Landed reports whether a table has the Swap's snapshot. It returns ErrOvertaken if that may have landed and expired since,
// which can have deleted the added files.
func (s *Swap) Landed(tbl *table.Table) (bool, error) {
	if len(s.sent) > 0 && tbl.SnapshotByID(s.snapshotID) != nil {
		return true, nil
	}
	for _, sequence := range s.sent {
		if !catalog.NeverLanded(tbl.Metadata(), s.snapshotID, sequence) {
			return false, ErrOvertaken
		}
	}
	return false, nil
}

// Write stores the manifests, and returns the change, which asserts the table's current snapshot. It returns ErrOvertaken
// unless each Removed and Amended file is live in that snapshot, with the same rows deleted as when it was read.
// It may be called again with a newer table, unless the Swap has Landed.
func (s *Swap) Write(ctx context.Context, tbl *table.Table) (*commit.Change, error) {
	if landed, err := s.Landed(tbl); landed || err != nil {
		return nil, ErrOvertaken
	}
	if s.survey == nil {
		if err := s.checkDeletes(); err != nil {
			return nil, err
		}
		s.snapshotID, s.survey = commit.NewSnapshotID(), newSurvey(s.Removed, s.Amended)
	}
	storage, err := tbl.FS(ctx)
	if err != nil {
		return nil, err
	}
	current, err := commit.LiveManifests(storage, tbl)
	if err != nil {
		return nil, err
	}
	planned, err := s.survey.plan(ctx, storage, tbl, current)
	if err != nil {
		return nil, err
	}
	if s.written == nil || !s.written.equals(planned) {
		s.written, err = s.writeManifests(ctx, storage, tbl, current, planned)
		if errors.Is(err, commit.ErrUnwritable) {
			return nil, fmt.Errorf("%w: %w", ErrOvertaken, err)
		}
		if err != nil {
			return nil, err
		}
	}
	live := slices.Concat(s.written.live, slices.DeleteFunc(current, planned.replaces))
	for _, content := range []iceberg.ManifestContent{iceberg.ManifestContentDeletes, iceberg.ManifestContentData} {
		if live, err = commit.MergeSmall(ctx, tbl, s.snapshotID, content, live); err != nil {
			return nil, err
		}
	}
	change, err := commit.Snapshot{
		ID: s.snapshotID, Operation: s.Operation, Manifests: slices.Concat(live, s.written.removals),
		Added: commit.TallyOf(s.Added...), Removed: s.written.removed, Properties: s.Summary,
	}.Write(ctx, tbl)
	if err != nil {
		return nil, err
	}
	s.sent = append(s.sent, change.Snapshot.SequenceNumber)
	return change, nil
}

// checkDeletes makes sure that Amended and the added delete files go together. An amended file without one would
// get its deleted rows back, and the data file of any other would go unchecked.
func (s *Swap) checkDeletes() error {
	targets, amended := map[string]bool{}, map[string]bool{}
	for _, file := range s.Added {
		if file.ContentType() == iceberg.EntryContentData {
			continue
		}
		if file.ReferencedDataFile() == nil {
			return errors.New("an added delete file does not name its data file")
		}
		targets[*file.ReferencedDataFile()] = true
	}
	for _, file := range s.Amended {
		amended[file.FilePath()] = true
	}
	if !maps.Equal(targets, amended) {
		return errors.New("the added delete files are not those of the amended files")
	}
	return nil
}

// writeManifests streams the manifests that change into new ones. The removals get manifests of their own,
// which the next commit can drop unread.
func (s *Swap) writeManifests(ctx context.Context, storage io.IO, tbl *table.Table, current []iceberg.ManifestFile, planned edit) (*manifests, error) {
	live := commit.NewManifestWriter(tbl, s.snapshotID, manifestBytes)
	defer live.Abort()
	removals := commit.NewManifestWriter(tbl, s.snapshotID, manifestBytes)
	defer removals.Abort()
	err := live.Add(ctx, s.Added...)
	if err != nil {
		return nil, err
	}
	written, left := &manifests{edit: planned}, maps.Clone(planned.removals)
	for _, manifest := range current {
		if !planned.replaces(manifest) {
			continue
		}
		err := commit.EachLiveEntry(storage, manifest, func(entry iceberg.ManifestEntry) error {
			name := entry.DataFile().FilePath()
			if left[name] == 0 {
				return live.Keep(ctx, entry)
			}
			left[name]--
			written.removed.Add(entry.DataFile())
			return removals.Remove(ctx, entry)
		})
		if err != nil {
			return nil, err
		}
	}
	if written.live, err = live.Close(); err != nil {
		return nil, err
	}
	if written.removals, err = removals.Close(); err != nil {
		return nil, err
	}
	return written, nil
}
