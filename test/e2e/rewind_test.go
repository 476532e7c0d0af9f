//go:build e2e

package e2e_test

import (
	"fmt"
	"slices"
	"testing"
)

func TestARewindBesideRunningWorkersGivesARolledBackTableEachRowOnce(t *testing.T) {
	t.Parallel()
	bad := newSite(t, 1)
	l := newLake(t, glue, 2, unpartitioned, bad.asBadStream())
	workers := []*process{l.start("a"), l.start("b")}
	l.loadThreeWavesAndUndoTwo()
	l.loadWave()
	archive := l.keys(goodPrefix)
	badRows, _ := bad.streamRecords()

	rewind := func(want string, flags ...string) {
		t.Helper()
		command := append([]string{"rewind", "--config", l.config("operator"), "--to", "10 minutes ago"}, flags...)
		if p := launch(t, "rewind", l.command(binary, command...)); p.wait() != 0 || !hasAll(p.output(), want) {
			t.Fatalf("want %q, and got:\n%s%s", want, p.output(), p.log())
		}
	}
	rewind(" load ", "--dry-run")
	rewind(fmt.Sprintf("%s gained %d rows", l.qualified(goodTable), 2*goodPerWave))
	rewind(l.qualified(goodTable) + " gained 0 rows")
	stop(workers...)

	l.requireRows()
	if after := l.keys(goodPrefix); !slices.Equal(after, archive) {
		t.Errorf("the archive went from %q to %q", archive, after)
	}
	if after, _ := bad.streamRecords(); len(after) != len(badRows) || len(after) < len(l.bad) {
		t.Errorf("the bad stream went from %d rows to %d, for %d bad records", len(badRows), len(after), len(l.bad))
	}
}
