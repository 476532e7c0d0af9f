package envelope

import (
	"cmp"
	"errors"

	"s3-loader/internal/badrow"
	"s3-loader/internal/change"
	"s3-loader/internal/change/producer"
	"s3-loader/internal/format"
	"s3-loader/internal/jsonscan"
)

// changes turns a producer's record into the line of its change. What it cannot turn becomes a bad row.
type changes struct {
	translator producer.Translator
	// sender is the producer's name in bad rows.
	sender string
	tree   jsonscan.Tree
	// line is room for what the Receiver is given.
	line []byte
}

func newChanges(service Service) *changes {
	switch service {
	case DMS:
		return &changes{translator: new(producer.DMS), sender: "DMS"}
	case Debezium:
		return &changes{translator: new(producer.Debezium), sender: "Debezium"}
	}
	return &changes{translator: new(producer.DynamoDB), sender: "DynamoDB"}
}

var errNotJSON = errors.New("it is not valid JSON, or is nested too deeply. " +
	"Have the producer send JSON or, for other records, change records.envelope")

func (s *changes) open(u *Unwrapper, c content) (bool, error) {
	defer s.release()
	root, err := s.tree.Parse(trimBlank(c.data), format.MaxJSONDepth)
	switch {
	case err == nil:
		return true, s.translate(u, c.data, root)
	case u.options.Service == Debezium && isBlank(c.data):
		// Debezium Server sends a tombstone as an empty record.
		return true, s.skip(u)
	}
	return true, s.reject(u, c.data, errNotJSON)
}

func (s *changes) translate(u *Unwrapper, data []byte, root jsonscan.Node) error {
	c, err := s.translator.Translate(producer.Record{Root: root, PartitionKey: u.partitionKey, IsFirst: u.record.Inner == 0})
	switch {
	case errors.Is(err, producer.ErrSkipped):
		return s.skip(u)
	case err != nil:
		return s.reject(u, data, err)
	}
	s.line = c.AppendLine(s.line[:0])
	u.record.Borrowed = false
	_, err = bare{}.open(u, content{data: s.line})
	return cmp.Or(err, u.checkSize())
}

func (*changes) skip(u *Unwrapper) error {
	u.result.Skipped++
	u.made += LineOverhead
	return u.checkSize()
}

func (s *changes) reject(u *Unwrapper, data []byte, why error) error {
	return u.rejectRecord(data, badrow.Failure{Cause: badrow.CauseInvalidChange, Message: "Can't read a change from " + s.sender + ": " + why.Error()})
}

func (s *changes) release() {
	s.tree.Release()
	s.translator.Release()
	if cap(s.line) > maxKeptBytes {
		s.line = nil
	}
}

// singleChange is changes for the usual record, which is one JSON object. That is then not read a second time to look for its end.
type singleChange struct{ *changes }

func (s singleChange) open(u *Unwrapper, c content) (bool, error) {
	defer s.release()
	root, err := s.tree.Parse(c.data, format.MaxJSONDepth)
	if err != nil || root.Kind() != '{' {
		return false, nil
	}
	return true, s.translate(u, c.data, root)
}

// storedChange takes the line of a change that the loader itself has stored. It must never be given a stream's records.
type storedChange struct{}

func (storedChange) open(u *Unwrapper, c content) (bool, error) {
	if !isChangeLine(c.data) {
		return false, nil
	}
	return bare{}.open(u, c)
}

func isChangeLine(data []byte) bool {
	_, err := change.ParseLine(data)
	return err == nil
}

// fileOfChanges is the last step for a file that has no Note. It passes on a producer's records for the decoder to translate.
// A file that begins with the line of a change is an unpacked copy of the loader's objects, whose lines need nothing more.
type fileOfChanges struct {
	asSent, asStored step
	// chosen is nil before the first record.
	chosen step
}

func (f *fileOfChanges) open(u *Unwrapper, c content) (bool, error) {
	if f.chosen == nil {
		f.chosen = f.asSent
		if isChangeLine(c.data) {
			f.chosen = f.asStored
		}
	}
	return f.chosen.open(u, c)
}
