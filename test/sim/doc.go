// Package sim runs fleets of the real loader on fake services and virtual time, and checks its
// delivery promises. It holds only tests: docs/internals/simulation.md describes them.
package sim
