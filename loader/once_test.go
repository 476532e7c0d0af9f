package loader_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"s3-loader/batching"
	"s3-loader/internal/format"
	"s3-loader/internal/label"
	"s3-loader/sink/s3"
	"s3-loader/test/fakeaws"
)

func exactlyOnce(t *testing.T, shards int, test func(*rig)) {
	t.Helper()
	polling(t, shards, func(r *rig) {
		r.exactlyOnce, r.fingerprint, r.maxDelay = s3.WherePossible, "usual", 2*time.Second
		r.decoding.Purpose, r.partitionFormat = format.SelfDescribing, "{schema}"
		test(r)
	})
}

func (r *rig) event(schema string) string {
	r.sent = append(r.sent, fmt.Sprintf(`{"schema":"iglu:com.acme/%s/jsonschema/1-0-0","data":%d}`, schema, len(r.sent)))
	return r.sent[len(r.sent)-1]
}

// putEach gives every shard a record of each schema.
func (r *rig) putEach(schemas ...string) {
	for _, shard := range r.stream.OpenShards() {
		for _, schema := range schemas {
			r.stream.PutTo(shard, []byte(r.event(schema)))
		}
	}
}

// crashInBatch has a worker store the objects of all schemas but "late", and die.
func (r *rig) crashInBatch(name string) {
	r.spoil(name, func(ctx context.Context, call *fakeaws.Call) error {
		if strings.HasPrefix(call.Key, "late/") && len(call.S3.Body) > fenceBytes {
			return hang(ctx, call)
		}
		return nil
	})
	w := r.start(name)
	time.Sleep(4 * leasePeriod)
	r.kill(w)
}

// fenceBytes is more than a fence has, and less than an object with a line.
const fenceBytes = 80

func (r *rig) wantRepeated(lines int) {
	r.t.Helper()
	stored := r.stored()
	for _, line := range r.sent {
		if stored[line] == 0 {
			r.t.Errorf("%s is lost", line)
		}
		lines -= stored[line] - 1
	}
	if lines != 0 {
		r.t.Errorf("%d fewer lines are repeated than expected", lines)
	}
}

func TestAnOwnerThatLosesOneShardInABatchStoresTheRestOfIt(t *testing.T) {
	exactlyOnce(t, 2, func(r *rig) {
		var given atomic.Int64
		r.table = &fakeTable{store: func(_ context.Context, part *batching.Part) error {
			for _, object := range part.Objects {
				given.Add(int64(object.Items))
			}
			return nil
		}}
		r.putEach("early", "late")
		var inBatch atomic.Bool
		over := time.Now().Add(2*leasePeriod + 8*time.Second)
		r.spoil("a", func(_ context.Context, call *fakeaws.Call) error {
			if strings.HasPrefix(call.Key, "late/") {
				inBatch.Store(true)
				time.Sleep(time.Until(over))
			}
			if inBatch.Load() && call.Key == firstShard && time.Now().Before(over) {
				return fakeaws.ErrDropped
			}
			return nil
		})
		a := r.start("a")
		time.Sleep(leasePeriod + 5*time.Second)
		r.spoil("b", func(_ context.Context, call *fakeaws.Call) error {
			if call.Action == "UpdateItem" && call.Key != firstShard {
				return fakeaws.ErrDropped // so it claims nothing else
			}
			return nil
		})
		row := r.Row("app", firstShard)
		delete(row, "leaseOwner")
		r.PutRow("app", row)
		b := r.start("b")
		time.Sleep(4 * leasePeriod)
		r.stop(a, b)

		r.wantEachOnce()
		if fenced := r.logs.FilterMessageSnippet("has fenced some objects").Len(); fenced != 1 || given.Load() != int64(len(r.sent)) {
			t.Errorf("%d batches were fenced, and the table was given %d records of %d", fenced, given.Load(), len(r.sent))
		}
		for _, stretch := range r.stretches() {
			if stretch.Total != 2 || stretch.OnceUnder == 0 {
				t.Errorf("a stretch is %+v", stretch)
			}
		}
	})
}

// Under the first intent, the object would lack the lost shard's lines, and its new owner would take them for stored.
func TestAnIntentIsNotUsedOnceOneOfItsLeasesIsLost(t *testing.T) {
	exactlyOnce(t, 2, func(r *rig) {
		r.putEach("s")
		var lost atomic.Bool
		r.spoil("a", func(_ context.Context, call *fakeaws.Call) error {
			if call.Action != "UpdateItem" || call.Key != firstShard {
				return nil
			}
			if strings.Contains(call.DynamoDB.ExpressionAttributeValues.Text(":notes"), "intents") && !lost.Swap(true) {
				_ = call.Apply()
				row := r.Row("app", firstShard)
				row["leaseOwner"], row["leaseCounter"] = fakeaws.String("rival"), fakeaws.Number(100)
				r.PutRow("app", row)
				return fakeaws.ErrDropped
			}
			return nil
		})
		a := r.start("a")
		time.Sleep(8 * leasePeriod)
		r.stop(a)
		if r.wantEachOnce(); !lost.Load() {
			t.Error("no intent was written")
		}
	})
}

func TestOwnerAfterOwnerCanDieWithoutARepeatOrAGrowingRow(t *testing.T) {
	exactlyOnce(t, 1, func(r *rig) {
		r.putEach("early", "late")
		for i := range 5 {
			r.crashInBatch(fmt.Sprint("victim-", i))
		}
		// The first intent has stored a line, and the last may yet.
		if intents := strings.Count(r.attribute(firstShard, "notes"), `"id"`); intents != 2 {
			t.Errorf("the row has %d intents", intents)
		}
		r.putEach("early", "late")
		r.shift("survivor")
		r.wantEachOnce()
		if notes := r.attribute(firstShard, "notes"); strings.Contains(notes, "intents") || strings.Contains(notes, "withdrawn") {
			t.Errorf("the row still notes %s", notes)
		}
	})
}

func TestStretchesStillFitTogetherAfterAnOwnerThatStoredNothing(t *testing.T) {
	exactlyOnce(t, 1, func(r *rig) {
		r.putEach("late")
		r.crashInBatch("stores nothing")
		r.putEach("early")
		r.crashInBatch("stores one object")
		r.putEach("early")
		r.crashInBatch("third")
		r.shift("survivor")
		r.wantEachOnce()

		// The second owner began a stretch where the first one's batch ended. The others must do so too.
		stretches := r.stretches()
		for i := 1; i < len(stretches); i++ {
			before, s := stretches[i-1], stretches[i]
			if s.After != before.Last || s.Previous != before.Last {
				t.Errorf("%+v does not follow %+v", s, before)
			}
		}
		if len(stretches) != 3 {
			t.Errorf("the stretches are %+v", stretches)
		}
	})
}

func TestAWorkerThatCannotSettleRepeatsAndSaysSo(t *testing.T) {
	for name, change := range map[string]func(*rig){
		"other settings":    func(r *rig) { r.fingerprint = "other" },
		"switched off":      func(r *rig) { r.exactlyOnce = s3.Never },
		"a write-only role": func(r *rig) { r.spoil("GetObject", denied); r.spoil("ListBucket", denied) },
	} {
		t.Run(name, func(t *testing.T) {
			exactlyOnce(t, 1, func(r *rig) {
				r.putEach("early", "late")
				r.crashInBatch("victim")
				change(r)
				r.shift("survivor")
				r.wantRepeated(1)
				r.wantNoClaimToBeOnce()
				if r.logs.FilterMessageSnippet("may now be stored twice").Len() != 1 {
					t.Error("there is no warning")
				}
			})
		})
	}
}

func denied(context.Context, *fakeaws.Call) error { return fakeaws.Fail(403, "AccessDenied") }

// wantNoClaimToBeOnce is for objects that all overlap.
func (r *rig) wantNoClaimToBeOnce() {
	r.t.Helper()
	inventory := label.NewInventory()
	defer inventory.Close()
	for _, object := range r.Objects("archive") {
		if own, _ := label.Read(bytes.NewReader(object.Body)); own == nil || inventory.Add(object.Key, own) != nil {
			r.t.Fatalf("%s has no label", object.Key)
		}
	}
	_ = inventory.Each(func(cluster label.Cluster) error {
		if cluster.RepeatsNothing() {
			r.t.Errorf("the labels say that nothing is repeated: %+v", cluster)
		}
		return nil
	})
}

func TestAnotherLoadersCheckpointVoidsTheIntents(t *testing.T) {
	exactlyOnce(t, 1, func(r *rig) {
		first := r.stream.PutTo(firstShard, []byte(r.event("early")))
		r.putEach("early", "late")
		r.crashInBatch("victim")
		row := r.Row("app", firstShard)
		row["checkpoint"] = fakeaws.String(first.Sequence)
		r.PutRow("app", row)
		r.shift("survivor")
		r.wantRepeated(1)
		r.wantNoClaimToBeOnce()
	})
}

func TestAHugeRecordThatOverflowsIsSettledToo(t *testing.T) {
	exactlyOnce(t, 1, func(r *rig) {
		var record bytes.Buffer
		packer, _ := gzip.NewWriterLevel(&record, gzip.BestSpeed)
		fmt.Fprintln(packer, r.event("late"))
		// These pass 32 MiB, so the later ones wait in the unit's stash.
		padding := strings.Repeat(" ", 32<<10)
		for i := range batching.MaxObjectsPerRecord + 100 {
			line := strings.Replace(r.event(fmt.Sprint("s", i)), ",", ","+padding, 1)
			r.sent[len(r.sent)-1] = line
			fmt.Fprintln(packer, line)
		}
		fmt.Fprintln(packer, r.event("late"))
		if err := packer.Close(); err != nil {
			t.Fatal(err)
		}
		r.stream.PutTo(firstShard, record.Bytes())
		r.crashInBatch("victim")
		r.shift("survivor")
		r.wantEachOnce()
	})
}
