package loader_test

import (
	"bytes"
	"context"
	"slices"
	"testing"
	"time"

	"s3-loader/batching"
	"s3-loader/checkpoint"
	"s3-loader/internal/awsclient"
	"s3-loader/internal/label"
	"s3-loader/internal/stream"
	"s3-loader/test/fakeaws"
)

// stretches gives those of all objects, in the order of their records.
func (r *rig) stretches() (all []label.Stretch) {
	r.t.Helper()
	for _, object := range r.Objects("archive") {
		l, err := label.Read(bytes.NewReader(object.Body))
		if err != nil {
			r.t.Fatal(err)
		}
		if l != nil {
			all = append(all, l.Stretches...)
		}
	}
	slices.SortFunc(all, func(a, b label.Stretch) int { return a.After.Compare(b.After) })
	return all
}

func (r *rig) row(shard string) checkpoint.Row {
	r.t.Helper()
	rows, err := checkpoint.NewTable(awsclient.DynamoDB(r.Config("test"), awsclient.Tuning{Attempts: 1}), "app").Scan(r.t.Context())
	if err != nil {
		r.t.Fatal(err)
	}
	return checkpoint.ByShard(rows)[shard]
}

// shift has a worker load what has been put, and stop.
func (r *rig) shift(name string) {
	r.t.Helper()
	w := r.start(name)
	time.Sleep(30 * time.Second)
	r.stop(w)
}

// putRejected adds a record that gives a path and a table nothing.
func (r *rig) putRejected() fakeaws.Record { return r.stream.PutTo(firstShard, []byte("two\nlines")) }

func positionOf(record fakeaws.Record) stream.Position {
	return stream.Position{Sequence: record.Sequence}
}

func TestTheNextOwnerKnowsWhereEachDestinationLastGotSomething(t *testing.T) {
	polling(t, 1, func(r *rig) {
		var marks []batching.Mark
		r.table = &fakeTable{store: func(_ context.Context, part *batching.Part) error {
			marks = append(marks, part.Marks...)
			return nil
		}}
		wantEmptyAfter := func(destination string, want stream.Position) {
			t.Helper()
			if got, known := r.row(firstShard).EmptyAfter(destination); got != want || !known {
				t.Errorf("%s has got nothing after %v (known: %t), want %v", destination, got, known, want)
			}
		}

		beginning := stream.Position{Sequence: r.putRejected().Sequence, Sub: -1}
		r.shift("a")
		wantEmptyAfter("s3://archive", beginning)

		lastRow := positionOf(r.put(2))
		stretchEnd := positionOf(r.putRejected())
		r.shift("b")
		r.putRejected()
		r.shift("c")
		wantEmptyAfter("s3://archive", stretchEnd)
		wantEmptyAfter("lake.events", lastRow)

		end := positionOf(r.put(1))
		r.stream.Split(firstShard)
		r.shift("d")
		if !r.row(firstShard).Finished() {
			t.Error("the shard is not finished")
		}
		wantEmptyAfter("s3://archive", end)

		got := r.stretches()
		if len(got) != 2 || !got[0].IsFirst() || got[0].Previous != beginning || got[1].IsFirst() || got[1].Previous != stretchEnd {
			t.Errorf("the stretches are %+v", got)
		}
		if last := marks[len(marks)-1]; last.Previous != lastRow {
			t.Errorf("the table is told of no rows after %v, want %v", last.Previous, lastRow)
		}
	})
}

func TestNothingIsKnownOfTheRecordsBeforeAnotherLoadersCheckpoint(t *testing.T) {
	polling(t, 1, func(r *rig) {
		r.put(1)
		r.shift("a")
		row := r.Row("app", firstShard)
		row["checkpoint"] = fakeaws.String(r.put(1).Sequence)
		r.PutRow("app", row)
		if _, known := r.row(firstShard).EmptyAfter("s3://archive"); known {
			t.Error("the note outlasts its checkpoint")
		}

		r.put(1)
		r.shift("b")
		if got := r.stretches(); len(got) != 2 || !got[1].Previous.IsZero() || got[1].IsFirst() {
			t.Errorf("the stretches are %+v", got)
		}
	})
}
