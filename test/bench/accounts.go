package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"time"

	"github.com/klauspost/compress/zstd"
)

// accountColumns are those of the source table that the mirror cases copy.
var accountColumns = []string{"id", "name", "email", "status", "balance", "updated_at"}

// accounts is a made-up table of a database. It is too large to hold, so each row follows from its index.
type accounts struct {
	rows int
	// randomKeys gives each row a UUID. Otherwise its key is its index.
	randomKeys bool
	seed       int
}

// edition tells a row of the initial load from the same row after its change.
type edition int

const (
	loaded edition = iota
	changed
)

// row has a value for each of accountColumns.
func (a accounts) row(index int, e edition) []any {
	random := rand.New(rand.NewPCG(uint64(a.seed), uint64(index)))
	var id any = int64(index)
	if a.randomKeys {
		id = randomUUID(random)
	}
	name, email := fmt.Sprint("Customer ", random.IntN(100_000)), fmt.Sprintf("%x@example.com", random.Uint32())
	statuses := []string{"active", "overdue", "paused", "closed"}
	status := statuses[(random.IntN(len(statuses))+int(e))%len(statuses)]
	updated := time.Date(2026, time.March+time.Month(e), 1, 0, 0, random.IntN(28*24*3600), 0, time.UTC)
	return []any{id, name, email, status, random.Int64N(1_000_000) + 100*int64(e), updated}
}

// text is a row as the audit compares it.
func (a accounts) text(index int, e edition) (text []byte) {
	for _, value := range a.row(index, e) {
		text = appendValue(text, value)
	}
	return text
}

// record is what Debezium sends for PostgreSQL, with schemas off.
const record = `{"before":null,"after":{"id":%#v,"name":%q,"email":%q,"status":%q,"balance":%d,"updated_at":%q},` +
	`"source":{"version":"3.7.1.Final","connector":"postgresql","name":"bench","ts_ms":%[7]d,"snapshot":%[8]s,"db":"app",` +
	`"sequence":"[null,\"%[9]d\"]","ts_us":%[7]d000,"ts_ns":%[7]d000000,"schema":"shop","table":"accounts","txId":%[10]d,"lsn":%[9]d,` +
	`"xmin":null,"origin":null,"origin_lsn":null},"transaction":null,"op":%[11]q,"ts_ms":%[12]d,"ts_us":%[13]d,"ts_ns":%[13]d000}` + "\n"

// The snapshot is taken at this place in the database's log.
const (
	snapshotLSN         = 25_000_000
	snapshotTransaction = 800
)

// writeRecord leaves a failure for the flush to report. The place is the record's among those of its edition.
func (a accounts) writeRecord(w *bufio.Writer, index int, e edition, place int, began time.Time) {
	row := a.row(index, e)
	row[len(row)-1] = row[len(row)-1].(time.Time).Format("2006-01-02T15:04:05.000000Z")
	sent := began.Add(time.Duration(place) * time.Microsecond)
	made, snapshot, lsn, transaction, op := began, `"true"`, snapshotLSN, snapshotTransaction, "r"
	if e == changed {
		made, snapshot, lsn, transaction, op = sent, "null", lsn+200*(place+1), transaction+place+1, "u"
	}
	if index >= a.rows {
		op = "c"
	}
	fmt.Fprintf(w, record, append(row, made.UnixMilli(), snapshot, lsn, transaction, op, sent.UnixMilli(), sent.UnixMicro())...)
}

// writeSnapshot stores the initial load as one zstd file. It returns the rows, and the size of their records.
func (a accounts) writeSnapshot(path string) (rows tally, size int64, _ error) {
	file, err := os.Create(path)
	if err != nil {
		return rows, 0, err
	}
	packer, _ := zstd.NewWriter(file, zstd.WithEncoderLevel(zstd.SpeedFastest)) // the level is valid
	var counter byteCounter
	w, began := bufio.NewWriterSize(io.MultiWriter(packer, &counter), mib), time.Now()
	for index := range a.rows {
		a.writeRecord(w, index, loaded, index, began)
		rows.add(a.text(index, loaded))
	}
	err = errors.Join(w.Flush(), packer.Close(), file.Close())
	return rows, int64(counter), err
}

// writeChanges stores changes to different keys, in a random order: a tenth insert, and the others update some of the newest rows.
// It brings rows up to date, and returns the file's size.
func (a accounts) writeChanges(path string, count, newest int, rows *tally) (size int64, _ error) {
	random := rand.New(rand.NewPCG(uint64(a.seed), 0))
	indexes := random.Perm(newest)[:min(newest, count-count/10)]
	var replaced tally
	for i := range indexes {
		indexes[i] += a.rows - newest
		replaced.add(a.text(indexes[i], loaded))
	}
	*rows = rows.without(replaced)
	for i := range count / 10 {
		indexes = append(indexes, a.rows+i)
	}
	random.Shuffle(len(indexes), func(i, j int) { indexes[i], indexes[j] = indexes[j], indexes[i] })

	file, err := os.Create(path)
	if err != nil {
		return 0, err
	}
	var counter byteCounter
	w, began := bufio.NewWriter(io.MultiWriter(file, &counter)), time.Now()
	for place, index := range indexes {
		a.writeRecord(w, index, changed, place, began)
		rows.add(a.text(index, changed))
	}
	err = errors.Join(w.Flush(), file.Close())
	return int64(counter), err
}
