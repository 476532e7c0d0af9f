package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"s3-loader/test/workload"
)

// subject is what a case runs.
type subject int

const (
	loaderToObjects subject = iota
	loaderToTable
	bento
	standardGzip
)

// benchCase is one line of the report.
type benchCase struct {
	name            string
	subject         subject
	corpus          workload.Kind
	shards, repeats int
	// stall is how long S3 answers nothing, from the first object on.
	stall time.Duration
	// idle is how long an empty stream is watched.
	idle time.Duration
}

const usualCases = "gzip,enriched,self-describing,table"

var allCases = []benchCase{
	{name: "gzip", subject: standardGzip, corpus: workload.Enriched},
	{name: "bento", subject: bento, corpus: workload.Enriched, shards: 64, repeats: 4},
	{name: "enriched", corpus: workload.Enriched, shards: 64, repeats: 4},
	{name: "self-describing", corpus: workload.SelfDescribing, shards: 64, repeats: 4},
	{name: "table", subject: loaderToTable, corpus: workload.Enriched, shards: 64, repeats: 4},
	{name: "10x-data", corpus: workload.Enriched, shards: 64, repeats: 40},
	{name: "10x-data-and-shards", corpus: workload.Enriched, shards: 640, repeats: 40},
	{name: "stalled", corpus: workload.Enriched, shards: 64, repeats: 4, stall: time.Minute},
	{name: "idle", corpus: workload.Enriched, shards: 4, idle: 30 * time.Second},
}

// choose always includes the baseline, and Bento if there is one.
func choose(list string, withBento bool) (chosen []benchCase, _ error) {
	names := strings.FieldsFunc(strings.ToLower(cmp.Or(list, usualCases)), func(r rune) bool { return r == ',' || r == ' ' })
	known := []string{"all"}
	for _, c := range allCases {
		wanted := c.subject == standardGzip || slices.Contains(names, c.name) || slices.Contains(names, "all")
		if c.subject == bento {
			wanted = withBento
		}
		if wanted {
			chosen = append(chosen, c)
		}
		if c.subject != bento || withBento {
			known = append(known, c.name)
		}
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("cannot run the case %q; choose from %s", name, strings.Join(known, ", "))
		}
	}
	return chosen, nil
}
