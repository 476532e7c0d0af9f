package typed

import (
	"fmt"
	"slices"
	"strings"
)

const versionField = "_schema_version"

// SchemaField has each entity's URI, in a column that two Iglu schemas share. Other columns lack it.
const SchemaField = "_iglu_schema"

// SourceField is a field of an enriched event that holds entities.
type SourceField uint8

// The source fields.
const (
	Contexts SourceField = iota
	UnstructEvent
	DerivedContexts
)

// SourceFields lists them in an event's order.
var SourceFields = [...]SourceField{Contexts, UnstructEvent, DerivedContexts}

func (s SourceField) String() string {
	return [...]string{"contexts", "unstruct_event", "derived_contexts"}[s]
}

// Entity says which columns take the data of one version of an Iglu schema. That depends only on this version and
// those before it, so replicas agree whatever order they meet them in. It never changes once made.
type Entity struct {
	Key Key
	// Event is for an unstruct_event. Context is for the elements of a list of contexts.
	Event, Context Column
}

// Column is an entity's place in a table.
type Column struct {
	Name string
	// Prefix is a recovery column's Name without the hash, and empty for others.
	Prefix string
	// Type is this version's own, or nil if it has no column.
	Type *Type
	// Merged holds this version and the earlier ones of the same column.
	Merged *Type
	// IsList says that the column is a list of such entities, as it is for contexts.
	IsList bool
	// Serial tells the column from all others, and from the types of records.
	Serial uint64

	key Key
	// main is the Merged of the model's main column. A breaking version goes to a recovery column, and leaves main unchanged.
	main *Type
}

// Column returns the column for an entity that came in the given field of the event.
func (e *Entity) Column(source SourceField) *Column {
	if source == UnstructEvent {
		return &e.Event
	}
	return &e.Context
}

// Source names the schema, without its version. Two schemas can have one column name, but never one Source.
func (c *Column) Source() string { return "iglu:" + c.key.Vendor + "/" + c.key.Name }

// WithSchemaField takes the column's Type or Merged. It gives nil unless that is a Struct that can be given a SchemaField.
func (c *Column) WithSchemaField(t *Type) *Type {
	if t.Kind != Struct || slices.ContainsFunc(t.Fields, func(field Field) bool { return field.Name == SchemaField }) {
		return nil
	}
	uri := Field{Name: SchemaField, Type: &Type{Kind: String}, Constant: c.key.String()}
	return NewStruct(append([]Field{uri}, t.Fields...))
}

// Matches reports whether a table's column is this one. A recovery column may have any hash,
// since another loader's depends on how it ordered the schema's members.
func (c *Column) Matches(name string) bool {
	if hash, found := strings.CutPrefix(name, c.Prefix); found && c.Prefix != "" {
		return len(hash) == hashLength && strings.Trim(hash, "0123456789abcdef") == ""
	}
	return name == c.Name
}

// NewEntity takes the version just before key in its model, which is nil for the first.
func NewEntity(key Key, schema *Schema, previous *Entity) (*Entity, error) {
	own, err := schema.entityType()
	if err != nil {
		return nil, err
	}
	if previous == nil {
		previous = &Entity{}
	}
	column := func(prefix string, own, main *Type) Column {
		c := Column{Name: columnName(prefix, key), Type: own, IsList: prefix == Contexts.String(), Serial: lastSerial.Add(1), key: key}
		var compatible bool
		c.Merged, compatible = merge(main, own)
		if compatible {
			c.main = c.Merged
		} else {
			c.Prefix = fmt.Sprintf("%s_recovered_%d_%d_%d_", c.Name, key.Model, key.Revision, key.Addition)
			c.Name = c.Prefix + schema.hash()
			c.Merged = own
			c.main = main
		}
		if own == nil || len(c.Name) > maxNameLength {
			c.Type, c.Merged = nil, nil
		}
		return c
	}
	return &Entity{
		Key:     key,
		Event:   column("unstruct_event", own, previous.Event.main),
		Context: column("contexts", withVersion(own, key), previous.Context.main),
	}, nil
}

func withVersion(t *Type, key Key) *Type {
	if t == nil || t.Kind != Struct {
		return t
	}
	version := Field{Name: versionField, Type: &Type{Kind: String}, Required: true, Constant: key.Version()}
	others := slices.DeleteFunc(slices.Clone(t.Fields), func(field Field) bool { return field.Name == versionField })
	versioned := NewStruct(append([]Field{version}, others...))
	versioned.nullable = t.nullable
	return versioned
}

// merge fails on any change of type, even a widening.
func merge(older, newer *Type) (merged *Type, compatible bool) {
	switch {
	case older == nil:
		return newer, true
	case newer == nil:
		return older, true
	case older.Kind != newer.Kind || older.Precision != newer.Precision || older.Scale != newer.Scale:
		return nil, false
	case older.Kind == List:
		element, compatible := merge(older.Element, newer.Element)
		return &Type{Kind: List, Element: element, ElementRequired: older.ElementRequired && newer.ElementRequired}, compatible
	case older.Kind != Struct:
		return newer, true
	}
	added := newer.fieldsByName()
	fields := slices.Clone(older.Fields)
	for i, old := range older.Fields {
		field, kept := added[old.Name]
		if !kept {
			fields[i].Required = false
			continue
		}
		field.Type, compatible = merge(old.Type, field.Type)
		if !compatible {
			return nil, false
		}
		field.Required = field.Required && old.Required
		fields[i] = field
		delete(added, old.Name)
	}
	for _, field := range newer.Fields {
		if _, isNew := added[field.Name]; isNew {
			field.Required = false
			fields = append(fields, field)
		}
	}
	return NewStruct(fields), true
}
