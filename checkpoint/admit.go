package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"s3-loader/internal/fault"
	"s3-loader/internal/retry"
)

// errUndecided means that a lease's owner may be of another deployment, and has yet to be seen renewing or expiring.
var errUndecided = errors.New("waiting to see whether the leases' owner is alive")

// RivalPatience is how long another deployment's lease must go without a renewal before its owner counts as gone.
// That owner may have longer leases than ours, and not every owner says how long.
func RivalPatience(leaseDuration time.Duration) time.Duration {
	return max(2*leaseDuration, 25*time.Second)
}

// Check returns the Mistake with which Start would refuse this worker's destinations. Call it in place of Start.
// It changes nothing, and may watch the leases for as long as RivalPatience.
func (c *Coordinator) Check(ctx context.Context) error {
	description, err := c.stream.Describe(ctx)
	if err != nil {
		return err
	}
	c.streamAtStart = &description
	_, _, err = c.awaitAdmission(ctx)
	return err
}

// awaitAdmission scans until it is clear whether this worker may join, and returns the last scan.
func (c *Coordinator) awaitAdmission(ctx context.Context) (rows []Row, began time.Time, err error) {
	for {
		if rows, began, err = c.scan(ctx); err != nil {
			return nil, began, err
		}
		if err := c.table.refuseForeign(c.streamAtStart.Identity, rows); err != nil {
			return nil, began, err
		}
		if err := c.admit(ctx, rows, began); !errors.Is(err, errUndecided) {
			return rows, began, err
		}
		if err := retry.Sleep(ctx, c.options.LeaseDuration/4); err != nil {
			return nil, began, err
		}
	}
}

// recheckAdmission repeats the start's check on newer rows, until this worker has taken its first lease.
func (c *Coordinator) recheckAdmission(ctx context.Context, rows []Row, began time.Time) error {
	if c.hasTakenLease.Load() {
		c.admitted = true
		return nil
	}
	if c.admitted {
		// A table could later catch up on what this worker reads without it. An archive could not.
		lacking := c.outputs.lacking(boundNames(rows))
		if slices.ContainsFunc(lacking, isPath) {
			return c.refusal("its checkpoints stand for", lacking)
		}
		return nil
	}
	// Two deployments that start together both find the rows free, but only one can take the first.
	if err := c.admit(ctx, rows, began); err != nil {
		return err
	}
	c.admitted = slices.ContainsFunc(rows, func(row Row) bool { return !row.Finished() && !c.watch.free(row, began) })
	return nil
}

// admit returns a Mistake if this worker's leases would keep records from another deployment's destination.
func (c *Coordinator) admit(ctx context.Context, rows []Row, began time.Time) error {
	bound := boundNames(rows)
	if lacking := c.outputs.lacking(bound); len(lacking) > 0 {
		return c.refusal("its checkpoints stand for", lacking)
	}

	var undecided error
	for _, row := range rows {
		if row.Finished() || row.Owner.Name == "" || row.Owner == c.me || c.ownerIsGone(row, began) {
			continue
		}
		rival, err := c.isRival(ctx, row, bound)
		switch {
		case err != nil:
			return err
		case rival && c.watch.rows[row.Shard].renewed:
			return c.rivalRefusal(row)
		case rival:
			undecided = errUndecided
		}
	}
	return undecided
}

func (c *Coordinator) ownerIsGone(row Row, began time.Time) bool {
	limit := RivalPatience(c.options.LeaseDuration)
	if row.OwnerOutputs != nil {
		limit = row.ownersLeaseDuration(c.options.LeaseDuration)
	}
	return c.watch.unrenewedFor(row, began) >= limit
}

// isRival reports whether a row's owner seems to be of another deployment.
func (c *Coordinator) isRival(ctx context.Context, row Row, bound []string) (bool, error) {
	if row.OwnerOutputs != nil {
		return !c.outputs.related(row.OwnerOutputs), nil
	}

	// The owner names no destination, so it is a Java worker or the first release, and most likely fills an archive.
	table := c.options.table()
	switch {
	case len(bound) > 0:
		return false, nil // the rows name their destinations, so there is no need to guess
	case table == nil || slices.ContainsFunc(c.outputs.Loads, isPath):
		return false, nil // this worker fills an archive too
	case slices.ContainsFunc(c.outputs.Retired, isPath):
		return false, nil // the operator means to end it
	}
	// If the table already has positions for this stream, the owner's fleet loads it.
	if c.tableIsNew == nil {
		coverage, err := table.Coverage(ctx, c.streamAtStart.Identity)
		if err != nil {
			return false, err
		}
		c.tableIsNew = new(len(coverage.Shards) == 0)
	}
	return *c.tableIsNew, nil
}

// related reports whether two workers can be versions of one deployment: they have a destination in
// common, and no two archives. A destination that one has retired counts as in common.
func (o *Outputs) related(other *Outputs) bool {
	onlyTheirs := o.lacking(other.Loads)
	onlyOurs := other.lacking(o.Loads)
	twoArchives := slices.ContainsFunc(onlyTheirs, isPath) && slices.ContainsFunc(onlyOurs, isPath)
	nothingInCommon := len(onlyTheirs) > 0 && len(onlyTheirs) == len(other.Loads) && len(onlyOurs) == len(o.Loads)
	return !twoArchives && !nothingInCommon
}

func (c *Coordinator) rivalRefusal(row Row) error {
	if other := row.OwnerOutputs; other != nil {
		return c.refusal(fmt.Sprintf("worker %q uses it to load", row.Owner.Name), c.outputs.lacking(other.Loads))
	}
	return &fault.Mistake{
		Problem: fmt.Sprintf("lease table %q is in use by worker %q, which does not load %s, and this loader has no output.good.path, "+
			"so the records that it read would never reach that worker's archive", c.table.name, row.Owner.Name, address(c.options.table().Name)),
		Remedy: "give this loader its own input.appName or, to stop loading that archive, list its path in output.retired",
	}
}

func (c *Coordinator) refusal(evidence string, lacking []string) error {
	var addresses []string
	for _, name := range lacking {
		addresses = append(addresses, fmt.Sprintf("%q", address(name)))
	}
	return &fault.Mistake{
		Problem: fmt.Sprintf("lease table %q belongs to a deployment with other destinations: %s %s, "+
			"which would never get the records that this loader read", c.table.name, evidence, strings.Join(lacking, " and ")),
		Remedy: fmt.Sprintf("give this loader its own input.appName or, to stop loading that for good, add %s to output.retired",
			strings.Join(addresses, " and ")),
	}
}
