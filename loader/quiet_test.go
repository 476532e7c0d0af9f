package loader_test

import (
	"strconv"
	"testing"
	"time"

	"go.uber.org/zap"
)

func (r *rig) wantNoErrorLog() {
	r.t.Helper()
	for _, entry := range r.logs.FilterLevelExact(zap.ErrorLevel).All() {
		r.t.Errorf("logged the error %q", entry.Message)
	}
}

func TestAQuietShardWhoseCheckpointExpiresReportsNoLoss(t *testing.T) {
	bothModes(t, 1, func(r *rig) {
		r.stream.SetRetention(time.Hour)
		r.put(1)
		w := r.start("a")
		time.Sleep(61 * time.Minute)

		// The shard is opened again at its checkpoint: by the same worker, and then by two others.
		mend := r.spoil("kinesis", unavailable)
		time.Sleep(6 * time.Minute)
		mend()
		for _, next := range []string{"b", "c"} {
			time.Sleep(20 * time.Second)
			r.stop(w)
			w = r.start(next)
		}
		r.put(1)
		time.Sleep(time.Minute)
		r.stop(w)
		r.wantEachOnce()
		r.wantNoErrorLog()
	})
}

func TestAReplyThatWaitedDoesNotVouchForLaterRecords(t *testing.T) {
	bothModes(t, 1, func(r *rig) {
		r.maxDelay = time.Hour
		w := r.start("a")
		time.Sleep(2 * time.Minute)

		// The reader waits to learn whether it still has the lease, while empty replies queue up.
		mend := r.spoil("dynamodb", unavailable)
		time.Sleep(time.Minute)
		r.put(1)
		arrived := time.Now()
		time.Sleep(time.Minute)
		mend()
		time.Sleep(30 * time.Second)

		quietAt, err := strconv.ParseInt(r.attribute(firstShard, "quietAt"), 10, 64)
		if err != nil {
			r.t.Fatal(err)
		}
		if late := time.UnixMilli(quietAt).Sub(arrived); late > 0 {
			r.t.Errorf("the lease vouches for %s after a record that is not stored", late)
		}
		r.stop(w)
		r.wantEachOnce()
	})
}

func TestRecordsThatExpireAfterAQuietSpellAreAnError(t *testing.T) {
	for name, c := range map[string]struct {
		meanwhile func(*rig)
		report    string
	}{
		"the shard stays open":    {func(*rig) {}, "older than the stream's retention"},
		"the shard closes":        {func(r *rig) { r.stream.Split(firstShard) }, "left the stream's retention"},
		"the retention is raised": {func(r *rig) { r.stream.SetRetention(7 * 24 * time.Hour) }, "older than the stream's retention"},
	} {
		t.Run(name, func(t *testing.T) {
			bothModes(t, 1, func(r *rig) {
				r.put(1)
				w := r.start("a")
				time.Sleep(3 * time.Minute)
				r.stop(w)

				r.stream.PutTo(firstShard, []byte("expires unread"))
				c.meanwhile(r)
				time.Sleep(25 * time.Hour)
				r.stream.Trim()
				// The shard is quiet again for a while, which must not hide the gap.
				w = r.start("a")
				time.Sleep(3 * time.Minute)
				r.put(1)
				time.Sleep(time.Minute)
				r.stop(w)
				r.wantEachOnce()
				r.wantErrorLog(c.report)
				// Nothing tells this from a shard that had no record meanwhile.
				if r.logs.FilterMessageSnippet("are lost").Len() > 0 {
					r.t.Error("the log claims more than is known")
				}
			})
		})
	}
}
