package main

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"s3-loader/internal/label"
	"s3-loader/internal/stream"
	"s3-loader/sink/iceberg/ledger"
	"s3-loader/test/fakeaws"
)

// wantWholeStretches demands that the table's positions have all or none of each stretch in the archive.
func (f *fleet) wantWholeStretches() {
	f.t.Helper()
	account := ledger.Read(f.table().Properties())
	var within int
	for _, object := range f.Objects("bucket") {
		if !strings.HasPrefix(object.Key, "good/com.example") {
			continue
		}
		l, err := label.Read(bytes.NewReader(object.Body))
		if err != nil || l == nil {
			f.t.Fatalf("%s has no label: %v", object.Key, err)
		}
		for _, s := range l.Stretches {
			records, given := stream.Set{s.Records()}, account.Given(s.Stream)[s.Shard]
			switch {
			case len(records.Minus(given)) == 0:
				within++
			case len(records.Within(given)) > 0:
				f.t.Errorf("the table has only a part of %s from %s to %s", s.Shard, s.Earliest, s.Latest)
			}
		}
	}
	if within == 0 {
		f.t.Error("the table has no stretch")
	}
}

func TestAnAddedTableBeginsWhereOneOfTheArchivesStretchesDoes(t *testing.T) {
	// The workers without the table have batches that span its joining, and checkpoint them afterwards.
	const slow = withPath + "batching.maxDelay = 25s\n"
	rolling := func(f *fleet, initial string, seconds int) {
		old := f.start("old", slow+initial)
		f.feed(seconds)
		added := f.start("new", withBoth+initial)
		f.feed(40)
		f.stop(old, added)
	}
	// Each way returns the first record that the table must have.
	for name, add := range map[string]func(*fleet) int{
		"by a rolling deploy": func(f *fleet) int {
			rolling(f, "", 90)
			return 90 * 4
		},
		"by a rolling deploy during a reshard": func(f *fleet) int {
			time.AfterFunc(91*time.Second, func() { f.in.Split(fakeaws.ShardID(0)) })
			rolling(f, "", 90)
			return 90 * 4
		},
		"in the minute of a first start at LATEST": func(f *fleet) int {
			f.CreateTable("app", "leaseKey")
			f.feed(10)
			rolling(f, "input.initialPosition.type = LATEST", 15)
			return 25 * 4
		},
		"in the minute of a first start at a timestamp": func(f *fleet) int {
			f.feed(20)
			rolling(f, `input.initialPosition { type = AT_TIMESTAMP, timestamp = "2000-01-01T00:00:10Z" }`, 15)
			return 35 * 4
		},
		"after a clean stop": func(f *fleet) int {
			f.run(slow, 70)
			f.run(withBoth, 10)
			return 70 * 4
		},
		"after a clean stop, and then left out for a while": func(f *fleet) int {
			f.run(slow, 70)
			f.in.Put("k", []byte("not JSON"))
			old, added := f.start("old", slow), f.start("new", withBoth)
			f.feed(60)
			f.stop(old, added)
			return 71 * 4
		},
	} {
		t.Run(name, func(t *testing.T) {
			inFleet(t, func(f *fleet) {
				f.wantInTable(add(f))
				f.wantWholeStretches()
				rows := f.table().CurrentSnapshot().Summary.Properties.GetInt("total-records", 0)
				if strings.Contains(name, "first start") && rows > len(f.archived()) {
					t.Errorf("the table has %d rows, and the workers read only %d records", rows, len(f.archived()))
				}
			})
		})
	}
}
