package sim_test

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/klauspost/compress/gzip"

	"s3-loader/config"
	"s3-loader/internal/badrow"
	"s3-loader/internal/columns"
	"s3-loader/internal/retry"
	"s3-loader/sink/iceberg/catalog"
	"s3-loader/test/tablerows"
)

const mirrorNamespace = "mirror"

// compact has another engine rewrite the files of the change log, or of a mirror.
const compact action = "compact"

// addMirrors makes the stream a database's changes. A mirror needs all of them, and soon.
func (p *planner) addMirrors() {
	p.Envelope = oneOf(p.dice, config.Debezium, config.Debezium, config.DMS)
	p.Mode = oneOf(p.dice, "deletes", "rewrite")
	p.MergeEvery = oneOf(p.dice, 2*time.Second, 5*time.Second)
	p.Position = string(config.TrimHorizon)
	p.MaxDelay = min(p.MaxDelay, 7*time.Second)
	p.MaxBytes = max(p.MaxBytes, 4<<10)
	p.Typed, p.Routed, p.ChangesRule = false, false, false
}

func (p *planner) compact() { p.add(event{do: compact, pick: p.IntN(100)}) }

func (s settings) hasMirrors() bool { return s.Envelope != "" }

// mirrorSettings take the place of the archive, whose lines could not say which record they came from.
func (s settings) mirrorSettings() string {
	return fmt.Sprintf(`purpose = JSON, records.envelope = %s, output.good.path = null
		output.mirror { table = "%s.{table}", mode = %s, interval = %dms }
		output.mirror.tables = [{ match = "*.visits", key = [] }, { match = "*", partialImages = %t }]`,
		s.Envelope, mirrorNamespace, s.Mode, s.MergeEvery.Milliseconds(), s.Envelope == config.DMS)
}

// produceChanges sends all that it has held back when ctx ends.
func (w *world) produceChanges(ctx context.Context) {
	send := func(messages []message) {
		w.shards.Lock()
		defer w.shards.Unlock()
		for _, m := range messages {
			w.ledger.locked(func() { w.ledger.enter(w.stream.Put(m.partitionKey, m.data(time.Now())), 1) })
		}
	}
	for retry.Sleep(ctx, w.producer.between(time.Millisecond, 2*w.PutEvery)) == nil {
		send(w.producer.next())
	}
	send(w.producer.rest())
}

// visitor is a catalog for somebody who is no worker, on the same network.
func (w *world) visitor(name string) *catalog.Catalog {
	w.network.connect(name)
	return openCatalog(w.cloud.Config(name))
}

// compact tries a few times, as any of its calls may fail and any worker may commit first.
func (w *world) compact(pick int) {
	log := table.Identifier{namespace, goodTable}
	ids := []table.Identifier{log, log, {mirrorNamespace, "orders"}, {mirrorNamespace, "lines"}, {mirrorNamespace, "visits"}}
	id, glue := ids[pick%len(ids)], w.visitor("engine")
	w.background.Go(func() {
		ctx, cancel := context.WithTimeout(context.Background(), 2*w.Lease)
		defer cancel()
		err := retry.Backoff{Min: 100 * time.Millisecond, Max: time.Second, Tries: 4}.Do(ctx, func() error { return rewriteFiles(ctx, glue, id) }, nil)
		w.log.Sugar().Infof("another engine compacted %s: %v", id, err)
		if err == nil {
			w.ledger.locked(func() { w.ledger.tallies["foreign compactions in "+id[0]]++ })
		}
	})
}

// rewriteFiles is iceberg-go's own compaction, of every partition. Its commit fails if the table has changed meanwhile.
func rewriteFiles(ctx context.Context, glue *catalog.Catalog, id table.Identifier) error {
	tbl, err := glue.LoadTable(ctx, id)
	if err != nil {
		return err
	}
	scan := tbl.Scan()
	defer scan.Close()
	tasks, err := scan.PlanFiles(ctx)
	if err != nil {
		return err
	}
	if len(tasks) == 0 {
		return fmt.Errorf("%s has no files", id)
	}
	groups := map[string]table.CompactionTaskGroup{}
	for _, task := range tasks {
		key := fmt.Sprint(task.File.SpecID(), task.File.Partition())
		groups[key] = table.CompactionTaskGroup{PartitionKey: key, Tasks: append(groups[key].Tasks, task)}
	}
	tx := writingSnappy(tbl, glue).NewTransaction()
	if _, err := tx.RewriteDataFiles(ctx, slices.Collect(maps.Values(groups)), table.RewriteDataFilesOptions{}); err != nil {
		return err
	}
	_, err = tx.Commit(ctx)
	return err
}

// writingSnappy changes only this writer's view of a table. Arrow shares its zstd encoders, whose channels cannot leave their bubble.
func writingSnappy(tbl *table.Table, glue *catalog.Catalog) *table.Table {
	view := must(table.MetadataBuilderFromBase(tbl.Metadata(), ""))
	must(0, view.SetProperties(map[string]string{table.ParquetCompressionKey: "snappy"}))
	return table.New(tbl.Identifier(), must(view.Build()), tbl.MetadataLocation(), tbl.FS, glue)
}

// unmerged says why the mirrors may yet change, by the log and by what the workers' /status says.
func (w *world) unmerged() (why string) {
	if !w.hasMirrors() {
		return ""
	}
	w.ledger.locked(func() {
		for _, e := range w.ledger.bySequence {
			if w.ledger.uncommitted(e) {
				why = fmt.Sprintf("the log lacks record %d of %s", e.index, e.shard)
			}
		}
	})
	leaders := map[string]int{}
	for _, p := range w.running() {
		for _, m := range p.status().Mirrors {
			if !m.Led {
				continue
			}
			leaders[m.Table]++
			if m.LagSeconds > 0 || m.Stuck != "" {
				why = fmt.Sprintf("%s says that %s is %gs behind: %s", p.id, m.Source, m.LagSeconds, m.Stuck)
			}
		}
	}
	for _, t := range w.producer.tables() {
		if count := leaders[mirrorNamespace+"."+t.name]; count != 1 && len(t.rows) > 0 {
			why = fmt.Sprintf("the mirror of %s has %d leaders", t.name, count)
		}
	}
	return why
}

// awaitMirrors allows for a merger that cannot yet tell that it is behind, as its look at the log still hangs.
func (w *world) awaitMirrors() {
	glue := w.visitor("reader")
	for range settleLimit {
		if w.compareMirrors(glue) == "" {
			return
		}
		time.Sleep(w.Lease)
	}
}

func readRows(glue *catalog.Catalog, id ...string) (rows []tablerows.Row, _ error) {
	ctx := context.Background()
	tbl, err := glue.LoadTable(ctx, id)
	if err != nil {
		return nil, err
	}
	for row, err := range tablerows.Read(ctx, tbl) {
		if err != nil {
			return nil, err
		}
		rows = append(rows, row)
	}
	return rows, nil
}

// compareMirrors gives the first difference from the source.
func (w *world) compareMirrors(glue *catalog.Catalog) (difference string) {
	for _, t := range w.producer.tables() {
		rows, err := readRows(glue, mirrorNamespace, t.name)
		if err != nil && len(t.rows) > 0 {
			return fmt.Sprintf("the mirror of %s cannot be read: %v", t.name, err)
		}
		surplus := map[string]int{}
		for _, row := range rows {
			surplus[describeRow(sourceRow(row))]++
		}
		for _, row := range t.rows {
			surplus[describeRow(row)]--
		}
		w.excuseLostNotes(glue, t, surplus)
		maps.DeleteFunc(surplus, func(_ string, n int) bool { return n == 0 })
		if len(surplus) > 0 && !differsByGuesses(glue, t.name, surplus) {
			return fmt.Sprintf("the mirror of %s has too many (+) or too few (-) of %v", t.name, surplus)
		}
	}
	return ""
}

// excuseLostNotes allows null for a doubtful note, if a bad row says that the table has lost a value.
// No reader can tell whose note it is, since DMS does not say when its load read a row.
func (w *world) excuseLostNotes(glue *catalog.Catalog, t *sourceTable, surplus map[string]int) {
	for _, row := range t.rows {
		withoutNote := maps.Clone(row)
		delete(withoutNote, "note")
		isLost := w.producer.doubtfulNotes[row["note"]] && surplus[describeRow(withoutNote)] > 0
		if isLost && countBadRows(glue, t.name, "the row has null here") > 0 {
			surplus[describeRow(withoutNote)]--
			surplus[describeRow(row)]++
		}
	}
}

// countBadRows counts a source table's bad rows whose error has some words.
func countBadRows(glue *catalog.Catalog, table, words string) (count int) {
	bad, _ := readRows(glue, namespace, badTable) // without it, nothing is excused
	for _, row := range bad {
		isOfTable := bytes.Contains(row[columns.Payload].([]byte), []byte(`"table":"`+table+`"`))
		if isOfTable && strings.Contains(fmt.Sprint(row["error"]), words) {
			count++
		}
	}
	return count
}

// differsByGuesses reports whether a mirror differs only in notes, and has a bad row for each that says it is a guess.
// No reader can tell the note of a row that moves between two reused keys while DMS loads its table.
func differsByGuesses(glue *catalog.Catalog, table string, surplus map[string]int) bool {
	var wrongRows int
	withoutNotes := map[string]int{}
	for row, n := range surplus {
		keyAndQuantity, _, _ := strings.Cut(row, " note ")
		withoutNotes[keyAndQuantity] += n
		wrongRows += max(n, 0)
	}
	for _, n := range withoutNotes {
		if n != 0 {
			return false
		}
	}
	return wrongRows <= countBadRows(glue, table, "changed its key during the initial load")
}

func describeRow(row sourceRow) string {
	return fmt.Sprintf("(%v %v %v %v %v)", row["id"], row["line"], row["qty"], row["note"], row[columns.Unmapped])
}

// auditMirrors reads the mirrors with iceberg-go's scan, which shares no code with the mergers.
func (w *world) auditMirrors(glue *catalog.Catalog, counts map[string]int) {
	if difference := w.compareMirrors(glue); difference != "" {
		w.ledger.report(mirrorsEqual, "", "%s", difference)
		for _, record := range w.stream.Records() {
			w.log.Sugar().Infof("sent at %s: %s", record.Arrival.Sub(w.began), record.Data)
		}
	}
	for _, t := range w.producer.tables() {
		counts["rows in the mirrors"] += len(t.rows)
	}
	w.auditRejections(glue, counts)

	counts["changes sent again"] = w.producer.resent
	maps.Copy(counts, w.ledger.tallies)
	for _, p := range w.processes {
		for _, m := range p.status().Mirrors {
			counts["mirror inserts"] += m.Inserts
			counts["mirror updates"] += m.Updates
			counts["mirror deletes"] += m.Deletes
		}
	}
}

// judgeDeletes looks at a mirror as a commit has left it.
func (l *ledger) judgeDeletes(name string, metadataLocation func() string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var deletes []iceberg.ManifestEntry
	for _, manifest := range l.currentManifests(metadataLocation()) {
		if manifest.ManifestContent() == iceberg.ManifestContentDeletes {
			deletes = append(deletes, must(iceberg.ReadManifest(manifest, l.tableFile(manifest.FilePath()), true))...)
		}
	}
	for _, entry := range deletes {
		if l.Mode == "rewrite" || entry.DataFile().ContentType() != iceberg.EntryContentPosDeletes {
			l.broken(deletesFitMode, "", "%s has %s", name, entry.DataFile().FilePath())
		}
	}
	if len(deletes) > 0 {
		l.tallies["mirror commits that leave delete files"]++
	}
}

// auditRejections holds the mirrors' rows in the bad table against the changes with a null key, and against the bad path.
func (w *world) auditRejections(glue *catalog.Catalog, counts map[string]int) {
	bad, err := readRows(glue, namespace, badTable)
	if err != nil {
		return // auditTables has judged that
	}
	inPath := w.badPayloads()
	seen, withNullKey := map[string]bool{}, map[string]bool{}
	for _, row := range bad {
		cause, payload := badrow.Cause(row[columns.FailureType].(string)), row[columns.Payload].([]byte)
		if !cause.FromMirror() {
			continue
		}
		counts["bad rows of the cause "+string(cause)]++
		id := fmt.Sprintf("%s of record %s, %s", cause, row[columns.Sequence], payload)
		switch {
		case seen[id]:
			w.ledger.report(rejectedOnce, "", "the bad table has %s twice", id)
		case !inPath[string(payload)]:
			w.ledger.report(rejectedOnce, "", "the bad path lacks %s", id)
		case cause == badrow.CauseMissingKey && bytes.Contains(payload, []byte(`"id":null`)):
			_, note, _ := bytes.Cut(payload, []byte(`"note":`))
			withNullKey[string(note)] = true
		case cause != badrow.CauseValueLost: // that is right for as long as a row's earlier changes are held back
			w.ledger.report(rejectedOnce, "", "nothing called for %s: %s", id, row["error"])
		}
		seen[id] = true
	}
	if len(withNullKey) != w.producer.nullKeys {
		w.ledger.report(rejectedOnce, "", "%d changes had a null key, and %d have a bad row", w.producer.nullKeys, len(withNullKey))
	}
}

func (w *world) badPayloads() map[string]bool {
	payloads := map[string]bool{}
	for _, object := range w.cloud.Objects(bucketName) {
		if !strings.HasPrefix(object.Key, "bad/") {
			continue
		}
		var text bytes.Buffer
		must(text.ReadFrom(must(gzip.NewReader(bytes.NewReader(object.Body)))))
		for line := range bytes.Lines(text.Bytes()) {
			payloads[string(badRowPayload(line))] = true
		}
	}
	return payloads
}
