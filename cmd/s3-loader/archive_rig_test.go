package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"s3-loader/internal/progress"
	"s3-loader/loader/files"
	"s3-loader/test/tablerows"
)

const (
	archive = "s3://bucket/good"
	noPath  = "\noutput.good.path = null\n"
)

// loadOutput runs load with arguments as the user types them, and gives what it printed and then its error or "exit 0".
func (f *fleet) loadOutput(ctx context.Context, settings, arguments string) string {
	var out strings.Builder
	cmd := &cobra.Command{}
	cmd.SetOut(&out)
	cmd.SetErr(&out)
	job := &loadJob{cmd: cmd, display: &progress.Display{Out: &out}}
	for argument := range strings.FieldsSeq(arguments) {
		switch choice, isOverlap := strings.CutPrefix(argument, "--overlap="); {
		case isOverlap:
			job.overlap = files.Overlap(choice)
		case argument == "--replay":
			job.replay = true
		default:
			job.paths = append(job.paths, argument)
		}
	}
	job.Wiring = newWiring(f.operatorsConfig(settings), zap.NewNop())
	job.Cloud = f.cloudFor("load")
	ctx, cancel := context.WithTimeout(ctx, time.Hour)
	defer cancel()
	if err := job.run(ctx); err != nil {
		return fmt.Sprint(&out, "exit 1: ", err)
	}
	return out.String() + "exit 0"
}

// load demands that the command's output match each pattern.
func (f *fleet) load(settings, arguments string, patterns ...string) {
	f.t.Helper()
	output := f.loadOutput(f.t.Context(), settings, arguments)
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(output) {
			f.t.Fatalf("load %s: nothing matches %s in:\n%s", arguments, pattern, output)
		}
	}
}

// writeRecords puts records in a local file, in place of the stream.
func (f *fleet) writeRecords(records ...string) (path string) {
	f.t.Helper()
	f.sent = records
	path = filepath.Join(f.t.TempDir(), "records")
	if err := os.WriteFile(path, []byte(strings.Join(records, "\n")), 0o600); err != nil {
		f.t.Fatal(err)
	}
	return path
}

func schemaRequiring(members string) string {
	return `{"type":"object","properties":{"n":{"type":"integer"},"type":{"type":"string"},"a":{"type":"integer"},"b":{"type":"integer"}},"required":[` + members + `]}`
}

// requiring gives settings whose table takes only records with the given members.
func (f *fleet) requiring(members string) string {
	schema := filepath.Join(f.t.TempDir(), "schema.json")
	if err := os.WriteFile(schema, []byte(schemaRequiring(members)), 0o600); err != nil {
		f.t.Fatal(err)
	}
	return fmt.Sprintf("output.good.schema = %q\n", schema)
}

// numbersIn gives the member n of each row in a typed table.
func (f *fleet) numbersIn(name string) (numbers []int) {
	f.t.Helper()
	for row, err := range tablerows.Read(f.t.Context(), f.tableNamed(name), "n") {
		if err != nil {
			f.t.Fatal(err)
		}
		var number int
		_, _ = fmt.Sscan(fmt.Sprint(row["n"]), &number)
		numbers = append(numbers, number)
	}
	return numbers
}

// wantNumbered demands that some typed tables together have each record that was sent once, but for those that are named.
func (f *fleet) wantNumbered(tables string, without ...int) {
	f.t.Helper()
	var got, want []int
	for name := range strings.FieldsSeq(tables) {
		got = append(got, f.numbersIn(name)...)
	}
	for number := range f.sent {
		if !slices.Contains(without, number) {
			want = append(want, number)
		}
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		f.t.Fatalf("%s: got the records\n%v, want\n%v", tables, got, want)
	}
}
