package maintain

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"
	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"
	"github.com/twmb/avro/ocf"
	"go.uber.org/zap"

	"s3-loader/internal/fault"
	"s3-loader/sink/iceberg/catalog"
	"s3-loader/sink/iceberg/commit"
)

// maxOrphans bounds one sweep's memory. The next round finds the rest.
const maxOrphans = 50_000

var (
	listName     = regexp.MustCompile(`^snap-(\d+)-\d+-[0-9a-f-]{36}\.avro$`)
	manifestName = regexp.MustCompile(`^[0-9a-f-]{36}-m\d+\.avro$`)
)

// sweep deletes what failed commits and stopped replicas have left behind.
func (m *Maintainer) sweep(ctx context.Context, tbl *table.Table, report *Report) error {
	m.abortUploads(ctx)
	now := m.opts.Now()
	if m.scopeIn(tbl) != allSnapshots || now.Before(m.nextSweep) {
		return nil
	}
	files, err := tbl.FS(ctx)
	if err != nil {
		return err
	}
	live := newReachableFiles()
	if err := live.add(ctx, tbl); err != nil {
		return err
	}
	cutoff := now.Add(-m.opts.OrphanMinAge)
	var orphans []string
	for _, folder := range slices.Compact([]string{catalog.DataFolder(tbl), commit.MetadataFolder(tbl)}) {
		if err := files.(iceio.ListableIO).WalkDir(folder, func(name string, entry fs.DirEntry, _ error) error {
			if live.has(name) || len(orphans) == maxOrphans {
				return nil
			}
			info, err := entry.Info()
			own := false
			if err == nil && info.ModTime().Before(cutoff) {
				own, err = m.isOwnFile(files, tbl, name)
			}
			if own {
				orphans = append(orphans, name)
			}
			if errors.Is(err, fs.ErrNotExist) {
				return nil
			}
			return err
		}); err != nil {
			return err
		}
	}
	complete := len(orphans) < maxOrphans
	// The listing may have taken long, and someone may have added an old file to the table meanwhile.
	tbl, err = m.reload(ctx, tbl)
	if err != nil || m.scopeIn(tbl) != allSnapshots {
		return err
	}
	if err := live.add(ctx, tbl); err != nil {
		return err
	}
	orphans = slices.DeleteFunc(orphans, live.has)
	// A manifest list is recognised as ours by its manifests, so lists are deleted first.
	slices.Reverse(orphans)
	deleted, err := commit.DeleteFiles(ctx, tbl, orphans)
	report.FilesDeleted += deleted
	if err == nil && complete {
		m.nextSweep = now.Add(sweepInterval)
	}
	return err
}

// isOwnFile reports whether the loader wrote a file for this very table. Only data files say so in their name.
// The library names the others, so they are recognised by their content. What cannot be parsed is not ours.
func (m *Maintainer) isOwnFile(files iceio.IO, tbl *table.Table, name string) (bool, error) {
	switch base := path.Base(name); {
	case manifestName.MatchString(base):
		return isOwnManifest(files, tbl, name)
	case listName.MatchString(base):
		return isOwnList(files, tbl, name)
	case strings.HasSuffix(base, ".metadata.json") && !m.catalog.ServerWritesMetadata():
		return isOwnMetadata(files, tbl, name)
	}
	_, own := catalog.OwnDataFile(tbl, name)
	return own, nil
}

func isOwnManifest(files iceio.IO, tbl *table.Table, name string) (bool, error) {
	content, err := readFile(files, name)
	if err != nil {
		return false, err
	}
	container, parseErr := ocf.NewReader(bytes.NewReader(content))
	// Iceberg's Java and Python libraries set this key, and ours does not.
	if parseErr != nil || container.Metadata()["iceberg.schema"] != nil {
		return false, nil //nolint:nilerr // a file that is not Avro is not ours
	}
	// The library must be told whether a manifest lists data or deletes, and that must agree with the file's header.
	described := iceberg.NewManifestFile(2, name, 0, 0, 0)
	if string(container.Metadata()["content"]) == iceberg.ManifestContentDeletes.String() {
		described.Content(iceberg.ManifestContentDeletes)
	}
	reader, parseErr := iceberg.NewManifestReaderWithProjection(described.Build(), bytes.NewReader(content), iceberg.ManifestEntryProjection{})
	for parseErr == nil {
		var entry iceberg.ManifestEntry
		entry, parseErr = reader.ReadEntry()
		if parseErr == nil {
			if _, own := catalog.OwnDataFile(tbl, entry.DataFile().FilePath()); own {
				return true, nil
			}
		}
	}
	return false, nil
}

func isOwnList(files iceio.IO, tbl *table.Table, name string) (bool, error) {
	content, err := readFile(files, name)
	if err != nil {
		return false, err
	}
	manifests, _ := iceberg.ReadManifestList(bytes.NewReader(content))
	for _, manifest := range manifests {
		if strconv.FormatInt(manifest.SnapshotID(), 10) == listName.FindStringSubmatch(path.Base(name))[1] {
			if own, err := isOwnManifest(files, tbl, manifest.FilePath()); own || err != nil {
				return own, err
			}
		}
	}
	return false, nil
}

// isOwnMetadata accepts a version of this table whose current snapshot is the loader's.
func isOwnMetadata(files iceio.IO, tbl *table.Table, name string) (bool, error) {
	// The library undoes the compression that the name announces.
	version, err := table.NewFromLocation(context.Background(), tbl.Identifier(), name,
		func(context.Context) (iceio.IO, error) { return files, nil }, nil)
	if err != nil {
		// If the file can be read, then it could not be parsed, and is not ours.
		_, err = readFile(files, name)
		return false, err
	}
	current := version.CurrentSnapshot()
	return version.Metadata().TableUUID() == tbl.Metadata().TableUUID() && current != nil && isOwnSnapshot(*current), nil
}

func readFile(files iceio.IO, name string) ([]byte, error) {
	file, err := files.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}

// abortUploads frees the parts of the files that killed loaders were writing. It is no failure
// if the role or the store does not allow it, since a lifecycle rule can do the same.
func (m *Maintainer) abortUploads(ctx context.Context) {
	now := m.opts.Now()
	if now.Before(m.nextAbort) {
		return
	}
	m.nextAbort = now.Add(sweepInterval)
	aborted, err := m.catalog.AbortUploads(ctx, m.id, now.Add(-leastOrphanAge))
	if aborted > 0 {
		m.opts.Log.Info("aborted uploads that a stopped loader left unfinished", zap.Int("uploads", aborted))
	}
	if err == nil || ctx.Err() != nil {
		return
	}
	level := zap.InfoLevel
	if fault.IsMistake(err) {
		level = zap.DebugLevel
	}
	m.opts.Log.Log(level, "cannot abort unfinished uploads; trying again in a day", zap.Error(err))
}
