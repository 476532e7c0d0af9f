package columns

// The change log's columns for the parts of a change.Change. It also has Stream, Shard, Sequence, SubSequence, Arrival and LoadTime.
const (
	SourceTable = "source_table"
	Operation   = "operation"
	Version     = "version"
	ChangeID    = "change_id"
	SourceTime  = "source_tstamp"
	SentTime    = "sent_tstamp"
	KeyColumns  = "key_columns"
	ColumnTypes = "column_types"
	RowImage    = "row_image"
	OldImage    = "old_image"
	Unchanged   = "unchanged_columns"
	// Place is a change's place among those of one user record.
	Place = "place_in_record"
)
