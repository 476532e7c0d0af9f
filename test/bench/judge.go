package main

import (
	"fmt"
	"slices"
)

// ratio sets one figure of two series side by side.
type ratio struct{ ours, theirs spread }

func (all results) ratio(ours, theirs series, figure func(result) float64) ratio {
	return ratio{all.figures(ours, figure), all.figures(theirs, figure)}
}

func (r ratio) isKnown() bool   { return len(r.ours) > 0 && len(r.theirs) > 0 }
func (r ratio) median() float64 { return r.ours.median() / r.theirs.median() }

// best is our best run over their worst.
func (r ratio) best() float64 { return r.ours.most() / r.theirs.least() }

func (r ratio) noise() float64 { return r.ours.noise() + r.theirs.noise() }

// goal is what a case's speed is compared with, and the ratio that it should reach.
type goal struct {
	ratio
	yardstick string
	aim       float64
	mustMeet  bool
}

// goalOf compares a case of scaleGroup with its own small size.
func (all results) goalOf(c benchCase, s size) goal {
	ours := series{c.name, s, thisBuild}
	if c.group == scaleGroup {
		return goal{all.ratio(ours, series{c.name, small, thisBuild}, result.speed), "a tenth of it", tenTimesAim, true}
	}
	theirs := series{c.yardstick, s, thisBuild}
	if peer := (series{c.name, s, c.yardstick}); all[peer] != nil {
		theirs = peer
	}
	return goal{all.ratio(ours, theirs, result.speed), c.yardstick, c.aim, c.mustMeetAim}
}

// missedAims fails for each case that must meet its aim, if even its best run does not.
func missedAims(cases []benchCase, all results) (missed []error) {
	for _, c := range cases {
		if g := all.goalOf(c, large); g.isKnown() && g.mustMeet && g.best() < g.aim {
			missed = append(missed, fmt.Errorf("%s has %.2f of the speed of %s, and needs %.2f", c.name, g.median(), g.yardstick, g.aim))
		}
	}
	return missed
}

// leastNoise is assumed even if all runs agree, which a few can do by chance.
const leastNoise = 0.05

// change is one cost of a case in this build, beside the base's.
type change struct {
	series
	cost string
	ratio
	// allowed is how far above 1 the ratio may be by chance.
	allowed float64
}

func (c change) isRegression() bool { return c.median() > 1+c.allowed }

// changes allows each case the noise of its own runs, or that of the median case if that is more.
func changes(cases []benchCase, all results, cost string, figure func(result) float64) (found []change) {
	var noises spread
	for _, c := range cases {
		for _, s := range []size{small, large} {
			ours := series{c.name, s, thisBuild}
			if r := all.ratio(ours, series{c.name, s, baseBuild}, figure); r.isKnown() && r.theirs.least() > 0 {
				found = append(found, change{series: ours, cost: cost, ratio: r})
				noises = append(noises, r.noise())
			}
		}
	}
	slices.Sort(noises)
	for i := range found {
		found[i].allowed = max(found[i].noise(), noises.median(), leastNoise)
	}
	return found
}

// allChanges is empty unless there is a base.
func allChanges(cases []benchCase, all results) []change {
	return slices.Concat(
		changes(cases, all, "CPU", result.cpu), changes(cases, all, "time", result.wall), changes(cases, all, "memory", result.peak))
}

func regressions(cases []benchCase, all results) (found []error) {
	for _, c := range allChanges(cases, all) {
		if c.isRegression() {
			found = append(found, fmt.Errorf("%s (%s) takes %.2f of the base's %s, and noise explains up to %.2f",
				c.name, c.size, c.median(), c.cost, 1+c.allowed))
		}
	}
	return found
}
