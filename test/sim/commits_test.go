package sim_test

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/iceberg-go"

	"s3-loader/internal/badrow"
	"s3-loader/internal/columns"
	"s3-loader/sink/iceberg/filelog"
)

// idColumn names the column of a table that holds a row's id. It is empty for a rule's list and a mirror, which hold no records.
func (s settings) idColumn(table string) string {
	switch {
	case strings.HasSuffix(table, filelog.NameSuffix), strings.HasPrefix(table, mirrorNamespace+"."):
		return ""
	case s.hasMirrors():
		return columns.Sequence // a change that is sent again must be the same, so it cannot carry an id
	case table == badTable:
		return "payload"
	}
	return "data"
}

// idIn reads a value of idColumn.
func (l *ledger) idIn(text []byte) (id lineID, found bool) {
	if e := l.bySequence[string(text)]; e != nil {
		return lineID{e.shard, e.index, 0}, true
	}
	return findID(text)
}

// commits is the ledger's view of the tables. It comes from their files, and owes nothing to the
// positions that the sink keeps. The ledger's lock guards it.
type commits struct {
	// rows counts each user record in the current snapshot, by table.
	rows map[string]map[lineID]int
	// Files never change, so each manifest and data file is read once.
	manifests map[string][]string
	files     map[string][]lineID
}

func newCommits() commits {
	return commits{rows: map[string]map[lineID]int{}, manifests: map[string][]string{}, files: map[string][]lineID{}}
}

func (c commits) copies(id lineID) (all int) {
	for _, rows := range c.rows {
		all += rows[id]
	}
	return all
}

func (c commits) goodCopies(id lineID) int { return c.copies(id) - c.rows[badTable][id] }

// isDoubled allows a record a row in each of two tables only if the run has two rules.
func (l *ledger) isDoubled(tables []string) bool {
	if l.ChangesRule && len(tables) == 2 {
		return tables[0] == tables[1] || slices.Contains(tables, badTable)
	}
	return len(tables) > 1
}

// tablesOf names a table for each row that a record has.
func (c commits) tablesOf(id lineID) (tables []string) {
	for table, rows := range c.rows {
		tables = append(tables, slices.Repeat([]string{table}, rows[id])...)
	}
	return tables
}

// committed judges a table as an update to the catalog has left it.
func (l *ledger) committed(process, table string, metadataLocation func() string) {
	if strings.HasPrefix(table, mirrorNamespace+".") {
		l.judgeDeletes(table, metadataLocation)
	}
	if l.idColumn(table) == "" {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	before, after := l.commits.rows[table], map[lineID]int{}
	for _, id := range l.readTable(metadataLocation(), l.idColumn(table)) {
		after[id]++
	}
	l.commits.rows[table] = after
	if len(after) > len(before) {
		l.progress++
	}
	l.log.Sugar().Infof("%s committed to the %s table, which has %d rows", process, table, len(after))

	for id := range before {
		if after[id] == 0 && !l.mayLeave(process, id) {
			l.broken(rowsOnce, id.shard, "%s leaves the %s table in a commit of %s", id, table, process)
		}
	}
	for id := range after {
		if tables := l.commits.tablesOf(id); l.isDoubled(l.withoutExcused(id, tables)) {
			l.broken(rowsOnce, id.shard, "%s has rows in %v after a commit of %s to the %s table", id, tables, process, table)
		}
		if table != badTable && !l.belongsIn(table, id) {
			l.broken(routedByValue, id.shard, "%s is committed to the %s table by %s", id, table, process)
		}
		if l.shards[id.shard].entries[id.index].arrival.Before(l.earliest) && !l.isRewound(id) {
			l.broken(nothingExtra, id.shard, "%s is committed by %s", id, process)
		}
	}
}

// uncommitted reports whether a record that must be loaded has a part that no table holds.
func (l *ledger) uncommitted(e *entry) bool {
	for part := range e.copies {
		id := lineID{e.shard, e.index, part}
		if l.Tables && !e.arrival.Before(l.due) && l.commits.copies(id) == 0 && !l.lost[id] && !l.isOnlyInBadPath(id) {
			return true
		}
	}
	return false
}

// auditRows accounts for every record, given the table of each of its rows.
func (l *ledger) auditRows(copies map[lineID][]string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for name, shard := range l.shards {
		for _, e := range shard.entries {
			for part := range e.copies {
				id := lineID{name, e.index, part}
				if l.isDoubled(l.withoutExcused(id, copies[id])) || len(copies[id]) == 0 && l.owedToTables(e) && !l.isOnlyInBadPath(id) {
					l.broken(rowsOnce, name, "%s has rows in %v at the end", id, copies[id])
				}
				delete(copies, id)
			}
		}
	}
	for id := range copies {
		l.broken(nothingExtra, id.shard, "%s is in a table", id)
	}
}

func (l *ledger) tableFile(location string) *bytes.Reader {
	return bytes.NewReader(l.objects[strings.TrimPrefix(location, "s3://"+bucketName+"/")])
}

func (l *ledger) readTable(metadataLocation, column string) (ids []lineID) {
	for _, manifest := range l.currentManifests(metadataLocation) {
		for _, path := range l.readManifest(manifest) {
			ids = append(ids, l.readDataFile(path, column)...)
		}
	}
	return ids
}

func (l *ledger) currentManifests(metadataLocation string) []iceberg.ManifestFile {
	var metadata struct {
		Current   int64 `json:"current-snapshot-id"`
		Snapshots []struct {
			ID   int64  `json:"snapshot-id"`
			List string `json:"manifest-list"`
		}
	}
	if err := json.NewDecoder(l.tableFile(metadataLocation)).Decode(&metadata); err != nil {
		panic(err)
	}
	for _, snapshot := range metadata.Snapshots {
		if snapshot.ID == metadata.Current {
			return must(iceberg.ReadManifestList(l.tableFile(snapshot.List)))
		}
	}
	return nil
}

func (l *ledger) readManifest(manifest iceberg.ManifestFile) []string {
	paths, known := l.commits.manifests[manifest.FilePath()]
	if !known {
		for _, entry := range must(iceberg.ReadManifest(manifest, l.tableFile(manifest.FilePath()), true)) {
			paths = append(paths, entry.DataFile().FilePath())
		}
		l.commits.manifests[manifest.FilePath()] = paths
	}
	return paths
}

func (l *ledger) readDataFile(path, column string) []lineID {
	ids, known := l.commits.files[path]
	if known {
		return ids
	}
	reader := must(file.NewParquetReader(l.tableFile(path)))
	defer reader.Close()
	causes := readTexts(reader, columns.FailureType)
	for i, text := range readTexts(reader, column) {
		switch id, found := l.idIn(text); {
		case !found:
			l.broken(nothingExtra, "", "nobody put the row %q of %s", text, path)
		case causes == nil || !badrow.Cause(causes[i]).FromMirror():
			ids = append(ids, id)
		}
	}
	l.commits.files[path] = ids
	return ids
}

// readTexts gives nil if the file has no such column.
func readTexts(reader *file.Reader, column string) (all []parquet.ByteArray) {
	index := reader.MetaData().Schema.ColumnIndexByName(column)
	for i := 0; index >= 0 && i < reader.NumRowGroups(); i++ {
		group := reader.RowGroup(i)
		values := make([]parquet.ByteArray, group.NumRows())
		texts := must(group.Column(index)).(*file.ByteArrayColumnChunkReader)
		if _, _, err := texts.ReadBatch(group.NumRows(), values, make([]int16, len(values)), nil); err != nil {
			panic(err)
		}
		all = append(all, values...)
	}
	return all
}
