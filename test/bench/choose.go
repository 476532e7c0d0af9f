package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

const usualCases = "enriched,json-100b,json-1kb,zstd,table,load,routing,bounds"

// inGroup fills in what the cases leave out.
func inGroup(cases []benchCase, usual benchCase) (complete []benchCase) {
	for _, c := range cases {
		c.group = usual.group
		c.to = cmp.Or(c.to, usual.to)
		c.input = cmp.Or(c.input, usual.input)
		c.records = cmp.Or(c.records, usual.records)
		c.shards = cmp.Or(c.shards, usual.shards)
		c.routing = cmp.Or(c.routing, usual.routing)
		c.aim = cmp.Or(c.aim, usual.aim)
		c.largeOnly = c.largeOnly || usual.largeOnly
		if c.name != usual.yardstick {
			c.yardstick = cmp.Or(c.yardstick, usual.yardstick)
		}
		if c.job == nil {
			c.job = usual.job
		}
		complete = append(complete, c)
	}
	return complete
}

// choose gives the cases and groups in a list, and the cases that those are compared with.
func choose(list string) ([]benchCase, error) {
	names := strings.FieldsFunc(strings.ToLower(cmp.Or(list, usualCases)), func(r rune) bool { return r == ',' || r == ' ' })
	known := []string{"all"}
	for _, g := range groups {
		known = append(known, string(g))
	}
	for _, c := range allCases {
		known = append(known, c.name)
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("cannot run the case %q; choose from %s", name, strings.Join(known, ", "))
		}
	}

	wanted := map[string]bool{}
	for _, c := range allCases {
		if slices.Contains(names, c.name) || slices.Contains(names, string(c.group)) || slices.Contains(names, "all") {
			wanted[c.name] = true
			wanted[c.yardstick] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(allCases), func(c benchCase) bool { return !wanted[c.name] }), nil
}

// size is how much of its input a case gets.
type size string

const (
	large size = "large"
	// small is a tenth of large.
	small size = "small"
)

func (s size) of(amount int) int {
	if s == small {
		return max(1, amount/10)
	}
	return amount
}

// sizesOf is in the order in which they run.
func (o options) sizesOf(c benchCase) []size {
	if c.largeOnly || o.largeOnly {
		return []size{large}
	}
	return []size{small, large}
}
