package iceberg_test

import (
	"context"
	"fmt"
	"runtime"
	"testing"

	"s3-loader/internal/typed"
	"s3-loader/sink/iceberg"
)

// anyFormat ignores a key's format, as a registry does, and notes the live heap at some formats.
type anyFormat struct {
	iglu
	heap map[string]int64
}

func (a anyFormat) Entity(ctx context.Context, key typed.Key) (*typed.Entity, error) {
	if _, wanted := a.heap[key.Format]; wanted {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		a.heap[key.Format] = int64(stats.HeapAlloc)
	}
	key.Format = "jsonschema"
	return a.iglu.Entity(ctx, key)
}

func TestMadeUpFormatsShareTheirSchemasType(t *testing.T) {
	const formats = 5000
	first, last := "f0", fmt.Sprint("f", formats-1)
	l, registry := newLake(t), anyFormat{iglu{}.add("click", wideSchema(30)), map[string]int64{first: 0, last: 0}}
	var entities []string
	for n := range formats {
		entities = append(entities, fmt.Sprintf(`{"schema":"iglu:com.acme/click/f%d/1-0-0","data":{}}`, n))
	}
	l.replica(iceberg.Enriched, func(o *iceberg.Options) { o.Entities = registry }).
		store(eventsOf("a", 1, event("e", "contexts", contexts(entities...))))
	if grown := registry.heap[last] - registry.heap[first]; registry.heap[last] == 0 || grown > 4<<20 {
		t.Errorf("the formats kept %d bytes", grown)
	}
	if stored := l.values()[0]["contexts_com_acme_click_1"].([]any); len(stored) != formats {
		t.Errorf("the column has %d entities", len(stored))
	}
}
