package record

import (
	"cmp"
	"errors"
	"fmt"

	"s3-loader/internal/typed"
)

const wholeRecord = "the record"

func causeOf(fault *typed.Fault) Cause {
	if fault.Problem == typed.Missing {
		return CauseMissingField
	}
	return CauseTypeMismatch
}

// judgeRecord holds a line of valid JSON to its schema, and notes which version that was.
func (w *worker) judgeRecord(line *Line) misfit {
	cached := w.recordSchema(required)
	unfit := w.judgeByVersion(line, cached)
	if w.glue == nil || w.header.record != nil || cached.err != nil {
		return unfit
	}
	// The record may have been written for a version that the cache has yet to see.
	if unfit.cause != "" {
		return w.judgeByVersion(line, w.resolve(question{confirmed: true}, required))
	}
	if w.walker.MetUndeclared() {
		latest := w.resolve(question{confirmed: true}, optional)
		if latest.err == nil && latest.version != cached.version {
			return w.judgeByVersion(line, latest)
		}
	}
	return unfit
}

func (w *worker) judgeByVersion(line *Line, schema answer) misfit {
	if errors.Is(schema.err, errStopped) {
		return misfit{}
	}
	if schema.err != nil {
		return w.fieldMisfit(unresolvedCause(schema.err), w.header.subject(), nil, schema.err.Error())
	}
	line.SchemaVersion = schema.version
	if fault := w.walker.Check(schema.record, line.Data); fault != nil {
		return w.fieldMisfit(causeOf(fault), cmp.Or(fault.Path, wholeRecord), fault.Value, fault.Cause())
	}
	return misfit{}
}

// judgeEntities holds each entity of a sound enriched event to its schema. payload is the line as it came.
func (w *worker) judgeEntities(line, payload []byte) misfit {
	w.fields.Split(line)
	defer clear(w.fields[:])
	instances, fault := w.splitter.Split(&w.fields)
	if fault != nil {
		return w.fieldMisfit(CauseInvalidValue, fault.Path, fault.Value, fault.Cause())
	}
	for _, instance := range instances {
		found := w.resolve(question{entity: instance.Key}, required)
		if errors.Is(found.err, errStopped) {
			break
		}
		if found.err != nil {
			failure := entityFailure{unresolvedCause(found.err), instance.Key, instance.Path(), found.err.Error()}
			return w.entityMisfit(failure, nil, payload)
		}
		column := found.entity.Column(instance.Source)
		if column.Type == nil {
			continue
		}
		if fault := w.walker.Check(column.Type, instance.Data); fault != nil {
			path := instance.Path()
			if fault.Path != "" && fault.Path[0] != '[' {
				path += "."
			}
			return w.entityMisfit(entityFailure{causeOf(fault), instance.Key, path + fault.Path, fault.Cause()}, fault.Value, payload)
		}
	}
	return misfit{}
}

type entityFailure struct {
	cause         Cause
	key           typed.Key
	path, message string
}

// entityMisfit is a loader_iglu_error if that shape's payload gives the same bytes back.
func (w *worker) entityMisfit(f entityFailure, value, payload []byte) misfit {
	event, exact := eventObject(&w.fields, payload)
	if !exact {
		return w.fieldMisfit(f.cause, f.path, value, withSchema(f.message, f.key.String()))
	}
	return misfit{cause: f.cause, head: w.rows.igluError(f), object: event}
}

func withSchema(message, uri string) string { return fmt.Sprintf("%s (%s)", message, uri) }

const igluErrorName = "loader_iglu_error"

func (b BadRows) igluError(f entityFailure) rowHead {
	const schema = igluErrorName + "/jsonschema/2-0-1"
	if f.cause == CauseUnknownSchema || f.cause == CauseSchemaUnavailable {
		return b.head(schema, fmt.Sprintf(`[{"schemaKey":%s,"message":%s}]`, quote(f.key.String()), quote(f.path+": "+f.message)))
	}
	keyword := "type"
	if f.cause == CauseMissingField {
		keyword = "required"
	}
	return b.head(schema, fmt.Sprintf(
		`[{"schemaKey":%s,"error":{"error":"ValidationError","dataReports":[{"message":%s,"path":%s,"keyword":%q,"targets":null}]}}]`,
		quote(f.key.String()), quote(f.path+": "+f.message), quote("$."+f.path), keyword))
}
