//go:build e2e

package e2e_test

import (
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
)

func TestABackfillOfTheArchiveKilledHalfwayGivesTheRowsOfTheStream(t *testing.T) {
	t.Parallel()
	l := newLake(t, glue, 1, unpartitioned)
	rowsOf := func(table string) []row {
		var read scan
		l.engine("scan", table, arguments{"where": []condition{}}, &read)
		return read.Rows
	}
	var parcels []parcel
	for _, event := range l.events(20) {
		parcels = append(parcels, sound(event))
	}
	l.send(parcels...)
	loader := l.start("worker", longLease)
	l.loadWave()
	l.loadWave()
	stop(loader)
	archive := l.keys(goodPrefix)

	// The stream's own settings, but for the tables, with batches that end inside a file.
	const copied, copiedRejects = "copied", "copied_rejects"
	config := l.config("backfill", "input = null", "batching.maxBytes = 8KiB",
		fmt.Sprintf("output { good.table = %q, bad.table = %q }", l.qualified(copied), l.qualified(copiedRejects)))
	load := func() *process {
		return launch(t, "load", l.command(binary, "load", "--config", config, "s3://"+l.name+"/"+goodPrefix))
	}
	// The first commit reserves the ranges, and has no rows.
	var commits atomic.Int64
	await := l.toCatalog.hold(t, func(r *http.Request, body []byte) bool { return committedTo(r, body) == copied && commits.Add(1) == 3 })
	killed := load()
	// The second batch is listed in the companion by now, and its commit never arrives.
	commit := await()
	killed.kill()
	close(commit.reply)
	half := rowsOf(copied)
	if len(half) == 0 || len(half) >= len(l.good) {
		t.Fatalf("the kill left %d rows of %d", len(half), len(l.good))
	}

	for _, gained := range []int{len(l.good) - len(half), 0} {
		if p := load(); p.wait() != 0 || !hasAll(p.output(), fmt.Sprintf("%s gained %d rows", l.qualified(copied), gained), " 0 failed") {
			t.Fatalf("want %d more rows, and got:\n%s", gained, p.output())
		}
	}
	l.requireGood(rowsOf(goodTable), l.good)
	l.requireGood(rowsOf(copied), l.good)
	// Two of each wave's bad rows are in the archive too.
	if rejects := rowsOf(copiedRejects); len(rejects) != 4 {
		t.Errorf("%d bad rows, want 4", len(rejects))
	}
	if listed := rowsOf(copied + "_backfill"); len(listed) < len(archive) {
		t.Errorf("the companion has %d rows for %d objects", len(listed), len(archive))
	}
	if after := l.keys(goodPrefix); !slices.Equal(after, archive) {
		t.Errorf("the archive went from %q to %q", archive, after)
	}
}
