package registry_test

import (
	"testing"
	"testing/synctest"
	"time"

	"s3-loader/internal/record"
	"s3-loader/internal/stream"
)

func TestTheFirstRecordWithANewVersionsMemberIsJudgedByThatVersion(t *testing.T) {
	const (
		before = `{"type":"object","properties":{"id":{"type":"integer"},
			"items":{"type":"array","items":{"type":"object","properties":{"sku":{"type":"string"}}}}}}`
		after = `{"type":"object","properties":{"id":{"type":"integer"},"coupon":{"type":"string"},
			"items":{"type":"array","items":{"type":"object","properties":{"sku":{"type":"string"},"size":{"type":"integer"}}}}}}`
	)
	for _, payload := range []string{`{"id":2,"coupon":"x"}`, `{"id":2,"items":[{"sku":"a"},{"size":3}]}`} {
		synctest.Test(t, func(t *testing.T) {
			g := newGlueWeb()
			first := g.register(ordersARN, "JSON", "AVAILABLE", before)
			decoder := record.NewDecoder(record.Options{Purpose: record.JSON, Table: true, Records: g.glue(t, ordersARN)})
			versionOf := func(payload string) (version record.VersionID) {
				time.Sleep(time.Millisecond)
				records := []stream.Record{{Sequence: "1", Data: []byte(payload)}}
				err := decoder.Decode(t.Context(), records, stream.Position{}, func(units []record.Unit) error {
					version = units[0].Lines[0].SchemaVersion
					return nil
				})
				if err != nil {
					t.Fatal(err)
				}
				return version
			}
			versionOf(`{"id":1}`)
			g.asked()
			if versionOf(`{"id":1}`) != first || len(g.asked()) > 0 {
				t.Error("a record with only declared members was not judged by the cached version")
			}
			second := g.register(ordersARN, "JSON", "AVAILABLE", after)
			if versionOf(payload) != second {
				t.Errorf("%s was judged by the earlier version", payload)
			}
		})
	}
}
