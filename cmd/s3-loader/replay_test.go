package main

import (
	"context"
	"strings"
	"testing"
	"time"

	"s3-loader/test/fakeaws"
)

const (
	badObjects = "--replay s3://bucket/bad"
	badTable   = "--replay"
)

// sendMixed sends, of each type, a record that has the members a and b, one with only a, and one with neither. It returns those last.
func (f *fleet) sendMixed() (withoutBoth []int) {
	for _, kind := range []string{`"type":"a"`, `"type":"b"`} {
		f.send(kind + `,"a":1,"b":1`)
		f.send(kind + `,"a":1`)
		withoutBoth = append(withoutBoth, f.send(kind))
	}
	return withoutBoth
}

// orders gives every order of the steps.
func orders(steps []string) (all [][]string) {
	if len(steps) <= 1 {
		return [][]string{steps}
	}
	for i, first := range steps {
		others := append(append([]string{}, steps[:i]...), steps[i+1:]...)
		for _, rest := range orders(others) {
			all = append(all, append([]string{first}, rest...))
		}
	}
	return all
}

func TestARejectedRecordIsLoadedOnceFromAnySourcesInAnyOrder(t *testing.T) {
	const again = "the stream"
	for _, c := range []struct{ table, names string }{{plainTable, "lake.events"}, {typeTables, "lake.a lake.b"}} {
		for _, isRebuilt := range []bool{false, true} {
			for _, steps := range orders([]string{badObjects, archive, again}) {
				t.Run(strings.Join(steps, ", then "), func(t *testing.T) {
					inFleet(t, func(f *fleet) {
						settings := twoFolders + failuresTable + c.table
						f.sendMixed()
						f.run(settings+f.requiring(`"a","b"`), 0)
						if isRebuilt {
							for name := range strings.FieldsSeq(c.names) {
								f.DeleteGlueTable(name)
							}
						}
						mended := f.requiring("")
						for _, step := range append(steps, badTable) {
							if step == again {
								f.stop(f.start("again", jsonRecords+failuresTable+c.table+mended+secondApp))
							} else {
								f.load(settings+mended, step, "exit 0")
							}
						}
						f.wantNumbered(c.names)
					})
				})
			}
		}
	}
}

func TestARecordThatALoadOfTheArchiveRejectsAgainIsReplayedOnce(t *testing.T) {
	inFleet(t, func(f *fleet) {
		settings := twoFolders + failuresTable + plainTable
		withoutBoth := f.sendMixed()
		f.run(settings+f.requiring(`"a","b"`), 0)
		f.DeleteGlueTable("lake.events")
		f.load(settings+f.requiring(`"a"`), archive, "4 loaded, 0 already loaded, 2 rejected")
		f.wantNumbered("lake.events", withoutBoth...)
		for _, source := range []string{badObjects, badTable} {
			f.load(settings+f.requiring(""), source, "exit 0")
			f.wantNumbered("lake.events")
		}

		// A third table takes them all from the archive, and then none of their bad rows.
		f.DeleteGlueTable("lake.events")
		f.load(settings+f.requiring(""), archive, "6 loaded")
		f.load(settings+f.requiring(""), badTable, "0 replayed", "exit 0")
		f.wantNumbered("lake.events")
	})
}

func TestAReplayWaitsForALoadThatIsUnfinished(t *testing.T) {
	inFleet(t, func(f *fleet) {
		settings := twoFolders + failuresTable + plainTable
		f.sendMixed()
		f.run(settings+f.requiring(`"a"`), 0)
		f.DeleteGlueTable("lake.events")
		settings += f.requiring("")
		f.load(settings, archive+"/a", "3 loaded")
		f.load(settings, badTable, "load_unfinished", "exit 1")
		f.load(settings, archive, "exit 0")
		f.load(settings, badTable, "0 replayed, 2 already replayed", "exit 0")
		f.wantNumbered("lake.events")
	})
}

func TestAReplayedPayloadOfManyRecordsIsNotLoadedAgain(t *testing.T) {
	for _, limit := range []string{"maxBytesSinglePayload = 100", "maxBytesPerRecord = 400"} {
		inFleet(t, func(f *fleet) {
			settings := twoFolders + failuresTable + plainTable
			f.sent = []string{`{"n":0,"type":"a"}`, `{"n":1,"type":"a","long":"` + strings.Repeat("x", 200) + `"}`, `{"n":2,"type":"a"}`}
			f.in.Put("k", gzipOfLines(f.sent...))
			f.run(twoFolders+failuresTable+"decompression."+limit, 0)
			f.load(settings, badTable, "1 replayed", "exit 0")
			f.rewind(settings, time.Now().Add(-time.Minute), "", "exit 0")
			f.load(settings, archive, "exit 0")
			f.wantEachOnce()

			// The replay has added the rest to the archive, which a new table gets from there alone.
			f.DeleteGlueTable("lake.events")
			f.load(settings, archive, "exit 0")
			f.load(settings, badObjects, "0 replayed", "exit 0")
			f.wantEachOnce()
		})
	}
}

func TestARecordThatIsJudgedAgainAfterACrashIsNotDoubledByItsBadRow(t *testing.T) {
	for _, table := range []struct{ setting, names string }{{plainTable, "lake.events"}, {typeTables, "lake.a lake.b"}} {
		for _, c := range []struct{ lost, first, second string }{{"UpdateTable", `"a"`, ""}, {"UpdateItem", "", `"a","b"`}} {
			inFleet(t, func(f *fleet) {
				settings := jsonRecords + failuresTable + table.setting
				f.sendMixed()
				f.run(settings+f.requiring(`"a"`), 0)

				// The worker stores its bad rows, and then gets no further, or no further than its commit.
				w := f.start("a", settings+f.requiring(c.first))
				time.Sleep(time.Minute)
				f.Intercept(func(_ context.Context, call *fakeaws.Call) error {
					if call.Action == c.lost && call.Resource != "lake.failures" {
						return fakeaws.ErrDropped
					}
					return nil
				})
				f.sendMixed()
				time.Sleep(8 * time.Second)
				_ = w.stop()
				f.Intercept(nil)

				w = f.start("b", settings+f.requiring(c.second))
				time.Sleep(time.Minute)
				f.stop(w)
				f.load(settings+f.requiring(""), badObjects, "exit 0")
				f.wantNumbered(table.names)
			})
		}
	}
}

func TestAfterARollbackAReplayAsksUnlessTheTableHasTakenEveryRecord(t *testing.T) {
	for _, isWhollyMended := range []bool{true, false} {
		inFleet(t, func(f *fleet) {
			settings := twoFolders + failuresTable + plainTable
			began := time.Now()
			f.send(`"type":"a","a":1,"b":1`)
			f.run(settings+f.requiring(`"a","b"`), 0)
			rollBack := f.rollBackLater("lake.events")
			withoutBoth := f.sendMixed()
			for range 8 {
				withoutBoth = append(withoutBoth, f.sendMixed()...)
			}
			f.run(settings+f.requiring(`"a","b"`), 0)
			rollBack()

			if isWhollyMended {
				f.rewind(settings+f.requiring(""), began, "", "exit 0")
				f.load(settings+f.requiring(""), badTable, "0 replayed, 36 already replayed", "exit 0")
				f.wantNumbered("lake.events")
				return
			}
			f.rewind(settings+f.requiring(`"a"`), began, "", "exit 0")
			f.load(settings+f.requiring(`"a"`), badTable, "may_be_loaded 18", "exit 1")
			f.load(settings+f.requiring(`"a"`), badTable+" --overlap=skip", "18 already replayed, 18 still failing")
			f.wantNumbered("lake.events", withoutBoth...)
		})
	}
}

func TestARecordWhoseTableIsRefusedByALoadAndByTheStreamIsReplayedOnce(t *testing.T) {
	inFleet(t, func(f *fleet) {
		const onlyOne = `output.good.onlyTables = ["lake.a"]` + "\n"
		want := f.runTypes(twoFolders, nil, 3)
		f.load(twoFolders+failuresTable+typeTables+onlyOne, archive, "table_refused 3", "exit 0")
		f.stop(f.start("again", jsonRecords+failuresTable+typeTables+onlyOne+secondApp))
		f.load(twoFolders+failuresTable+typeTables, badTable, "3 replayed, 3 already replayed", "exit 0")
		f.wantRouted(want)

		// The new table has those records by their bad rows, which do not say where in the stream they were.
		f.rewind(twoFolders+failuresTable+typeTables, time.Now().Add(-2*time.Minute), "", "has not finished")
		f.load(twoFolders+failuresTable+typeTables, archive, "exit 0")
		f.stop(f.start("third", jsonRecords+failuresTable+typeTables+"input.appName = third"))
		f.wantRouted(want)
	})
}

func TestAReplayAsksAboutARecordThatOtherSettingsHaveJudgedAfterACrash(t *testing.T) {
	for second, want := range map[string]string{`"a","b"`: "36 replayed, 0 already", `"a"`: "may_be_loaded 36"} {
		inFleet(t, func(f *fleet) {
			settings := jsonRecords + failuresTable + plainTable
			w := f.start("a", settings+f.requiring(`"a","b"`))
			time.Sleep(time.Minute)
			f.deny("UpdateTable", "lake.events")
			for range 9 {
				f.sendMixed()
			}
			time.Sleep(8 * time.Second)
			_ = w.stop()
			f.Intercept(nil)

			f.run(settings+f.requiring(second), 0)
			f.load(settings+f.requiring(""), badTable, want)
		})
	}
}
