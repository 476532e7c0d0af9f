package main

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"s3-loader/test/fakeaws"
)

// script is what an operator does, in words. The first three say:
//
//   - the table: plain, or a rule that sends the types a and b to tables of their own;
//   - what rejects records: a schema, a registry, onlyTables, or a limit on size;
//   - which records are rejected at first: some, all, or all of type b.
//
// The others are steps. A step that ends in ! stores its bad rows, and then cannot commit its good ones.
type script []string

// player carries out a script.
type player struct {
	*fleet
	rejecter, rejected string
	// table is the setting, and tables are the names that it gives.
	table  string
	tables []string
	// mends counts up to wellMended, at which the settings take every record.
	mends    int
	registry *atomic.Value
	began    time.Time
	file     string
	// before has the snapshot of each table before the last step that changed any.
	before map[string]int64
	// isOffered says that the tables have a row, or a bad row, for every record.
	isOffered bool
	// hasRewound says that the bad path may lack rows, since a rewind gives them only to the bad table.
	hasRewound bool
	steps      int
	log        strings.Builder
}

const wellMended = 2

// play fails if a step doubles a record, or if a replay says that all is well while one is missing.
// In the end it mends the settings, and loads and replays everything. No record may then be missing, unless a command has asked,
// and none at all once that is answered with --overlap=load. It reports whether there was such a question.
func (s script) play(t *testing.T) (asked bool) {
	inFleet(t, func(f *fleet) {
		p := &player{fleet: f, rejecter: s[1], rejected: s[2], began: time.Now(), registry: f.withRegistry()}
		p.table, p.tables = plainTable, []string{"lake.events"}
		if s[0] == "rule" {
			p.table, p.tables = typeTables, []string{"lake.a", "lake.b"}
		}
		for _, step := range s[3:] {
			p.do(step)
		}

		p.mends = wellMended
		lastSteps := []string{"badPath", "archive", "badTable"}
		if p.file != "" {
			lastSteps = []string{"badPath", "fileToTable", "archive", "badTable"}
		}
		for _, step := range lastSteps {
			asked = !p.do(step) || asked
		}
		if !slices.Contains(p.copies(), 0) {
			asked = false
			return
		}
		p.demand(asked, "a record is missing, and no command asked")
		for _, step := range lastSteps {
			fmt.Fprintf(&p.log, "--- %s --overlap=load\n%s\n", step, p.run(step, " --overlap=load"))
		}
		p.demand(!slices.Contains(p.copies(), 0), "a record is missing even after --overlap=load")
	})
	return asked
}

func (p *player) demand(holds bool, problem string) {
	p.t.Helper()
	if !holds {
		p.t.Fatalf("%s; the copies of each are %v\n%s", problem, p.copies(), &p.log)
	}
}

// do reports whether the step exited 0.
func (p *player) do(step string) (succeeded bool) {
	p.t.Helper()
	step, fails := strings.CutSuffix(step, "!")
	if fails {
		p.denyGoodRows()
	}
	before := p.snapshots()
	output := p.run(step, "")
	p.Intercept(nil)
	if step != "rollBack" && !maps.Equal(before, p.snapshots()) {
		p.before = before
	}
	copies := p.copies()
	fmt.Fprintf(&p.log, "--- %s, giving the copies %v\n%s\n", step, copies, output)

	succeeded = strings.HasSuffix(output, "exit 0")
	hasReadAll := succeeded || strings.Contains(output, "every record was rejected")
	switch step {
	case "stream":
		p.isOffered = hasReadAll && (p.isOffered || p.steps == 0)
	case "file", "fileToTable", "newApp":
		p.isOffered = hasReadAll || p.isOffered
	case "archive":
		hasEveryRecord := output != noObjects && p.rejecter != "limit"
		p.isOffered = hasReadAll && hasEveryRecord || p.isOffered
	case "streamToObjects", "drop", "dropLast", "rollBack":
		p.isOffered = false
	case "rewind":
		p.hasRewound = true
	case "badPath", "badTable":
		isSettled := succeeded && p.isOffered && p.mends == wellMended && (step == "badTable" || !p.hasRewound)
		p.demand(!isSettled || !slices.Contains(copies, 0), "the replay succeeded, and a record is missing")
	}
	p.steps++
	p.demand(len(copies) == 0 || slices.Max(copies) <= 1, "a record is doubled")
	return succeeded
}

// run gives what a step printed, and then its error or "exit 0". flags are for a load.
func (p *player) run(step, flags string) string {
	settings := failuresTable + p.table + p.rejections()
	load := func(settings, arguments string) string { return p.loadOutput(p.t.Context(), settings, arguments+flags) }
	switch step {
	case "stream":
		p.sendRecords()
		return p.runWorker(twoFolders + settings)
	case "streamToObjects":
		p.sendRecords()
		return p.runWorker(twoFolders + failuresTable)
	case "newApp":
		return p.runWorker(jsonRecords + settings + fmt.Sprintf("input.appName = app%d\n", p.steps))
	case "rewind":
		return p.rewindOutput(p.t.Context(), twoFolders+settings, p.began, "")
	case "file":
		return load(twoFolders+settings, p.recordsFile())
	case "fileToObjects":
		return load(twoFolders, p.recordsFile())
	case "fileToTable":
		return load(jsonRecords+settings, p.recordsFile())
	case "archive":
		return allowingNoObjects(load(twoFolders+settings, archive))
	case "folder":
		return allowingNoObjects(load(twoFolders+settings, archive+"/a"))
	case "badPath":
		return allowingNoObjects(load(twoFolders+settings, badObjects))
	case "badTable":
		return load(twoFolders+settings, badTable)
	}
	p.change(step)
	return "exit 0"
}

const noObjects = "there are no such objects; exit 0"

// allowingNoObjects takes a path with no objects for one that has been loaded.
func allowingNoObjects(output string) string {
	if strings.Contains(output, "no object or folder has that name") {
		return noObjects
	}
	return output
}

// change is for the steps that run no command of the loader's.
func (p *player) change(step string) {
	switch step {
	case "mend":
		p.mends = min(p.mends+1, wellMended)
	case "newRule":
		p.table = `output.good.table = "lake.{.kind}"` + "\n" + typeRetired
	case "drop", "dropLast":
		for name := range p.snapshots() {
			if step == "drop" || name == p.tables[len(p.tables)-1] {
				p.DeleteGlueTable(name)
			}
		}
	case "rollBack":
		for name, now := range p.snapshots() {
			if earlier := p.before[name]; earlier != now && p.tableNamed(name).SnapshotByID(earlier) != nil {
				p.rollBack(name, earlier)
			}
		}
		p.before = nil
	default:
		p.t.Fatalf("no step is called %s", step)
	}
}

func (p *player) runWorker(settings string) string {
	w := p.start("a", settings)
	time.Sleep(20 * time.Second)
	if err := w.stop(); err != nil {
		return "exit 1: " + err.Error()
	}
	return "exit 0"
}

func (p *player) denyGoodRows() {
	var hasBadRows atomic.Bool
	p.Intercept(func(_ context.Context, call *fakeaws.Call) error {
		switch {
		case call.Action != "UpdateTable":
		case call.Resource == "lake.failures":
			hasBadRows.Store(true)
		case call.Resource == p.tables[len(p.tables)-1] && hasBadRows.Load():
			return fakeaws.Fail(http.StatusBadRequest, "AccessDeniedException")
		}
		return nil
	})
}

// rejections are the settings that reject the records which need more mends than there have been.
func (p *player) rejections() string {
	required := []string{`"a","b"`, `"a"`, ""}
	switch p.rejecter {
	case "registry":
		p.registry.Store(schemaRequiring(required[p.mends]))
		return fromRegistry
	case "onlyTables":
		return p.requiring(required[max(p.mends, 1)]) + []string{onlyA, "", ""}[p.mends]
	case "limit":
		return p.requiring("") + fmt.Sprintf("decompression.maxBytesSinglePayload = %d\n", 2000*(p.mends+1))
	}
	return p.requiring(required[p.mends])
}

// newRecords has, of each type, a record for each number of mends that one can need.
func (p *player) newRecords() (records []string) {
	for _, kind := range []string{"a", "b"} {
		for mends, members := range []string{`,"a":1,"b":1`, `,"a":1`, ""} {
			if mends == 0 && (p.rejected == "all" || p.rejected == kind) {
				continue
			}
			if p.rejecter == "limit" {
				members += `,"pad":"` + strings.Repeat("x", 2000*mends) + `"`
			}
			records = append(records, fmt.Sprintf(`{"n":%d,"type":%q,"kind":%[2]q%s}`, len(p.sent)+len(records), kind, members))
		}
	}
	return records
}

// sendRecords compresses each, since only that is subject to the limit.
func (p *player) sendRecords() {
	for _, record := range p.newRecords() {
		p.sent = append(p.sent, record)
		p.in.Put(fmt.Sprint(len(p.sent)), gzipOfLines(record))
	}
}

func (p *player) recordsFile() string {
	if p.file == "" {
		p.file = p.writeRecords(p.newRecords()...)
	}
	return p.file
}

// snapshots has the current one of each table that exists, or 0 if it has none.
func (p *player) snapshots() map[string]int64 {
	ids := map[string]int64{}
	for _, name := range p.tables {
		if tbl, err := p.findTable(name); err == nil {
			ids[name] = 0
			if current := tbl.CurrentSnapshot(); current != nil {
				ids[name] = current.SnapshotID
			}
		}
	}
	return ids
}

// copies counts the rows of each record.
func (p *player) copies() []int {
	counts := make([]int, len(p.sent))
	for name := range p.snapshots() {
		for _, number := range p.numbersIn(name) {
			counts[number]++
		}
	}
	return counts
}
