//go:build !race

package sim_test

const largeShards, largeWorkers = 1000, 20
