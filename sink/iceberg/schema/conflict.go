package schema

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	ice "github.com/apache/iceberg-go"

	"s3-loader/internal/fault"
	"s3-loader/internal/typed"
)

// Conflict is a column that cannot hold some of a schema's values. It is null for those, and they go to _unmapped.
type Conflict struct{ Column, Problem, Remedy string }

// RecordConflicts compares a JSON schema with the drafted columns.
func (d *Draft) RecordConflicts(want *typed.Type) []Conflict {
	return d.conflicts(d.named(want).Differences(structOf(d.columns), ""))
}

// EntityConflicts compares one version of an Iglu schema with its drafted column.
func (d *Draft) EntityConflicts(column *typed.Column) []Conflict {
	i := findEntity(d.columns, column)
	if i < 0 {
		return nil
	}
	if isAnothers(d.columns[i], column) && !canShare(d.columns[i], column) {
		return []Conflict{sharingConflict(d.columns[i], column)}
	}
	return d.conflicts(wholeColumn(column, column.Type).Differences(typeOf(d.columns[i]), d.columns[i].Name))
}

func (d *Draft) conflicts(differences []typed.Difference) (conflicts []Conflict) {
	for _, c := range differences {
		if c.Conflict {
			problem := fmt.Sprintf("%s is %s, and the schema gives %s", c.Path, describeType(c.Column), describeType(c.Schema))
			conflicts = append(conflicts, Conflict{Column: c.Path, Problem: problem, Remedy: d.remedy(c)})
		}
	}
	return conflicts
}

// refuseConflicts returns a Mistake if there are any.
func (r *Rules) refuseConflicts(conflicts []Conflict) error {
	if len(conflicts) == 0 {
		return nil
	}
	var problems, remedies []string
	for _, c := range conflicts {
		problems = append(problems, c.Problem)
		remedies = append(remedies, c.Remedy)
	}
	return &fault.Mistake{
		Problem: fmt.Sprintf("table %s does not fit output.good.schema and output.good.columnTypes, so new rows would have nulls: %s",
			r.name, ListFew(problems, "; ")),
		Remedy: ListFew(remedies, "; also "),
	}
}

// describeType leaves out a struct's fields.
func describeType(t *typed.Type) string {
	switch t.Kind {
	case typed.List:
		return "list of " + describeType(t.Element)
	case typed.Struct:
		return "struct"
	case typed.Unsupported:
		return "of a type that the loader cannot write"
	}
	return t.String()
}

func (d *Draft) remedy(c typed.Difference) string {
	remedy := "give the field a new column in Spark SQL, with: " + d.layout.replaceColumn(c)
	if d.taken[c.Path] {
		remedy = "a partition field keeps the name " + c.Path + ", so name a table that does not exist yet"
	}
	if d.layout.HasTypedRecords() && canOverride(d.layout.Schema, c) {
		remedy += " (or keep its type, with " + overrideToKeep(c) + "; it is then null for other values, which go to _unmapped)"
	}
	return remedy
}

// overrideToKeep says how to give a field its column's type.
func overrideToKeep(c typed.Difference) string {
	const entry = "{ match = %q, type = %q } first in output.good.columnTypes"
	column := c.Column.Innermost()
	isNumber := slices.Contains([]typed.Kind{typed.Int, typed.Long, typed.Double, typed.Decimal}, c.Schema.Innermost().Kind)
	if column.Kind == typed.Timestamp && isNumber {
		return fmt.Sprintf(entry+", where the type is whichever of %s the numbers count", c.Pattern, "epochMillis", typed.EpochTypes)
	}
	return fmt.Sprintf(entry, c.Pattern, column)
}

// canOverride reports whether an override can give the field its column's type, and leave all other fields as they are.
func canOverride(schema *ice.Schema, c typed.Difference) bool {
	column, wanted := c.Column.Innermost(), c.Schema.Innermost()
	if column.Kind == typed.Struct || wanted.Kind == typed.Struct || column.Kind == typed.Unsupported {
		return false
	}
	if (c.Column.Kind == typed.List) != (c.Schema.Kind == typed.List) {
		return false
	}
	// A pattern with no dot also matches the nested fields of that name.
	namesakes := 0
	fields, _ := ice.IndexByID(schema) // the schema was indexed when the table was loaded
	for _, field := range fields {
		if strings.EqualFold(field.Name, c.Pattern) {
			namesakes++
		}
	}
	return namesakes <= 1
}

// sqlTypes are Spark's names for the types that need no comment and have no fields.
var sqlTypes = map[typed.Kind]string{
	typed.String: "string", typed.Bool: "boolean", typed.Int: "int", typed.Long: "bigint",
	typed.Double: "double", typed.Date: "date", typed.Timestamp: "timestamp",
}

// replaceColumn gives the statements that set a column aside. The loader would add the new one itself,
// but a worker that still has the old schema could be first, so they add it too where its type is simple.
func (l *Layout) replaceColumn(c typed.Difference) string {
	aside := c.Path + "_old"
	for hasField(l.Schema, aside) {
		aside += "_old"
	}
	alter := "ALTER TABLE " + sqlName(l.Table)
	column := sqlName(strings.Split(c.Path, "."))
	newName := aside[strings.LastIndexByte(aside, '.')+1:]
	statements := fmt.Sprintf("%s RENAME COLUMN %s TO %s", alter, column, sqlName([]string{newName}))
	kind := sqlTypes[c.Schema.Kind]
	if c.Schema.Kind == typed.Decimal {
		kind = c.Schema.String()
	}
	if kind == "" {
		return statements + ", once no loader has the old schema"
	}
	return statements + fmt.Sprintf("; %s ADD COLUMN %s %s", alter, column, kind)
}

func hasField(schema *ice.Schema, path string) bool {
	_, found := schema.FindFieldByNameCaseInsensitive(path)
	return found
}

var plainName = regexp.MustCompile(`^\w+$`)

func sqlName(parts []string) string {
	quoted := slices.Clone(parts)
	for i, part := range parts {
		if !plainName.MatchString(part) {
			quoted[i] = "`" + part + "`"
		}
	}
	return strings.Join(quoted, ".")
}
