package checkpoint

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"s3-loader/internal/stream"
	"s3-loader/internal/terminal"
)

// Destination is a place that this worker stores good records in.
type Destination struct {
	// Name is what the rows call it: an s3:// path, or what TableName gives.
	Name string
	// HasStored reports whether this worker has stored a record there. Only then do the rows mark it as Bound.
	HasStored func() bool
	// Coverage returns the records of a stream that a table has. It is nil for a path.
	Coverage func(context.Context, stream.Identity) (stream.Coverage, error)
}

const inCatalog = " in "

// TableName tells a table from one of the same name in another catalog.
func TableName(table, catalog string) string { return table + inCatalog + catalog }

func isPath(name string) bool { return strings.HasPrefix(name, "s3://") }

// address is a destination as output.retired lists it.
func address(name string) string {
	if isPath(name) {
		return name
	}
	table, _, _ := strings.Cut(name, inCatalog)
	return table
}

// Progress is what a row says of one destination.
type Progress struct {
	// Bound says that the checkpoints stand for the destination, so no worker may start without it.
	Bound bool `json:"bound,omitempty"`
	// Begun says that a table has stored a record. Unlike Bound, it outlasts retirement.
	Begun bool `json:"begun,omitempty"`
	// Since is when a table joined the fleet, in Unix milliseconds on Kinesis's clock.
	Since int64 `json:"since,omitempty"`
	// Through is the checkpoint up to which a table has the shard and its ancestors. It falls behind the row's
	// checkpoint under a worker that lacks the table, or that does not know this attribute.
	Through string `json:"through,omitempty"`
	// Fed says that the table was given some of this shard, up to Through.
	Fed bool `json:"fed,omitempty"`
}

// Outputs are one worker's destinations, as its rows show them to the others.
type Outputs struct {
	// Token is the worker's. Other loaders leave the attribute in place when they take a row.
	Token   string   `json:"token"`
	Loads   []string `json:"loads"`
	Retired []string `json:"retired,omitempty"`
	// LeaseMillis is its input.leaseDuration.
	LeaseMillis int64 `json:"leaseMillis"`
	// Problem is why it was unhealthy when it last renewed the row.
	Problem string `json:"problem,omitempty"`
}

// maxProblemLength keeps a row small, since DynamoDB bills each write by its kilobytes.
const maxProblemLength = 400

// changedOutputs returns the owner's Outputs with its current problem, or nil if the row has that already.
func (l *Lease) changedOutputs() *Outputs {
	if l.options.Problem == nil || l.row.OwnerOutputs == nil {
		return nil
	}
	outputs := *l.row.OwnerOutputs
	outputs.Problem = terminal.Shorten(l.options.Problem(), maxProblemLength)
	if outputs.Problem == l.row.OwnerOutputs.Problem {
		return nil
	}
	return &outputs
}

func (o *Outputs) loads(name string) bool { return slices.Contains(o.Loads, name) }

func (o *Outputs) retires(name string) bool {
	return !o.loads(name) && slices.Contains(o.Retired, address(name))
}

// lacking picks the destinations that the worker neither loads nor has retired.
func (o *Outputs) lacking(names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return o.loads(name) || o.retires(name) })
}

// table is the destination that has positions of its own, or nil.
func (o *Options) table() *Destination {
	for i, destination := range o.Destinations {
		if destination.Coverage != nil {
			return &o.Destinations[i]
		}
	}
	return nil
}

// fleetProgress merges what the rows say of each destination. It leaves out Through and Fed, which are for one shard.
func fleetProgress(rows []Row) map[string]Progress {
	// A finished row is never written again, so its Bound stops counting once a child's row has been taken.
	childWasTaken := map[string]bool{}
	for _, row := range rows {
		for _, parent := range row.Parents {
			childWasTaken[parent] = childWasTaken[parent] || row.Destinations != nil
		}
	}
	fleet := map[string]Progress{}
	for _, row := range rows {
		for name, progress := range row.Destinations {
			all := fleet[name]
			all.Bound = all.Bound || progress.Bound && !childWasTaken[row.Shard]
			all.Begun = all.Begun || progress.Begun
			all.Since = max(all.Since, progress.Since)
			fleet[name] = all
		}
	}
	return fleet
}

// boundNames lists the destinations that the fleet's checkpoints stand for.
func boundNames(rows []Row) []string {
	fleet := fleetProgress(rows)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(fleet)), func(name string) bool { return !fleet[name].Bound })
}

// progressToPassOn is what this worker writes of each destination to the rows that it takes.
func (c *Coordinator) progressToPassOn(rows []Row, began time.Time) map[string]Progress {
	fleet := fleetProgress(rows)
	if table := c.options.table(); table != nil {
		own := fleet[table.Name]
		beingAdded := slices.ContainsFunc(rows, func(row Row) bool {
			return row.OwnerOutputs != nil && row.OwnerOutputs.loads(table.Name) && !c.watch.free(row, began)
		})
		// A deploy that was rolled back before the table stored anything does not count.
		if !own.Begun && !beingAdded {
			own.Since = max(own.Since, c.joined.UnixMilli())
		}
		fleet[table.Name] = own
	}
	for name, progress := range fleet {
		// A retired table keeps the rest, in case it comes back.
		progress.Bound = progress.Bound && !c.outputs.retires(name)
		fleet[name] = progress
	}
	maps.DeleteFunc(fleet, func(_ string, p Progress) bool { return p == Progress{} })
	return fleet
}

// progressUnder adds the row's own Through and Fed to the fleet's progress of a destination.
// It ignores them if they are from before the table last joined.
func (r Row) progressUnder(name string, fleet Progress) Progress {
	fleet.Through, fleet.Fed = "", false
	if own := r.Destinations[name]; own.Since == fleet.Since {
		fleet.Through, fleet.Fed = own.Through, own.Fed
	}
	return fleet
}

// progressAtTake is what a row says once it has been taken.
func (r Row) progressAtTake(fleet map[string]Progress) map[string]Progress {
	progress := map[string]Progress{}
	for name := range fleet {
		progress[name] = r.progressUnder(name, fleet[name])
	}
	return progress
}

// joinTime is the moment from which a new table must get every record, given the rows at this worker's start.
func (c *Coordinator) joinTime(rows []Row) time.Time {
	joined := c.streamAtStart.At
	if !slices.ContainsFunc(rows, func(row Row) bool { return row.Owner.Name != "" && !row.Finished() }) {
		// Kinesis gives its time in whole seconds. Round up, to leave out the records of a fleet that stopped within that second.
		joined = joined.Add(time.Second)
	}
	if c.options.InitialTimestamp.After(joined) {
		return c.options.InitialTimestamp
	}
	return joined
}

// progressAt is the progress to write together with a checkpoint. A zero checkpoint stands for the row's current one.
func (l *Lease) progressAt(checkpoint stream.Position) map[string]Progress {
	row := l.row
	if !checkpoint.IsZero() {
		row.Checkpoint, row.Sub = checkpoint.Sequence, checkpoint.Sub
	}
	advanced := row.Position().Compare(l.start.After) > 0
	progress := maps.Clone(row.Destinations)
	for _, destination := range l.options.Destinations {
		own := progress[destination.Name]
		own.Bound = own.Bound || destination.HasStored()
		if destination.Coverage != nil {
			own.Begun = own.Begun || own.Bound
			if !l.TableBehind() {
				own.Through = row.checkpointText()
				own.Fed = own.Fed || advanced
			}
		}
		if own != (Progress{}) {
			progress[destination.Name] = own
		}
	}
	return progress
}

// checkpointText is the checkpoint as Progress.Through gives it. It is empty until the first one.
func (r Row) checkpointText() string {
	if r.Finished() {
		return ShardEnd
	}
	return r.Position().String()
}
