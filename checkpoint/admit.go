package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"s3-loader/internal/awsclient"
	"s3-loader/internal/retry"
)

// errUndecided means that a lease's owner may be of another deployment, and has yet to be seen renewing or expiring.
var errUndecided = errors.New("waiting to see whether the leases' owner is alive")

// Check returns the Mistake that would refuse this worker's destinations at a start. It changes
// nothing, and may watch the leases for a lease period. It takes the place of Start.
func (c *Coordinator) Check(ctx context.Context) error {
	description, err := c.stream.Describe(ctx)
	if err != nil {
		return err
	}
	c.first = &description
	_, _, err = c.awaitAdmission(ctx)
	return err
}

// awaitAdmission scans until it is clear whether this worker may join, and returns the last scan.
func (c *Coordinator) awaitAdmission(ctx context.Context) (rows []Row, began time.Time, err error) {
	for {
		if rows, began, err = c.scan(ctx); err != nil {
			return nil, began, err
		}
		if err := c.table.refuseForeign(c.first.Identity, rows); err != nil {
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

// admitOnce repeats the start's test until this worker has a lease, or has seen who has them. Two
// deployments that start together both find the rows free, but only one can take the first.
func (c *Coordinator) admitOnce(ctx context.Context, rows []Row, began time.Time) error {
	c.admitted = c.admitted || c.proven.Load()
	if c.admitted {
		return nil
	}
	err := c.admit(ctx, rows, began)
	c.admitted = err == nil && slices.ContainsFunc(rows, func(row Row) bool { return !row.Finished() && !c.watch.free(row, began) })
	return err
}

// admit returns a Mistake if this worker's leases would keep records from another deployment's destination.
func (c *Coordinator) admit(ctx context.Context, rows []Row, began time.Time) error {
	bound := boundNames(fleetProgress(rows))
	if lacking := c.outputs.lacking(bound); len(lacking) > 0 {
		return c.refusal("its checkpoints stand for", lacking)
	}

	undecided := false
	for _, row := range rows {
		if row.Finished() || row.Owner == c.me || c.watch.free(row, began) {
			continue
		}
		refusal, err := c.rivalry(ctx, row, len(bound) > 0)
		switch {
		case err != nil:
			return err
		case refusal != nil && c.watch.renewed(row):
			return refusal
		case refusal != nil:
			undecided = true
		}
	}
	if undecided {
		return errUndecided
	}
	return nil
}

// rivalry returns the refusal that follows if a row's owner is alive, or nil if it may be of this deployment.
func (c *Coordinator) rivalry(ctx context.Context, row Row, anyBound bool) (refusal, err error) {
	if other := row.OwnerOutputs; other != nil {
		if c.outputs.related(other) {
			return nil, nil
		}
		return c.refusal(fmt.Sprintf("worker %q uses it to load", row.Owner.Name), c.outputs.lacking(other.Loads)), nil
	}

	// The owner names no destination, so it is a Java worker or of format 1, and most likely fills an archive.
	table := c.options.table()
	if anyBound || table == nil || c.outputs.path() != "" || len(c.outputs.Retired) > 0 {
		return nil, nil
	}
	if c.tableIsNew == nil {
		given, err := table.Given(ctx, c.first.Identity)
		if err != nil {
			return nil, err
		}
		c.tableIsNew = new(len(given) == 0)
	}
	if !*c.tableIsNew {
		return nil, nil
	}
	return &awsclient.Mistake{
		Problem: fmt.Sprintf("lease table %q is in use by worker %q, which does not load %s, and this loader has no output.good.path, "+
			"so the records that it read would never reach that worker's archive", c.table.name, row.Owner.Name, address(table.Name)),
		Remedy: "give this loader its own input.appName or, to stop loading that archive, list its path in output.retired",
	}, nil
}

// related reports whether two workers can be versions of one deployment: they have a destination in
// common, and no two archives. A destination that one has retired counts as in common.
func (o *Outputs) related(other *Outputs) bool {
	onlyTheirs, onlyOurs := o.lacking(other.Loads), other.lacking(o.Loads)
	if slices.ContainsFunc(onlyTheirs, isPath) && slices.ContainsFunc(onlyOurs, isPath) {
		return false
	}
	return len(onlyTheirs) == 0 || len(onlyTheirs) < len(other.Loads) || len(onlyOurs) < len(o.Loads)
}

func (c *Coordinator) refusal(evidence string, lacking []string) error {
	var addresses []string
	for _, name := range lacking {
		addresses = append(addresses, fmt.Sprintf("%q", address(name)))
	}
	return &awsclient.Mistake{
		Problem: fmt.Sprintf("lease table %q belongs to a deployment with other destinations: %s %s, "+
			"which would never get the records that this loader read", c.table.name, evidence, strings.Join(lacking, " and ")),
		Remedy: fmt.Sprintf("give this loader its own input.appName or, to stop loading that for good, add %s to output.retired",
			strings.Join(addresses, " and ")),
	}
}
