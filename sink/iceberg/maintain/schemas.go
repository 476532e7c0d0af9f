package maintain

import (
	"context"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
)

// maxUnusedSchemas spares most tables a commit that older REST servers do not know.
const maxUnusedSchemas = 20

// dropSchemas removes the old schemas that no snapshot has. Each change of schema adds a whole
// copy to the metadata that every commit reads and writes, so a table that grows a column at a time would slow down.
func (m *Maintainer) dropSchemas(ctx context.Context, tbl *table.Table, _ *Report) error {
	metadata, current := tbl.Metadata(), tbl.Schema()
	used := map[int]bool{}
	for _, snapshot := range metadata.Snapshots() {
		if snapshot.SchemaID != nil {
			used[*snapshot.SchemaID] = true
		}
	}
	var unused []int
	for _, schema := range metadata.Schemas() {
		// The highest id stays, so that none is given twice.
		if schema.ID < current.ID && !used[schema.ID] {
			unused = append(unused, schema.ID)
		}
	}
	// Only an old schema has the type of a partition's source that was dropped.
	needsOld := slices.ContainsFunc(metadata.PartitionSpecs(), func(spec iceberg.PartitionSpec) bool { return !writable(&spec, current) })
	if len(unused) <= maxUnusedSchemas || needsOld || !m.mayDelete(tbl) {
		return nil
	}
	return m.commit(ctx, tbl, []table.Requirement{table.AssertCurrentSchemaID(current.ID)}, table.NewRemoveSchemasUpdate(unused))
}
