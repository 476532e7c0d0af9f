package maintain

import (
	"bytes"
	"cmp"
	"encoding/binary"

	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"s3-loader/sink/iceberg/catalog"
)

// A Parquet file ends with its footer, the footer's length and this.
const parquetMagic = "PAR1"

// finish closes a file with a footer in which a column has both bounds or neither. The writer leaves out
// only the bound that is too long, and iceberg-go's scan then skips rows that match.
func finish(writer *pqarrow.FileWriter, out *counted) (*metadata.FileMetaData, error) {
	var tail bytes.Buffer
	file, sent := out.to, out.bytes
	out.to = &tail
	if err := writer.Close(); err != nil {
		return nil, err
	}
	footer, err := writer.FileMetadata()
	if err != nil {
		return nil, err
	}
	for _, group := range footer.RowGroups {
		for _, chunk := range group.Columns {
			if stats := chunk.MetaData.Statistics; stats != nil && (stats.MinValue == nil || stats.MaxValue == nil) {
				stats.MinValue, stats.MaxValue, stats.Min, stats.Max = nil, nil, nil, nil
			}
		}
	}
	lengthAt := tail.Len() - len(parquetMagic) - 4
	tail.Truncate(lengthAt - int(binary.LittleEndian.Uint32(tail.Bytes()[lengthAt:])))
	footerAt := tail.Len()
	if _, err := footer.WriteTo(&tail, nil); err != nil {
		return nil, err
	}
	out.to, out.bytes = file, sent
	_, err = out.Write(append(binary.LittleEndian.AppendUint32(tail.Bytes(), uint32(tail.Len()-footerAt)), parquetMagic...))
	return footer, err
}

// metricsModes drops the bounds of a column that lacks them in some row group. The library would
// take them from the other row groups, and queries would then miss rows.
func metricsModes(tbl *table.Table, footer *metadata.FileMetaData) iceberg.Properties {
	modes := catalog.MetricsModes(tbl)
	for _, group := range footer.RowGroups {
		for i, chunk := range group.Columns {
			stats := chunk.MetaData.Statistics
			if stats != nil && (len(stats.MinValue) > 0 && len(stats.MaxValue) > 0 || stats.GetNullCount() == chunk.MetaData.NumValues) {
				continue
			}
			name, _ := tbl.Schema().FindColumnName(int(footer.Schema.Column(i).SchemaNode().FieldID()))
			key := table.MetricsModeColumnConfPrefix + "." + name
			if cmp.Or(modes[key], modes[table.DefaultWriteMetricsModeKey]) != "none" {
				modes[key] = "counts"
			}
		}
	}
	return modes
}
