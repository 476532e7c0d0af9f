package iceberg_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"s3-loader/internal/badrow"
	"s3-loader/internal/columns"
	"s3-loader/internal/stream"
	"s3-loader/loader"
)

// rejection is a mirror's, of record n of shard a.
func rejection(n int, cause badrow.Cause, payload string) loader.Rejection {
	return loader.Rejection{
		Origin:  stream.Origin{Stream: stream.Identity{ARN: "enriched"}, Shard: "a", Position: position(n, 0), Arrival: arrival},
		Failure: badrow.Failure{Cause: cause, Path: "id", Message: "it is null", Payload: []byte(payload)},
	}
}

// reject stores as a merger does that has just started.
func (r *replica) reject(rejections ...loader.Rejection) {
	r.t.Helper()
	rejecter := loader.Rejecter{Plan: loader.Plan{BadTable: r.ForMirrors(observer{r})}, Stored: func(badrow.Cause) {}}
	check(r.t, rejecter.Store(r.t.Context(), rejections))
}

func (l *lake) wantCausesAndPayloads(want ...string) {
	l.t.Helper()
	var got []string
	for _, row := range l.rows(badRows, columns.FailureType, columns.Payload) {
		got = append(got, fmt.Sprintf("%s %s", row[columns.FailureType], row[columns.Payload]))
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		l.t.Fatalf("the bad table has %q, want %q", got, want)
	}
}

func TestTheBadTableTakesEachOfAMirrorsRejectionsOnce(t *testing.T) {
	l := newLake(t)
	a, b := l.replica(columns.BadRows), l.replica(columns.BadRows)
	first, second := rejection(7, badrow.CauseValueLost, "x"), rejection(3, badrow.CauseMissingKey, "y")

	a.once("reply", func(context.Context) error { return errors.New("the reply was lost") })
	a.reject(first, first)
	a.once("commit", func(context.Context) error {
		b.reject(second)
		return nil
	})
	a.reject(first, second, rejection(7, badrow.CauseValueUnfit, "x"), rejection(7, badrow.CauseValueLost, "z"), rejection(8, badrow.CauseValueLost, "x"))
	b.reject(second, first)

	l.wantCausesAndPayloads("missing_key y", "value_lost x", "value_lost x", "value_lost z", "value_unfit x")
	if rows := a.Stats().Rows + b.Stats().Rows; rows != 5 {
		t.Errorf("the replicas count %d rows, want 5", rows)
	}
}

func TestAMirrorsRejectionsLeaveTheStreamsBadRowsAlone(t *testing.T) {
	l := newLake(t)
	a := l.replica(columns.BadRows)
	positions := func() map[string]string {
		properties := maps.Clone(l.table(badRows).Properties())
		maps.DeleteFunc(properties, func(name, _ string) bool { return !strings.HasPrefix(name, "s3-loader.position.") })
		return properties
	}
	a.store(batchOfEvents(1, []byte("x"), event("good"), []byte("z")))
	before := positions()

	// The Store is still under way, and it has the record that the mirror rejects.
	a.once("commit", func(context.Context) error {
		a.step = nil
		a.reject(rejection(1, badrow.CauseTooLate, "x"), rejection(2, badrow.CauseTooLate, "y"), rejection(9, badrow.CauseTooLate, "w"))
		if after := positions(); len(before) == 0 || !maps.Equal(before, after) {
			t.Errorf("the positions went from %v to %v", before, after)
		}
		return nil
	})
	a.store(batchOfEvents(1, []byte("x"), []byte("y"), []byte("z")))

	l.wantCausesAndPayloads("field_count x", "field_count y", "field_count z", "too_late w", "too_late x", "too_late y")
	if rollbacks := a.Stats().Rollbacks; rollbacks > 0 {
		t.Errorf("the audit found %d rollbacks", rollbacks)
	}
}
