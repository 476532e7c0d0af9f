package ledger_test

import (
	"maps"
	"strings"
	"testing"
	"time"

	"s3-loader/sink/iceberg/ledger"
)

func TestTheTimeOfJoiningLastsAsLongAsAnyPosition(t *testing.T) {
	properties := map[string]string{}
	commit := func(shard string, joined time.Time) {
		key := ledger.KeyOf("app", source, shard)
		account := ledger.Read(properties)
		account.Use("app", source)
		account.NoteJoined(key, joined)
		account.Add(ledger.Stretches{key: between(0, 5)}, start)
		set, _ := account.Changes(ledger.Commit{})
		maps.Copy(properties, set)
	}
	forget := func(shardSuffix string) {
		maps.DeleteFunc(properties, func(name, _ string) bool {
			return strings.HasPrefix(name, "s3-loader.position.") && strings.HasSuffix(name, shardSuffix)
		})
	}
	want := func(when string, joined time.Time) {
		t.Helper()
		if got := ledger.Read(properties).Joined(source); !got.Equal(joined) {
			t.Errorf("%s, the table joined at %v, want %v", when, got, joined)
		}
	}

	commit("a", start.Add(time.Second))
	commit("b", start)
	want("with two times", start)

	commit("c", time.Time{})
	forget(".a")
	forget(".b")
	want("without its first shards", start)

	forget("")
	commit("a", start.Add(time.Second))
	want("after forgetting everything", time.Time{})

	commit("a", start.Add(time.Hour))
	want("under new leases", start.Add(time.Hour))
}
