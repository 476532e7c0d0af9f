package record

import (
	"bytes"
	"unicode/utf8"

	"s3-loader/internal/enriched"
)

// maxQuotedValue bounds the copy of a field in a bad row, whose payload holds all of it anyway.
const maxQuotedValue = 256

const notTextMessage = ": not valid UTF-8, so the payload is in base64"

// misfit is why a table cannot take a good line. The zero value says that it can.
type misfit struct {
	cause Cause
	head  rowHead
}

func (w *worker) judgeForTable(line []byte) misfit {
	if w.opts.Purpose != Enriched {
		if utf8.Valid(line) {
			return misfit{}
		}
		return w.notText("the record")
	}
	fault := enriched.Check(line)
	switch fault.Problem {
	case enriched.None:
	case enriched.InvalidUTF8:
		return w.notText(fault.Column.Name)
	case enriched.WrongFieldCount:
		if !utf8.Valid(line) {
			return w.notText("the record")
		}
		return misfit{CauseFieldCount, w.rows.fieldCountError(fault.Count)}
	case enriched.MissingValue:
		return misfit{CauseMissingValue, w.rows.valueError(fault.Column.Name, nil, "a value is required")}
	case enriched.InvalidValue:
		value := bytes.ToValidUTF8(fault.Value[:min(len(fault.Value), maxQuotedValue)], nil)
		return misfit{CauseInvalidValue, w.rows.valueError(fault.Column.Name, value, "expected "+fault.Column.Kind.Expectation())}
	}
	return misfit{}
}

func (w *worker) notText(subject string) misfit {
	return misfit{CauseInvalidUTF8, w.rows.parsingError(subject + notTextMessage)}
}

// addMisfit gives the record as text, as Snowplow's loaders do, unless JSON cannot hold it as such.
func (o *output) addMisfit(m misfit, payload []byte) {
	if m.cause == CauseInvalidUTF8 {
		o.addBad(m.cause, m.head, payload)
		return
	}
	const tail = `}}`
	quoted := quote(string(payload))
	if size := len(m.head) + len(quoted) + len(tail); o.admit(size) {
		o.keep(Line{Group: Group{Bad: true}, Data: append(append(append(o.alloc(size), m.head...), quoted...), tail...), Cause: m.cause})
	}
}
