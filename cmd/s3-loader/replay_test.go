package main

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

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

func TestARecordThatWasRejectedInAFileAndInItsObjectIsLoadedOnceInAnyOrder(t *testing.T) {
	const file = "the file"
	for _, rejectedIn := range [][]string{{file}, {archive}, {file, archive}, {archive, file}} {
		for _, steps := range orders([]string{file, archive, badObjects}) {
			// A batch with no row at all is listed in another way than one with some.
			for _, first := range []string{`{"n":0,"type":"a"}`, `{"n":0,"type":"a","a":1}`} {
				t.Run(fmt.Sprint(rejectedIn, steps, first), func(t *testing.T) {
					inFleet(t, func(f *fleet) {
						path := f.writeRecords(first, `{"n":1,"type":"a"}`, `{"n":2,"type":"b"}`)
						f.load(twoFolders, path, "3 loaded", "exit 0")
						load := func(required, step string) {
							settings := twoFolders + plainTable + f.requiring(required)
							if step == file {
								settings, step = settings+noPath, path
							}
							f.load(settings, step)
						}
						for _, step := range rejectedIn {
							load(`"a"`, step)
						}
						for _, step := range steps {
							load("", step)
						}
						f.wantNumbered("lake.events")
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

const fromRegistry = `output.good.schema = "` + ordersARN + `"` + "\n"

// withRegistry returns the schema that fromRegistry names, for the test to set.
func (f *fleet) withRegistry() (latest *atomic.Value) {
	latest = &atomic.Value{}
	f.wrapClient = func(cloud aws.HTTPClient) aws.HTTPClient { return schemaRegistry{cloud, latest} }
	return latest
}

func TestAReplayAsksAboutARecordThatARegistryMayHaveAllowedAfterAFailedRewind(t *testing.T) {
	inFleet(t, func(f *fleet) {
		settings, latest, began := twoFolders+failuresTable+plainTable+fromRegistry, f.withRegistry(), time.Now()
		withoutBoth := f.sendMixed()
		f.run(twoFolders, 0)

		latest.Store(schemaRequiring(`"a","b"`))
		f.deny("UpdateTable", "lake.events")
		f.rewind(settings, began, "", "exit 1")
		f.Intercept(nil)
		latest.Store(schemaRequiring(`"a"`))
		f.rewind(settings, began, "", "exit 0")

		latest.Store(schemaRequiring(""))
		f.load(settings, badTable, "may_be_loaded 4", "exit 1")
		f.wantNumbered("lake.events", withoutBoth...)
	})
}

func TestAReplayAsksAboutARecordThatARegistryMayHaveAllowedAfterACrash(t *testing.T) {
	for name, c := range map[string]struct{ settings, source, tables string }{
		"a bad path":                       {plainTable, badObjects, "lake.events"},
		"a bad path that is at least once": {plainTable + "output.good.exactlyOnce = false\n", badObjects, "lake.events"},
		"only a bad table":                 {plainTable + failuresTable + "output.bad.path = null\n", badTable, "lake.events"},
		"a rule":                           {typeTables, badObjects, "lake.a lake.b"},
	} {
		t.Run(name, func(t *testing.T) {
			inFleet(t, func(f *fleet) {
				settings := jsonRecords + fromRegistry + c.settings
				latest := f.withRegistry()

				// The bad rows of a worker that stops cleanly raise no question.
				latest.Store(schemaRequiring(`"a","b"`))
				f.sendMixed()
				f.run(settings, 0)

				w := f.start("a", settings)
				time.Sleep(time.Minute)
				f.Intercept(func(_ context.Context, call *fakeaws.Call) error {
					if call.Action == "UpdateTable" && call.Resource != "lake.failures" {
						return fakeaws.ErrDropped
					}
					return nil
				})
				withoutBoth := f.sendMixed()
				time.Sleep(8 * time.Second)
				_ = w.stop()
				f.Intercept(nil)

				// Nor do those of the records that the stopped worker never read.
				latest.Store(schemaRequiring(`"a"`))
				f.sendMixed()
				f.run(settings, 0)

				latest.Store(schemaRequiring(""))
				f.load(settings, c.source, "6 replayed", "may_be_loaded", "exit 1")
				f.wantNumbered(c.tables, withoutBoth...)
			})
		})
	}
}
