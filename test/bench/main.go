// Bench measures the built loader as a process: a stream beside standard gzip and, if given one, Bento,
// the load command beside DuckDB, routing beside none, mirrors beside pyiceberg, and the hardest inputs against their bounds.
// It serves made-up records on loopback, and fails unless each is stored exactly once.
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
	"syscall"
)

type options struct {
	// root is the repository, which holds dynalite, DuckDB and pyiceberg.
	root          string
	loader, bento string
	// spark is a Python that has pyspark, or empty.
	spark      string
	cases      string
	runs, seed int
	// scale multiplies the size of every input.
	scale    float64
	profiles string
}

func (o options) scaled(size int) int { return max(1, int(math.Round(float64(size)*o.scale))) }

func main() {
	o := options{root: "."}
	flag.StringVar(&o.loader, "loader", "bin/s3-loader", "the binary to measure")
	flag.StringVar(&o.bento, "bento", "", "a Bento binary to measure beside it")
	flag.StringVar(&o.spark, "spark", "", "a Python whose pyspark has Iceberg's runtime, to measure beside a mirror")
	flag.StringVar(&o.cases, "cases", "", `names with commas between them, or "all"; by default `+usualCases)
	flag.IntVar(&o.runs, "runs", 3, "runs of each case; those of bounds run once")
	flag.IntVar(&o.seed, "seed", 1, "the seed of the made-up records")
	flag.Float64Var(&o.scale, "scale", 1, "multiplies the size of every input; for Bento, a multiple of 0.04")
	flag.StringVar(&o.profiles, "profiles", "", "a folder for a CPU profile of each stream's first 20 seconds")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o, os.Stdout)
	if stop(); err != nil {
		log.Fatal(err)
	}
}

// run takes the cases in turns, so that a machine whose speed drifts treats them alike.
func run(ctx context.Context, o options, out io.Writer) error {
	if o.runs < 1 || o.scale <= 0 {
		return errors.New("-runs and -scale must be above 0")
	}
	cases, err := choose(o.cases, o.bento != "")
	if err != nil {
		return err
	}
	corpora := map[input]corpus{}
	for i := range cases {
		in := &cases[i].input
		in.size = o.scaled(in.size)
		if _, made := corpora[*in]; !made {
			if corpora[*in], err = generate(ctx, *in, o.seed); err != nil {
				return err
			}
		}
	}
	leases, stop, err := startDynalite(ctx, o.root)
	if err != nil {
		return err
	}
	defer stop()
	mirrors := mirrorStore{saved: map[accounts]tally{}}
	if mirrors.dir, err = os.MkdirTemp("", "s3-loader-mirrors"); err != nil {
		return err
	}
	defer os.RemoveAll(mirrors.dir)

	results := map[string][]result{}
	// A bound that is missed fails the benchmark at its end, so that the other figures are not lost.
	var missed []error
	for round := 1; round <= o.runs; round++ {
		for _, c := range cases {
			if c.group == boundsGroup && round > 1 {
				continue
			}
			t := trial{benchCase: c, corpus: corpora[c.input], options: o, mirrors: mirrors, leases: leases, leaseTable: fmt.Sprint(c.name, "-", round)}
			r, err := t.measure(ctx)
			if err != nil {
				err = fmt.Errorf("run %d of %s: %w", round, c.name, err)
				if c.group != boundsGroup || ctx.Err() != nil {
					return err
				}
				r.failed = true
				missed = append(missed, err)
			}
			log.Printf("run %d of %s: %.0f MB in %.2f CPU-s, peak %.0f MiB", round, c.name, r.inputMB, r.cpuSeconds, r.peakMiB)
			results[c.name] = append(results[c.name], r)
		}
	}
	// With less input, the start and the creating of tables would decide the speeds.
	if o.scale >= 1 {
		missed = append(missed, checkSpeeds(cases, results)...)
	}
	return errors.Join(report(out, cases, results), errors.Join(missed...))
}
