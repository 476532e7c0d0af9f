package sim_test

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"

	"s3-loader/internal/badrow"
	"s3-loader/internal/columns"
	"s3-loader/sink/iceberg/catalog"
	"s3-loader/sink/iceberg/maintain"
	"s3-loader/test/tablerows"
)

const (
	// lakeFolder is the warehouse, beside the objects in their bucket.
	lakeFolder = "lake/"
	namespace  = "sim"
	goodTable  = "good"
	badTable   = "bad"
)

func openCatalog(cloud aws.Config) *catalog.Catalog {
	return must(catalog.New(catalog.Options{
		Type: catalog.Glue, Warehouse: "s3://" + bucketName + "/" + lakeFolder, AWS: cloud, Storage: catalog.Storage{PathStyle: true},
	}))
}

// statusPage is the part of /status that the checks read.
type statusPage struct {
	Tables  []struct{ Maintenance maintain.Report }
	Mirrors []mirrorStatus
}

type mirrorStatus struct {
	Source, Table, Stuck      string
	Led                       bool
	LagSeconds                float64
	Inserts, Updates, Deletes int
}

func (p *process) status() (page statusPage) {
	reply := httptest.NewRecorder()
	p.monitor.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/status", nil))
	must(0, json.Unmarshal(reply.Body.Bytes(), &page))
	return page
}

// auditTables reads the tables as a user would, so a file that was wrongly deleted shows too.
func (w *world) auditTables(counts map[string]int) {
	w.cloud.Intercept(nil)
	ctx, glue := context.Background(), openCatalog(w.cloud.Config("audit"))
	copies := map[lineID][]string{}
	for _, fullName := range w.cloud.GlueTables() {
		name := strings.TrimPrefix(fullName, namespace+".")
		column, kind := w.idColumn(name), goodTable
		if name == badTable {
			kind = badTable
		}
		if column == "" {
			continue
		}
		counts[kind+" tables"]++
		for row, err := range tablerows.Read(ctx, must(glue.LoadTable(ctx, []string{namespace, name}))) {
			if err != nil {
				w.ledger.report(rowsOnce, "", "the %s table cannot be read: %v", name, err)
				break
			}
			if cause, _ := row[columns.FailureType].(string); badrow.Cause(cause).FromMirror() {
				continue
			}
			text, isBinary := row[column].([]byte)
			if !isBinary {
				text = []byte(row[column].(string))
			}
			id, _ := w.ledger.idIn(text)
			copies[id] = append(copies[id], name)
			counts["rows in the "+kind+" table"]++
			if w.Routed && kind == goodTable {
				w.ledger.judgeValues(id, row)
			}
		}
	}
	w.ledger.auditRows(copies)
	if w.hasMirrors() {
		w.auditMirrors(glue, counts)
	}

	for _, p := range w.processes {
		for _, table := range p.tables() {
			stats := table.Sink.Stats()
			counts["table commits"] += int(stats.Commits)
			counts["table conflicts"] += int(stats.Conflicts)
			counts["table rows skipped"] += int(stats.SkippedRows)
			if stats.Rollbacks > 0 && w.ledger.tallies["rollbacks"] == 0 {
				w.ledger.report(noFalseRollback, "", "%s saw one", p.id)
			}
		}
		for _, table := range p.status().Tables {
			report := table.Maintenance
			counts["table files compacted"] += report.FilesCompacted
			counts["table files deleted"] += report.FilesDeleted
			counts["table snapshots expired"] += report.SnapshotsExpired
		}
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
