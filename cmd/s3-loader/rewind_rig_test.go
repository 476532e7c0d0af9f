package main

import (
	"context"
	"fmt"
	"io"
	"regexp"
	"strings"
	"time"

	icetable "github.com/apache/iceberg-go/table"
	"go.uber.org/zap"

	"s3-loader/internal/progress"
	"s3-loader/loader"
	"s3-loader/sink/iceberg/ledger"
)

const (
	badStream = "output.bad.streamName = bad\n"
	// unfitRecord is one that the archive takes and a table rejects.
	unfitRecord = `{"schema":"iglu:com.example/click/jsonschema/1-0-0","data":"only the table rejects ` + "\xff" + `"}`
)

// rewindOutput runs the command, and gives what it printed and then its error or "exit 0". flags are as the user types them.
func (f *fleet) rewindOutput(ctx context.Context, settings string, to time.Time, flags string) string {
	var out strings.Builder
	job := &rewindJob{to: to, dryRun: flags == "--dry-run", out: &out, display: &progress.Display{Out: io.Discard}}
	if choice, given := strings.CutPrefix(flags, "--bad-rows="); given {
		job.badRows = loader.BadRowChoice(choice)
	}
	job.Wiring = newWiring(f.operatorsConfig(settings), zap.NewNop())
	job.Cloud = f.cloudFor("rewind")
	ctx, cancel := context.WithTimeout(ctx, time.Hour)
	defer cancel()
	if err := job.run(ctx); err != nil {
		return fmt.Sprint(&out, "exit 1: ", err)
	}
	return out.String() + "exit 0"
}

// rewind demands that the command's output match each pattern.
func (f *fleet) rewind(settings string, to time.Time, flags string, patterns ...string) {
	f.t.Helper()
	output := f.rewindOutput(f.t.Context(), settings, to, flags)
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(output) {
			f.t.Errorf("nothing matches %s in:\n%s", pattern, output)
		}
	}
}

func (f *fleet) alter(name string, change func(*icetable.Transaction) error) {
	f.t.Helper()
	tx := f.tableNamed(name).NewTransaction()
	err := change(tx)
	if err == nil {
		_, err = tx.Commit(f.t.Context())
	}
	if err != nil {
		f.t.Fatal(err)
	}
}

// rollBackLater returns a function that rolls the table back to its present snapshot.
func (f *fleet) rollBackLater(name string) func() {
	snapshot := f.tableNamed(name).CurrentSnapshot().SnapshotID
	return func() { f.rollBack(name, snapshot) }
}

func (f *fleet) rollBack(name string, snapshot int64) {
	f.alter(name, func(tx *icetable.Transaction) error { return tx.RollbackToSnapshot(snapshot) })
}

func (f *fleet) wantRowCount(name string, want int) {
	f.t.Helper()
	if rows := f.tableNamed(name).CurrentSnapshot().Summary.Properties.GetInt("total-records", 0); rows != want {
		f.t.Errorf("%s has %d rows, want %d", name, rows, want)
	}
}

// wantBadRowCopies counts the rows in the bad path and the bad stream.
func (f *fleet) wantBadRowCopies(want int) {
	f.t.Helper()
	if path, stream := len(f.linesUnder("bad/")), len(f.bad.Records()); path != want || stream != want {
		f.t.Errorf("the bad path has %d rows and the bad stream %d, want %d", path, stream, want)
	}
}

// wantNoHole demands that the table's positions have one range for each shard.
func (f *fleet) wantNoHole(name string) {
	f.t.Helper()
	account := ledger.Read(f.tableNamed(name).Properties())
	for _, key := range account.Keys() {
		if ranges := account.Loaded(key); len(ranges) != 1 {
			f.t.Errorf("%s has the ranges %v of %s", name, ranges, key.Shard())
		}
	}
}
