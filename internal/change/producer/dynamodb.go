package producer

import (
	"bytes"
	"errors"
	"slices"
	"time"

	"s3-loader/internal/change"
	"s3-loader/internal/jsonscan"
)

// dynamoDBSchema stands for a schema in the Source of DynamoDB's tables.
var dynamoDBSchema = []byte("dynamodb")

var (
	errNotDynamoDB = errors.New("expected a JSON object with eventName, tableName and dynamodb, as a table's Kinesis data stream has. " +
		"For other records, change records.envelope")
	errDynamoDBTime  = errors.New("it has no ApproximateCreationDateTime in milliseconds or microseconds, by which changes are ordered")
	errDynamoDBImage = errors.New("it lacks Keys or NewImage")
	errAttribute     = errors.New("an attribute is not in DynamoDB's JSON, such as {\"S\":\"text\"}")
)

var dynamoDBOps = map[string]change.Op{"INSERT": change.Insert, "MODIFY": change.Update, "REMOVE": change.Delete}

// DynamoDB translates the records of a table's Kinesis data stream, and those of an Export. The zero value is ready.
type DynamoDB struct{ draft }

// Translate fulfils Translator.
func (d *DynamoDB) Translate(record Record) (*change.Change, error) {
	d.begin()
	if export := record.Root.Member(exportMember); isObject(export) {
		return d.finish(d.readItem(export, record.Root.Member(itemMember)))
	}
	return d.finish(d.readEvent(record.Root))
}

func (d *DynamoDB) readEvent(event jsonscan.Node) error {
	c, body, table := &d.change, event.Member("dynamodb"), event.Member("tableName").Unquoted()
	c.Op = dynamoDBOps[string(event.Member("eventName").Unquoted())]
	if c.Op == "" || table == nil || !isObject(body) {
		return errNotDynamoDB
	}
	d.setSource(nil, dynamoDBSchema, table)
	c.ID = string(event.Member("eventID").Unquoted())

	created := creationTime(body)
	if created.IsZero() {
		return errDynamoDBTime
	}
	d.setTimes(created, created)
	v := d.beginVersion()
	v.addTime(created)
	c.Version = string(*v)

	keys, row := body.Member("Keys"), body.Member("NewImage")
	if c.Op == change.Delete {
		row = keys
	}
	if !hasMembers(keys) || !isObject(row) {
		return errDynamoDBImage
	}
	d.setKey(sortedNames(keys))
	if old := body.Member("OldImage"); isObject(old) {
		var ok bool
		if d.before, ok = streamed.appendMap(d.before[:0], old); !ok {
			return errAttribute
		}
		c.Before = d.before
	}
	return d.setRow(row, streamed)
}

func creationTime(body jsonscan.Node) time.Time {
	// In milliseconds, these are in the years 1973 and 5138. So a count's size tells its unit.
	const leastMillis, leastMicros = 1e11, 1e14
	created := body.Member("ApproximateCreationDateTime")
	switch count, _ := countOf(created); {
	case count >= leastMicros, string(body.Member("ApproximateCreationDateTimePrecision").Unquoted()) == "MICROSECOND":
		return timeSince1970(created, time.Microsecond)
	case count >= leastMillis:
		return timeSince1970(created, time.Millisecond)
	}
	return time.Time{}
}

// sortedNames gives a key's names in one order, since records give them in any.
func sortedNames(keys jsonscan.Node) []jsonscan.Node {
	names := make([]jsonscan.Node, 0, 2)
	for name := range keys.Members() {
		names = append(names, name)
	}
	slices.SortFunc(names, func(a, b jsonscan.Node) int { return bytes.Compare(a.Unquoted(), b.Unquoted()) })
	return names
}

func (d *DynamoDB) setRow(item jsonscan.Node, form attributeForm) error {
	var ok bool
	if d.row, ok = form.appendMap(d.row[:0], item); !ok {
		return errAttribute
	}
	d.change.Row = d.row

	d.types = d.types[:0]
	for name, attribute := range item.Members() {
		tag, _ := openAttribute(attribute)
		if t, isDeclared := attributeTypes[string(tag)]; isDeclared {
			d.types = appendType(d.types, name, t)
		}
	}
	if len(d.types) > 0 {
		d.types = closeObject(d.types, 0)
		d.change.Types = d.types
	}
	return nil
}
