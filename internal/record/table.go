package record

import (
	"bytes"
	"unicode/utf8"

	"s3-loader/internal/enriched"
)

// maxQuotedValue bounds the copy of a field in a bad row, whose payload holds all of it anyway.
const maxQuotedValue = 256

// inBase64 ends the message of each row for the table whose payload JSON cannot hold as text.
const inBase64 = ", so the payload is in base64"

// misfit is why a table cannot take a good line. The zero value says that it can.
type misfit struct {
	cause Cause
	head  rowHead
	// The payload is the record as text, unless it is binary or has been made into an object.
	binary bool
	object []byte
}

// judgeForTable takes a good line, and the record that it came from.
func (w *worker) judgeForTable(line *Line, payload []byte) misfit {
	switch {
	case w.opts.Purpose == Enriched:
		unfit := w.judgeFields(line.Data)
		if unfit.cause == "" && w.opts.Entities != nil {
			return w.judgeEntities(line.Data, payload)
		}
		return unfit
	case !utf8.Valid(line.Data):
		return w.notText(wholeRecord)
	case w.opts.Records != nil:
		return w.judgeRecord(line)
	}
	return misfit{}
}

func (w *worker) judgeFields(line []byte) misfit {
	fault := enriched.Check(line)
	switch fault.Problem {
	case enriched.None:
	case enriched.InvalidUTF8:
		return w.notText(fault.Column.Name)
	case enriched.WrongFieldCount:
		if !utf8.Valid(line) {
			return w.notText(wholeRecord)
		}
		return misfit{cause: CauseFieldCount, head: w.rows.fieldCountError(fault.Count)}
	case enriched.MissingValue:
		return w.fieldMisfit(CauseMissingValue, fault.Column.Name, nil, "a value is required")
	case enriched.InvalidValue:
		return w.fieldMisfit(CauseInvalidValue, fault.Column.Name, fault.Value, "expected "+fault.Column.Kind.Expectation())
	}
	return misfit{}
}

func (w *worker) fieldMisfit(cause Cause, path string, value []byte, message string) misfit {
	if w.header.record != nil {
		return misfit{cause: cause, head: w.rows.parsingError(path + ": " + message + "; the record has a Glue header" + inBase64), binary: true}
	}
	value = bytes.ToValidUTF8(value[:min(len(value), maxQuotedValue)], nil)
	return misfit{cause: cause, head: w.rows.valueError(path, value, message)}
}

func (w *worker) notText(subject string) misfit {
	return misfit{cause: CauseInvalidUTF8, head: w.rows.parsingError(subject + ": not valid UTF-8" + inBase64), binary: true}
}

// addMisfit gives the record as text, as Snowplow's loaders do, unless JSON cannot hold it as such.
func (o *output) addMisfit(m misfit, payload []byte) {
	if m.binary {
		o.addBad(m.cause, m.head, payload)
		return
	}
	const tail = `}}`
	quoted := m.object
	if quoted == nil {
		quoted = quote(string(payload))
	}
	if size := len(m.head) + len(quoted) + len(tail); o.admit(size) {
		o.keep(Line{Group: Group{Bad: true}, Data: append(append(append(o.alloc(size), m.head...), quoted...), tail...), Cause: m.cause})
	}
}
