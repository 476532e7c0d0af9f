package config

import (
	"cmp"
	"strings"
	"time"

	"s3-loader/internal/columns"
	"s3-loader/internal/envelope"
	"s3-loader/internal/format"
	"s3-loader/internal/timezone"
	"s3-loader/internal/typed"
)

const (
	envelopeKey  = "records.envelope"
	timeZoneKey  = "records.timeZone"
	timeFieldKey = "records.timeField"
	timeUnitKey  = "records.timeUnit"
)

// Records says how to read records, whether they come from the stream or from files.
type Records struct {
	Envelope Envelope `koanf:"envelope" oneof:"none cloudwatchLogs dms debezium dynamodb"`
	// TimeField is the path of the event's time, and TimeUnit is what that counts if it is a number. Either may be empty.
	TimeField string `koanf:"timeField"`
	TimeUnit  string `koanf:"timeUnit" oneof:"seconds milliseconds microseconds nanoseconds"`
	// TimeZone is the zone of times that have none, in its usual spelling. Empty makes such a time a bad row.
	TimeZone string `koanf:"timeZone" as:"zone"`
	// Drop and Hash are the paths of fields that are removed, or replaced by their HMAC under HashKey.
	Drop    []string `koanf:"drop" like:"[\"user.email\", \"items.*.note\"]"`
	Hash    []string `koanf:"hash" like:"[\"user.id\"]"`
	HashKey string   `koanf:"hashKey" as:"secret"`
}

// Envelope is what a service has put around the records.
type Envelope string

const (
	NoEnvelope     Envelope = "none"
	CloudWatchLogs Envelope = "cloudwatchLogs"
	DMS            Envelope = "dms"
	Debezium       Envelope = "debezium"
	DynamoDB       Envelope = "dynamodb"
)

// IsChanges reports whether the records are a database's changes.
func (e Envelope) IsChanges() bool { return e.Service().SendsChanges() }

// Format is the purpose of the records once their envelope is off.
func (c *Config) Format() format.Purpose {
	if c.Records.Envelope.IsChanges() {
		return format.Changes
	}
	return c.Purpose.Format()
}

// Shape is the kind of rows in the good table. With output.good.schema, changes are JSON records like any other.
func (c *Config) Shape() columns.Shape {
	if c.Output.Good.Schema != "" {
		return c.Purpose.Shape()
	}
	return columns.Shape(c.Format())
}

func (c *Config) completePurpose() {
	if c.Purpose == "" && c.Records.Envelope.IsChanges() {
		c.Purpose = JSON
	}
}

// Service is the envelope as the records' unwrapper takes it.
func (e Envelope) Service() envelope.Service {
	if e == NoEnvelope {
		return ""
	}
	return envelope.Service(e)
}

// Zone is nil if TimeZone is not set.
func (r Records) Zone() *time.Location {
	zone, _ := timezone.Parse(r.TimeZone) // Load has refused any other mistake
	return zone
}

var timeUnits = map[string]typed.EpochUnit{
	"seconds": typed.EpochSeconds, "milliseconds": typed.EpochMillis, "microseconds": typed.EpochMicros, "nanoseconds": typed.EpochNanos,
}

// Clock is nil if records.timeField is not set.
func (c *Config) Clock() *format.Clock {
	if c.Records.TimeField == "" {
		return nil
	}
	field, _ := format.NewField(c.Purpose.Format(), c.Records.TimeField) // Load has refused any mistake
	unit := timeUnits[c.Records.TimeUnit]
	if c.Records.Envelope == CloudWatchLogs && field.String() == "timestamp" {
		unit = cmp.Or(unit, typed.EpochMillis) // as CloudWatch defines
	}
	return format.NewClock(field, unit, c.Records.Zone())
}

func parseZoneName(text string) (string, error) {
	zone, err := timezone.Parse(text)
	if err != nil {
		return "", err
	}
	return zone.String(), nil
}

func (l *loader) validateRecords(purpose Purpose, records Records) {
	switch {
	case purpose == JSON, purpose == "":
	case records.Envelope.IsChanges():
		l.refuse(envelopeKey, "%q makes each change a JSON record, so the purpose cannot be %s; remove the key purpose", records.Envelope, purpose)
	case records.Envelope != NoEnvelope && purpose != Text:
		l.refuse(envelopeKey, "%q needs the purpose JSON, for each log event with its details, or TEXT, for its message alone", records.Envelope)
	}
	l.validateTimeField(purpose, records)
	if strings.HasPrefix(records.TimeZone, "Etc/GMT") {
		if offset := time.Now().In(records.Zone()).Format("-07:00"); offset != "+00:00" {
			l.warnAbout(timeZoneKey, "%q is %s, as such names have the opposite sign; write the offset that you mean", records.TimeZone, offset)
		}
	}
}

func (l *loader) validateTimeField(purpose Purpose, records Records) {
	if records.TimeField == "" {
		if records.TimeUnit != "" {
			l.refuse(timeUnitKey, "is the unit of %s, which is not set; set that, or remove the key", timeFieldKey)
		}
		return
	}
	if _, err := records.field(purpose, records.TimeField); err != nil && purpose != "" {
		l.refuse(timeFieldKey, "%v", err)
	}
}
