// Package sim runs fleets of the real loader on fake services and virtual time, and checks its
// delivery promises. It holds only tests: docs/simulation.md describes them.
package sim
