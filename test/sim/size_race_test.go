//go:build race

package sim_test

// The race detector makes a run several times dearer, so the full size is left to runs without it.
const largeShards, largeWorkers = 100, 10
