package rows

import (
	"strings"

	"s3-loader/internal/badrow"
	"s3-loader/internal/enriched"
	"s3-loader/internal/enriched/events"
	"s3-loader/internal/format"
	"s3-loader/internal/typed"
	"s3-loader/sink"
)

// fillEvent encodes the fields of an enriched event.
func (e *Encoder) fillEvent(doc *format.Doc, mode events.Mode) (failure *badrow.Failure) {
	e.item.own, failure = e.events.Encode(doc.Line, mode)
	return failure
}

// fillEntities encodes an enriched event, and each of its entities by its schema.
func (e *Encoder) fillEntities(doc *format.Doc, schemas sink.Schemas) (*badrow.Failure, error) {
	if failure := e.fillEvent(doc, events.EntitiesApart); failure != nil {
		return failure, nil
	}
	instances, fault := e.events.Entities()
	if fault != nil {
		return &badrow.Failure{Cause: badrow.CauseInvalidValue, Path: fault.Path, Value: fault.Value, Message: fault.Cause()}, nil
	}
	for i := range instances {
		if failure, err := e.addEntity(&instances[i], schemas); failure != nil || err != nil {
			return failure, err
		}
	}
	e.item.unmapped = e.events.Unmapped(e.leftovers)

	var texts [len(enriched.SourcePositions)][]byte
	for i, position := range enriched.SourcePositions {
		if text := e.events.Fields[position]; len(text) > 0 {
			texts[i] = text
		}
	}
	e.item.text = e.room.keepStruct(texts[:]...)
	return nil, nil
}

func (e *Encoder) addEntity(instance *events.Instance, schemas sink.Schemas) (*badrow.Failure, error) {
	entity, err := schemas.Entity(instance.Key)
	if err != nil {
		return noSchema(instance.Path(), instance.Key.String(), err)
	}
	column := entity.Column(instance.Source)
	if column.Type == nil {
		e.item.pieces = append(e.item.pieces, piece{})
		e.leftovers = append(e.leftovers, instance.Data.Text())
		return nil, nil
	}
	encoded, fault := e.walker.Encode(column.Type, instance.Data)
	if fault != nil {
		failure := failureOf(fault, below(instance.Path(), fault.Path))
		failure.SchemaKey = instance.Key.String()
		return failure, nil
	}
	e.addPiece(column, e.room.keep(encoded.Value), encoded.Elements)
	e.leftovers = append(e.leftovers, e.room.keep(encoded.Unmapped))
	return nil, nil
}

// below joins a path and one that starts where it ends.
func below(path, rest string) string {
	if rest == "" || strings.HasPrefix(rest, "[") {
		return path + rest
	}
	return path + "." + rest
}

// entityTexts undoes what fillEntities puts in an item's text.
func entityTexts(it *item) (texts [len(enriched.SourcePositions)][]byte) {
	for i, text := range typed.Value(it.text).Fields() {
		texts[i] = text
	}
	return texts
}
