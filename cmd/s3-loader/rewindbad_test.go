package main

import (
	"strings"
	"testing"
	"time"
)

func TestARewindBeforeTheFirstStartLeavesTheBadRowsToTheWorkers(t *testing.T) {
	inFleet(t, func(f *fleet) {
		const settings = withBoth + badStream
		began := time.Now()
		f.in.Put("k", []byte("not JSON"))
		f.feed(5)
		// The rewind's own advice, since the table is new.
		f.rewind(settings, began, "--bad-rows=write", "exit 0")
		f.run(settings, 5)
		f.wantInTable(0)
		f.wantBadRowCopies(1)
	})
}

func TestARoutedRewindThatIsRunAgainWritesNoBadRowAgain(t *testing.T) {
	for _, workers := range []string{"have no table", "have had the rule since"} {
		t.Run(workers, func(t *testing.T) {
			inFleet(t, func(f *fleet) {
				const archiving = jsonRecords + goodPath + badStream
				const settings = archiving + `output.good.table = "lake.{.type}"` + "\n"
				began := time.Now()
				want := f.sendTypes(nil, "a")
				f.send(`"no type":1`)
				f.send("\"type\":\"a\",\"text\":\"\xff\"")
				f.run(archiving, 0)
				time.Sleep(2 * time.Minute)
				if workers != "have no table" {
					w := f.start("a", settings)
					time.Sleep(10 * time.Second)
					f.sendTypes(want, "b")
					f.stop(w)
				}
				for range 2 {
					f.rewind(settings, began, "--bad-rows=write", "exit 0")
					f.wantBadRowCopies(2)
				}
				f.wantRouted(want)
			})
		})
	}
}

func TestARecordThatOnlyTheRewindsSettingsRejectGetsABadRow(t *testing.T) {
	inFleet(t, func(f *fleet) {
		const before = twoFolders + plainTable
		const after = before + "decompression.maxBytesSinglePayload = 100\n"
		began := time.Now()
		f.in.Put("k", gzipOfLines(`{"n":0,"type":"a"}`, `{"n":1,"type":"a","long":"`+strings.Repeat("x", 200)+`"}`))
		f.run(before, 0)
		f.DeleteGlueTable("lake.events")
		output := f.rewindOutput(f.t.Context(), after, began, "--bad-rows=write")
		rows := f.table().CurrentSnapshot().Summary.Properties.GetInt("total-records", 0)
		if badRows := len(f.linesUnder("bad/")); rows+badRows != 2 {
			t.Errorf("2 records gave %d rows and %d bad rows, after\n%s", rows, badRows, output)
		}
	})
}

func TestARejectedRecordIsLoadedOnceByARewindAndAReplay(t *testing.T) {
	for _, c := range []struct{ table, names string }{{plainTable, "lake.events"}, {typeTables, "lake.a lake.b"}} {
		for _, isRebuilt := range []bool{false, true} {
			for _, steps := range orders([]string{"rewind", badTable}) {
				inFleet(t, func(f *fleet) {
					began := time.Now()
					settings := twoFolders + failuresTable + c.table
					f.sendMixed()
					f.run(settings+f.requiring(`"a","b"`), 0)
					if isRebuilt {
						for name := range strings.FieldsSeq(c.names) {
							f.DeleteGlueTable(name)
						}
					}
					settings += f.requiring("")
					for _, step := range steps {
						if step == "rewind" {
							f.rewind(settings, began, "", "exit 0")
						} else {
							f.load(settings, step, "exit 0")
						}
					}
					f.wantNumbered(c.names)
				})
			}
		}
	}
}
