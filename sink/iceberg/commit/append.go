package commit

import (
	"context"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"
)

// Append writes the manifests of a snapshot that adds data files to a table, and returns the change that commits it.
// The properties go into the snapshot's summary.
func Append(ctx context.Context, base *table.Table, files []iceberg.DataFile, properties map[string]string) (*Change, error) {
	snapshot := Snapshot{ID: NewSnapshotID(), Operation: table.OpAppend, Added: TallyOf(files...)}
	added := NewManifestWriter(base, snapshot.ID, math.MaxInt64)
	defer added.Abort()
	if err := added.Add(ctx, files...); err != nil {
		return nil, err
	}
	manifests, err := added.Close()
	if err != nil {
		return nil, err
	}
	storage, err := base.FS(ctx)
	if err != nil {
		return nil, err
	}
	earlier, err := LiveManifests(storage, base)
	if err != nil {
		return nil, err
	}
	snapshot.Manifests, err = MergeSmall(ctx, base, snapshot.ID, iceberg.ManifestContentData, append(manifests, earlier...))
	if err != nil {
		return nil, err
	}
	snapshot.Properties = partitionCounts(base, files)
	maps.Copy(snapshot.Properties, properties)
	maps.Copy(snapshot.Properties, iceberg.EnvironmentContext())
	return snapshot.Write(ctx, base)
}

// partitionCounts gives the summary's entries on the partitions that the files are in.
func partitionCounts(tbl *table.Table, files []iceberg.DataFile) map[string]string {
	byPath := map[string][]iceberg.DataFile{}
	for _, file := range files {
		if len(file.Partition()) == 0 {
			continue
		}
		spec := tbl.Metadata().PartitionSpecByID(int(file.SpecID()))
		path := spec.PartitionToPath(table.GetPartitionRecord(file, spec.PartitionType(tbl.Schema())), tbl.Schema())
		byPath[path] = append(byPath[path], file)
	}
	entries := map[string]string{}
	if len(byPath) > 0 {
		entries["changed-partition-count"] = strconv.Itoa(len(byPath))
	}
	if len(byPath) > tbl.Properties().GetInt(table.WritePartitionSummaryLimitKey, table.WritePartitionSummaryLimitDefault) {
		return entries
	}
	for path, inPartition := range byPath {
		var counts []string
		for name, count := range addedCounts(TallyOf(inPartition...)) {
			counts = append(counts, name+"="+count)
		}
		slices.Sort(counts)
		entries["partitions."+path] = strings.Join(counts, ",")
	}
	return entries
}

// MergeSmall merges the manifests of one content, if the table asks for that, by the rules of Iceberg's own appends.
// It takes manifests newest first. Each bin becomes one manifest, but the newest waits until it has enough.
func MergeSmall(ctx context.Context, tbl *table.Table, snapshotID int64, content iceberg.ManifestContent, manifests []iceberg.ManifestFile) (merged []iceberg.ManifestFile, err error) {
	properties := tbl.Properties()
	if !properties.GetBool(table.ManifestMergeEnabledKey, table.ManifestMergeEnabledDefault) {
		return manifests, nil
	}
	storage, err := tbl.FS(ctx)
	if err != nil {
		return nil, err
	}
	newest := slices.IndexFunc(manifests, func(manifest iceberg.ManifestFile) bool { return manifest.ManifestContent() == content })
	enough := properties.GetInt(table.ManifestMinMergeCountKey, table.ManifestMinMergeCountDefault)
	binBytes := properties.GetInt64(table.ManifestTargetSizeBytesKey, table.ManifestTargetSizeBytesDefault)

	bySpec := map[int32][]iceberg.ManifestFile{}
	var kept []iceberg.ManifestFile
	for _, manifest := range manifests {
		id := manifest.PartitionSpecID()
		spec := tbl.Metadata().PartitionSpecByID(int(id))
		if manifest.ManifestContent() == content && Writable(spec, tbl.Schema()) {
			bySpec[id] = append(bySpec[id], manifest)
		} else {
			kept = append(kept, manifest)
		}
	}
	for _, id := range slices.Backward(slices.Sorted(maps.Keys(bySpec))) {
		for _, bin := range packIntoBins(bySpec[id], binBytes) {
			waits := bin[0] == manifests[newest] && len(bin) < enough
			if len(bin) > 1 && !waits {
				if bin, err = merge(ctx, storage, bin, NewManifestWriter(tbl, snapshotID, math.MaxInt64)); err != nil {
					return nil, err
				}
			}
			merged = append(merged, bin...)
		}
	}
	return append(merged, kept...), nil
}

// packIntoBins keeps the order. It fills the bins from the oldest manifest on, so that only the newest bin changes.
func packIntoBins(manifests []iceberg.ManifestFile, binBytes int64) (bins [][]iceberg.ManifestFile) {
	for end := len(manifests); end > 0; {
		start := end - 1
		size := manifests[start].Length()
		for start > 0 && size+manifests[start-1].Length() <= binBytes {
			start--
			size += manifests[start].Length()
		}
		bins = append(bins, manifests[start:end])
		end = start
	}
	slices.Reverse(bins)
	return bins
}

func merge(ctx context.Context, storage io.IO, bin []iceberg.ManifestFile, out *ManifestWriter) ([]iceberg.ManifestFile, error) {
	defer out.Abort()
	for _, manifest := range bin {
		if err := EachLiveEntry(storage, manifest, func(entry iceberg.ManifestEntry) error { return out.Keep(ctx, entry) }); err != nil {
			return nil, err
		}
	}
	return out.Close()
}
