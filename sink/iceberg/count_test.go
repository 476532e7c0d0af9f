package iceberg_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"s3-loader/sink/iceberg"
)

// The fifth partition needs a second pass, and the batch is empty by then. No step fails, so only the count can tell.
func TestFilesThatLackRowsAreNotCommitted(t *testing.T) {
	l, names := newLake(t), ids("a", 1, 30)
	random, noise := rand.NewChaCha8([32]byte{}), make([]byte, 512<<10)
	var payloads [][]byte
	for i, name := range names {
		must(random.Read(noise))
		payloads = append(payloads, event(name, "event_name", fmt.Sprint(min((i+1)/2, 4)), "page_url", base64.StdEncoding.EncodeToString(noise)))
	}
	r, b := l.replica(iceberg.Enriched), batchOfEvents(1, payloads...)
	check(t, r.Prepare(t.Context()))
	objects := b.Objects
	r.step = func(_ context.Context, name string) error {
		if name == "load" {
			b.Objects = objects
		} else if name == "create data" && len(r.failures) == 0 {
			b.Objects = nil
		}
		return nil
	}
	r.store(b)
	l.wantEvents(names)
	if len(r.failures) != 1 || !strings.Contains(r.failures[0].Error(), "hold 7 rows of 30") {
		t.Errorf("failures: %v", r.failures)
	}
}
