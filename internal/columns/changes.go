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

// changeColumns are all essential, since mirrors read them.
func changeColumns() []Column {
	list := []Column{
		{Name: SourceTable, Type: text, Required: true, Bounded: true, Untruncated: true},
		{Name: Operation, Type: text, Required: true, Bounded: true, Untruncated: true},
		{Name: Version, Type: text, Unique: true, Bounded: true, Untruncated: true},
		{Name: ChangeID, Type: text, Unique: true},
		{Name: SourceTime, Type: timestamp, Required: true, Unique: true, Bounded: true},
		{Name: SentTime, Type: timestamp, Required: true, Unique: true, Bounded: true},
		{Name: KeyColumns, Type: jsonText},
		{Name: ColumnTypes, Type: jsonText},
		{Name: RowImage, Type: jsonText, Bulky: true},
		{Name: OldImage, Type: jsonText, Bulky: true},
		{Name: Unchanged, Type: jsonText},
		{Name: Stream, Type: text, Required: true},
		{Name: Shard, Type: text, Required: true},
		{Name: Sequence, Type: text, Required: true, Unique: true},
		{Name: SubSequence, Type: long, Required: true},
		{Name: Place, Type: long, Required: true},
		{Name: Arrival, Type: timestamp, Required: true, Unique: true},
		loadTime,
	}
	for i := range list {
		list[i].Essential = true
	}
	return list
}
