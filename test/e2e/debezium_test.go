//go:build e2e

package e2e_test

import (
	"encoding/json"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// entry is a record as Debezium Server would put it on Kinesis.
type entry struct{ PartitionKey, Data string }

// What test/debezium is told after each batch.
const (
	commitOffset = "commit"
	// holdOffset makes Debezium send the batch again after a restart.
	holdOffset = "hold"
)

// debezium is one connector, which test/debezium runs. It reads no further than the test takes its batches.
type debezium struct {
	db       *postgres
	schema   string
	settings []string

	process *process
	taken   int // batches, since the process started
	replies io.Writer
}

// startDebezium takes a snapshot of a schema's tables, and then follows them.
func (db *postgres) startDebezium(schema string, settings ...string) *debezium {
	d := &debezium{db: db, schema: schema, settings: append([]string{
		"connector.class=io.debezium.connector.postgresql.PostgresConnector", "plugin.name=pgoutput",
		"database.hostname=127.0.0.1", "database.port=" + db.port, "database.user=postgres", "database.dbname=postgres",
		"name=" + schema, "topic.prefix=" + schema, "slot.name=" + schema, "publication.name=" + schema, "schema.include.list=" + schema,
		"offset.storage.file.filename=" + filepath.Join(db.t.TempDir(), "offsets"), "offset.flush.interval.ms=0",
		// A short queue stops a snapshot part of the way, for as long as its first batch is not taken.
		"max.batch.size=200", "max.queue.size=201", "poll.interval.ms=50",
	}, settings...)}
	d.start()
	return d
}

func (d *debezium) start() {
	cmd := exec.Command("java", slices.Concat(javaFlags("debezium"), []string{"-Duser.timezone=GMT", "Producer"}, d.settings)...)
	cmd.Env = environment(d.db.t.TempDir())
	d.replies, d.taken = must(cmd.StdinPipe()), 0
	d.process = launch(d.db.t, "Debezium for "+d.schema, cmd)
}

// restart follows a kill -9.
func (d *debezium) restart() {
	d.process.kill()
	eventually(d.db.t, patience, func() string {
		active := d.db.execute(fmt.Sprintf("SELECT active FROM pg_replication_slots WHERE slot_name = '%s'", d.schema))
		return unless(active[0] == "f", "the slot of the killed connector is still in use")
	})
	d.start()
}

// awaitBatch waits until there is a batch to take, and returns it.
func (d *debezium) awaitBatch() (batch []entry) {
	d.db.t.Helper()
	eventually(d.db.t, patience, func() string {
		lines := splitLines(d.process.output())
		if len(lines) > d.taken {
			check(json.Unmarshal([]byte(lines[d.taken]), &batch))
		}
		return unless(batch != nil, "Debezium sends nothing for %s", d.schema)
	})
	return batch
}

// catchUp takes every batch up to a message that it adds to the database's log now.
func (d *debezium) catchUp(reply string) (entries []entry) {
	d.db.t.Helper()
	mark := fmt.Sprint("mark-", time.Now().UnixNano())
	d.db.execute(fmt.Sprintf("SELECT pg_logical_emit_message(true, '%s', '')", mark))
	for !slices.ContainsFunc(entries, func(e entry) bool { return strings.Contains(e.PartitionKey, mark) }) {
		entries = append(entries, d.awaitBatch()...)
		d.taken++
		must(fmt.Fprintln(d.replies, reply))
	}
	return entries
}
