package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"s3-loader/internal/change"
	"s3-loader/test/fakeaws"
	"s3-loader/test/workload"
)

// try runs load, and lets it end in either way.
func (f *fleet) try(settings, arguments string) (output string) {
	f.t.Helper()
	output = f.loadOutput(f.t.Context(), settings, arguments)
	f.t.Logf("load %s:\n%s", arguments, output)
	return output
}

// appendTo adds a numbered record to a file for each list of members.
func (f *fleet) appendTo(path string, members ...string) {
	f.t.Helper()
	for _, m := range members {
		f.sent = append(f.sent, fmt.Sprintf(`{"n":%d,%s}`, len(f.sent), m))
	}
	if err := os.WriteFile(path, []byte(strings.Join(f.sent, "\n")+"\n"), 0o600); err != nil {
		f.t.Fatal(err)
	}
}

func TestAGrownFileGivesARoutedTableTheOldLinesThatItLacks(t *testing.T) {
	for _, mishap := range []string{"cut short", "dropped"} {
		t.Run(mishap, func(t *testing.T) {
			inFleet(t, func(f *fleet) {
				log := filepath.Join(t.TempDir(), "log")
				f.appendTo(log, `"type":"a"`, `"type":"b"`)
				if mishap == "cut short" {
					f.deny("UpdateTable", "lake.b")
					f.load(byType, log, "exit 1")
					f.Intercept(nil)
				} else {
					f.load(byType, log, "exit 0")
					f.DeleteGlueTable("lake.b")
				}
				f.appendTo(log, `"type":"a"`, `"type":"b"`)
				f.try(byType, log)
				f.wantRouted(map[string][]int{"lake.a": {0, 2}, "lake.b": {1, 3}})
			})
		})
	}
}

func TestARefusalOutlivesAChangeOfRule(t *testing.T) {
	const oneTable = "output.good.table = lake.a\n"
	for _, c := range []struct{ name, first, second, source string }{
		{"to one table, by the stream", typeTables, oneTable, ""},
		{"to one table, by the archive", typeTables, oneTable, archive},
		{"to a rule, by the stream", oneTable, typeTables, ""},
		{"to a rule, by the archive", oneTable, typeTables, archive},
	} {
		t.Run(c.name, func(t *testing.T) {
			inFleet(t, func(f *fleet) {
				send := func() {
					for range 4 {
						f.send(`"type":"a","a":1`)
						f.send(`"type":"a"`)
					}
				}
				send()
				f.run(twoFolders+failuresTable+c.first+f.requiring(`"a"`), 0)
				mended := failuresTable + c.second + f.requiring("") + `output.retired = [lake.a]` + "\n"
				if c.second == oneTable {
					mended = failuresTable + c.second + f.requiring("")
				}
				if c.source == archive {
					f.try(twoFolders+mended, archive)
				} else {
					send()
					f.stop(f.start("again", jsonRecords+mended+secondApp))
				}
				f.try(twoFolders+mended, badTable)
				f.wantNumbered("lake.a")
			})
		})
	}
}

func TestATableThatIsAllowedLaterGetsItsBadRowsAfterTwoLoadsOfTheArchive(t *testing.T) {
	inFleet(t, func(f *fleet) {
		settings := twoFolders + failuresTable + typeTables
		const withoutB = `output.good.onlyTables = ["lake.a", "lake.c"]` + "\n"
		want := f.runTypes(settings+withoutB, nil, 3)
		// Table c lacks the earlier ranges, so a load reads their objects.
		want = f.sendTypes(want, "c")
		f.run(settings+withoutB, 0)
		f.try(settings+withoutB, archive)

		want = f.runTypes(settings, want, 3)
		f.try(settings, archive)
		f.try(settings, badTable)
		f.wantRouted(want)
	})
}

func TestABadRowOfAFileIsReplayedAfterTheFilesObjectsAreLoaded(t *testing.T) {
	inFleet(t, func(f *fleet) {
		path := filepath.Join(t.TempDir(), "records")
		f.sent = []string{`{"n":0,"schema":"iglu:a/b/jsonschema/1-0-0","data":{}}`, `{"n":1,"schema":"no key","data":{}}`, `{"n":2,"schema":"iglu:a/b/jsonschema/1-0-0","data":{}}`}
		f.appendTo(path)
		f.load(withPath+"purpose = SELF_DESCRIBING", path, "2 loaded, 0 already loaded, 1 rejected")
		mended := withBoth + "purpose = JSON"
		f.try(mended, archive)
		f.try(mended, badObjects)
		f.wantEachOnce()
	})
}

func TestABadRowThatALoadOfTheArchiveMadeIsKnownAsItsStreamsRecord(t *testing.T) {
	t.Run("after a rollback and a rewind", func(t *testing.T) {
		inFleet(t, func(f *fleet) {
			settings := twoFolders + failuresTable + plainTable
			began := time.Now()
			f.sendMixed()
			f.run(twoFolders, 0)
			time.Sleep(2 * time.Minute)
			f.send(`"type":"a","a":1`)
			f.run(settings+f.requiring(`"a"`), 0)
			rollBack := f.rollBackLater("lake.events")
			f.load(settings+f.requiring(`"a"`), archive, "2 rejected", "exit 0")
			rollBack()
			f.rewind(settings+f.requiring(""), began, "", "exit 0")
			f.wantNumbered("lake.events")
			f.try(settings+f.requiring(""), badTable)
			f.wantNumbered("lake.events")
		})
	})
	t.Run("beside the stream's own bad row", func(t *testing.T) {
		inFleet(t, func(f *fleet) {
			settings := twoFolders + failuresTable + plainTable
			f.sendMixed()
			f.run(settings+f.requiring(`"a"`), 0)
			f.DeleteGlueTable("lake.events")
			f.load(settings+f.requiring(`"a"`), archive, "2 rejected")
			f.DeleteGlueTable("lake.events")
			f.try(settings+f.requiring(""), badTable)
			f.try(settings+f.requiring(""), archive)
			f.wantNumbered("lake.events")
		})
	})
	t.Run("when every record was rejected", func(t *testing.T) {
		for _, c := range []struct{ table, names string }{{plainTable, "lake.events"}, {typeTables, "lake.a lake.b"}} {
			t.Run(c.names, func(t *testing.T) {
				inFleet(t, func(f *fleet) {
					f.runTypes(twoFolders, nil, 3)
					f.load(twoFolders+failuresTable+c.table+f.requiring(`"a"`), archive, "every record was rejected")
					mended := failuresTable + c.table + f.requiring("")
					f.stop(f.start("again", jsonRecords+mended+secondApp))
					f.try(twoFolders+mended, badTable)
					f.wantNumbered(c.names)
				})
			})
		}
	})
}

func TestAnOversizedRecordThatTheStreamHasGivenIsNotLoadedAgain(t *testing.T) {
	settings := twoFolders + failuresTable + plainTable
	archiveWithLowLimit := func(f *fleet) {
		f.sent = []string{`{"n":0,"type":"a"}`, `{"n":1,"type":"a","long":"` + strings.Repeat("x", 200) + `"}`, `{"n":2,"type":"a"}`}
		f.in.Put("k", gzipOfLines(f.sent...))
		f.run(twoFolders+failuresTable+"decompression.maxBytesSinglePayload = 100", 0)
	}
	t.Run("by its bad row", func(t *testing.T) {
		inFleet(t, func(f *fleet) {
			archiveWithLowLimit(f)
			f.rewind(settings, time.Now().Add(-time.Minute), "", "exit 0")
			f.wantEachOnce()
			f.try(settings, badTable)
			f.wantEachOnce()
		})
	})
	t.Run("by the object that its replay wrote", func(t *testing.T) {
		inFleet(t, func(f *fleet) {
			archiveWithLowLimit(f)
			f.load(twoFolders+failuresTable, badTable, "1 replayed")
			f.rewind(settings, time.Now().Add(-time.Minute), "", "exit 0")
			f.wantEachOnce()
			f.try(settings, archive)
			f.wantEachOnce()
		})
	})
}

func TestAFileIsKnownByItsObjectsInSeveralFolders(t *testing.T) {
	inFleet(t, func(f *fleet) {
		path := filepath.Join(t.TempDir(), "records")
		f.appendTo(path, `"type":"a"`, `"type":"b"`)
		f.load(twoFolders, path, "2 loaded", "exit 0")
		f.load(twoFolders+plainTable, archive, "2 loaded", "exit 0")
		f.try(twoFolders+plainTable, path)
		f.wantEachOnce()
	})
}

func TestALocalCopyOfTheArchiveDoesNotDoubleTheArchive(t *testing.T) {
	inFleet(t, func(f *fleet) {
		f.runTypes(twoFolders, nil, 3)
		folder := t.TempDir()
		for _, object := range f.Objects("bucket") {
			if strings.HasPrefix(object.Key, "good/") && strings.HasSuffix(object.Key, ".gz") {
				name := strings.ReplaceAll(object.Key, "/", "-")
				if err := os.WriteFile(filepath.Join(folder, name), object.Body, 0o600); err != nil {
					t.Fatal(err)
				}
			}
		}
		f.load(twoFolders+plainTable, folder, "6 loaded", "exit 0")
		f.DeleteGlueTable("lake.events")
		f.try(twoFolders+plainTable, archive)
		f.wantEachOnce()
	})
}

func TestAFileThatWasAllRejectedAndHasGrownIsNotDoubledByItsBadRows(t *testing.T) {
	inFleet(t, func(f *fleet) {
		settings := jsonRecords + failuresTable + plainTable
		log := filepath.Join(t.TempDir(), "log")
		f.appendTo(log, `"type":"a"`, `"type":"b"`)
		f.load(settings+f.requiring(`"a"`), log, "every record was rejected")
		f.appendTo(log, `"type":"a"`)
		f.try(settings+f.requiring(""), log)
		f.try(settings+f.requiring(""), badTable)
		f.wantNumbered("lake.events")
	})
}

func TestAnEarlierCopyOfAFileThatHasGrownLoadsNothing(t *testing.T) {
	inFleet(t, func(f *fleet) {
		folder := t.TempDir()
		f.appendTo(filepath.Join(folder, "copy"), `"type":"a"`, `"type":"a"`)
		f.appendTo(filepath.Join(folder, "log"), `"type":"a"`)
		f.load(jsonRecords+plainTable, filepath.Join(folder, "log"), "3 loaded")
		f.try(jsonRecords+plainTable, folder)
		f.wantEachOnce()
	})
}

func TestALoadFinishesForARoutedTableWithManyHoles(t *testing.T) {
	inFleet(t, func(f *fleet) {
		settings := twoFolders + typeTables
		// Every other worker stores no row for table b, whose positions so get a hole.
		for range 66 {
			for _, kinds := range [][]string{{"a", "b"}, {"a"}} {
				for _, kind := range kinds {
					f.in.PutTo(fakeaws.ShardID(0), fmt.Appendf(nil, `{"type":%q}`, kind))
				}
				f.stop(f.start("a", settings))
			}
		}
		f.try(settings, archive)
		w := f.start("again", jsonRecords+typeTables+secondApp)
		time.Sleep(5 * time.Minute)
		if page := w.page("/status"); strings.Contains(page, "run it again on the whole archive") {
			t.Error("the stream waits, after a load of the whole archive")
		}
	})
}

func TestALoadSaysThatItHasLeftRangesUnfinished(t *testing.T) {
	inFleet(t, func(f *fleet) {
		f.runTypes(twoFolders, nil, 10)
		f.load(twoFolders+plainTable, archive+"/a", "reserved|unfinished|whole archive")
	})
}

func TestABatchThatLandedInPartIsFinishedAfterALoad(t *testing.T) {
	for name, next := range map[string]string{"the same batches": "", "smaller batches": "batching.maxDelay = 1s, input.retrievalMode { type = Polling, maxRecords = 3 }\n"} {
		t.Run(name, func(t *testing.T) {
			inFleet(t, func(f *fleet) {
				settings := twoFolders + plainTable
				f.runTypes(settings, nil, 2)
				f.Intercept(func(_ context.Context, call *fakeaws.Call) error {
					if call.Action == "PutObject" && strings.HasPrefix(call.Key, "good/b/") {
						return fakeaws.Fail(http.StatusInternalServerError, "InternalError")
					}
					return nil
				})
				for range 40 {
					f.sendTypes(nil, "a", "b")
				}
				w := f.start("a", settings)
				time.Sleep(30 * time.Second)
				_ = w.stop()
				f.Intercept(nil)
				f.try(settings, archive)

				w = f.start("b", settings+next)
				for range 3 {
					time.Sleep(3 * time.Minute)
					f.try(settings, archive)
				}
				f.stop(w)
				f.wantEachOnce()
			})
		})
	}
}

func TestARoutedTableGetsTheRecordOfAFileThatItRefused(t *testing.T) {
	for _, source := range []string{badTable, badObjects} {
		t.Run(source, func(t *testing.T) {
			inFleet(t, func(f *fleet) {
				settings := jsonRecords + failuresTable + typeTables
				path := filepath.Join(t.TempDir(), "records")
				f.appendTo(path, `"type":"a","a":1`, `"type":"a"`, `"type":"a","a":1`)
				f.load(settings+f.requiring(`"a"`), path, "2 loaded, 0 already loaded, 1 rejected")
				f.try(settings+f.requiring(""), source)
				f.try(settings+f.requiring(""), source)
				f.wantNumbered("lake.a")
			})
		})
	}
}

func TestRecordsInEnvelopesAreLoadedOnceAfterTheirReplay(t *testing.T) {
	for name, c := range map[string]struct {
		settings string
		pack     func(r []string) []byte
	}{
		"an aggregate of compressed records": {"", func(r []string) []byte {
			return workload.Aggregate(gzipOfLines(r[:3]...), []byte(r[3]), gzipOfLines(r[4:]...))
		}},
		"an array on many lines, in zstd": {"output.good.compressionType = zstd\n", func(r []string) []byte {
			return []byte("[\n" + strings.ReplaceAll(strings.Join(r, ","), ",", ",\n ") + "]")
		}},
		"scrubbed": {scrubbingID, func(r []string) []byte { return []byte(strings.Join(r, "\r\n")) }},
	} {
		for _, last := range []string{archive, "the stream"} {
			t.Run(name+", then "+last, func(t *testing.T) {
				inFleet(t, func(f *fleet) {
					for n := range 6 {
						f.sent = append(f.sent, fmt.Sprintf(`{"n":%d,"name":"x","email":"y","type":"a"%s}`, n, []string{`,"a":1`, "", ""}[n%3]))
					}
					f.in.Put("k", c.pack(f.sent))
					settings := c.settings + failuresTable + plainTable
					f.run(twoFolders+settings+f.requiring(`"a"`), 0)
					f.DeleteGlueTable("lake.events")
					settings += f.requiring("")
					f.load(twoFolders+settings, badObjects, "4 replayed", "exit 0")
					if last == archive {
						f.load(twoFolders+settings, archive, "exit 0")
					} else {
						f.stop(f.start("again", jsonRecords+strings.TrimPrefix(settings, "output.good.compressionType = zstd")+secondApp))
					}
					f.load(twoFolders+settings, badTable, "exit 0")
					f.wantNumbered("lake.events")
				})
			})
		}
	}
}

func TestAChangeIsLoadedOnceFromTheArchive(t *testing.T) {
	inFleet(t, func(f *fleet) {
		const changes = "purpose = null, records.envelope = debezium\n"
		put := func(position int64) {
			f.in.Put(`{"name":"ann"}`, []byte(orderChange(change.Insert, position).Debezium()+orderChange(change.Delete, position+1).Debezium()))
		}
		put(1)
		f.run(withPath+changes, 0)
		put(3)
		f.run(withBoth+changes, 0)
		f.load(withBoth+changes, archive, "2 loaded, 2 already loaded", "exit 0")
		f.stop(f.start("again", withTable+changes+secondApp))
		f.wantRowCount("lake.events", 4)
	})
}

func TestLinesOfLogEventsKeepTheirPlacesInALabel(t *testing.T) {
	inFleet(t, func(f *fleet) {
		const logs = "purpose = TEXT, records.envelope = cloudwatchLogs\n"
		const message = `{"messageType":"DATA_MESSAGE","logEvents":[{"id":"1","timestamp":1,"message":"a\r\n\n \nb\rc\n\ufeff\n\ufeffd\r"}]}`
		f.in.PutTo(fakeaws.ShardID(0), gzipOfLines(message))
		f.in.PutTo(fakeaws.ShardID(1), gzipOfLines(message))
		f.run(withBoth+logs, 0)
		rows := f.table().CurrentSnapshot().Summary.Properties.GetInt("total-records", 0)
		f.DeleteGlueTable("lake.events")
		f.load(withBoth+logs, archive, "exit 0")
		f.wantRowCount("lake.events", rows)
	})
}

func TestAFenceIsNotSaidToBeAFileWithNoLabel(t *testing.T) {
	inFleet(t, func(f *fleet) {
		settings := twoFolders + plainTable
		f.runTypes(settings, nil, 2)
		f.Intercept(func(_ context.Context, call *fakeaws.Call) error {
			if call.Action == "PutObject" && strings.HasPrefix(call.Key, "good/b/") {
				return fakeaws.Fail(http.StatusInternalServerError, "InternalError")
			}
			return nil
		})
		w := f.start("a", settings)
		f.feedTypes(nil, 10)
		_ = w.stop()
		f.Intercept(nil)
		w = f.start("b", settings)
		time.Sleep(2 * time.Minute)
		f.stop(w)
		if output := f.try(settings, archive); strings.Contains(output, "no label") {
			t.Error("it warns of second copies")
		}
		f.wantEachOnce()
	})
}

func TestARollbackDuringALoadDoesNotLeaveItsRangesWhole(t *testing.T) {
	inFleet(t, func(f *fleet) {
		settings := twoFolders + plainTable
		f.runTypes(twoFolders, nil, 3)
		f.runTypes(settings, nil, 1)
		// The load's commits are its reservation, its rows and its end. The rollback comes just before the last.
		var commits atomic.Int64
		var rollBack func()
		f.Intercept(func(_ context.Context, call *fakeaws.Call) error {
			if call.Action == "UpdateTable" && call.Resource == "lake.events" {
				switch commits.Add(1) {
				case 2:
					rollBack = f.rollBackLater("lake.events")
				case 3:
					rollBack()
				}
			}
			return nil
		})
		f.try(settings, archive)
		f.Intercept(nil)
		f.try(settings, archive)
		f.stop(f.start("again", jsonRecords+plainTable+secondApp))
		f.wantEachOnce()
	})
}

func TestOneUnpackedCopyStandsForOneObjectAtMost(t *testing.T) {
	inFleet(t, func(f *fleet) {
		for range 3 {
			f.in.Put("k", []byte(goodRecord))
			f.run(withPath, 0)
		}
		f.load(withTable, f.unpacked(f.objectNames())[0], "1 loaded", "exit 0")
		if output := f.try(withBoth, archive); strings.HasSuffix(output, "exit 0") {
			f.wantRowCount("lake.events", 3)
		}
	})
}

func TestAnObjectThatBeginsLikeAnotherHasNotGrown(t *testing.T) {
	s := newLoadSite(t)
	const text = "purpose = TEXT, output.good { schema = null, path = null }\n"
	const first, second = "2026-01-31-235959-0b0e7a52-6c1f-4d0e-9a55-3f1d2c4b5a69.gz", "2026-02-28-120000-7c1d2e3f-6c1f-4d0e-9a55-3f1d2c4b5a70.gz"
	s.write(first, string(gzipOfLines("GET /health")))
	s.write(second, string(gzipOfLines("GET /health", "GET /shop")))
	s.load(text, first+" "+second, "lake.events gained 3 rows")
}
