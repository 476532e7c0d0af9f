// Bench measures the built loader as a process, beside Bento, DuckDB and pyiceberg, and beside its own plainer cases.
// It serves made-up records on loopback, behind TLS and a delay, and fails unless each is stored exactly once.
// Run it with make bench, on Linux.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"math"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"
)

type options struct {
	// root is the repository, which holds dynalite, DuckDB and pyiceberg.
	root string
	// base is an earlier build of the loader to compare with, or empty.
	loader, base, bento string
	// spark is a Python that has pyspark, or empty.
	spark      string
	cases      string
	runs, seed int
	// scale multiplies the size of every input.
	scale     float64
	largeOnly bool
	// delay is what every call to a service takes.
	delay    time.Duration
	profiles string
}

func (o options) scaled(size int) int { return max(1, int(math.Round(float64(size)*o.scale))) }

func main() {
	o := options{root: "."}
	flag.StringVar(&o.loader, "loader", "bin/s3-loader", "the binary to measure")
	flag.StringVar(&o.base, "base", "", "an earlier binary, beside which this one must not be slower or larger")
	flag.StringVar(&o.bento, "bento", "", "a Bento binary to measure beside it")
	flag.StringVar(&o.spark, "spark", "", "a Python whose pyspark has Iceberg's runtime, to measure beside a mirror")
	flag.StringVar(&o.cases, "cases", "", `names with commas between them, or "all"; by default `+usualCases)
	flag.IntVar(&o.runs, "runs", 3, "runs of each case; those of bounds run once")
	flag.IntVar(&o.seed, "seed", 1, "the seed of the made-up records")
	flag.Float64Var(&o.scale, "scale", 1, "multiplies the size of every input")
	flag.BoolVar(&o.largeOnly, "large", false, "leave out the small size of each case")
	flag.DurationVar(&o.delay, "delay", 30*time.Millisecond, "what every call to a service takes")
	flag.StringVar(&o.profiles, "profiles", "", "a folder for a CPU profile of each stream's first 20 seconds")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o, os.Stdout)
	if stop(); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, o options, out io.Writer) error {
	switch {
	case o.runs < 1 || o.scale <= 0:
		return errors.New("-runs and -scale must be above 0")
	case o.base != "" && o.runs < 3:
		return errors.New("-base needs 3 runs or more, to tell a change from noise")
	}
	cases, err := choose(o.cases)
	if err != nil {
		return err
	}
	b := &bench{options: o, corpora: map[input]corpus{}, mirrors: mirrorStore{saved: map[savedMirror]tally{}}}
	var stop func()
	if b.leases, stop, err = startDynalite(ctx, o.root); err != nil {
		return err
	}
	defer stop()
	if b.mirrors.dir, err = os.MkdirTemp("", "s3-loader-mirrors"); err != nil {
		return err
	}
	defer os.RemoveAll(b.mirrors.dir)

	all, failure := b.measureAll(ctx, cases)
	problems := []error{failure, report(out, cases, all), errors.Join(regressions(cases, all)...)}
	// With less input, the start and the creating of tables would decide the speeds.
	if o.scale >= 1 {
		problems = append(problems, missedAims(cases, all)...)
	}
	return errors.Join(problems...)
}

// measureAll takes the cases in turns, so that a machine whose speed drifts treats them alike.
// It goes on after a run that fails, so that the other figures are not lost.
func (b *bench) measureAll(ctx context.Context, cases []benchCase) (results, error) {
	all := results{}
	var failures []error
	for round := 1; round <= b.options.runs; round++ {
		for _, c := range cases {
			for _, next := range b.options.turns(c, round) {
				r, err := b.measure(ctx, c, next)
				if ctx.Err() != nil {
					return all, ctx.Err()
				}
				if err != nil {
					r.failed = true
					failures = append(failures, fmt.Errorf("run %d of %s: %w", round, next, err))
					log.Print(failures[len(failures)-1])
				}
				log.Printf("run %d of %s: %.0f MB in %.2f CPU-s and %.1f s, peak %.0f MiB",
					round, next, r.inputMB, r.cpuSeconds, r.wallSeconds, r.peakMiB)
				all.add(next, r)
			}
		}
	}
	return all, errors.Join(failures...)
}

// turns are the runs of a case in one round. The two builds take turns to go first.
func (o options) turns(c benchCase, round int) (turns []series) {
	if c.group == boundsGroup {
		if round > 1 {
			return nil
		}
		return []series{{c.name, large, thisBuild}}
	}
	programs := []string{thisBuild}
	if o.base != "" {
		programs = append(programs, baseBuild)
	}
	if round%2 == 0 {
		slices.Reverse(programs)
	}
	for _, s := range o.sizesOf(c) {
		for _, program := range programs {
			turns = append(turns, series{c.name, s, program})
		}
	}
	return turns
}
