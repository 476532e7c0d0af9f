// Package layout names the objects in S3.
package layout

import (
	"errors"
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/google/uuid"
)

const (
	// Athena, Hive and Spark skip names that start with an underscore.
	oversizedFolder = "_oversized/"
	// overflowFolder holds good records, so it must not start with one. No schema or time has an @, so it cannot clash.
	// It is no longer than oversizedFolder, for which every location has room.
	overflowFolder = "@overflow/"
)

const (
	maxKeyBytes = 1024
	nameTime    = "2006-01-02-150405"
	// nameBytes is the length of a file's name, without its extension.
	nameBytes = len(nameTime + "-00000000-0000-0000-0000-000000000000")
)

// The extensions of objects.
const (
	GzipExtension = ".gz"
	ZstdExtension = ".zst"
)

// anyTime serves where only a key's length matters.
var anyTime time.Time

// Folder is what fills the tokens of an object's key.
type Folder struct {
	// Schema is zero unless the records are self-describing.
	Schema Schema
	Dating Dating
	// Period is the Unix time at which the records' partition begins, if the folder goes ByPeriod.
	Period int64
	// Values is what each of the layout's Slots has appended, in order.
	Values string
}

// Dating is what fills a folder's time tokens.
type Dating uint8

// An Undated folder has DefaultPartition in place of its date.
const (
	ByUpload Dating = iota
	ByPeriod
	Undated
)

// Schema is the part of an Iglu key that can appear in an object's key.
type Schema struct {
	Vendor, Name, Format string
	Model                int
}

// Layout gives objects their keys. It is safe for concurrent use.
type Layout struct {
	loc Location
	// template is all of a key between the location and the time in the file's name.
	template string
	// undated is the template for records that have no time.
	undated   string
	slots     []Slot
	extension string
	// finest is the template's finest time token, or 0.
	finest token
	// respelt is the format with tokens in place of its date patterns, or empty if it has none.
	respelt string
}

// New checks a partitionFormat and a filenamePrefix. Either may be empty.
// Its errors leave the caller to name the setting and its value.
func New(loc Location, partitionFormat, filenamePrefix string) (*Layout, error) {
	partition, fields, err := compile(partitionFormat)
	if isFromFirehose(partitionFormat) && err != nil {
		return nil, errFirehoseFormat(partitionFormat)
	}
	respelt := Respell(partitionFormat)
	if err != nil && respelt != "" {
		return nil, fmt.Errorf("each field of a date needs its own token in braces; write %q", respelt)
	}
	if err != nil {
		return nil, err
	}
	if strings.ContainsAny(filenamePrefix, "{}") {
		return nil, errTokensIn("a file name prefix", filenamePrefix)
	}
	if filenamePrefix, err = unescape(filenamePrefix); err != nil {
		return nil, err
	}
	dir, file := path.Split(partition + "/" + filenamePrefix)
	dir, inside := resolve(dir)
	if !inside {
		return nil, errors.New(`".." climbs out of the output path; remove it`)
	}
	l := &Layout{loc: loc, template: strings.TrimPrefix(dir+"/"+file, "/"), respelt: respelt}
	l.undated = withoutTime(l.template)
	for t := year; t <= second; t++ {
		if l.uses(t) {
			l.finest = t
		}
	}
	if err := l.makeSlots(fields); err != nil {
		return nil, err
	}
	return l.WithExtension(GzipExtension)
}

// WithExtension returns a layout whose objects' names end so. Those of oversized bad rows always end in GzipExtension.
func (l *Layout) WithExtension(extension string) (*Layout, error) {
	named := *l
	named.extension = extension
	if err := named.CheckRoom(ByUpload); err != nil {
		return nil, err
	}
	return &named, nil
}

// CheckRoom fails if folders of the given kind make keys too long, whatever the records hold.
func (l *Layout) CheckRoom(dating Dating) error {
	shortest := Schema{Vendor: "v", Name: "n", Format: "f", Model: 1}
	if over := len(l.Key(Folder{Schema: shortest, Dating: dating}, anyTime, uuid.Nil)) - maxKeyBytes; over > 0 {
		return errTooLong(over)
	}
	return nil
}

// Extension ends the names of the objects.
func (l *Layout) Extension() string { return l.extension }

// Slots are the format's fields, in order. The caller must not change them.
func (l *Layout) Slots() []Slot { return l.slots }

// UsesTime reports whether the format has a time token.
func (l *Layout) UsesTime() bool { return l.finest != 0 }

// Location is the folder that holds every key.
func (l *Layout) Location() Location { return l.loc }

// UsesSchema reports whether keys need a schema, which only self-describing records have.
func (l *Layout) UsesSchema() bool {
	return l.uses(vendor) || l.uses(name) || l.uses(format) || l.uses(model)
}

// Warning describes a format that works but is probably a mistake. It is empty for any other.
func (l *Layout) Warning() string {
	if l.respelt != "" {
		return fmt.Sprintf("a date pattern with no braces is plain text, and would be the folder's name; write %q", l.respelt)
	}
	if l.uses(minute) && !l.uses(month) {
		return "{mm} is the minute, though it was the month in Snowplow's 2.x; write {MM} for the month"
	}
	return ""
}

// Key names an object in a folder. A schema must have passed CheckSchema.
func (l *Layout) Key(folder Folder, upload time.Time, id uuid.UUID) string {
	return l.stem(folder, upload) + fileName(upload, id) + l.extension
}

// OverflowKey names an object of records that could not be given folders of their own.
func (l *Layout) OverflowKey(upload time.Time, id uuid.UUID) string {
	return l.loc.Key(overflowFolder + fileName(upload, id) + l.extension)
}

// OversizedKey names the object of a bad row that is too big for its stream.
func (l *Layout) OversizedKey(upload time.Time, id uuid.UUID) string {
	return l.loc.Key(oversizedFolder + fileName(upload, id) + GzipExtension)
}

func fileName(upload time.Time, id uuid.UUID) string {
	return upload.UTC().Format(nameTime) + "-" + id.String()
}

// Period is the Unix time at which the partition that holds t begins, or 0 if the format has no time token.
func (l *Layout) Period(t time.Time) int64 {
	t = t.UTC()
	switch l.finest {
	case second:
		return t.Unix()
	case minute:
		return t.Truncate(time.Minute).Unix()
	case hour:
		return t.Truncate(time.Hour).Unix()
	case day:
		return t.Truncate(24 * time.Hour).Unix()
	case month:
		return time.Date(t.Year(), t.Month(), 1, 0, 0, 0, 0, time.UTC).Unix()
	case year:
		return time.Date(t.Year(), time.January, 1, 0, 0, 0, 0, time.UTC).Unix()
	}
	return 0
}

// CheckSchema says why a folder's schema cannot be part of a key. The error does not quote the schema.
func (l *Layout) CheckSchema(folder Folder) error {
	schema := folder.Schema
	// The first test also bounds what a batch holds for each schema when no token names it.
	if len(schema.Vendor)+len(schema.Name)+len(schema.Format) > maxKeyBytes {
		return errSchemaTooLong
	}
	key := l.Key(folder, anyTime, uuid.Nil)
	if len(key) > maxKeyBytes {
		return errSchemaTooLong
	}
	if path.Clean("/"+key) != "/"+key {
		return errSchemaClimbs
	}
	return nil
}

var (
	errSchemaTooLong = fmt.Errorf("the schema is too long for an S3 key of %d bytes", maxKeyBytes)
	errSchemaClimbs  = errors.New(`the schema would make a folder named "." or ".."`)
)

func (l *Layout) uses(t token) bool { return strings.IndexByte(l.template, byte(t)) >= 0 }

// stem is a key up to the time in the file's name.
func (l *Layout) stem(folder Folder, upload time.Time) string {
	switch folder.Dating {
	case ByPeriod:
		return l.loc.Key(fill(l.template, folder, time.Unix(folder.Period, 0)))
	case Undated:
		return l.loc.Key(fill(l.undated, folder, time.Time{}))
	}
	return l.loc.Key(fill(l.template, folder, upload))
}
