package files_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"s3-loader/internal/badrow"
	"s3-loader/internal/format"
	"s3-loader/internal/provenance"
	"s3-loader/internal/stream"
	"s3-loader/loader/decode"
	"s3-loader/loader/files"
)

type anyShard struct{}

func (anyShard) Shard() string           { return "shard" }
func (anyShard) Stream() stream.Identity { return stream.Identity{} }

// rejectsOf gives the bad rows that a stream's records make.
func rejectsOf(opts decode.Options, payloads ...string) (rows []string) {
	const badPart = 1
	opts.Bad = []decode.Target{{Part: badPart, Destination: &shelf{}}}
	for _, payload := range payloads {
		records := []stream.Record{{Sequence: "1", Data: []byte(payload)}}
		must(0, decode.New(opts).Decode(context.Background(), anyShard{}, time.Now(), stream.Position{}, records, func(out *decode.Output) error {
			for _, item := range out.Units[0].Items {
				if item.Part == badPart {
					rows = append(rows, string(item.Data))
				}
			}
			return nil
		}))
	}
	return rows
}

// rejectedByTable has a table that takes nothing.
var rejectedByTable = decode.Options{Good: []decode.Target{{Destination: &shelf{rejects: func([]byte) bool { return true }}}}}

func TestAReplayLoadsEachMendedRowOnceAndOnlyWhereItWasRejected(t *testing.T) {
	r := newRig(t)
	r.source.BadRows = true
	small, large := `{"small":1}`, `{"large":"`+strings.Repeat("x", 600)+`"}`
	rows := slices.Concat(
		rejectsOf(rejectedByTable, `{"table":1}`, `{"table":1}`),
		rejectsOf(decode.Options{Purpose: format.SelfDescribing}, `{"all":1}`, `{"broken"`),
		rejectsOf(decode.Options{Purpose: format.JSON, MaxBytesSinglePayload: 500}, string(packed(text([]string{small, large})))),
		[]string{string(badrow.NewWriter("1.0.0", time.Now).Oversized([]byte(`{"schema":"cut short"}`), 100, "s3://b/k")), "no bad row"},
	)
	r.write("bad.gz", packed(text(rows)))
	r.write("copy", text(rows))
	table, objects := []string{`{"table":1}`, `{"table":1}`, `{"all":1}`}, []string{`{"all":1}`}

	r.maxLine = 500
	const unnamed = " of those replayed do not say which record they stand for; to replay another copy of them would double it\n"
	wantText(t, r.load().OfReplay(), "files:    2 read, 0 failed, 0 skipped\n"+
		"bad rows: 3 replayed, 3 already replayed, 8 still failing (invalid_json 2, payload_too_large 2, unreadable_bad_row 4)\n"+
		"no name:  3"+unnamed)
	r.table.want(t, table)
	r.objects.want(t, objects)

	r.maxLine = 1000
	wantText(t, r.load(r.folder+"/bad.gz").OfReplay(), "files:    1 read, 0 failed, 0 skipped\n"+
		"bad rows: 1 replayed, 3 already replayed, 3 still failing (invalid_json 1, unreadable_bad_row 2)\n"+
		"no name:  1"+unnamed)
	r.wantReports(map[string]string{"bad.gz, row 4": "invalid_json", "bad.gz, row 6": "unreadable", "bad.gz, row 7": "unreadable"})
	r.table.want(t, table, []string{large})
	r.objects.want(t, objects, []string{large})
	r.bad.want(t)
}

func TestATablesRejectsNeedATable(t *testing.T) {
	r := newRig(t)
	r.source.BadRows, r.table = true, nil
	r.write("bad", text(rejectsOf(rejectedByTable, "{}")))
	r.load()
	r.wantReports(map[string]string{"bad, row 1": "no_good_table"})
	r.objects.want(t)
}

// storedRows is a bad table whose rows are all of one record of a file.
type storedRows [][]byte

var fileOfRows = strings.Repeat("f", 64)

func (rows storedRows) EachBadRow(_ context.Context, visit func(string, stream.Origin, []byte) error) error {
	for _, row := range rows {
		if err := visit("backfill", stream.Origin{Shard: fileOfRows, Position: stream.Position{Sequence: "1"}}, row); err != nil {
			return err
		}
	}
	return nil
}

func TestAReplayPutsAMirrorsChangeInTheLogAgainOnce(t *testing.T) {
	r := newRig(t)
	// The table first rejected that record, and took it later.
	r.table.rejected = provenance.Numbers{{1, 1}}
	r.table.claim(fileOfRows, 1, 1)
	var rows storedRows
	for _, column := range []string{"id", "line"} {
		failure := &badrow.Failure{Cause: badrow.CauseMissingKey, Message: column, Payload: []byte(`{"op":"update"}`)}
		rows = append(rows, badrow.NewWriter("1.0.0", time.Now).Append(nil, failure))
	}
	for range 2 {
		must(0, r.job().ReplayTable(t.Context(), rows))
	}
	r.table.want(t, []string{`{"op":"update"}`})
	r.objects.want(t)
}

// A second copy in the log would be a second row in the mirror of a table with no key.
func TestAReplayLeavesOutTheChangesThatAMirrorHasSettled(t *testing.T) {
	r := newRig(t)
	var rows storedRows
	for _, cause := range []badrow.Cause{badrow.CauseValueLost, badrow.CauseValueUnfit, badrow.CauseTooLate, badrow.CauseSourceReset} {
		rows = append(rows, badrow.NewWriter("1.0.0", time.Now).Append(nil, &badrow.Failure{Cause: cause, Payload: []byte(`{"op":"load"}`)}))
	}
	job := files.New(r.options())
	must(0, job.ReplayTable(t.Context(), rows))
	if summary := job.Summary(); summary.Known != int64(len(rows)) {
		t.Errorf("got %+v", summary)
	}
	r.table.want(t)
}
