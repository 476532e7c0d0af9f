package sim_test

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
)

var (
	seeds      = flag.Uint64("seeds", 16, "run so many seeds")
	firstSeed  = flag.Uint64("first", 1, "begin with this seed")
	onlySeed   = flag.Uint64("seed", 0, "run only this seed")
	allTables  = flag.Bool("tables", false, "give every seed Iceberg tables")
	allActs    = flag.Bool("operator", false, "give every seed Iceberg tables and an operator's acts")
	allRouted  = flag.Bool("routed", false, "give every seed routed Iceberg tables with inferred columns")
	allMirrors = flag.Bool("mirrors", false, "give every seed a change stream and mirrors")
)

func TestMain(m *testing.M) {
	// Runs keep little and allocate much, so at the default pace collecting would be most of their cost.
	debug.SetGCPercent(800)
	os.Exit(m.Run())
}

func (s schedule) run(t *testing.T, broken sabotage) outcome {
	return simulate(t, s, broken, func(w *world) {
		w.play(s.events)
		w.verifyMidway()
	})
}

// eachSeed runs so many seeds side by side, or the one that was asked for. It then logs the sums of their counts.
func eachSeed(t *testing.T, seeds uint64, run func(t *testing.T, seed uint64) (counts map[string]int)) {
	first, last := *firstSeed, *firstSeed+seeds-1
	if *onlySeed != 0 {
		first, last = *onlySeed, *onlySeed
	}
	var mu sync.Mutex
	totals := map[string]int{}
	t.Cleanup(func() {
		for _, name := range slices.Sorted(maps.Keys(totals)) {
			t.Logf("%8d %s", totals[name], name)
		}
	})
	for seed := first; seed <= last; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			counts := run(t, seed)
			mu.Lock()
			defer mu.Unlock()
			for name, count := range counts {
				totals[name] += count
			}
		})
	}
}

func TestFleet(t *testing.T) {
	eachSeed(t, *seeds, func(t *testing.T, seed uint64) map[string]int {
		// Tables make a run several times dearer, so one clean and one rough seed in eight have them.
		// Half of those have an operator too.
		operator := *allActs || seed%16 == 11 || seed%16 == 12
		tables := operator || *allTables || *allRouted || seed%8 == 3 || seed%8 == 4
		// One clean and one rough seed in sixteen have mirrors, which are dearer still.
		mirrors := *allMirrors || !tables && (seed%16 == 7 || seed%16 == 8)
		s := drawSchedule(seed, features{tables || mirrors, operator && !mirrors, *allRouted || seed%3 == 1, mirrors})
		o := s.run(t, sabotage{})
		switch {
		case len(o.violations) > 0:
			t.Errorf("replay with: go test ./test/sim -run 'TestFleet$' -count 20 -failfast -seed %d -tables=%t -operator=%t -routed=%t -mirrors=%t\n%s\n%s",
				seed, s.Tables, s.Operator, s.Routed, mirrors, s, o.explain())
		case *onlySeed != 0:
			t.Logf("%s\n%s", s, o.explain())
		}

		kind := "rough runs"
		if s.clean {
			kind = "clean runs"
		}
		switch {
		case mirrors:
			kind += " with mirrors"
		case s.Routed:
			kind += " with routed tables"
		case s.Tables:
			kind += " with tables"
		}
		if s.Operator {
			kind += " and an operator"
		}
		if !s.isExactlyOnce() {
			kind += ", at least once"
		}
		counts := map[string]int{kind: 1}
		for name, count := range o.counts {
			counts[kind+": "+name] = count
		}
		return counts
	})
}
