package rows

import (
	"cmp"
	"errors"
	"strings"

	"s3-loader/internal/badrow"
	"s3-loader/internal/format"
	"s3-loader/internal/typed"
	"s3-loader/sink"
)

// noIdentifier rejects a valid record that would leave an identifier field null. Iceberg cannot make such a column optional.
const noIdentifier = "the record has no value that this column can hold, and an identifier field of the table cannot be null"

// fillRecord encodes a JSON record by its schema.
func (e *Encoder) fillRecord(doc *format.Doc, schemas sink.Schemas) (*badrow.Failure, error) {
	schema, err := schemas.Record()
	if err != nil {
		return noSchema(doc.SchemaName(), "", err)
	}
	encoded, fault := e.walker.Encode(schema, doc.JSON)

	// The record may have been written for a version that the cache has yet to see.
	if fault != nil || encoded.Undeclared || encoded.Type != schema {
		need := sink.Optional
		if fault != nil {
			need = sink.Required
		}
		newest, err := schemas.Newest(need)
		switch {
		case errors.Is(err, sink.ErrNotAtHand), err != nil && need == sink.Required:
			return noSchema(doc.SchemaName(), "", err)
		case err == nil && newest != nil && newest != schema:
			schema = newest
			encoded, fault = e.walker.Encode(schema, doc.JSON)
		}
	}
	if fault != nil {
		failure := failureOf(fault, cmp.Or(fault.Path, badrow.WholeRecord))
		if fault.Problem == typed.NoUnit {
			failure.Message += "; to read numbers as times, give the field the type " + typed.EpochTypes + " in output.good.columnTypes"
		}
		return failure, nil
	}

	for _, gap := range encoded.Gaps {
		if path := gap.PathIn(e.reader.bind(encoded.Type).own); e.reader.layout.Identifies(path) {
			return &badrow.Failure{Cause: badrow.CauseMissingField, Path: strings.Join(path, "."), Message: noIdentifier}, nil
		}
		e.uses = append(e.uses, gap)
	}
	e.item.unmapped = encoded.Unmapped
	e.addPiece(encoded.Type, encoded.Value, encoded.Elements)
	return nil, nil
}

// addPiece takes a JSON record's type or an entity's column, and a value that it has typed.
func (e *Encoder) addPiece(use any, value typed.Value, elements int) {
	e.uses = append(e.uses, use)
	e.item.pieces = append(e.item.pieces, piece{schema: serialOf(use), elements: elements, value: value})
	e.reader.bind(use)
}

// noSchema takes the error of a lookup. That rejects the record, unless the schema has only to be fetched.
func noSchema(path, schemaKey string, err error) (*badrow.Failure, error) {
	cause := badrow.CauseUnknownSchema
	switch {
	case errors.Is(err, sink.ErrNotAtHand):
		return nil, err
	case errors.Is(err, sink.ErrUnavailable):
		cause = badrow.CauseSchemaUnavailable
	}
	return &badrow.Failure{Cause: cause, Path: path, SchemaKey: schemaKey, Message: err.Error()}, nil
}

// failureOf is for a value that does not fit its schema.
func failureOf(fault *typed.Fault, path string) *badrow.Failure {
	cause := badrow.CauseTypeMismatch
	if fault.Problem == typed.Missing {
		cause = badrow.CauseMissingField
	}
	return &badrow.Failure{Cause: cause, Path: path, Value: fault.Value, Message: fault.Cause()}
}
