package iceberg_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"s3-loader/batching"
	"s3-loader/internal/record"
	"s3-loader/internal/stream"
	"s3-loader/internal/typed"
	"s3-loader/sink/iceberg"
)

// judgedBatch buffers the payloads as the loader does, a fetch for each.
func judgedBatch(options record.Options, payloads ...[]byte) *batching.Batch {
	options.Table = true
	decoder := record.NewDecoder(options)
	buffer := newBuffer()
	ctx := context.Background()
	for i, payload := range payloads {
		fetch := []stream.Record{{Sequence: position(i+1, 0).Sequence, Arrival: arrival, Data: payload}}
		must(0, decoder.Decode(ctx, fetch, position(i, 0), func(units []record.Unit) error {
			return buffer.Append(ctx, lane{shard: "a"}, units)
		}))
	}
	batch, _ := buffer.Take()
	// This is what a sink gets once another worker has taken a lease.
	return must(buffer.Without(batch, nil))
}

func TestAFlushUsesTheEntitySchemasThatItsEventsWereJudgedBy(t *testing.T) {
	for name, later := range map[string]iglu{
		"the registry has lost them": {},
		"the registry has others":    iglu{}.add("click", properties("other", "string")),
	} {
		t.Run(name, func(t *testing.T) {
			registry := anyFormat{iglu: clicks().add("page", properties("n", "integer"))}
			batch := judgedBatch(record.Options{Entities: registry},
				event("e", "contexts", contexts(entity("click", 0, `{"id":1,"target":"t"}`))),
				event("f", "contexts", contexts(`{"schema":"iglu:com.acme/page/other/1-0-0","data":{"n":2}}`)))
			l := newLake(t)
			l.replica(iceberg.Enriched, later.option).store(batch)
			l.wantValues(
				object{"v_etl": "e", "contexts_com_acme_click_1": []any{
					object{"_schema_version": "1-0-0", "id": int64(1), "target": "t"},
				}},
				object{"v_etl": "f", "contexts_com_acme_page_1": []any{object{"_schema_version": "1-0-0", "n": int64(2)}}})
		})
	}
}

// glueVersions is a Glue registry whose latest version is the first.
type glueVersions struct{ versions }

func (glueVersions) Latest(context.Context, time.Time) (record.VersionID, error) {
	return record.VersionID{0, 1}, nil
}

// onlyConfigured is a registry that is down, and has only the configured schema in its cache.
type onlyConfigured struct {
	versions
	t *testing.T
}

func (o onlyConfigured) Record(ctx context.Context, id [16]byte) (*typed.Type, error) {
	if id != [16]byte{} {
		o.t.Errorf("the flush asked for version %x", id)
	}
	return o.versions.Record(ctx, [16]byte{})
}

func TestAFlushAsksForNoVersionThatItsRecordsWereJudgedBy(t *testing.T) {
	registry := newVersions(properties("n", "integer"), properties("n", "integer", "new", "string"))
	second := record.VersionID{1}
	batch := judgedBatch(record.Options{Purpose: record.JSON, Records: glueVersions{registry}},
		[]byte(`{"n":1}`), fmt.Appendf(nil, "\x03\x00%s%s", second[:], `{"n":2,"new":"x"}`))
	l := newLake(t)
	l.replica(iceberg.JSON, func(o *iceberg.Options) { o.Records = onlyConfigured{registry, t} }).store(batch)
	l.wantValues(object{"n": int64(1)}, object{"n": int64(2), "new": "x"})
}
