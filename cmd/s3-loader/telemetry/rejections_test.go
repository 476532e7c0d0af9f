package telemetry_test

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"s3-loader/cmd/s3-loader/telemetry"
	"s3-loader/config"
	"s3-loader/internal/badrow"
	"s3-loader/loader/decode"
)

func withPathAndTable(cfg *config.Config, _ *telemetry.Options) {
	cfg.Output.Good.Path, cfg.Output.Good.Table = "s3://b/good", "lake.events"
	cfg.Output.Bad.Path, cfg.Output.Bad.Table = "s3://b/bad", "lake.failures"
}

// rejectFor has a record rejected each second.
func (r *rig) rejectFor(lasts time.Duration, cause badrow.Cause) {
	for range lasts / time.Second {
		r.Buffered(&decode.Output{Outcomes: []decode.Outcome{{Cause: cause}}})
		time.Sleep(time.Second)
	}
}

func TestEachCauseIsLoggedOnceAMinuteAndNoRecordGoesUncounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, withPathAndTable)
		ctx, stop := context.WithCancel(t.Context())
		go r.WatchHealth(ctx)
		time.Sleep(time.Second / 2)
		r.rejectFor(150*time.Second, badrow.CauseTypeMismatch)
		r.Rejected(badrow.CauseTooLate)
		stop()
		synctest.Wait()

		counts := map[string][]int64{}
		for _, entry := range r.logs.FilterMessage("records were rejected").All() {
			fields := entry.ContextMap()
			counts[fields["cause"].(string)] = append(counts[fields["cause"].(string)], fields["records"].(int64))
			if fields["badRowsGoTo"] != "s3://b/bad, table lake.failures" {
				t.Errorf("logged %v", fields)
			}
		}
		if !slices.Equal(counts["type_mismatch"], []int64{1, 60, 60, 29}) || !slices.Equal(counts["too_late"], []int64{1}) || len(counts) != 2 {
			t.Errorf("logged %v", counts)
		}
	})
}

func TestADestinationThatRejectsEverythingForLongIsUnhealthy(t *testing.T) {
	for cause, setting := range map[badrow.Cause]string{badrow.CauseTypeMismatch: "output.good.table", badrow.CauseInvalidJSON: "output.good.path"} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, withPathAndTable)
			r.rejectFor(100*time.Second, cause)
			r.Buffered(badRows()) // one good record
			r.rejectFor(100*time.Second, cause)
			r.wantState("ACTIVE", "spare", 0)

			r.rejectFor(30*time.Second, cause)
			r.wantState("DEGRADED", setting+" has rejected every record for 2m10s: 130 of them, the last as "+string(cause), 1)
			r.Buffered(badRows())
			r.wantState("ACTIVE", "spare", 0)

			r.rejectFor(3*time.Minute, cause)
			time.Sleep(16 * time.Minute)
			r.wantState("ACTIVE", "spare", 0)
		})
	}
}

func TestAFewStrayRecordsOnAQuietStreamAreNoFault(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, withPathAndTable)
		for range 9 {
			r.rejectFor(time.Second, badrow.CauseInvalidJSON)
			time.Sleep(5 * time.Minute)
		}
		r.wantState("ACTIVE", "spare", 0)
	})
}
