package producer

import (
	"errors"
	"strings"

	"s3-loader/internal/change"
	"s3-loader/internal/jsonscan"
)

var errDMSKey = errors.New("its primary-key is not a list of names")

var unsignedLong = change.Type{Kind: change.Decimal, Precision: 20}

// dmsTypes has two sets of names. Records count bits, as in INT32, and the manual counts bytes, as in INT4.
// INT8 and UINT8 are in both, and get the wider type.
var dmsTypes = func() map[string]change.Type {
	types := map[string]change.Type{"UINT8": unsignedLong, "UINT64": unsignedLong}
	for kind, names := range map[change.Kind]string{
		change.String:  "STRING WSTRING CLOB NCLOB TIME TIME32 TIME64",
		change.Boolean: "BOOL BOOLEAN",
		change.Int:     "INT1 INT2 INT4 UINT1 UINT2 INT16 INT32 UINT16",
		change.Long:    "INT8 UINT4 INT64 UINT32",
		change.Double:  "REAL4 REAL8 FLOAT DOUBLE",
		change.Decimal: "NUMERIC DECIMAL DECIMAL128",
		change.Binary:  "BYTES BLOB BINARY",
		change.Date:    "DATE DATE32 DATE64",
		change.Instant: "DATETIME TIMESTAMP",
	} {
		for name := range strings.FieldsSeq(names) {
			types[name] = change.Type{Kind: kind}
		}
	}
	return types
}()

// define reads a table-def. isWhole says that one with no primary-key means a table with no key.
func (d *DMS) define(definition jsonscan.Node, isWhole bool) error {
	if !isObject(definition) {
		return ErrSkipped
	}
	c := &d.change
	c.Op = change.Define

	d.types = d.types[:0]
	for name, column := range definition.Member("columns").Members() {
		if t, isKnown := dmsTypeOf(column); isKnown {
			d.types = appendType(d.types, name, t)
		}
	}
	d.types = closeObject(d.types, 0)
	c.Types = d.types

	key := definition.Member("primary-key")
	if !isAbsent(key) && key.Kind() != '[' {
		return errDMSKey
	}
	var names []jsonscan.Node
	for _, name := range key.Elements() {
		if name.Kind() != '"' {
			return errDMSKey
		}
		names = append(names, name)
	}
	if isWhole || len(names) > 0 {
		d.setKey(names)
	}
	return nil
}

func dmsTypeOf(column jsonscan.Node) (t change.Type, isKnown bool) {
	t, isKnown = dmsTypes[strings.ToUpper(string(column.Member("type").Unquoted()))]
	if t.Kind != change.Decimal || t.Precision > 0 {
		return t, isKnown
	}
	precision, _ := smallIntegerOf(column.Member("precision"))
	scale, hasScale := smallIntegerOf(column.Member("scale"))
	if precision <= 0 || !hasScale {
		return change.Type{Kind: change.String}, true
	}
	return decimalType(precision, scale), true
}
