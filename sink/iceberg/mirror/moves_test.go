package mirror_test

import (
	"fmt"
	"slices"
	"testing"

	"s3-loader/internal/badrow"
	"s3-loader/internal/change"
)

// move is a change of key as Debezium sends it, with the memo left out.
func move(n, from, to int) []change.Change {
	return []change.Change{remove(n, from), insert(n, fmt.Sprintf(`{"id":%d}`, to), memoUnchanged)}
}

func TestAMoveTakesItsValueFromTheOldRowEvenIfTheLogLacksThat(t *testing.T) {
	r := newRig(t)
	r.merge(insert(1, `{"id":1,"memo":"long"}`))
	r.trim()
	r.merge(remove(5, 1), insert(5, `{"id":2}`, memoUnchanged))
	r.want("id=2 memo=long")

	// The old row is gone now, so a second reading of the move must keep what the first brought.
	r.merge(remove(4, 2))
	r.want("id=2 memo=long")
	r.wantBad()
}

func TestAMoveWhoseOldRowIsGoneKeepsANullAndSaysSo(t *testing.T) {
	r := newRig(t)
	r.merge(insert(1, `{"id":1,"memo":"long","v":1}`))
	r.trim()
	r.merge(remove(5, 1))
	r.merge(insert(5, `{"id":2,"v":1}`, memoUnchanged))
	r.want("id=2 v=1")
	if failure := r.wantBad(badrow.CauseValueLost)[0].Failure; failure.Path != "memo" {
		t.Errorf("the bad row is about %q", failure.Path)
	}
}

// Row 1 becomes row 2, another row takes the key 1, and only then does the initial load read both.
func TestAMoveTakesNothingFromALoadedRowThatCameAfterIt(t *testing.T) {
	reuse := []change.Change{insert(6, `{"id":1,"memo":"other"}`)}
	load := []change.Change{at(9, change.Load, `{"id":1,"memo":"other"}`), at(9, change.Load, `{"id":2,"memo":"own"}`)}
	fromDMS := update(5, `{"id":2}`, before(`{"id":1}`), memoUnchanged)
	for _, moves := range [][]change.Change{move(5, 1, 2), append(move(5, 1, 2), remove(4, 2)), {fromDMS}, {fromDMS, remove(4, 2)}} {
		for _, batches := range [][][]change.Change{{moves, reuse, load}, {load, moves, reuse}, {reuse, load, moves}, {slices.Concat(moves, reuse, load)}} {
			r := newRig(t)
			for _, batch := range batches {
				r.merge(batch...)
			}
			r.want("id=1 memo=other", "id=2 memo=own")
		}
	}
}

// DMS may have read the rows long before it sent them.
func TestAMoveBetweenTwoReusedKeysDuringALoadFromDMSIsABadRow(t *testing.T) {
	r := newRig(t)
	r.merge(at(9, change.Load, `{"id":1,"memo":"a"}`), at(9, change.Load, `{"id":2,"memo":"b"}`),
		remove(4, 2), update(5, `{"id":2}`, before(`{"id":1}`), memoUnchanged), insert(6, `{"id":1,"memo":"c"}`))
	r.wantBad(badrow.CauseValueLost)
}

func TestOneMovesLongHistoryTakesNothingFromAnother(t *testing.T) {
	r := newRig(t)
	r.merge(insert(1, `{"id":1,"memo":"a"}`), insert(2, `{"id":5,"memo":"e"}`))
	r.trim()
	r.merge(slices.Concat(move(10, 1, 2), move(11, 5, 1), []change.Change{insert(12, `{"id":7,"memo":"g"}`)})...)
	r.merge(move(13, 7, 8)[0])
	r.merge(append(move(14, 1, 3), move(13, 7, 8)[1])...)
	r.want("id=2 memo=a", "id=3 memo=e", "id=8 memo=g")
}

func TestARowMayMoveThousandsOfTimesInOneMerge(t *testing.T) {
	r := newRig(t)
	changes := []change.Change{insert(1, `{"id":0,"memo":"m"}`)}
	for i := range 5000 {
		changes = append(changes, move(2+i, i, i+1)...)
	}
	r.merge(changes...)
	r.want("id=5000 memo=m")
}

func TestAnUnchangedValueOfAnUnknownColumnIsLostToo(t *testing.T) {
	r := newRig(t)
	r.merge(update(2, `{"id":1}`, memoUnchanged))
	r.wantBad(badrow.CauseValueLost)
}
