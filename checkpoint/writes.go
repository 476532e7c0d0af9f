package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"s3-loader/internal/stream"
)

// create adds a row, or replaces one of an earlier stream. Finding it already there is success.
func (t *Table) create(ctx context.Context, row Row) error {
	_, err := t.db.PutItem(ctx, &dynamodb.PutItemInput{
		TableName: &t.name, Item: encodeNewRow(row),
		ConditionExpression:       aws.String("attribute_not_exists(leaseKey) OR (streamArn = :arn AND streamCreatedAt < :created)"),
		ExpressionAttributeValues: item{":arn": text(row.Stream.ARN), ":created": number(row.Stream.Created.UnixMilli())},
	})
	return ignoreConflict(t.explain(err, "PutItem"))
}

// removeFinished deletes a row, provided that it still says SHARD_END.
func (t *Table) removeFinished(ctx context.Context, row Row) error {
	return t.remove(ctx, row.Shard, "checkpoint = :end", item{":end": text(ShardEnd)})
}

// removeOutdated deletes a row, unless it has been replaced by one of the current stream.
func (t *Table) removeOutdated(ctx context.Context, row Row, current stream.Identity) error {
	return t.remove(ctx, row.Shard, "attribute_not_exists(streamCreatedAt) OR streamCreatedAt < :created",
		item{":created": number(current.Created.UnixMilli())})
}

func (t *Table) remove(ctx context.Context, shard, condition string, values item) error {
	_, err := t.db.DeleteItem(ctx, &dynamodb.DeleteItemInput{
		TableName: &t.name, Key: key(shard), ConditionExpression: &condition, ExpressionAttributeValues: values,
	})
	return ignoreConflict(t.explain(err, "DeleteItem"))
}

func ignoreConflict(err error) error {
	if errors.Is(err, errConflict) {
		return nil
	}
	return err
}

// take makes us the owner of a row that has not changed since it was read, and names its stream.
// It also writes the row's Destinations, OwnerOutputs and InitialPosition.
func (t *Table) take(ctx context.Context, row Row, me Worker, current stream.Identity) (Row, error) {
	u := countedUpdate(row)
	u.set("destinations", jsonText(row.Destinations))
	u.set("ownerOutputs", jsonText(row.OwnerOutputs))
	u.set("initialPosition", text(row.InitialPosition))
	u.condition += " AND (attribute_not_exists(streamCreatedAt) OR streamCreatedAt = :streamCreatedAt)"
	u.set("streamArn", text(current.ARN))
	u.set("streamCreatedAt", number(current.Created.UnixMilli()))
	u.setOwner(me, row.Counter+1)
	u.remove("claimOwner", "claimToken")
	if row.Owner.Name != "" && row.Owner.Name != me.Name {
		u.values[":one"] = number(1)
		u.adds = "ownerSwitchesSinceCheckpoint :one"
	}
	return t.update(ctx, row.Shard, u)
}

// claim asks a row's owner to hand it over. The counter stays, so the owner's writes go on.
func (t *Table) claim(ctx context.Context, row Row, me Worker) error {
	u := &update{condition: "ownerToken = :owner AND attribute_not_exists(claimToken)", values: item{":owner": text(row.Owner.Token)}}
	if row.Claimant.Token != "" {
		u.condition = "ownerToken = :owner AND claimToken = :claimant"
		u.values[":claimant"] = text(row.Claimant.Token)
	}
	u.set("claimOwner", text(me.Name))
	u.set("claimToken", text(me.Token))
	_, err := t.update(ctx, row.Shard, u)
	return err
}

// change is what an owner writes. Every change renews.
type change struct {
	// checkpoint is a sequence number, ShardEnd, or TrimHorizon to start again.
	checkpoint stream.Position
	children   []string
	quietAt    time.Time
	// destinations is written with the checkpoint, since it is true only of that checkpoint.
	destinations map[string]Progress
	notes        notes
	// outputs is nil to leave the owner's as they are.
	outputs *Outputs
	// release gives the lease to successor, or to nobody.
	release   bool
	successor Worker
}

// write is fenced twice. The counter stops a late or repeated write, and a Java worker of our
// name; the token stops one of ours that meets the same count in a row made anew.
func (t *Table) write(ctx context.Context, row Row, c change) (Row, error) {
	u := countedUpdate(row)
	u.condition += " AND ownerToken = :token"
	u.values[":token"] = text(row.Owner.Token)
	if !c.checkpoint.IsZero() {
		u.set("checkpoint", text(c.checkpoint.Sequence))
		u.set("checkpointSubSequenceNumber", number(c.checkpoint.Sub))
		u.set("ownerSwitchesSinceCheckpoint", number(0))
		u.remove("pendingCheckpoint", "pendingCheckpointSubSequenceNumber", "pendingCheckpointState", "startTimestamp")
	}
	if c.quietAt.IsZero() || c.checkpoint.Sequence == TrimHorizon {
		u.remove("quietAt", "quietCheckpoint")
	} else {
		u.set("quietAt", number(c.quietAt.UnixMilli()))
		u.set("quietCheckpoint", text(cmp.Or(c.checkpoint.Sequence, row.Checkpoint)))
	}
	if !maps.Equal(c.destinations, row.Destinations) {
		u.set("destinations", jsonText(c.destinations))
	}
	if c.outputs != nil {
		u.set("ownerOutputs", jsonText(c.outputs))
	}
	u.set("notes", jsonText(c.notes))
	if len(c.children) > 0 {
		u.set("childShardIds", textSet(c.children))
	}
	switch {
	case !c.release:
		u.set("tokenCounter", number(row.Counter+1))
	case c.successor.Token != "":
		u.setOwner(c.successor, row.Counter+1)
		u.remove("claimOwner", "claimToken")
	default:
		u.remove("leaseOwner", "ownerToken", "tokenCounter", "claimOwner", "claimToken")
	}
	return t.update(ctx, row.Shard, u)
}

// update changes only the attributes that it names, so those of other KCL versions survive.
type update struct {
	condition, adds string
	sets, removes   []string
	values          item
}

// countedUpdate raises the lease counter, on condition that it still has the value in row.
func countedUpdate(row Row) *update {
	u := &update{condition: "leaseCounter = :seen", values: item{":seen": number(row.Counter)}}
	u.set("leaseCounter", number(row.Counter+1))
	return u
}

func (u *update) set(name string, value types.AttributeValue) {
	u.sets = append(u.sets, name+" = :"+name)
	u.values[":"+name] = value
}

func (u *update) remove(names ...string) { u.removes = append(u.removes, names...) }

func (u *update) setOwner(owner Worker, counter int64) {
	u.set("leaseOwner", text(owner.Name))
	u.set("ownerToken", text(owner.Token))
	u.set("tokenCounter", number(counter))
}

func (t *Table) update(ctx context.Context, shard string, u *update) (Row, error) {
	expression := "SET " + strings.Join(u.sets, ", ")
	if len(u.removes) > 0 {
		expression += " REMOVE " + strings.Join(u.removes, ", ")
	}
	if u.adds != "" {
		expression += " ADD " + u.adds
	}
	out, err := t.db.UpdateItem(ctx, &dynamodb.UpdateItemInput{
		TableName: &t.name, Key: key(shard), UpdateExpression: &expression, ConditionExpression: &u.condition,
		ExpressionAttributeValues: u.values, ReturnValues: types.ReturnValueAllNew,
	})
	if err != nil {
		return Row{}, t.explain(err, "UpdateItem")
	}
	return t.decode(out.Attributes)
}

// CheckWrites tries each kind of call on a row, under a condition that cannot hold, and so changes
// nothing. It reports every IAM action with its result.
func (t *Table) CheckWrites(ctx context.Context, report func(action string, err error)) {
	const probe, never = "_check", "attribute_exists(leaseKey) AND attribute_not_exists(leaseKey)"
	_, _, err := t.get(ctx, probe)
	report("dynamodb:GetItem", err)

	_, err = t.db.PutItem(ctx, &dynamodb.PutItemInput{TableName: &t.name, Item: key(probe), ConditionExpression: aws.String(never)})
	report("dynamodb:PutItem", ignoreConflict(t.explain(err, "PutItem")))

	u := &update{condition: never, values: item{}}
	u.set("leaseCounter", number(0))
	_, err = t.update(ctx, probe, u)
	report("dynamodb:UpdateItem", ignoreConflict(err))

	report("dynamodb:DeleteItem", t.remove(ctx, probe, never, nil))
}
