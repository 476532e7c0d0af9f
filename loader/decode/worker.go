package decode

import (
	"errors"
	"fmt"

	"s3-loader/batching"
	"s3-loader/internal/badrow"
	"s3-loader/internal/envelope"
	"s3-loader/internal/format"
	"s3-loader/internal/stream"
	"s3-loader/sink"
)

// worker is the memory that one call of Decode works in. It is its unwrapper's envelope.Receiver,
// and its encoders' sink.Schemas.
type worker struct {
	unwrapper *envelope.Unwrapper
	parser    *format.Parser
	scrubbing scrubbing
	good, bad []encoder
	rows      badrow.Writer
	out       builder

	// job has the worker.
	job *Job
	// memo is what the job has resolved since it took the worker, so that a record costs no lock.
	memo map[question]answer
	// configured is a copy of memo's answer for the configured schema. It spares each record a lookup in the map.
	configured answer
	// origin is that of the Kinesis record being expanded, and stalled says that it lacks a schema.
	origin  stream.Origin
	stalled bool
	// tableRejected says that the table rejected some of what was last unwrapped.
	tableRejected bool
	// judgements are those on the Kinesis record being expanded.
	judgements batching.Judgements
	// withoutTable is set while a record is measured as if the table rejected nothing.
	withoutTable bool
	// doc is the document being encoded, and version is that of the schema which Record gave for it.
	doc     format.Doc
	version versionID
	// row is room for a bad row.
	row []byte
}

type encoder struct {
	sink.Encoder
	part int
}

func newWorker(options *Options) *worker {
	parsing := format.Options{Purpose: options.Purpose, BuildTrees: options.BuildTrees, Clock: options.Clock}
	scrubbing := scrubbing{configured: options.Scrubbing}
	if options.Scrubbing != nil {
		scrubbing.scrubber = options.Scrubbing.NewScrubber(int(options.MaxBytesSinglePayload))
		parsing.Scrubber = scrubbing.scrubber
	}
	w := &worker{
		parser:    format.NewParser(parsing),
		scrubbing: scrubbing,
		good:      newEncoders(options.Good),
		bad:       newEncoders(options.Bad),
		rows:      badrow.NewWriter(options.Version, options.Now),
		out:       builder{keepsBriefs: options.KeepsBriefs},
		memo:      map[question]answer{},
	}
	w.unwrapper = envelope.New(options.unwrapping(), w)
	return w
}

func newEncoders(targets []Target) (encoders []encoder) {
	for _, target := range targets {
		encoders = append(encoders, encoder{target.Destination.NewEncoder(), target.Part})
	}
	return encoders
}

func (w *worker) serve(job *Job) {
	w.job = job
	w.origin = stream.Origin{Stream: job.lane.Stream(), Shard: job.lane.Shard()}
	w.scrubbing.serve(job.lane)
}

// release makes sure that an idle worker pins no fetch.
func (w *worker) release() {
	w.out.release()
	w.parser.Release()
	clear(w.memo)
	w.configured = answer{}
	w.job = nil
	w.origin = stream.Origin{}
	w.doc = format.Doc{}
}

// expansion is a Kinesis record, and how its last unwrapping went.
type expansion struct {
	*stream.Record
	envelope.Result
	// tableOverflowed says that the record passed its limit only with the table's bad rows.
	tableOverflowed bool
}

// expand adds a record's unit to the output, unless it stalls. If the unit cannot get the room that it needs, it is only measured.
func (w *worker) expand(record *expansion, room int64) (measured bool) {
	job := w.job
	w.origin.Sequence = record.Sequence
	w.origin.Arrival = record.Arrival
	w.stalled = false
	w.judgements = batching.Judgements{}
	var firstSub int64
	if !job.after.IsZero() && stream.CompareSequences(record.Sequence, job.after.Sequence) == 0 {
		firstSub = job.after.Sub + 1
	}

	w.out.beginUnit(room)
	if record.Overflow == nil {
		w.tableRejected = false
		// A record that stalls is read to its end all the same, to gather its other questions.
		record.Result = w.unwrapper.Unwrap(record.Record, firstSub)
		record.tableOverflowed = record.Overflow != nil && w.tableRejected && w.fitsWithoutTable(record.Record, firstSub)
	}
	if record.Overflow != nil {
		w.judgements.OverLimit = true
		w.out.dropUnit()
		w.out.beginUnit(room)
		w.Reject(&envelope.Record{Sub: record.LastSub}, record.Overflow)
		w.out.setCause(record.Overflow, record.tableOverflowed)
	}
	if w.stalled || record.Incomplete || w.out.outgrown() {
		w.out.dropUnit()
		return !w.stalled
	}

	unit := batching.Unit{After: job.previous, Position: stream.Position{Sequence: record.Sequence, Sub: record.LastSub}, Arrival: record.Arrival}
	unit.Judgements = w.judgements
	if unit.After.IsZero() {
		unit.After = stream.Position{Sequence: record.Sequence, Sub: -1}
	}
	w.out.endUnit(unit)
	w.out.Messages += int(record.Messages)
	w.out.Skipped += int(record.Skipped)
	job.previous = unit.Position
	return false
}

// fitsWithoutTable reports whether a worker with no table would have kept a record within its limit.
func (w *worker) fitsWithoutTable(record *stream.Record, firstSub int64) bool {
	w.out.dropUnit()
	w.out.beginUnit(noRoom)
	w.withoutTable = true
	defer func() { w.withoutTable = false }()
	return w.unwrapper.Unwrap(record, firstSub).Overflow == nil
}

// Take parses a record and offers it to the good targets.
func (w *worker) Take(record *envelope.Record) (size int64, _ envelope.Verdict) {
	w.beginDoc(record, record.Payload)
	doc := &w.doc
	doc.Details = record.Details
	doc.HasHeader = record.HasHeader
	doc.SchemaVersion = record.SchemaVersion
	failure, isOne := w.parse(record)
	if !isOne {
		return 0, envelope.Declined
	}
	if failure != nil && failure.Cause == badrow.CauseNotAnObject {
		failure = w.judgeNonObject(failure)
	}
	if failure == nil && record.MayBeInner {
		failure = w.scrubbing.checkWhole(record.Data)
	}
	isParsed := failure == nil
	w.out.beginOutcome(doc, record.Cut)
	if isParsed {
		failure = w.encodeGood(record.Borrowed && !doc.Rewritten)
	} else if record.HasHeader {
		w.blameVersion(failure)
	}

	tableOnly := failure != nil && failure.Cause.TableOnly()
	if failure == nil || tableOnly {
		size = int64(len(doc.Line)) + envelope.LineOverhead
	}
	if failure == nil || tableOnly && w.withoutTable {
		return size, envelope.Loaded
	}
	w.tableRejected = w.tableRejected || tableOnly
	if tableOnly {
		failure.LineHash = badrow.LineHash(doc.Line)
	}
	failure.Payload = record.PayloadWithDetails()
	failure.HasHeader = record.HasHeader
	w.scrubPayload(failure, record, isParsed)
	return size + w.encodeBad(record, failure), envelope.Rejected
}

// judgeNonObject withdraws the failure if the schema allows the document.
func (w *worker) judgeNonObject(failure *badrow.Failure) *badrow.Failure {
	if w.schemaAllows(w.doc.JSON) {
		w.judgements.TookNonObject = true
		return nil
	}
	w.judgements.RejectedNonObject = true
	return failure
}

func (w *worker) parse(record *envelope.Record) (failure *badrow.Failure, isOne bool) {
	if record.Tentative {
		return w.parser.ParseIfOne(&w.doc, record.Data)
	}
	return w.parser.Parse(&w.doc, record.Data), true
}

// Reject makes a bad row of an envelope.
func (w *worker) Reject(record *envelope.Record, failure *badrow.Failure) (size int64) {
	w.out.beginOutcome(&format.Doc{}, record.Cut)
	w.scrubPayload(failure, record, false)
	return w.encodeBad(record, failure)
}

func (w *worker) HasRoom(size int64) bool { return w.withoutTable || w.out.hasRoom(size) }
func (w *worker) Mark() int               { return len(w.out.Outcomes) }
func (w *worker) TakeBack(mark int)       { w.out.takeBack(mark) }

func (w *worker) beginDoc(record *envelope.Record, payload []byte) {
	w.doc = format.Doc{}
	w.doc.Origin = w.originOf(record)
	w.doc.Payload = payload
}

func (w *worker) originOf(record *envelope.Record) stream.Origin {
	origin := w.origin
	origin.Sub = record.Sub
	origin.Inner = record.Inner
	return origin
}

// encodeGood stops at the first target that rejects the document, or that lacks a schema for it.
func (w *worker) encodeGood(lineLasts bool) *badrow.Failure {
	for _, e := range w.good {
		item, failure, err := e.Encode(&w.doc, w)
		switch {
		case failure != nil:
			w.judgements.OverLimit = w.judgements.OverLimit || failure.Cause == badrow.CauseTooManyFolders
			return failure
		case err != nil && w.stalled:
			return nil
		case err != nil:
			panic(fmt.Sprintf("%T neither took nor rejected a record, and lacks no schema", e.Encoder))
		}
		item.Part = e.part
		w.out.addItem(&item, &w.doc, lineLasts)
	}
	return nil
}

// encodeBad gives a failure's row to the bad targets, and returns what the row counts for.
func (w *worker) encodeBad(record *envelope.Record, failure *badrow.Failure) (size int64) {
	if w.job.decoder.options.NamesOrigins {
		w.nameOrigin(record, failure)
	}
	if !w.out.hasRoom(int64(len(failure.Payload))) {
		// The row is larger still, so it is only measured.
		size = int64(w.rows.Size(failure))
		w.out.hold(size)
		return size + envelope.LineOverhead
	}
	w.beginDoc(record, failure.Payload)
	w.doc.Failure = failure
	w.row = w.rows.Append(w.row[:0], failure)
	w.doc.Line = w.row
	// A long row is not worth a copy, and its room is not worth keeping.
	long := len(w.row) > maxArenaBytes
	if long {
		w.out.hold(int64(len(w.row)))
		w.row = nil
	}
	w.out.setCause(failure, failure.Cause.TableOnly())
	for _, e := range w.bad {
		item, refusal, err := e.Encode(&w.doc, w)
		if refusal != nil || err != nil {
			panic(fmt.Sprintf("%T did not take a bad row", e.Encoder))
		}
		item.Part = e.part
		w.out.addItem(&item, &w.doc, long)
	}
	return int64(len(w.doc.Line)) + envelope.LineOverhead
}

func (w *worker) nameOrigin(record *envelope.Record, failure *badrow.Failure) {
	failure.Origin = w.originOf(record)
	if object, isObject := w.job.lane.(ObjectLane); isObject {
		failure.Within = object.RangeOf(failure.Origin.Position)
	}
	_, isGap := w.job.lane.(GapLane)
	failure.MayBeArchived = failure.Cause.DependsOnLimits() && (isGap || !w.job.decoder.options.StoresObjects)
	judge := w.job.decoder.options.Judge
	failure.Judge = judge.Reading
	if failure.Cause.TableOnly() {
		failure.Judge = judge.String()
	}
}

// blameVersion adds why a record with a header is no JSON, if that is because its schema is in another format or unknown.
func (w *worker) blameVersion(failure *badrow.Failure) {
	if _, err := w.recordSchema(sink.Optional); err != nil && !errors.Is(err, sink.ErrNotAtHand) {
		failure.Message += fmt.Sprintf("; %s: %v", w.doc.SchemaName(), err)
	}
}
