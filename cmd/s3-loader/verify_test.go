package main

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"s3-loader/internal/envelope"
	"s3-loader/test/fakeaws"
	"s3-loader/verify"
)

// oneInABatch makes records of any schema share an object.
const oneInABatch = "purpose = JSON\n"

// feedMixed sends records of three schemas, so that a batch has several objects, and now and then a bad one.
func (f *fleet) feedMixed(seconds int) {
	for second := range seconds {
		for i, shard := range f.in.OpenShards() {
			record := fmt.Sprintf(`{"schema":"iglu:com.example/kind%d/jsonschema/1-0-0","type":"kind%[1]d","data":%d}`, (second+i)%3, len(f.sent))
			f.in.PutTo(shard, []byte(record))
			f.sent = append(f.sent, record)
			if second%7 == 3 {
				f.in.PutTo(shard, []byte("not JSON"))
			}
		}
		time.Sleep(time.Second)
	}
}

func (f *fleet) runMixed(settings string, seconds int) {
	f.t.Helper()
	w := f.start("a", settings)
	f.feedMixed(seconds)
	f.stop(w)
}

// runWithAClosedShard leaves the first shard with no row.
func (f *fleet) runWithAClosedShard(settings string) {
	f.t.Helper()
	w := f.start("a", settings)
	f.feedMixed(9)
	f.in.Split(fakeaws.ShardID(0))
	f.feedMixed(12)
	time.Sleep(4 * time.Minute)
	f.stop(w)
	if f.Row("app", fakeaws.ShardID(0)) != nil {
		f.t.Fatal("the finished row is still there")
	}
}

// runPastTheRetention loads one record of the first shard, lets it expire, and then loads some more.
// If that shard splits, it expires too, and leaves no lease row.
func (f *fleet) runPastTheRetention(settings string, splits bool) {
	f.t.Helper()
	w := f.start("a", settings)
	f.sent = append(f.sent, strings.Replace(goodRecord, "{}", "0", 1))
	f.in.PutTo(fakeaws.ShardID(0), []byte(f.sent[0]))
	if splits {
		f.in.Split(fakeaws.ShardID(0))
	}
	time.Sleep(time.Minute)
	// A parent's row stays until its children have checkpoints.
	for _, shard := range f.in.OpenShards() {
		f.in.PutTo(shard, []byte("not JSON"))
	}
	time.Sleep(4 * time.Minute)
	f.stop(w)
	time.Sleep(48 * time.Hour)
	f.run(settings, 5)
}

func gzipped(extra, text string) []byte {
	var file bytes.Buffer
	writer := gzip.NewWriter(&file)
	if extra != "" {
		writer.Extra = []byte(extra)
	}
	_, _ = writer.Write([]byte(text))
	_ = writer.Close()
	return file.Bytes()
}

// edited is an object with the same header and other lines.
func (f *fleet) edited(object labelled, edit func(string) string) []byte {
	f.t.Helper()
	reader, err := gzip.NewReader(bytes.NewReader(object.Body))
	if err != nil {
		f.t.Fatal(err)
	}
	text, _ := io.ReadAll(reader)
	return gzipped(string(reader.Extra), edit(string(text)))
}

func TestASoundFleetIsVerifiedWhileItRunsAndNothingIsWritten(t *testing.T) {
	for name, more := range map[string]string{
		"gzip": "output.bad.table = lake.failures",
		"zstd, fan-out and a table in the path": `output.good.compressionType = zstd, input.retrievalMode.type = FanOut
			iceberg.catalog.warehouse = "s3://bucket/good/lake"`,
		"routed": byType,
	} {
		t.Run(name, func(t *testing.T) {
			inFleet(t, func(f *fleet) {
				f.Intercept(func(_ context.Context, call *fakeaws.Call) error {
					f.wantOnlyReads("verify", call)
					if call.Action == "PutObject" {
						time.Sleep(300 * time.Millisecond)
					}
					return nil
				})
				settings := withBoth + more
				workers := []*worker{f.start("a", settings), f.start("b", settings)}
				f.feedMixed(30)
				f.in.Split(fakeaws.ShardID(0))
				for i := range 6 {
					f.feedMixed(3)
					f.wantVerified(verifying{settings: settings, deep: i%2 == 1})
				}
				time.Sleep(4 * time.Minute)
				f.stop(workers...)
				f.putKey("good/fence.gz", gzipped(envelope.Note{}.GzipExtra(), ""))

				f.wantVerified(verifying{settings: settings})
				compared := map[string]int64{}
				for _, d := range f.wantVerified(verifying{settings: settings, deep: true}).Destinations {
					compared[d.Setting] += d.Compared
				}
				good, bad := int64(len(f.sent)), int64(len(f.in.Records())-len(f.sent))
				if compared["output.good.path"] != good || compared["output.good.table"] != good || compared["output.bad.path"] != bad {
					t.Errorf("compared %v, of %d good records and %d bad", compared, good, bad)
				}
			})
		})
	}
}

func TestEveryDeletedObjectIsFoundAndRestoringItMends(t *testing.T) {
	for name, more := range map[string]string{"many in a batch": "", "one in a batch": oneInABatch} {
		t.Run(name, func(t *testing.T) {
			inFleet(t, func(f *fleet) {
				v := verifying{settings: withPath + more}
				f.runWithAClosedShard(v.settings)
				objects := f.labelledUnder("")
				if len(objects) < 6 {
					t.Fatalf("there are only %d objects", len(objects))
				}
				for _, object := range objects {
					f.wantMissed(v, object)
				}
				f.wantVerified(v)
			})
		})
	}
}

func TestTheOnlyObjectOfAClosedShardIsMissed(t *testing.T) {
	inFleet(t, func(f *fleet) {
		w := f.start("a", withPath)
		f.in.PutTo(fakeaws.ShardID(0), []byte(goodRecord))
		f.in.Split(fakeaws.ShardID(0))
		time.Sleep(time.Minute)
		f.feedMixed(3)
		time.Sleep(4 * time.Minute)
		f.stop(w)
		f.wantMissed(verifying{settings: withPath}, f.labelledUnder("good/")[0])
	})
}

func TestAnExpiredShardWithNoObjectLeftIsNoPass(t *testing.T) {
	inFleet(t, func(f *fleet) {
		v := verifying{settings: withPath, since: time.Now()}
		f.runPastTheRetention(v.settings, true)
		f.removeKey(f.labelledUnder("good/")[0].Key)
		f.wantIncomplete(v, verify.LeftStream)
		f.wantVerified(verifying{settings: v.settings})
	})
}

func TestALifecycleRuleIsNoFindingButTheOldestObjectOfTheWindowIs(t *testing.T) {
	inFleet(t, func(f *fleet) {
		v := verifying{settings: withPath + oneInABatch}
		f.runMixed(v.settings, 10)
		old := f.labelledUnder("")
		time.Sleep(time.Hour)
		v.since = time.Now()
		f.runMixed(v.settings, 10)

		before := f.Calls()["s3:GetObject"]
		f.wantVerified(v)
		if gets, recent := f.Calls()["s3:GetObject"]-before, len(f.labelledUnder(""))-len(old); gets != recent {
			t.Errorf("%d reads for %d objects in the window", gets, recent)
		}
		for _, object := range old {
			f.removeKey(object.Key)
		}
		f.wantVerified(v)
		f.wantMissed(v, f.labelledUnder("good/")[0])
		f.wantMissed(v, f.labelledUnder("bad/")[0])
	})
}

func TestObjectsAreVerifiedAfterTheirRecordsHaveLeftTheStream(t *testing.T) {
	inFleet(t, func(f *fleet) {
		v := verifying{settings: withPath + oneInABatch}
		f.runMixed(v.settings, 10)
		old := f.labelledUnder("")
		time.Sleep(5 * time.Hour)
		v.since = time.Now()
		f.runMixed(v.settings, 14)
		time.Sleep(48 * time.Hour)

		f.wantVerified(v)
		f.wantIncomplete(verifying{settings: v.settings, since: v.since, deep: true}, verify.LeftStream)
		for _, object := range f.labelledUnder("good/") {
			if !object.Stretches[0].Earliest.Before(v.since) {
				f.wantMissed(v, object)
			}
		}
		// With nothing older, there is no telling a lifecycle rule from a deletion.
		for _, object := range old {
			f.removeKey(object.Key)
		}
		f.wantIncomplete(v, verify.LeftStream)
	})
}

func TestACopyIsAnOverlapAndItsCommandRemovesTheCopy(t *testing.T) {
	inFleet(t, func(f *fleet) {
		v := verifying{settings: withPath}
		f.runMixed(v.settings, 10)
		objects := f.labelledUnder("")
		f.putKey("good/a copy", objects[1].Body)
		f.putKey("good/backup/"+objects[1].Key, objects[1].Body)
		f.putKey("bad/0", f.labelledUnder("bad/")[0].Body)
		f.mend(v, f.wantFindings(v, verify.Overlap))
		f.wantVerified(v)
		isSame := func(a, b labelled) bool { return a.Key == b.Key }
		if !slices.EqualFunc(f.labelledUnder(""), objects, isSame) {
			t.Error("the objects are not the first ones")
		}
	})
}

func TestAStreamThatWasReadTwiceIsAnOverlap(t *testing.T) {
	inFleet(t, func(f *fleet) {
		v := verifying{settings: withPath}
		f.runMixed(v.settings, 14)
		f.DeleteTable("app")
		f.wantIncomplete(v, verify.NoCheckpoints)
		f.runMixed(v.settings, 6)
		f.mend(v, f.wantFindings(v, verify.Overlap))
		f.wantVerified(verifying{settings: v.settings, deep: true})
		if got := f.linesUnder("good/"); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(f.sent))) {
			t.Errorf("the path has %d lines of %d", len(got), len(f.sent))
		}
	})
}

func TestNoObjectWithALineOfItsOwnIsToBeRemoved(t *testing.T) {
	inFleet(t, func(f *fleet) {
		v := verifying{settings: withPath + oneInABatch + `batching.maxDelay = 1h`}
		f.runMixed(v.settings, 3)
		// The first object has both shards. The second repeats one of them, and goes on.
		row := f.Row("app", fakeaws.ShardID(0))
		row["checkpoint"] = fakeaws.String("TRIM_HORIZON")
		f.PutRow("app", row)
		f.runMixed(v.settings, 3)
		report := f.wantFindings(v, verify.Overlap)
		if ran := f.mend(v, report); len(ran) > 0 || !strings.Contains(textOfReport(report), "no object can be removed") {
			t.Errorf("got %s", textOfReport(report))
		}
	})
}

func TestOnlyADeepRunFindsChangedContent(t *testing.T) {
	inFleet(t, func(f *fleet) {
		f.runMixed(withPath, 10)
		good, bad := f.labelledUnder("good/")[1], f.labelledUnder("bad/")[0]
		replacing := func(old, new string) func(string) string {
			return func(text string) string { return strings.Replace(text, old, new, 1) }
		}
		for _, c := range []struct {
			object labelled
			body   []byte
			want   verify.Kind
		}{
			{good, good.Body[:len(good.Body)-5], verify.Damage},
			{good, f.edited(good, replacing("\n", " ")), verify.Damage},
			{good, f.edited(good, replacing(`"data":`, `"data":9`)), verify.Difference},
			{bad, f.edited(bad, replacing(`"sequence":"`, `"sequence":"9`)), verify.Difference},
		} {
			f.putKey(c.object.Key, c.body)
			f.wantVerified(verifying{settings: withPath})
			f.wantFindings(verifying{settings: withPath, deep: true}, c.want)
			f.putKey(c.object.Key, c.object.Body)
		}
		f.wantVerified(verifying{settings: withPath, deep: true})
	})
}

func TestDamageIsFoundInAnObjectThatASlowClockNamed(t *testing.T) {
	inFleet(t, func(f *fleet) {
		time.Sleep(time.Hour)
		v := verifying{settings: withPath, since: time.Now(), deep: true}
		f.runMixed(v.settings, 3)
		object := f.labelledUnder("good/")[0]
		f.removeKey(object.Key)
		earlyKey := strings.Replace(object.Key, "2000-01-01-0100", "2000-01-01-0055", 1)
		if earlyKey == object.Key {
			t.Fatalf("%s has another time", object.Key)
		}
		f.putKey(earlyKey, object.Body[:len(object.Body)-5])
		f.wantFindings(v, verify.Damage)
	})
}

func TestWhatCannotBeReadIsNeitherAPassNorAFinding(t *testing.T) {
	inFleet(t, func(f *fleet) {
		v := verifying{settings: withBoth}
		f.wantIncomplete(v, verify.NoCheckpoints)
		f.run(v.settings, 0)
		f.wantIncomplete(v, verify.NothingToCheck)
		f.runWithAClosedShard(v.settings)
		one := f.labelledUnder("good/")[4].Key
		for _, c := range []struct {
			action, key string
			failure     error
			want        verify.Reason
		}{
			{"GetObject", one, fakeaws.Fail(403, "InvalidObjectState"), verify.Archived},
			{"GetObject", one, fakeaws.ErrDropped, verify.NotReadable},
			{"GetObject", "", fakeaws.Fail(403, "AccessDenied"), verify.NotReadable},
			{"ListBucket", "", fakeaws.Fail(403, "AccessDenied"), verify.NotReadable},
			{"Scan", "", fakeaws.Fail(400, "AccessDeniedException"), verify.NotReadable},
			{"GetRecords", "", fakeaws.Fail(400, "AccessDeniedException"), verify.NotReadable},
			{"GetRecords", "", fakeaws.ErrDropped, verify.NotReadable},
			{"GetTable", "", fakeaws.Fail(400, "AccessDeniedException"), verify.NotReadable},
		} {
			f.Intercept(func(_ context.Context, call *fakeaws.Call) error {
				if call.Action == c.action && strings.HasPrefix(call.Key, c.key) {
					return c.failure
				}
				return nil
			})
			f.wantIncomplete(v, c.want)
			f.wantIncomplete(verifying{settings: v.settings, deep: true}, c.want)
		}

		var hasFailed atomic.Bool
		f.Intercept(func(_ context.Context, call *fakeaws.Call) error {
			if call.Key == one && !hasFailed.Swap(true) {
				return fakeaws.Fail(503, "SlowDown")
			}
			return nil
		})
		f.wantVerified(v)
		f.wantIncomplete(verifying{settings: v.settings, since: time.Now()}, verify.NothingToCheck)
	})
}

func TestAnotherLoadersStretchIsNotCheckedUnlessItLeftNoObject(t *testing.T) {
	inFleet(t, func(f *fleet) {
		v := verifying{settings: withPath}
		f.runMixed(v.settings, 3)
		record := f.in.PutTo(fakeaws.ShardID(0), []byte(goodRecord))
		row := f.Row("app", fakeaws.ShardID(0))
		row["checkpoint"] = fakeaws.String(record.Sequence)
		f.PutRow("app", row)
		for range 2 {
			f.putKey("good/java.gz", gzipped("", goodRecord+"\n"))
			f.wantIncomplete(v, verify.OtherLoader)
			f.wantIncomplete(v, verify.NoLabel)
			f.removeKey("good/java.gz")
			f.wantFindings(v, verify.Gap)
			f.runMixed(v.settings, 3)
		}
	})
}

func TestRecordsBeforeTheFirstStartAreNotOwed(t *testing.T) {
	inFleet(t, func(f *fleet) {
		f.feedMixed(5)
		f.in.Split(fakeaws.ShardID(0))
		f.feedMixed(5)
		settings := withBoth + "input.initialPosition.type = LATEST"
		f.runMixed(settings, 10)
		f.wantVerified(verifying{settings: settings})
		f.wantVerified(verifying{settings: settings, deep: true})
	})
}

// LATEST is pinned to a whole second, but a shard that had closed within that second is not read.
func TestAShardThatClosedJustBeforeTheFirstStartIsNoGap(t *testing.T) {
	inFleet(t, func(f *fleet) {
		time.Sleep(time.Minute + 100*time.Millisecond)
		f.in.PutTo(fakeaws.ShardID(0), []byte(goodRecord))
		f.in.Split(fakeaws.ShardID(0))
		settings := withBoth + "input.initialPosition.type = LATEST"
		f.runMixed(settings, 10)
		f.wantIncomplete(verifying{settings: settings}, verify.BeforeItBegan)
	})
}

// The lease row then says that the shard has given the table nothing since the checkpoint, which is no record of the table's.
func TestAShardThatHasGivenAnAddedTableOnlyBadRowsIsNoGap(t *testing.T) {
	inFleet(t, func(f *fleet) {
		f.runMixed(withPath, 5)
		time.Sleep(2 * time.Minute)
		w := f.start("a", withBoth)
		time.Sleep(time.Minute)
		f.in.PutTo(fakeaws.ShardID(0), []byte("not JSON"))
		f.in.PutTo(fakeaws.ShardID(1), []byte(goodRecord))
		time.Sleep(time.Minute)
		f.stop(w)
		f.wantIncomplete(verifying{settings: withBoth}, verify.BeforeItBegan)
	})
}

func TestADestinationThatWasAddedIsCheckedFromItsStart(t *testing.T) {
	for _, first := range []string{withPath, withTable} {
		inFleet(t, func(f *fleet) {
			f.runMixed(first, 5)
			added := time.Now()
			f.runMixed(withBoth, 10)
			f.wantIncomplete(verifying{settings: withBoth}, verify.BeforeItBegan)
			f.wantVerified(verifying{settings: withBoth, since: added, deep: true})
		})
	}
}

func TestEveryFindingIsCountedButFewArePrinted(t *testing.T) {
	inFleet(t, func(f *fleet) {
		v := verifying{settings: withPath + oneInABatch + `batching.maxDelay = 1s`}
		f.runMixed(v.settings, 60)
		objects := f.labelledUnder("good/")
		stretches := 0
		for i, object := range objects {
			f.putKey(fmt.Sprintf("good/it's $(a)\u009b2J copy %d", i), object.Body)
			stretches += len(object.Stretches)
		}
		report := f.wantFindings(v, verify.Overlap)
		text := textOfReport(report)
		if !strings.HasPrefix(text, fmt.Sprintf("FAILED: %d overlaps since ", stretches)) || strings.Count(text, "OVERLAP in") != 10 ||
			!strings.Contains(text, fmt.Sprintf("and %d more", stretches-10)) || strings.Contains(text, "\u009b") {
			t.Errorf("with %d stretches, got %s", stretches, text)
		}
	})
}
