package workload

import (
	"cmp"
	"fmt"
	"time"

	"s3-loader/internal/change"
)

// Change is a made-up change of one row, which its methods give as each producer would send it.
type Change struct {
	Table string
	// Op is Insert, Update or Delete or, but for DynamoDB, Load.
	Op change.Op
	// Position orders the changes, and gives their times.
	Position int64
	// Row is the row after the change, or the one that is deleted. Before may be empty.
	// Both are JSON objects, with their values as the producer spells them.
	Row, Before string
}

func (c Change) time() time.Time {
	return time.Date(2026, 3, 4, 10, 0, 0, 0, time.UTC).Add(time.Duration(c.Position) * time.Millisecond)
}

// DMS is for a table in the schema shop of PostgreSQL.
func (c Change) DMS() string {
	at := c.time().Format("2006-01-02T15:04:05.000000Z")
	var position string
	if c.Op != change.Load {
		position = fmt.Sprintf(`,"transaction-id":%[1]d,"transaction-record-id":1,"commit-timestamp":%[2]q,`+
			`"stream-position":"00000000/%08[1]X.1.00000000/%08[1]X"`, c.Position, at)
	}
	return fmt.Sprintf(`{"data":%s,"before-image":%s,"metadata":{"timestamp":%q,"record-type":"data","operation":%q,`+
		`"schema-name":"shop","table-name":%q%s}}`, c.Row, cmp.Or(c.Before, "{}"), at, c.Op, c.Table, position)
}

// Debezium is for a table in app.shop of PostgreSQL. It has no schema.
func (c Change) Debezium() string {
	op := map[change.Op]string{change.Load: "r", change.Insert: "c", change.Update: "u", change.Delete: "d"}[c.Op]
	before, after := cmp.Or(c.Before, "null"), c.Row
	if c.Op == change.Delete {
		before, after = c.Row, "null"
	}
	return fmt.Sprintf(`{"before":%s,"after":%s,"source":{"connector":"postgresql","db":"app","schema":"shop","table":%q,`+
		`"lsn":%d,"ts_ms":%[5]d},"op":%[6]q,"ts_ms":%[5]d}`, before, after, c.Table, c.Position, c.time().UnixMilli(), op)
}

// DynamoDB takes the item's key, in DynamoDB's JSON.
func (c Change) DynamoDB(keys string) string {
	name := map[change.Op]string{change.Insert: "INSERT", change.Update: "MODIFY", change.Delete: "REMOVE"}[c.Op]
	images := `"NewImage":` + c.Row
	switch {
	case c.Op == change.Delete:
		images = `"OldImage":` + c.Row
	case c.Before != "":
		images += `,"OldImage":` + c.Before
	}
	return fmt.Sprintf(`{"eventSource":"aws:dynamodb","eventID":"event-%d","eventName":%q,"tableName":%q,"dynamodb":{`+
		`"ApproximateCreationDateTime":%d,"ApproximateCreationDateTimePrecision":"MICROSECOND","Keys":%s,%s}}`,
		c.Position, name, c.Table, c.time().UnixMicro(), keys, images)
}
