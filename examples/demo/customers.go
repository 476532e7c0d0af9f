package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"s3-loader/test/tablerows"
)

// These match customers.hocon.
const (
	changesStream   = "changes"
	changesLeases   = "changes-leases"
	changeLog       = "lake.changes"
	customersMirror = "mirror.shop_customers"
)

type customer struct {
	ID   int64  `json:"id"`
	Name string `json:"name,omitempty"`
	Plan string `json:"plan,omitempty"`
}

func (c customer) String() string { return fmt.Sprintf("%d  %-6s %s", c.ID, c.Name, c.Plan) }

type customerChange struct {
	operation string
	customer
}

// history is what the database did, in order.
var history = []customerChange{
	{"insert", customer{1, "Ada", "free"}},
	{"insert", customer{2, "Bruno", "free"}},
	{"insert", customer{3, "Chen", "free"}},
	{"update", customer{1, "Ada", "team"}},
	{"delete", customer{ID: 2}},
	{"update", customer{1, "Ada", "pro"}},
	{"update", customer{3, "Chen", "team"}},
}

// deliveries are places in history. Bruno's delete comes before his insert, Ada's first update after her second, and one change twice.
var deliveries = []int{4, 5, 2, 6, 0, 3, 1, 2}

// currentCustomers applies history in order.
func currentCustomers() (current []customer) {
	for _, c := range history {
		current = slices.DeleteFunc(current, func(old customer) bool { return old.ID == c.ID })
		if c.operation != "delete" {
			current = append(current, c.customer)
		}
	}
	return current
}

type object = map[string]any

// dmsRecord has the given member beside its metadata.
func dmsRecord(member string, value any, operation string, at time.Time) []byte {
	stamp := at.UTC().Format(time.RFC3339Nano)
	text, _ := json.Marshal(object{member: value, "metadata": object{ // no value can fail
		"record-type": member, "operation": operation, "schema-name": "shop", "table-name": "customers",
		"timestamp": stamp, "commit-timestamp": stamp, "transaction-record-id": 1,
	}})
	return text
}

func (d demo) showCustomers(ctx context.Context) error {
	stream := d.cloud.CreateStream(changesStream, 2)
	began := time.Now().Add(-time.Minute).Truncate(time.Second)
	step("Putting a database's changes on a third stream, as DMS sends them, but out of order")
	for i, place := range deliveries {
		c := history[place]
		stream.Put(fmt.Sprint(i), dmsRecord("data", c.customer, c.operation, began.Add(time.Duration(place+1)*time.Second)))
		fmt.Printf("change %d  %s  %s\n", place+1, c.operation, c.customer)
	}
	columns := json.RawMessage(`{"id":{"type":"INT64"},"name":{"type":"STRING"},"plan":{"type":"STRING"}}`)
	stream.Put("task", dmsRecord("control", object{"table-def": object{"columns": columns, "primary-key": []string{"id"}}}, "create-table", began))
	fmt.Println("and last of all the table's definition, whose key is id")

	folder := filepath.Join(d.dir, warehouse)
	audit := func(out io.Writer) error {
		_, log, err := readTable(ctx, folder, changeLog, "operation")
		if err != nil {
			return err
		}
		_, rows, err := readTable(ctx, folder, customersMirror)
		if err != nil {
			return err
		}
		return auditMirror(out, len(stream.Records()), log, rows)
	}
	// The merge follows the checkpoint.
	isMerged := func() bool { return caughtUp(d.cloud, changesLeases, stream) && audit(io.Discard) == nil }
	if err := d.load(ctx, "customers.hocon", isMerged); err != nil {
		return err
	}

	step("The mirror, %s", customersMirror)
	return audit(os.Stdout)
}

// auditMirror fails unless the log has a row for each record, and the mirror has the database's rows and no other.
func auditMirror(out io.Writer, records int, log, mirror []tablerows.Row) error {
	var want, stored []string
	for _, c := range currentCustomers() {
		want = append(want, c.String())
	}
	for _, row := range mirror {
		var c customer
		c.ID, _ = row["id"].(int64)
		c.Name, _ = row["name"].(string)
		c.Plan, _ = row["plan"].(string)
		stored = append(stored, c.String())
		fmt.Fprintln(out, c)
	}
	if len(log) != records {
		return fmt.Errorf("the change log has %d rows for %d records", len(log), records)
	}
	if err := compare(want, stored); err != nil {
		return err
	}
	fmt.Fprintf(out, "\nThe change log has all %d records, and the mirror has just the %d rows that the database has.\n", records, len(want))
	return nil
}
