package iceberg_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"s3-loader/batching"
	"s3-loader/internal/columns"
)

func TestFilesThatLackRowsAreNotCommitted(t *testing.T) {
	l := newLake(t)
	r := l.replica(columns.Enriched)
	part := r.part(batch("a", 1, 3))
	// No step fails, so only the count can tell.
	part.Objects[0].Items++
	r.step = func(context.Context, string) error {
		if len(r.failures) > 0 {
			part.Objects[0].Items = 3
		}
		return nil
	}
	r.storePart(part)
	l.wantEvents(ids("a", 1, 3))
	if len(r.failures) != 1 || !strings.Contains(r.failures[0].Error(), "hold 3 rows of 4") {
		t.Errorf("failures: %v", r.failures)
	}
}

func TestMadeUpFormatsShareTheirSchemasType(t *testing.T) {
	const formats = 5000
	var entities []string
	for n := range formats {
		entities = append(entities, fmt.Sprintf(`{"schema":"iglu:com.acme/click/f%d/1-0-0","data":{}}`, n))
	}
	l := newLake(t)
	r := l.replica(columns.Enriched, iglu{}.add("click", wideSchema(30)).option)
	part := r.part(eventsOf("a", 1, event("e", "contexts", contexts(entities...))))
	if kept := len(part.Objects[0].Uses); kept != 1 {
		t.Errorf("the batch keeps %d types", kept)
	}
	r.storePart(part)
	if stored := l.values()[0]["contexts_com_acme_click_1"].([]any); len(stored) != formats {
		t.Errorf("the column has %d entities", len(stored))
	}
}

func TestAStoreUsesTheEntitySchemasThatItsEventsWereEncodedBy(t *testing.T) {
	for name, later := range map[string]iglu{
		"the registry has lost them": {},
		"the registry has others":    iglu{}.add("click", properties("other", "string")),
	} {
		t.Run(name, func(t *testing.T) {
			l := newLake(t)
			part := l.replica(columns.Enriched, clicks().add("page", properties("n", "integer")).option).part(eventsOf("a", 1,
				event("e", "contexts", contexts(entity("click", 0, `{"id":1,"target":"t"}`))),
				event("f", "contexts", contexts(`{"schema":"iglu:com.acme/page/other/1-0-0","data":{"n":2}}`))))
			// This is what a sink gets once another worker has taken a lease.
			rest := must((&batching.Batch{Parts: []*batching.Part{part}, Marks: part.Marks}).WithoutLanes(nil))
			l.replica(columns.Enriched, later.option).storePart(rest.Parts[0])
			l.wantValues(
				object{"v_etl": "e", "contexts_com_acme_click_1": []any{
					object{"_schema_version": "1-0-0", "id": int64(1), "target": "t"},
				}},
				object{"v_etl": "f", "contexts_com_acme_page_1": []any{object{"_schema_version": "1-0-0", "n": int64(2)}}})
		})
	}
}

func TestAStoreNeedsNoVersionThatItsRecordsWereEncodedBy(t *testing.T) {
	l, registry := newLake(t), newVersions(properties("n", "integer"), properties("n", "integer", "new", "string"))
	part := l.replica(columns.JSON, registry.option).
		part(batchOf(recordsOf(0, "a", 1, `{"n":1}`), recordsOf(1, "a", 2, `{"n":2,"new":"x"}`)))
	l.replica(columns.JSON, registry[:1].option).storePart(part)
	l.wantValues(object{"n": int64(1)}, object{"n": int64(2), "new": "x"})
}
