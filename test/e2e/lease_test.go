//go:build e2e

package e2e_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
)

const shardEnd = "SHARD_END"

// lease is the part of a row that the Java KCL defines.
type lease struct {
	owner, checkpoint string
	counter, sub      int
}

// leases reads the table by shard id. It is empty while there is no table.
func (s *site) leases() map[string]lease {
	s.t.Helper()
	leases := map[string]lease{}
	out, err := s.dynamo.Scan(s.t.Context(), &dynamodb.ScanInput{TableName: &s.app, ConsistentRead: new(true)})
	if _, absent := errors.AsType[*types.ResourceNotFoundException](err); absent {
		return leases
	}
	s.ok(err)
	for _, row := range out.Items {
		text := func(name string) string {
			if value, ok := row[name].(*types.AttributeValueMemberS); ok {
				return value.Value
			}
			return ""
		}
		count := func(name string) int {
			value, ok := row[name].(*types.AttributeValueMemberN)
			if !ok {
				s.t.Fatalf("row %s has no number %s, which the Java KCL needs", text("leaseKey"), name)
			}
			return must(strconv.Atoi(value.Value))
		}
		leases[text("leaseKey")] = lease{text("leaseOwner"), text("checkpoint"), count("leaseCounter"), count("checkpointSubSequenceNumber")}
	}
	return leases
}

// checkpoints maps each shard to its checkpoint.
func (s *site) checkpoints() map[string]string {
	checkpoints := map[string]string{}
	for shard, row := range s.leases() {
		checkpoints[shard] = row.checkpoint
	}
	return checkpoints
}

// awaitOwners waits until the workers hold all the open shards, and share them evenly.
func (s *site) awaitOwners(bound time.Duration, workers ...string) {
	s.t.Helper()
	began, open := time.Now(), s.openShards()
	eventually(s.t, bound, func() string {
		held, leases := map[string]int{}, s.leases()
		for _, shard := range open {
			held[leases[*shard.ShardId].owner]++
		}
		counts := slices.Collect(maps.Values(held))
		even := slices.Max(counts)-slices.Min(counts) <= 1
		return unless(even && slices.Equal(slices.Sorted(maps.Keys(held)), slices.Sorted(slices.Values(workers))),
			"shards by owner are %v, want an even split over %v", held, workers)
	})
	s.t.Logf("%v held the shards after %.1f s", workers, time.Since(began).Seconds())
}

// awaitCheckpoints waits until every shard's checkpoint has reached the last record sent so far.
// A closed shard must be finished, or its row cleaned up.
func (s *site) awaitCheckpoints() {
	s.t.Helper()
	s.mu.Lock()
	newest := maps.Clone(s.newest)
	s.mu.Unlock()
	open := map[string]bool{}
	for _, shard := range s.openShards() {
		open[*shard.ShardId] = true
	}
	eventually(s.t, patience, func() string {
		leases := s.leases()
		for shard, sequence := range newest {
			row, exists := leases[shard]
			if open[shard] && !reached(row.checkpoint, sequence) || !open[shard] && exists && row.checkpoint != shardEnd {
				return fmt.Sprintf("%s is at %q, and its last record is %s", shard, row.checkpoint, sequence)
			}
		}
		return ""
	})
}

// awaitProgress waits until each of the worker's shards has a later checkpoint than it has now.
func (s *site) awaitProgress(worker string) {
	s.t.Helper()
	before := s.checkpoints()
	eventually(s.t, patience, func() string {
		reason := worker + " holds no shard"
		for shard, row := range s.leases() {
			if row.owner != worker || row.checkpoint == shardEnd {
				continue
			}
			if row.checkpoint == before[shard] {
				return fmt.Sprintf("%s has not moved %s", worker, shard)
			}
			reason = ""
		}
		return reason
	})
}

// reached reports whether a checkpoint is at or past a sequence number.
func reached(checkpoint, sequence string) bool {
	return checkpoint == shardEnd || number(checkpoint) != nil && number(checkpoint).Cmp(number(sequence)) >= 0
}

func (s *site) requireReleased() {
	s.t.Helper()
	for shard, row := range s.leases() {
		if row.owner != "" {
			s.t.Errorf("%s is still held by %s", shard, row.owner)
		}
	}
}

// disown spares a test the wait for a dead worker's leases to lapse.
func (s *site) disown() {
	s.t.Helper()
	for shard := range s.leases() {
		_, err := s.dynamo.UpdateItem(s.t.Context(), &dynamodb.UpdateItemInput{
			TableName: &s.app, UpdateExpression: new("REMOVE leaseOwner"),
			Key: map[string]types.AttributeValue{"leaseKey": &types.AttributeValueMemberS{Value: shard}},
		})
		s.ok(err)
	}
}

// forgetCheckpoints deletes the lease table.
func (s *site) forgetCheckpoints() {
	s.t.Helper()
	_, err := s.dynamo.DeleteTable(s.t.Context(), &dynamodb.DeleteTableInput{TableName: &s.app})
	s.ok(err)
	eventually(s.t, patience, func() string {
		_, err := s.dynamo.DescribeTable(s.t.Context(), &dynamodb.DescribeTableInput{TableName: &s.app})
		_, gone := errors.AsType[*types.ResourceNotFoundException](err)
		return unless(gone, "the lease table is still there: %v", err)
	})
}
