package decode_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"s3-loader/batching"
	"s3-loader/internal/badrow"
	"s3-loader/internal/format"
	"s3-loader/internal/stream"
	"s3-loader/loader/decode"
	"s3-loader/sink"
)

// rejecting takes the lines that do not hold the word. It makes each item in room that it reuses, as many copies of the line.
func rejecting(word string, cause badrow.Cause, copies int) encodeFunc {
	var data []byte
	uses := make([]any, 1)
	return func(doc *format.Doc, _ sink.Schemas) (batching.Item, *badrow.Failure, error) {
		if bytes.Contains(doc.Line, []byte(word)) {
			return batching.Item{}, &badrow.Failure{Cause: cause, Path: "field", Message: "it holds " + word}, nil
		}
		data = data[:0]
		for range copies {
			data = append(data, doc.Line...)
		}
		uses[0] = string(doc.Line[:min(len(doc.Line), 9)])
		return batching.Item{Data: data, Uses: uses}, nil, nil
	}
}

func twoGoodTargets(copies int) decode.Options {
	opts := options(format.Enriched)
	opts.Good = []decode.Target{
		{Part: objectsPart, Destination: rejecting("unsafe", badrow.CauseUnsafeSchema, 1)},
		{Part: tablePart, Destination: rejecting("unfit", badrow.CauseInvalidValue, copies)},
	}
	return opts
}

// inspect looks at the one output that the payloads give.
func inspect(t *testing.T, opts decode.Options, look func(*decode.Output), payloads ...string) {
	t.Helper()
	var outputs int
	err := decode.New(opts).Decode(t.Context(), lane{}, time.Now(), stream.Position{}, fetch(payloads...), func(out *decode.Output) error {
		outputs++
		look(out)
		return nil
	})
	if err != nil || outputs != 1 {
		t.Fatalf("got %d outputs, %v", outputs, err)
	}
}

func TestARejectionKeepsARecordOnlyFromLaterTargets(t *testing.T) {
	opts := twoGoodTargets(2)
	opts.Bad = append(opts.Bad, decode.Target{Part: 7, Destination: asLines})
	inspect(t, opts, func(out *decode.Output) {
		var got []string
		for _, outcome := range out.Outcomes {
			var parts []int
			for _, item := range outcome.Items {
				parts = append(parts, item.Part)
			}
			got = append(got, fmt.Sprint(outcome.Unit, parts, outcome.Cut.Size, " ", outcome.Cause))
		}
		want := []string{"0 [0 1] 0 ", "1 [2 7] 6 unsafe_schema", "1 [0 2 7] 5 invalid_value", "2 [2 7] 0 corrupt_compression"}
		if !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
		if tally := out.Units[1].Tally; tally != (batching.Tally{Records: 1, BadRows: 2, Refused: 2}) {
			t.Errorf("got %+v", tally)
		}
	}, "ok\n", gzipped("unsafe\nunfit"), "\x1f\x8b")
}

func TestItemsOutlastTheEncodersRoomAndShareEqualBytes(t *testing.T) {
	lines := []string{"a", strings.Repeat("b", 100_000), "c", "d"}
	for _, copies := range []int{1, 2} {
		inspect(t, twoGoodTargets(copies), func(out *decode.Output) {
			for i, line := range lines {
				object, row := out.Outcomes[i].Items[0], out.Outcomes[i].Items[1]
				if string(object.Data) != line || string(row.Data) != strings.Repeat(line, copies) || row.Uses[0] != line[:min(len(line), 9)] {
					t.Errorf("%.9q gave %.9q and %.9q, which uses %.9q", line, object.Data, row.Data, row.Uses)
				}
				if shared := &object.Data[0] == &row.Data[0]; shared != (copies == 1) {
					t.Errorf("%.9q with %d copies: shared is %v", line, copies, shared)
				}
			}
		}, gzipped(framed(lines[:3]...)), lines[3])
	}
}

func TestEncodedSizeFillsAGroupButNotARecordsLimit(t *testing.T) {
	line := strings.Repeat("x", 840)
	atLimit := gzipped(framed(slices.Repeat([]string{line}, 10)...))
	for copies, wantGroups := range map[int]int{1: 1, 100: 3} {
		opts := twoGoodTargets(copies)
		opts.MaxBytesInBatch, opts.MaxBytesPerRecord = 100_000, 10_000
		var got result
		var groups int
		err := decode.New(opts).Decode(t.Context(), lane{}, time.Now(), stream.Position{}, fetch(atLimit, atLimit, atLimit), func(out *decode.Output) error {
			groups++
			got.add(t, out)
			return nil
		})
		if err != nil || groups != wantGroups || got.inTable != 30 {
			t.Errorf("%d copies gave %d groups and %d rows, %v", copies, groups, got.inTable, err)
		}

		opts.MaxBytesPerRecord--
		got = run(t, opts, atLimit)
		got.want(t, 1)
		got.bad[0].want(t, badrow.CauseExpansionTooLarge, atLimit, `"actualSizeBytes":10000,`)
	}
}

func TestABadRowSaysWhetherTheTableCausedIt(t *testing.T) {
	opts := twoGoodTargets(1)
	opts.MaxBytesPerRecord = 2000
	tenTimes := func(line string) string { return gzipped(strings.Repeat(line+"\n", 10)) }
	inspect(t, opts, func(out *decode.Output) {
		var got []string
		for _, outcome := range out.Outcomes {
			got = append(got, fmt.Sprint(outcome.Cause, " ", outcome.TableCaused))
		}
		want := []string{"invalid_value true", "unsafe_schema false", "expansion_too_large true", "expansion_too_large false", "expansion_too_large false"}
		if !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}, aggregate("unfit", "unsafe"), tenTimes("unfit"), tenTimes(strings.Repeat("x", 100)), tenTimes(strings.Repeat("unfit", 20)))
}

func TestDroppingItemsKeepsTheTalliesRight(t *testing.T) {
	early, late := event("2024-01-01 00:00:00")+"unfit", event("2024-02-02 00:00:00")
	inspect(t, twoGoodTargets(2), func(out *decode.Output) {
		var before, after result
		before.add(t, out)
		out.Keep(func(outcome *decode.Outcome, part int) bool {
			return part == tablePart || part == badPart && outcome.Cause.TableOnly()
		})
		after.add(t, out)

		after.want(t, 1)
		after.bad[0].want(t, badrow.CauseInvalidValue, early, "")
		got := []batching.Tally{before.units[1].Tally, after.units[0].Tally, after.units[1].Tally}
		want := []batching.Tally{
			{Records: 2, BadRows: 2, Refused: 2, EventTime: time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC)},
			{Refused: 1},
			{Records: 1, BadRows: 1, Refused: 2, EventTime: time.Date(2024, 2, 2, 0, 0, 0, 0, time.UTC)},
		}
		if !slices.Equal(got, want) || after.inTable != 2 || len(after.units) != 3 {
			t.Errorf("got %+v and %d rows in %d units, want %+v", got, after.inTable, len(after.units), want)
		}
	}, "unsafe", aggregate(early, "unsafe", late), "last")
}

func TestUnitsChainAndDocumentsKnowTheirPlace(t *testing.T) {
	var places encodeFunc = func(doc *format.Doc, _ sink.Schemas) (batching.Item, *badrow.Failure, error) {
		from := doc.Origin
		if from.Stream != (lane{}).Stream() || from.Shard != (lane{}).Shard() || !from.Arrival.Equal(arrival) {
			t.Errorf("a document came from %+v", from)
		}
		return batching.Item{Data: fmt.Appendf(nil, "%v/%d", from.Position, from.Inner)}, nil, nil
	}
	opts := options(format.Enriched)
	opts.Good[0].Destination, opts.Bad[0].Destination = places, places
	opts.MaxBytesInBatch, opts.MaxBytesPerRecord, opts.MaxBytesSinglePayload = 400, 2000, 5
	records := fetch(
		aggregate("a", gzipped("b\n\nc"), "d\ne"), "f", gzipped(framed()), aggregate("g", strings.Repeat("h", 3000)),
		aggregate("i", withWrongChecksum(gzipped("j\nk\n")), gzipped("l\noversized\nm")),
	)
	rest := []string{"(1.2 2] 2/0", "(2 3]", "(3 4.1] 4.1/0", "(4.1 5.2] 5/0 5.1/0 5.2/0 5.2/2 5.2/1"}
	for after, want := range map[stream.Position][]string{
		{}:                      append([]string{"(1.-1 1.2] 1/0 1.1/0 1.1/1 1.2/0"}, rest...),
		{Sequence: "1"}:         append([]string{"(1 1.2] 1.1/0 1.1/1 1.2/0"}, rest...),
		{Sequence: "1", Sub: 2}: rest,
	} {
		var got []string
		err := decode.New(opts).Decode(t.Context(), lane{}, time.Now(), after, records, func(out *decode.Output) error {
			for _, unit := range out.Units {
				text := fmt.Sprintf("(%v %v]", unit.After, unit.Position)
				for _, item := range unit.Items {
					text += " " + string(item.Data)
				}
				got = append(got, text)
			}
			return nil
		})
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("after %v: got %q, %v; want %q", after, got, err, want)
		}
	}
}
