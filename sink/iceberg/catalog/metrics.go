package catalog

import (
	"maps"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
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

// MetricsModes is the table's metrics properties, with the limit on inferred columns, which the library ignores, spelt out.
func MetricsModes(tbl *table.Table) iceberg.Properties {
	modes := iceberg.Properties{}
	maps.Copy(modes, tbl.Properties())
	maps.DeleteFunc(modes, func(name, _ string) bool { return !strings.HasPrefix(name, "write.metadata.metrics.") })
	if _, hasDefault := modes[table.DefaultWriteMetricsModeKey]; hasDefault {
		return modes
	}
	spelt, schema := iceberg.Properties{table.DefaultWriteMetricsModeKey: "none"}, tbl.Schema()
	inferred := modes.GetInt("write.metadata.metrics.max-inferred-column-defaults", 100)
	for i, id := range Leaves(schema.Fields()) {
		if name, _ := schema.FindColumnName(id); i < inferred {
			spelt[table.MetricsModeColumnConfPrefix+"."+name] = table.DefaultWriteMetricsModeDefault
		}
	}
	maps.Copy(spelt, modes)
	return spelt
}
