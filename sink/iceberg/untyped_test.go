package iceberg_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"go.uber.org/zap"
	logtest "go.uber.org/zap/zaptest/observer"

	"s3-loader/internal/columns"
	"s3-loader/internal/fault"
)

func textIsMeant(o *options) { o.TextIsMeant = true }

// logged gives an option that keeps a sink's warnings and errors.
func logged() (option func(*options), logs *logtest.ObservedLogs) {
	core, logs := logtest.New(zap.WarnLevel)
	return func(o *options) { o.Log = zap.New(core) }, logs
}

// wantRefusal expects the same Mistake from a check and from a start, and that neither changes the table.
func (l *lake) wantRefusal(r *replica, words ...string) {
	l.t.Helper()
	before := l.table(events).MetadataLocation()
	_, _, checked := r.Check(l.t.Context())
	for _, err := range []error{checked, r.Prepare(l.t.Context())} {
		if !fault.IsMistake(err) || slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(err.Error(), word) }) {
			l.t.Errorf("got %v, want a mistake with %q", err, words)
		}
	}
	if l.table(events).MetadataLocation() != before {
		l.t.Error("the refused table was changed")
	}
}

func orders() versions { return newVersions(properties("orderId!", "integer", "note", "string")) }

func TestATypedJSONTableTakesTextOnlyIfThatIsMeant(t *testing.T) {
	typedRow := func(l *lake) {
		l.replica(columns.JSON, orders().option).store(batchOf(recordsOf(0, "typed", 1, `{"orderId":1}`)))
	}
	for name, prepare := range map[string]func(*lake){
		"created typed": typedRow,
		"typed later": func(l *lake) {
			check(l.t, l.replica(columns.JSON).Prepare(l.t.Context()))
			typedRow(l)
		},
		"typed later, and _unmapped dropped": func(l *lake) {
			check(l.t, l.replica(columns.JSON).Prepare(l.t.Context()))
			typedRow(l)
			l.alterColumns(events, func(u *table.UpdateSchema) { u.DeleteColumn(path("_unmapped")) })
		},
		"with no column yet, as from a registry": func(l *lake) {
			check(l.t, l.replica(columns.JSON, newVersions(properties()).option).Prepare(l.t.Context()))
		},
		"another engine's": func(l *lake) {
			schema := ice.NewSchema(0, ice.NestedField{ID: 1, Name: "order_id", Type: types.Int64},
				ice.NestedField{ID: 2, Name: "load_tstamp", Type: types.TimestampTz})
			must(l.CreateTable(l.t.Context(), events, schema, *ice.UnpartitionedSpec, nil))
		},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLake(t)
			prepare(l)
			before := l.values()
			l.wantRefusal(l.replica(columns.JSON), "output.good.schema is not set", "output.good.schema = none")

			meant := l.replica(columns.JSON, textIsMeant)
			meant.finding()
			meant.store(batchOf(recordsOf(0, "text", 1, `{"orderId":"two"}`)))
			l.wantValues(append(before, object{"data": `{"orderId":"two"}`})...)
		})
	}
}

func TestATableWithEntityColumnsTakesTextOnlyIfThatIsMeant(t *testing.T) {
	raw := unstruct(entity("click", 0, `{"id":1,"target":"t"}`))
	typedRow := func(l *lake) {
		l.replica(columns.Enriched, clicks().option).store(eventsOf("typed", 1, event("typed", "unstruct_event", raw)))
	}
	for name, prepare := range map[string]func(*lake){
		"created typed":        typedRow,
		"with no entities yet": func(l *lake) { check(l.t, l.replica(columns.Enriched, clicks().option).Prepare(l.t.Context())) },
		"the Lake Loader's":    func(l *lake) { l.lakeLoaders(slices.Clone, nil) },
		"typed later": func(l *lake) {
			check(l.t, l.replica(columns.Enriched).Prepare(l.t.Context()))
			typedRow(l)
		},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLake(t)
			prepare(l)
			before := l.values()
			l.wantRefusal(l.replica(columns.Enriched), "--iglu-config", "output.good.schema = none")

			l.replica(columns.Enriched, textIsMeant).store(eventsOf("text", 1, event("text", "unstruct_event", raw)))
			l.wantValues(append(before, object{"v_etl": "text", "unstruct_event": raw})...)
		})
	}
}

func TestATextTableWithAColumnOfItsOwnersIsNotTyped(t *testing.T) {
	for _, shape := range []columns.Shape{columns.JSON, columns.Enriched} {
		l := newLake(t)
		check(t, l.replica(shape).Prepare(t.Context()))
		l.alterColumns(events, func(u *table.UpdateSchema) { u.AddColumn(path("contexts_note"), types.String, "", false, nil) })
		check(t, l.replica(shape).Prepare(t.Context()))
	}
}

func TestAnUntypedWorkerLoadsOnThroughADeployThatAddsASchema(t *testing.T) {
	l := newLake(t)
	log, logs := logged()
	old, fresh := l.replica(columns.JSON, log), l.replica(columns.JSON, orders().option)
	for n := 1; n <= 3; n++ {
		old.store(batchOf(recordsOf(0, "a", n, `{"orderId":1}`)))
		fresh.store(batchOf(recordsOf(0, "b", n, `{"orderId":2}`)))
	}
	text, typed := object{"data": `{"orderId":1}`}, object{"order_id": int64(2)}
	l.wantValues(text, text, text, typed, typed, typed)
	if all := logs.All(); len(all) != 1 || !strings.Contains(all[0].Message, "output.good.schema") || len(old.failures) > 0 {
		t.Errorf("the old worker logged %v, and failed with %v", all, old.failures)
	}

	// It never puts back a text column that was dropped.
	l.alterColumns(events, func(u *table.UpdateSchema) { u.DeleteColumn(path("data")) })
	l.wantRefusal(old, "output.good.schema is not set")
}

func TestADeployThatTypedNoRowCanBeRolledBack(t *testing.T) {
	l := newLake(t)
	check(t, l.replica(columns.JSON).Prepare(t.Context()))
	check(t, l.replica(columns.JSON, orders().option).Prepare(t.Context()))
	l.replica(columns.JSON).store(batchOf(recordsOf(0, "a", 1, `{}`)))
	l.wantValues(object{"data": `{}`})

	// The schema may have rejected every record, and a replay with none would take them all as mended.
	replay, _ := l.replicaForFiles(columns.JSON)
	l.wantRefusal(replay, "output.good.schema is not set")
}

func TestALoadThatStartedInAnOutageIsStillRefused(t *testing.T) {
	l := newLake(t)
	check(t, l.replica(columns.JSON, orders().option).Prepare(t.Context()))
	r, files := l.replicaForFiles(columns.JSON)
	r.once("load", func(context.Context) error { return errors.New("connection reset") })
	if err := r.Prepare(t.Context()); err == nil || fault.IsMistake(err) {
		t.Fatalf("in the outage: %v", err)
	}
	if _, err := files.Listed(t.Context(), []string{"a"}); !fault.IsMistake(err) {
		t.Errorf("after it: %v", err)
	}
}
