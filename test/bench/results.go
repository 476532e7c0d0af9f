package main

import (
	"fmt"
	"slices"
)

// result is one run's.
type result struct {
	inputMB, storedMB   float64
	cpuSeconds, peakMiB float64
	// wallSeconds is the whole run's. In boundsGroup it is the time that the case is about, if there is one.
	wallSeconds float64
	// rows is how many the audit found in each destination.
	rows int
	// note is what else a case of boundsGroup has found.
	note string
	// peers are the same work done by other programs.
	peers  map[string]result
	failed bool
}

func (r result) speed() float64 { return r.inputMB / r.cpuSeconds }
func (r result) packs() float64 { return r.inputMB / r.storedMB }
func (r result) peak() float64  { return r.peakMiB }
func (r result) cpu() float64   { return r.cpuSeconds }
func (r result) wall() float64  { return r.wallSeconds }

// The two builds of the loader.
const (
	thisBuild = "this build"
	baseBuild = "the base"
)

// series names the runs of one case at one size, by a build or a peer.
type series struct {
	name    string
	size    size
	program string
}

func (s series) String() string { return fmt.Sprintf("%s (%s, %s)", s.name, s.size, s.program) }

type results map[series][]result

func (all results) add(s series, r result) {
	all[s] = append(all[s], r)
	for peer, theirs := range r.peers {
		theirs.inputMB = r.inputMB
		all.add(series{s.name, s.size, peer}, theirs)
	}
}

// figures leaves out the runs that failed.
func (all results) figures(s series, figure func(result) float64) (values spread) {
	for _, r := range all[s] {
		if !r.failed {
			values = append(values, figure(r))
		}
	}
	slices.Sort(values)
	return values
}

// spread is one figure of several runs, in order.
type spread []float64

func (s spread) least() float64  { return s[0] }
func (s spread) most() float64   { return s[len(s)-1] }
func (s spread) median() float64 { return (s[(len(s)-1)/2] + s[len(s)/2]) / 2 }

// noise is the range as a share of the median.
func (s spread) noise() float64 { return (s.most() - s.least()) / s.median() }
