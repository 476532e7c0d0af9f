// Bench measures the built loader as a process, beside standard gzip and, if given one, Bento.
// It replays made-up events as a Kinesis stream on loopback, and fails unless each is stored exactly once.
// Run it with make bench, on Linux.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"syscall"

	"s3-loader/test/workload"
)

type options struct {
	// root is the repository, which holds dynalite.
	root          string
	loader, bento string
	cases         string
	runs, events  int
	profiles      string
}

func main() {
	o := options{root: "."}
	flag.StringVar(&o.loader, "loader", "bin/s3-loader", "the binary to measure")
	flag.StringVar(&o.bento, "bento", "", "a Bento binary to measure beside it")
	flag.StringVar(&o.cases, "cases", "", `names with commas between them, or "all"; by default `+usualCases)
	flag.IntVar(&o.runs, "runs", 3, "runs of each case")
	flag.IntVar(&o.events, "events", 100_000, "different events, which each case repeats; for Bento, a multiple of 4000")
	flag.StringVar(&o.profiles, "profiles", "", "a folder for a CPU profile of each case's first 20 seconds")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o, os.Stdout)
	if stop(); err != nil {
		log.Fatal(err)
	}
}

// run takes the cases in turns, so that a machine whose speed drifts treats them alike.
func run(ctx context.Context, o options, out io.Writer) error {
	cases, err := choose(o.cases, o.bento != "")
	if err != nil {
		return err
	}
	corpora := map[workload.Kind][][]byte{}
	for _, c := range cases {
		if corpora[c.corpus] == nil {
			if corpora[c.corpus], err = workload.Generate(ctx, c.corpus, o.events); err != nil {
				return err
			}
		}
	}
	leases, stop, err := startDynalite(ctx, o.root)
	if err != nil {
		return err
	}
	defer stop()

	results := map[string][]result{}
	for round := 1; round <= o.runs; round++ {
		for _, c := range cases {
			t := trial{benchCase: c, options: o, lines: corpora[c.corpus], leases: leases, leaseTable: fmt.Sprint(c.name, "-", round)}
			r, err := t.measure(ctx)
			if err != nil {
				return fmt.Errorf("run %d of %s: %w", round, c.name, err)
			}
			log.Printf("run %d of %s: %.0f MB in %.2f CPU-s, peak %.0f MiB", round, c.name, r.inputMB, r.cpuSeconds, r.peakMiB)
			results[c.name] = append(results[c.name], r)
		}
	}
	return report(out, cases, results)
}
