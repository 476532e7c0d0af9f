// Package typed maps JSON Schemas to column types, and walks JSON values against those types.
// One walk both judges a record and encodes it for a table, so the two cannot disagree.
package typed

import (
	"context"
	"errors"
	"fmt"
	"math/bits"
	"strings"
	"sync/atomic"
)

// ErrUnresolved marks a schema that is missing or unusable, as opposed to out of reach.
var ErrUnresolved = errors.New("the schema cannot be resolved")

// Records resolves the type of JSON records by their Glue schema version, which is zero for the configured schema.
// Calls may overlap, and wait out an outage until ctx ends. With a ctx that has ended, a call gives what is cached.
// A schema that is due for a refresh comes with ctx's error.
type Records interface {
	Record(ctx context.Context, version [16]byte) (*Type, error)
}

// Kind is a column type without its parameters.
type Kind uint8

// The kinds. JSON is compact JSON text in a string column. Unsupported stands for
// a type of an existing table that no schema maps to.
const (
	String Kind = iota
	JSON
	Bool
	Int
	Long
	Double
	Decimal
	Date
	Timestamp
	Struct
	List
	Unsupported
	// Binary is for the loader's own columns. No schema maps to it.
	Binary
)

func (k Kind) String() string {
	return [...]string{"string", "json", "boolean", "int", "long", "double", "decimal", "date", "timestamp", "struct", "list", "unsupported", "binary"}[k]
}

func (k Kind) isNumber() bool { return k == Int || k == Long || k == Double || k == Decimal }

// Type is a column's type. It never changes once made. A Walker takes a Struct only if NewStruct made it.
type Type struct {
	Kind Kind
	// Precision and Scale are a Decimal's.
	Precision, Scale int
	// Fields are a Struct's.
	Fields []Field
	// Element and ElementRequired are a List's.
	Element         *Type
	ElementRequired bool
	// Serial and IdleOverrides are set only on a whole record. IdleOverrides are the patterns that gave no field its type.
	Serial        uint64
	IdleOverrides []string
	// UnitlessOverrides are the patterns that make a Timestamp of numbers, and do not say what those count.
	UnitlessOverrides []string
	// Abridged says of a whole record that a limit has turned the deepest parts of its schema into JSON text.
	Abridged bool

	// members says which field each JSON name fills. likely is a faster cache of most of them, indexed by likelyIndex.
	members map[string]*memberTarget
	likely  []*memberTarget
	// always has a bit for each field that is required or constant.
	always []uint64
	// leaves is what Leaves returns, if NewStruct has counted them.
	leaves int
	// nullable is whether the schema allows null for a whole value.
	nullable bool
	// leeway is for a List's elements, or for a whole record.
	leeway *leeway
	// reread is a copy of a record's type, for the records that needed leeway. It has needsRereading, and a Serial of its own.
	reread         *Type
	needsRereading bool
	// former is a record's type if ids and anchors are ignored, where that differs.
	former *Type
	// overridden types convert between strings and other scalars.
	overridden bool
	// exact marks a Double that stands in for a Decimal, whose digits must survive.
	exact bool
	// alwaysJSON marks an entity's JSON text. It stays JSON text in a String column too, as in the Lake Loader's tables.
	alwaysJSON bool
	// inferred marks a scalar of an inferred table. Such a Double takes no whole number past 2^53.
	inferred bool
	// isGuess marks a scalar that a Survey has chosen. See Value.
	isGuess bool
	// epoch is the unit in which a Timestamp takes numbers, or zero if it takes none.
	epoch EpochUnit
}

// lastSerial numbers the types of records and the columns of entities, so that a value can name its type in a few bytes.
var lastSerial atomic.Uint64

// Field is a member of a Struct.
type Field struct {
	Name     string
	Type     *Type
	Required bool
	// tolerant fields are declared by only some branches of a schema, so a value of another type may be valid.
	tolerant bool
	// Members are the JSON names that fill the field. The first that has a value wins.
	Members []string
	// Constant, if set, is the field's value in every row.
	Constant string
	// Reserved marks a table's column that no property may claim.
	Reserved bool

	leeway *leeway
}

// memberTarget says which field a JSON name fills. rank is the name's index in that field's Members.
type memberTarget struct {
	name  string
	field uint32
	rank  int32
}

// NewStruct returns a Struct that a Walker can use. It keeps fields.
func NewStruct(fields []Field) *Type {
	t := &Type{Kind: Struct, Fields: fields, members: make(map[string]*memberTarget, len(fields))}
	t.likely = make([]*memberTarget, 1<<bits.Len(uint(4*len(fields))))
	t.always = make([]uint64, (len(fields)+63)/64)
	for i, field := range fields {
		for rank, name := range field.Members {
			t.members[name] = &memberTarget{name, uint32(i), int32(rank)}
			t.likely[t.likelyIndex([]byte(name))] = t.members[name]
		}
		if field.Required || field.Constant != "" {
			t.always[i/64] |= 1 << (i % 64)
		}
	}
	t.leaves = t.Leaves()
	return t
}

// targetOf is nil for a name that t does not declare.
func (t *Type) targetOf(name []byte) *memberTarget {
	if likely := t.likely[t.likelyIndex(name)]; likely != nil && likely.name == string(name) {
		return likely
	}
	return t.members[string(name)]
}

// likelyIndex hashes a name by its length and three of its bytes.
func (t *Type) likelyIndex(name []byte) int {
	if len(name) == 0 {
		return 0
	}
	hash := len(name) + 7*int(name[0]) + 29*int(name[len(name)/2]) + 113*int(name[len(name)-1])
	return hash & (len(t.likely) - 1)
}

// Leaves counts the scalars in t, at any depth. Each is a column of a Parquet file.
func (t *Type) Leaves() (leaves int) {
	switch {
	case t.Kind == List:
		return t.Element.Leaves()
	case t.Kind != Struct:
		return 1
	case t.leaves > 0:
		return t.leaves
	}
	for _, field := range t.Fields {
		leaves += field.Type.Leaves()
	}
	return leaves
}

func (t *Type) fieldsByName() map[string]Field {
	byName := make(map[string]Field, len(t.Fields))
	for _, field := range t.Fields {
		byName[field.Name] = field
	}
	return byName
}

// String marks what is required with "!", as in struct<id:long!,tags:list<string!>>.
func (t *Type) String() string {
	mark := map[bool]string{true: "!"}
	switch t.Kind {
	case Decimal:
		return fmt.Sprintf("decimal(%d,%d)", t.Precision, t.Scale)
	case List:
		return "list<" + t.Element.String() + mark[t.ElementRequired] + ">"
	case Struct:
		fields := make([]string, len(t.Fields))
		for i, field := range t.Fields {
			fields[i] = field.Name + ":" + field.Type.String() + mark[field.Required]
		}
		return "struct<" + strings.Join(fields, ",") + ">"
	}
	return t.Kind.String()
}
