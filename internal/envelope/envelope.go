// Package envelope takes off what producers wrap records in: aggregation, compression, framing and headers.
// Each kind of envelope is a step. New and FileReader.Read say which steps may lie inside which.
package envelope

import (
	"errors"

	"s3-loader/internal/badrow"
	"s3-loader/internal/format"
	"s3-loader/internal/stream"
)

// LineOverhead is what each line counts for beside its bytes, so that millions of empty records reach a limit too.
const LineOverhead = 160

// Service is a service that sends records inside messages of its own. It is spelt as in records.envelope, and empty for none.
type Service string

// CloudWatchLogs sends log events in groups.
const CloudWatchLogs Service = "cloudwatchLogs"

// These send a database's changes.
const (
	DMS      Service = "dms"
	Debezium Service = "debezium"
	DynamoDB Service = "dynamodb"
)

// SendsChanges reports whether the service's records become the lines of package change.
func (s Service) SendsChanges() bool { return s == DMS || s == Debezium || s == DynamoDB }

// Options configure an Unwrapper or a FileReader.
type Options struct {
	Purpose format.Purpose
	Service Service
	// MaxExpandedBytes limits all that one Kinesis record expands to.
	MaxExpandedBytes int64
	// MaxInnerBytes limits each record inside a compressed one, or in a file.
	MaxInnerBytes int64
	// GlueHeaders says that a record may begin with the header of Glue Schema Registry.
	GlueHeaders bool
	// Details asks for each Record's Details.
	Details bool
}

// Record is what is left once the envelopes are off. It is valid until the Receiver returns.
type Record struct {
	Data []byte
	// Borrowed says that Data is a part of what Unwrap was given, and so lasts as long as that does.
	Borrowed bool
	// Tentative says that Data may hold several JSON values. The Receiver declines it unless it is exactly one record.
	Tentative bool
	// MayBeInner says that Data follows JSON that was cut short, just where Data could be a value inside that.
	MayBeInner bool
	// Payload is what a bad row must keep. That is Data, or else the whole user record if it has a Glue header,
	// so that a replay finds the same version.
	Payload       []byte
	HasHeader     bool
	SchemaVersion [16]byte
	// Sub is the user record's index in a KPL aggregate, and Inner is the record's place in that user record.
	Sub   int64
	Inner int
	// Cut is the line, value or frame of compressed data that the record is, or was taken out of.
	Cut Cut
	// Details is set for a line of a log event's text. It is the event as a JSON record, without its message.
	Details []byte
}

// Cut is a piece of decompressed text. MaxInnerBytes limits its Size, and its Number counts from 1 in each user record.
type Cut struct{ Number, Size int32 }

// Verdict is what a Receiver made of a record.
type Verdict int

// The verdicts.
const (
	Loaded Verdict = iota
	Rejected
	Declined
)

// Receiver gets what an Unwrapper finds, in order. A size is that of the lines made, each with its LineOverhead.
type Receiver interface {
	// Take makes a record into a line, a bad row, or both.
	Take(record *Record) (size int64, verdict Verdict)
	// Reject makes a bad row of an envelope. The record only says where that is.
	Reject(record *Record, failure *badrow.Failure) (size int64)
	// HasRoom reports whether a long record is worth reading into memory. If not, it is only measured.
	HasRoom(size int64) bool
	// Mark names the present place, and TakeBack undoes all that has come since.
	Mark() int
	TakeBack(mark int)
}

// Result is how unwrapping went.
type Result struct {
	// LastSub is the index of the last user record.
	LastSub int64
	// Messages counts the Service's messages that may hold many records. Skipped counts those that hold none, such as heartbeats.
	Messages, Skipped int32
	// Incomplete says that the Receiver missed records, since it had no room for them.
	Incomplete bool
	// Overflow is set if MaxExpandedBytes was passed. It then stands for the whole, in place of all that the Receiver got.
	Overflow *badrow.Failure
}

// step opens one kind of envelope.
type step interface {
	// open hands what is inside c to the next step. It reports false, and does nothing, if c is not of its kind.
	// The error is errOverflow, or else one from reading c's text.
	open(u *Unwrapper, c content) (opened bool, err error)
}

// content is what a step is given: bytes, or else text that is still being read.
type content struct {
	data []byte
	text *text
}

// oneOf tries steps in turn.
type oneOf []step

func (steps oneOf) open(u *Unwrapper, c content) (bool, error) {
	for _, s := range steps {
		if opened, err := s.open(u, c); opened {
			return true, err
		}
	}
	return false, nil
}

// Unwrapper keeps its buffers from one record to the next. It is for one goroutine at a time.
type Unwrapper struct {
	options Options
	// outermost has the first steps for each stream.Form, and uncut has those for a record with no envelope.
	outermost [stream.Forms]oneOf
	uncut     oneOf
	receiver  Receiver
	progress
}

// progress is what the steps share while they unwrap one Kinesis record or file.
type progress struct {
	// record has what the envelopes say of the next record.
	record   Record
	firstSub int64
	// partitionKey is that of the user record. It holds a row's values, so it must never be stored.
	partitionKey []byte
	// made is the size of the lines so far, and inflated counts the bytes that were decompressed.
	// They bound work as well as memory, so what is skipped or taken back counts too.
	made, inflated int64
	// allowance is added to MaxExpandedBytes.
	allowance int64
	tally     tally
	// event is the id and time of the log event that the next record is a line of.
	event  []byte
	result Result
}

// New returns an Unwrapper that hands its records to receiver.
func New(options Options, receiver Receiver) *Unwrapper {
	// value opens what has been cut from a text, and uncut opens a record or a frame as it was sent.
	var value step = bare{}
	uncut := oneOf{value}
	var afterRefusal oneOf
	switch {
	case options.Service == CloudWatchLogs:
		events := newCloudWatch(options.Purpose, bare{})
		value = oneOf{events, notFromCloudWatch{}}
		uncut = oneOf{newSplit(options, value), value}
		afterRefusal = oneOf{events}
	case options.Service.SendsChanges():
		changes := newChanges(options.Service)
		value = changes
		uncut = oneOf{singleChange{changes}, newSplit(options, value), value}
		afterRefusal = oneOf{storedChange{}, value}
	case options.Purpose.IsJSON():
		uncut = oneOf{singleValue{}, newSplit(options, value), value}
	case options.Purpose == format.Text:
		uncut = oneOf{newSplit(options, value)}
	}

	userRecord := oneOf{&compressed{inside: oneOf{frames{inside: uncut}, newSplit(options, value)}}}
	// A header would take its record past the translation of changes.
	if options.GlueHeaders && !options.Service.SendsChanges() {
		header := glueHeader{inside: bare{}, zlib: &compressed{inside: whole{inside: bare{}}}}
		userRecord = append(userRecord, header)
		afterRefusal = append(afterRefusal, header)
	}
	userRecord = append(userRecord, uncut...)

	return &Unwrapper{options: options, receiver: receiver, uncut: uncut, outermost: [...]oneOf{
		stream.AsSent:      append(oneOf{aggregate{inside: userRecord}}, userRecord...),
		stream.Unwrapped:   {bare{}},
		stream.AfterCut:    {bare{}},
		stream.Indivisible: {allOrNothing{inside: uncut}},
		stream.Refused:     append(afterRefusal, bare{}),
	}}
}

// Unwrap hands on the records inside one, from the user record with the index firstSub.
func (u *Unwrapper) Unwrap(record *stream.Record, firstSub int64) Result {
	u.firstSub = firstSub
	u.partitionKey = record.PartitionKey
	u.record.Borrowed = true
	u.record.Details = record.Details
	u.record.MayBeInner = record.Form == stream.AfterCut
	steps := u.outermost[record.Form]
	// No envelope begins with a brace, and the usual JSON record is too small to be worth asking them all.
	if record.Form == stream.AsSent && len(record.Data) > 0 && record.Data[0] == '{' {
		steps = u.uncut
	}
	_, err := steps.open(u, content{data: record.Data})
	result := u.result
	if err != nil {
		result = Result{LastSub: result.LastSub, Overflow: &badrow.Failure{
			Cause: badrow.CauseExpansionTooLarge, Limit: u.options.MaxExpandedBytes, Size: u.size(), Payload: record.Data,
		}}
	}
	u.progress = progress{}
	return result
}

var errOverflow = errors.New("the record expands beyond its limit")

// size is the expansion so far.
func (u *Unwrapper) size() int64 { return max(u.made, u.inflated) }

// checkSize is for the steps that can make more of a record than it was. A bare record has no limit.
func (u *Unwrapper) checkSize() error {
	if u.size() > u.options.MaxExpandedBytes+u.allowance {
		return errOverflow
	}
	return nil
}

// setPayload notes what a bad row of data must keep.
func (u *Unwrapper) setPayload(data []byte) {
	if !u.record.HasHeader {
		u.record.Payload = data
	}
}

// rejectRecord makes a bad row of what should have been a service's record.
func (u *Unwrapper) rejectRecord(data []byte, failure badrow.Failure) error {
	u.setPayload(data)
	place := u.record
	u.record.Inner++
	u.tally.Rejected++
	return u.reject(place, failure)
}

// reject makes a bad row of the envelope at the given place.
func (u *Unwrapper) reject(place Record, failure badrow.Failure) error {
	failure.Payload = place.Payload
	u.made += u.receiver.Reject(&place, &failure)
	return u.checkSize()
}
