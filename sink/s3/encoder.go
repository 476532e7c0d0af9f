package s3

import (
	"encoding/binary"
	"fmt"
	"maps"
	"unique"

	"s3-loader/batching"
	"s3-loader/internal/badrow"
	"s3-loader/internal/format"
	"s3-loader/internal/layout"
	"s3-loader/sink"
)

// PartitionTime is the clock that puts a record in a folder. Its values are those of output.good.partitionTime.
type PartitionTime string

// The clocks. A record with no usable collector time goes by its arrival, and one with no usable time of its own is undated.
const (
	UploadTime    PartitionTime = "upload"
	CollectorTime PartitionTime = "collector"
	ArrivalTime   PartitionTime = "arrival"
	RecordTime    PartitionTime = "record"
)

// MaxFoldersPerRecord is how many folders the fields inside one Kinesis record may name. That record cannot be split
// between batches, and a drain must be able to store its batch. Records for any further folders become bad rows.
const MaxFoldersPerRecord = 10_000

// maxCachedFolders bounds an encoder's cache, because senders choose the schemas and the values.
const maxCachedFolders = 4096

// encoder gives each record its folder as its group.
type encoder struct {
	layout *layout.Layout
	fields []format.Field
	clock  PartitionTime

	// known holds the folders that are safe, by their ids. It is emptied when it has maxKnown.
	known    map[string]*knownFolder
	maxKnown int
	// last is the folder of the last record, which the next one often shares.
	last *knownFolder
	// id is room for the bytes that tell a folder from others.
	id     []byte
	record kinesisRecord
	// maxFolders is for one Kinesis record. Its records for further folders overflow, or else are rejected.
	maxFolders int
	overflows  bool
}

type knownFolder struct {
	id string
	// group is a unique.Handle, which the buffer can compare and hash quickly.
	group any
	// lastUse is the number of the last kinesisRecord that named it.
	lastUse int64
}

// kinesisRecord is the one that the last document came out of.
type kinesisRecord struct {
	shard, sequence string
	// number counts the records that the encoder has seen.
	number  int64
	folders int
}

// NewEncoder fulfils sink.Destination.
func (s *Sink) NewEncoder() sink.Encoder {
	e := &encoder{
		layout: s.opts.Layout, fields: s.opts.Fields, clock: s.opts.PartitionTime,
		known: map[string]*knownFolder{}, maxKnown: maxCachedFolders, last: new(knownFolder),
		record: kinesisRecord{number: 1}, maxFolders: batching.MaxObjectsPerRecord, overflows: true,
	}
	if s.routesByContent() {
		e.maxFolders = MaxFoldersPerRecord
		e.overflows = false
	}
	return e
}

func (e *encoder) Encode(doc *format.Doc, _ sink.Schemas) (batching.Item, *badrow.Failure, error) {
	e.record.moveTo(doc)
	folder, failure := e.folderOf(doc)
	switch {
	case failure != nil:
		return batching.Item{}, failure, nil
	case folder != nil && e.record.admits(folder, e.maxFolders):
		return batching.Item{Group: folder.group, Data: doc.Line}, nil, nil
	case e.overflows:
		return batching.Item{Data: doc.Line}, nil, nil
	}
	return batching.Item{}, tooManyFolders(), nil
}

// folderOf finds a document's folder, and allocates only if that is not cached.
// It gives nil for an uncached folder once the Kinesis record has reached maxFolders.
func (e *encoder) folderOf(doc *format.Doc) (*knownFolder, *badrow.Failure) {
	folder := layout.Folder{Schema: layout.Schema{Vendor: doc.Key.Vendor, Name: doc.Key.Name, Format: doc.Key.Format, Model: doc.Key.Model}}
	folder.Dating, folder.Period = e.periodOf(doc)

	id := e.id[:0]
	for i, field := range e.fields {
		id = e.layout.Slots()[i].AppendValue(id, field.In(doc).Text)
	}
	valuesEnd := len(id)
	e.id = appendPeriodAndSchema(id, &folder)

	if string(e.id) == e.last.id {
		return e.last, nil
	}
	if known := e.known[string(e.id)]; known != nil {
		e.last = known
		return known, nil
	}
	folder.Values = string(e.id[:valuesEnd])
	return e.addFolder(folder)
}

func appendPeriodAndSchema(id []byte, folder *layout.Folder) []byte {
	id = append(id, byte(folder.Dating))
	id = binary.LittleEndian.AppendUint64(id, uint64(folder.Period))
	if schema := &folder.Schema; schema.Vendor != "" {
		id = binary.LittleEndian.AppendUint64(id, uint64(schema.Model))
		id = append(append(id, schema.Vendor...), '/')
		id = append(append(id, schema.Name...), '/')
		id = append(id, schema.Format...)
	}
	return id
}

// addFolder checks the folder whose id is in e.id, and caches it.
func (e *encoder) addFolder(folder layout.Folder) (*knownFolder, *badrow.Failure) {
	// Only self-describing records have a schema.
	if folder.Schema != (layout.Schema{}) {
		if err := e.layout.CheckSchema(folder); err != nil {
			e.id = nil // it may be as long as the record
			return nil, &badrow.Failure{Cause: badrow.CauseUnsafeSchema, Message: "Can't store self-describing event: " + err.Error()}
		}
	}
	if e.record.folders == e.maxFolders {
		return nil, nil
	}
	if len(e.known) >= e.maxKnown {
		e.evictFolders()
	}
	e.last = &knownFolder{id: string(e.id), group: unique.Make(folder)}
	e.known[e.last.id] = e.last
	return e.last, nil
}

// evictFolders empties the cache, except for the current Kinesis record's folders, which must not be counted again.
func (e *encoder) evictFolders() {
	maps.DeleteFunc(e.known, func(_ string, folder *knownFolder) bool { return folder.lastUse != e.record.number })
	e.maxKnown = len(e.known) + maxCachedFolders
}

func (e *encoder) periodOf(doc *format.Doc) (layout.Dating, int64) {
	switch {
	case e.clock == UploadTime || !e.layout.UsesTime():
		return layout.ByUpload, 0
	case e.clock == RecordTime && doc.Time.IsZero():
		return layout.Undated, 0
	case e.clock == RecordTime:
		return layout.ByPeriod, e.layout.Period(doc.Time)
	}
	// A clock that was never set gives period 0.
	if e.clock == CollectorTime && !doc.Collected.IsZero() {
		if period := e.layout.Period(doc.Collected); period > 0 {
			return layout.ByPeriod, period
		}
	}
	if period := e.layout.Period(doc.Origin.Arrival); period != 0 {
		return layout.ByPeriod, period
	}
	return layout.ByUpload, 0
}

// moveTo begins a new count if the document is of another Kinesis record.
func (r *kinesisRecord) moveTo(doc *format.Doc) {
	if doc.Origin.Sequence != r.sequence || doc.Origin.Shard != r.shard {
		*r = kinesisRecord{shard: doc.Origin.Shard, sequence: doc.Origin.Sequence, number: r.number + 1}
	}
}

// admits counts a folder once, and reports whether it is within the limit.
func (r *kinesisRecord) admits(folder *knownFolder, limit int) bool {
	if folder.lastUse != r.number && r.folders < limit {
		folder.lastUse = r.number
		r.folders++
	}
	return folder.lastUse == r.number
}

func tooManyFolders() *badrow.Failure {
	return &badrow.Failure{
		Cause:   badrow.CauseTooManyFolders,
		Message: fmt.Sprintf("%s; the limit is %d", badrow.TooManyFoldersOpening, MaxFoldersPerRecord),
	}
}
