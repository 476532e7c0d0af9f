package catalog

import (
	"cmp"
	"context"
	"maps"
	"path"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"
)

// Leaves lists the ids of the primitive fields, in order and at any depth.
func Leaves(fields []iceberg.NestedField) (ids []int) {
	for _, field := range fields {
		if nested, isNested := field.Type.(iceberg.NestedType); isNested {
			ids = append(ids, Leaves(nested.Fields())...)
		} else {
			ids = append(ids, field.ID)
		}
	}
	return ids
}

// MetricsModes returns the table's metrics properties. The library ignores max-inferred-column-defaults,
// so that limit is turned into a mode for each column.
func MetricsModes(tbl *table.Table) iceberg.Properties {
	modes := iceberg.Properties{}
	maps.Copy(modes, tbl.Properties())
	maps.DeleteFunc(modes, func(name, _ string) bool { return !strings.HasPrefix(name, "write.metadata.metrics.") })
	if _, hasDefault := modes[table.DefaultWriteMetricsModeKey]; hasDefault {
		return modes
	}
	explicit := iceberg.Properties{table.DefaultWriteMetricsModeKey: "none"}
	schema := tbl.Schema()
	inferred := modes.GetInt("write.metadata.metrics.max-inferred-column-defaults", 100)
	for i, id := range Leaves(schema.Fields()) {
		if name, _ := schema.FindColumnName(id); i < inferred {
			explicit[table.MetricsModeColumnConfPrefix+"."+name] = table.DefaultWriteMetricsModeDefault
		}
	}
	maps.Copy(explicit, modes)
	return explicit
}

// DataFolder is where the loader writes a table's data files, with no slash at the end.
func DataFolder(tbl *table.Table) string {
	return strings.TrimRight(cmp.Or(tbl.Properties()[table.WriteDataPathKey], strings.TrimRight(tbl.Location(), "/")+"/data"), "/")
}

// NewDataPath names a new data file. Partition values are untrusted text, so they are no part of it.
func NewDataPath(tbl *table.Table) string { return newPath(tbl) + dataSuffix }

// NewScratchPath names a file that no snapshot will list. If it is left behind, orphan removal takes it.
func NewScratchPath(tbl *table.Table) string { return newPath(tbl) + scratchSuffix }

const dataSuffix, scratchSuffix = ".parquet", ".scratch"

func newPath(tbl *table.Table) string {
	return DataFolder(tbl) + "/" + dataPrefix(tbl) + uuid.Must(uuid.NewV7()).String()
}

// OwnDataFile reports whether name came from NewDataPath or NewScratchPath for this very table, and when.
func OwnDataFile(tbl *table.Table, name string) (named time.Time, own bool) {
	rest, prefixed := strings.CutPrefix(path.Base(name), dataPrefix(tbl))
	suffix := path.Ext(rest)
	id, err := uuid.Parse(strings.TrimSuffix(rest, suffix))
	suffixed := suffix == dataSuffix || suffix == scratchSuffix
	return time.Unix(id.Time().UnixTime()), prefixed && suffixed && err == nil && id.Version() == 7
}

func dataPrefix(tbl *table.Table) string {
	return "s3-loader-" + tbl.Metadata().TableUUID().String() + "-"
}

// AbortUploads aborts the multipart uploads of the loader's own data files that began before a time,
// and returns how many. A killed loader leaves them, and S3 charges for their parts.
func (c *Catalog) AbortUploads(ctx context.Context, id table.Identifier, before time.Time) (aborted int, err error) {
	tbl, settings, err := c.load(ctx, id)
	if err != nil {
		return 0, err
	}
	// A role need not allow these calls, so a refusal does not count among the loader's AWS errors.
	store, err := c.newStore(settings, id, nil)
	if err != nil {
		return 0, err
	}
	prefix, onS3 := store.object(DataFolder(tbl) + "/" + dataPrefix(tbl))
	if !onS3 {
		return 0, nil
	}
	return prefix.AbortUploads(ctx, func(key string, began time.Time) bool {
		_, own := OwnDataFile(tbl, key)
		return own && began.Before(before)
	})
}
