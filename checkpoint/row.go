// Package checkpoint keeps the DynamoDB lease table in the Java KCL's layout and protocol: who reads
// which shard, and how far each is stored. docs/leases.md describes how leases behave, and
// docs/internals/formats.md has the stored form of a row.
package checkpoint

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"s3-loader/internal/stream"
)

// The values of Row.Checkpoint that are not sequence numbers.
const (
	TrimHorizon = "TRIM_HORIZON"
	Latest      = "LATEST"
	AtTimestamp = "AT_TIMESTAMP"
	ShardEnd    = "SHARD_END"
)

// Row is one shard's lease as it was read.
type Row struct {
	Shard      string
	Owner      Worker
	Counter    int64
	Checkpoint string
	Sub        int64
	Parents    []string
	// The hash keys are empty in rows of the Java KCL 1.x.
	StartingHashKey, EndingHashKey string

	// Claimant has asked Owner to hand the lease over.
	Claimant Worker
	// Stream is zero in a row that only the Java KCL has written.
	Stream stream.Identity
	// Floor is the time at which reading begins while Checkpoint is no sequence number. It keeps LATEST from moving.
	Floor time.Time
	// QuietAt is a time before which all the shard's records are stored, or zero.
	QuietAt time.Time
	// InitialPosition is the input.initialPosition that the lease table was started with. It is empty in other loaders' rows.
	InitialPosition string
	// Destinations is nil until a worker that names its destinations has taken the row.
	Destinations map[string]Progress
	// OwnerOutputs is nil if Owner has not said what it loads.
	OwnerOutputs *Outputs

	notes notes
}

// Worker is one process. Names can repeat; tokens do not. A Java KCL worker has no token.
type Worker struct {
	Name, Token string
}

// Finished reports whether every record of the closed shard is stored.
func (r Row) Finished() bool { return r.Checkpoint == ShardEnd }

// Position is the last record stored, or zero if Checkpoint is no sequence number.
func (r Row) Position() stream.Position {
	if strings.Trim(r.Checkpoint, "0123456789") != "" {
		return stream.Position{}
	}
	return stream.Position{Sequence: r.Checkpoint, Sub: r.Sub}
}

// Start is where the row's next reader begins. configured is input.initialPosition.timestamp, or zero.
func (r Row) Start(tableCreated, configured time.Time) stream.Start {
	switch {
	case !r.Position().IsZero():
		return stream.Start{After: r.Position()}
	case !r.Floor.IsZero():
		return stream.Start{Time: r.Floor}
	case r.Checkpoint == Latest:
		// The Java KCL never checkpointed here, and does not say when it began. It cannot have been
		// before its table was made, so starting there skips nothing that came during the cut-over.
		return stream.Start{Time: tableCreated}
	case r.Checkpoint == AtTimestamp:
		return stream.Start{Time: configured}
	}
	return stream.Start{}
}

func (r Row) unstarted() bool { return r.Position().IsZero() && !r.Finished() }

// predates reports whether the row belongs to an earlier stream of the same name.
func (r Row) predates(current stream.Identity) bool {
	return r.Stream.ARN != "" && r.Stream.Created.UnixMilli() < current.Created.UnixMilli()
}

// belongsTo reports whether the row is for the given stream. The Java KCL's rows name no stream, and are taken to be.
func (r Row) belongsTo(current stream.Identity) bool {
	return r.Stream.ARN == "" || (r.Stream.ARN == current.ARN && r.Stream.Created.UnixMilli() == current.Created.UnixMilli())
}

type item = map[string]types.AttributeValue

func text(s string) types.AttributeValue { return &types.AttributeValueMemberS{Value: s} }

func number(n int64) types.AttributeValue {
	return &types.AttributeValueMemberN{Value: strconv.FormatInt(n, 10)}
}

func textSet(s []string) types.AttributeValue { return &types.AttributeValueMemberSS{Value: s} }

func textIn(it item, name string) string {
	if value, found := it[name].(*types.AttributeValueMemberS); found {
		return value.Value
	}
	return ""
}

func numberIn(it item, name string) (int64, bool) {
	value, found := it[name].(*types.AttributeValueMemberN)
	if !found {
		return 0, false
	}
	n, err := strconv.ParseInt(value.Value, 10, 64)
	return n, err == nil
}

func jsonText(value any) types.AttributeValue {
	encoded, _ := json.Marshal(value) // strings, numbers and booleans always marshal
	return text(string(encoded))
}

// jsonIn leaves target as it is if the attribute is absent.
func jsonIn(it item, name string, target any) error {
	encoded := textIn(it, name)
	if encoded == "" {
		return nil
	}
	if err := json.Unmarshal([]byte(encoded), target); err != nil {
		return fmt.Errorf("read its %s: %w", name, err)
	}
	return nil
}

func decodeRow(it item) (Row, error) {
	row := Row{
		Shard: textIn(it, "leaseKey"), Owner: Worker{Name: textIn(it, "leaseOwner")}, Checkpoint: textIn(it, "checkpoint"),
		StartingHashKey: textIn(it, "startingHashKey"), EndingHashKey: textIn(it, "endingHashKey"),
	}
	var found bool
	row.Counter, found = numberIn(it, "leaseCounter")
	if !found {
		return row, fmt.Errorf("row %q has no whole number as its leaseCounter", row.Shard)
	}
	switch row.Checkpoint {
	case TrimHorizon, Latest, AtTimestamp, ShardEnd:
	default:
		if row.Position().IsZero() {
			return row, fmt.Errorf("row %q has the checkpoint %q, which is no sequence number", row.Shard, row.Checkpoint)
		}
	}
	row.Sub, _ = numberIn(it, "checkpointSubSequenceNumber")
	if parents, found := it["parentShardId"].(*types.AttributeValueMemberSS); found {
		row.Parents = parents.Value
	}

	// The Java KCL leaves our attributes in place when it takes a row, but raises the counter. They count only while the counters agree.
	if written, found := numberIn(it, "tokenCounter"); found && written == row.Counter && row.Owner.Name != "" {
		row.Owner.Token = textIn(it, "ownerToken")
		row.Claimant = Worker{Name: textIn(it, "claimOwner"), Token: textIn(it, "claimToken")}
	}
	if created, found := numberIn(it, "streamCreatedAt"); found {
		row.Stream = stream.Identity{ARN: textIn(it, "streamArn"), Created: time.UnixMilli(created)}
	}
	// Other loaders, and operators, move a checkpoint and leave quietAt as it was.
	if quiet, found := numberIn(it, "quietAt"); found && textIn(it, "quietCheckpoint") == row.Checkpoint {
		row.QuietAt = time.UnixMilli(quiet)
	}
	if floor, found := numberIn(it, "startTimestamp"); found {
		row.Floor = time.UnixMilli(floor)
	}
	row.InitialPosition = textIn(it, "initialPosition")
	err := errors.Join(jsonIn(it, "destinations", &row.Destinations), jsonIn(it, "ownerOutputs", &row.OwnerOutputs), jsonIn(it, "notes", &row.notes))
	if err != nil {
		return row, fmt.Errorf("row %q: %w", row.Shard, err)
	}
	if row.notes.Checkpoint != digest(row.checkpointText()) {
		row.notes = notes{}
	}
	if row.OwnerOutputs != nil && row.OwnerOutputs.Token != row.Owner.Token {
		row.OwnerOutputs = nil
	}
	return row, nil
}

// encodeNewRow gives a row that nobody owns yet.
func encodeNewRow(row Row) item {
	it := item{
		"leaseKey": text(row.Shard), "leaseCounter": number(0), "ownerSwitchesSinceCheckpoint": number(0),
		"checkpoint": text(row.Checkpoint), "checkpointSubSequenceNumber": number(0),
		"streamArn": text(row.Stream.ARN), "streamCreatedAt": number(row.Stream.Created.UnixMilli()),
	}
	if len(row.Parents) > 0 {
		it["parentShardId"] = textSet(row.Parents)
	}
	if row.StartingHashKey != "" {
		it["startingHashKey"] = text(row.StartingHashKey)
		it["endingHashKey"] = text(row.EndingHashKey)
	}
	if !row.Floor.IsZero() {
		it["startTimestamp"] = number(row.Floor.UnixMilli())
	}
	if row.InitialPosition != "" {
		it["initialPosition"] = text(row.InitialPosition)
	}
	return it
}
