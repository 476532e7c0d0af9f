package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"s3-loader/internal/format"
	"s3-loader/internal/layout"
)

const (
	formatKey        = "output.good.partitionFormat"
	partitionTimeKey = "output.good.partitionTime"
)

// NamesFields reports whether a record's time, folder or table comes from its fields.
func (c *Config) NamesFields() bool {
	keys, _, err := c.Output.Good.Layout(c.Purpose)
	return c.Records.TimeField != "" || c.Output.Good.IsRouted() || err == nil && len(keys.Slots()) > 0
}

// Layout names the objects under Path. fields has the record's field for each {.field} in the partition format.
func (g Good) Layout(purpose Purpose) (keys *layout.Layout, fields []format.Field, err error) {
	loc, err := layout.ParseLocation(g.Path)
	if err != nil {
		return nil, nil, err
	}
	if keys, err = g.keysIn(loc); err != nil {
		return nil, nil, err
	}
	for _, slot := range keys.Slots() {
		field, err := format.NewField(purpose.Format(), slot.Path)
		if err != nil {
			return nil, nil, err
		}
		fields = append(fields, field)
	}
	return keys, fields, nil
}

func (g Good) keysIn(loc layout.Location) (*layout.Layout, error) {
	keys, err := layout.New(loc, g.PartitionFormat, g.FilenamePrefix)
	if err == nil && g.CompressionType == "zstd" {
		keys, err = keys.WithExtension(layout.ZstdExtension)
	}
	if err == nil && g.PartitionTime == RecordTime {
		err = keys.CheckRoom(layout.Undated)
	}
	return keys, err
}

// logEventFields are what CloudWatch Logs says of a line of text.
var logEventFields = []string{"logGroup", "logStream", "owner", "id", "timestamp", "extractedFields"}

// field is format.NewField, which also knows that a line of text has only the fields of its envelope.
func (r Records) field(purpose Purpose, written string) (format.Field, error) {
	field, err := format.NewField(purpose.Format(), written)
	firstStep, _, _ := strings.Cut(field.String(), ".")
	switch {
	case err != nil || purpose != Text:
		return field, err
	case r.Envelope != CloudWatchLogs:
		return field, errors.New("a line of TEXT has no fields; use the purpose JSON, or set " + envelopeKey + " if CloudWatch Logs sends the lines")
	case !slices.Contains(logEventFields, firstStep):
		return field, fmt.Errorf("a log event has no field %q for TEXT; name one of %s", field, strings.Join(logEventFields, ", "))
	}
	return field, nil
}

// validateFolders checks the settings that make up an object's key below loc.
func (l *loader) validateFolders(c *Config, loc layout.Location) {
	good := c.Output.Good
	if good.PartitionTime == CollectorTime && c.Purpose != EnrichedEvents && c.Purpose != "" {
		l.refuse(partitionTimeKey, `"collector" needs the purpose ENRICHED_EVENTS, whose records have a collector_tstamp; write record, arrival or upload`)
	}
	if good.PartitionTime == RecordTime && c.Records.TimeField == "" && !l.refused[timeFieldKey] {
		l.refuse(partitionTimeKey, `"record" needs %s; set that to the field that holds the event's time`, timeFieldKey)
	}

	// The format and the prefix are tried apart, so that a message names the one at fault.
	formatAlone := good
	formatAlone.FilenamePrefix = ""
	keys, err := formatAlone.keysIn(loc)
	if err != nil {
		l.refuse(formatKey, "%s: %v", quote(good.PartitionFormat), err)
		good.PartitionFormat = ""
	} else {
		l.validateFormat(c, keys)
		l.validateNeighbour("output.bad.path", c.Output.Bad.Path, keys)
		if c.Output.HasTable() {
			l.validateNeighbour(warehouseKey, c.Iceberg.Catalog.Warehouse, keys)
		}
	}
	if _, err := good.keysIn(loc); err != nil && good.FilenamePrefix != "" {
		l.refuse("output.good.filenamePrefix", "%s: %v", quote(good.FilenamePrefix), err)
	}
}

// validateNeighbour checks another of the loader's folders, which may lie inside the archive.
// A folder whose name starts with _ or a dot is safe there: Athena, Spark and Hive skip it, and no record's value can name it.
func (l *loader) validateNeighbour(key, path string, archive *layout.Layout) {
	const remedy = "name a folder beside it, or one that starts with _"
	neighbour, err := layout.ParseLocation(path)
	subPath, isInside := neighbour.Below(archive.Location())
	switch {
	case err != nil, l.refused[key], !isInside, strings.Contains("/"+subPath, "/_"), strings.Contains("/"+subPath, "/."):
	case archive.ValuesCanReach(neighbour):
		l.refuse(key, "%s is inside output.good.path, where a field of %s can send records to it; %s", quote(path), formatKey, remedy)
	default:
		l.warnAbout(key, "%s is inside output.good.path, whose readers would take its files for good records; %s", quote(path), remedy)
	}
}

func (l *loader) validateFormat(c *Config, keys *layout.Layout) {
	good := c.Output.Good
	written := quote(good.PartitionFormat)
	if keys.UsesSchema() && c.Purpose != SelfDescribing && c.Purpose != "" {
		l.refuse(formatKey, "%s has a schema token, which only SELF_DESCRIBING records can fill; remove the token, or change the purpose", written)
	}
	if warning := keys.Warning(); warning != "" {
		l.warnAbout(formatKey, "%s: %s", written, warning)
	}
	timeField, _ := c.Records.field(c.Purpose, c.Records.TimeField)
	for _, slot := range keys.Slots() {
		if field, err := c.Records.field(c.Purpose, slot.Path); err != nil && c.Purpose != "" {
			l.refuse(formatKey, "%s: %v", written, err)
		} else if err == nil && field == timeField {
			l.warnAbout(formatKey, "%s makes a folder for each instant; for each day, write {yyyy}-{MM}-{dd} in place of {%s}, and set %s to record",
				written, slot.Path, partitionTimeKey)
		}
	}
	switch {
	case good.Path == "":
	case good.PartitionTime != UploadTime && !keys.UsesTime():
		l.warnAbout(partitionTimeKey, "%q has no effect; add a time token such as {dd} to %s", good.PartitionTime, formatKey)
	case c.Records.TimeField != "" && keys.UsesTime() && !l.isSet(partitionTimeKey):
		l.warnAbout(formatKey, "%s goes by the time of the upload, not by %s; set %s to record, or to upload if that is meant",
			written, timeFieldKey, partitionTimeKey)
	}
}
