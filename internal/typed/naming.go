package typed

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// This file gives each property of a JSON record a column of its own. Iglu entities follow the Lake Loader's rules, in names.go.

// maxStemBytes leaves a name room for its hash, and for a few underscores after that.
const maxStemBytes = maxNameLength - 15

// lastBMPRune is the last that is one character in Java.
const lastBMPRune = 0xFFFF

// reservedColumns are the loader's own, and the metadata columns that engines add to an Iceberg table.
var reservedColumns = map[string]bool{
	"load_tstamp": true, "_unmapped": true,
	"_file": true, "_pos": true, "_deleted": true, "_spec_id": true, "_partition": true,
	"_row_id": true, "_last_updated_sequence_number": true,
}

// propertyNames are the names that one property's column can have. They depend on no other property.
type propertyNames struct {
	// plain is the name in lower snake case, or hashed if that is too long.
	plain string
	// hashed is for when another property has the plain name.
	hashed string
	// former is the name that the first release gave it.
	former string
}

// namesOf returns the names that a property's column can have. atTop says that the property is at the top of a record.
func namesOf(property string, atTop bool) propertyNames {
	// Athena takes any text as a column's name, but inside a struct only what Java counts as letters and digits.
	keeps := func(r rune) bool {
		isWordPart := unicode.IsLetter(r) || unicode.IsDigit(r)
		if atTop {
			return isWordPart || unicode.IsMark(r)
		}
		return isWordPart && r <= lastBMPRune
	}
	anyScript := alphabet{keeps: keeps, isUpper: unicode.IsUpper, isLower: unicode.IsLower, isDigit: unicode.IsDigit}
	plain := unreserved(anyScript.snakeCase(norm.NFC.String(property)), atTop)

	stem := strings.ToValidUTF8(plain[:min(len(plain), maxStemBytes)], "")
	hash := sha256.Sum256([]byte(property))
	hashed := fmt.Sprintf("%s_%x", stem, hash[:3])
	if len(plain) > maxNameLength {
		plain = hashed
	}
	return propertyNames{plain: plain, hashed: hashed, former: FormerName(property, atTop)}
}

// FormerName is the column that the first release gave a property. Several properties could share one.
func FormerName(property string, atTop bool) string { return unreserved(SnakeCase(property), atTop) }

func unreserved(name string, atTop bool) string {
	if atTop && reservedColumns[name] {
		return name + "_"
	}
	return name
}

func (n propertyNames) include(column string) bool {
	return column == n.plain || column == n.former || strings.TrimRight(column, "_") == n.hashed
}

// NamedFor returns a record's type with the names that its fields have in a table, or are to get there.
// The fields keep their order, so a Value suits both types.
//
// columns is a Struct of the table's typed columns, in lower case. The one member of each is
// the property that it holds. A column with none goes to the first property that claims it.
func (t *Type) NamedFor(columns *Type) *Type { return t.namedFor(columns, true) }

func (t *Type) namedFor(column *Type, atTop bool) *Type {
	if t.Kind != column.Kind {
		return t
	}
	named := *t
	switch t.Kind {
	case List:
		named.Element = t.Element.namedFor(column.Element, false)
	case Struct:
		named.Fields = slices.Clone(t.Fields)
		if !haveTheirColumns(t.Fields, column.Fields) {
			nameFields(named.Fields, column.Fields, atTop)
		}
		columns := column.fieldsByName()
		for i, field := range named.Fields {
			if inner, exists := columns[field.Name]; exists {
				named.Fields[i].Type = field.Type.namedFor(inner.Type, false)
			}
		}
	default:
		return t
	}
	return &named
}

// haveTheirColumns reports whether nameFields would change nothing. That is usual, and much quicker to find out.
func haveTheirColumns(fields, columns []Field) bool {
	firstColumnOf := make(map[string]string, len(columns))
	for _, column := range slices.Backward(columns) {
		if len(column.Members) > 0 {
			firstColumnOf[column.Members[0]] = column.Name
		}
	}
	return !slices.ContainsFunc(fields, func(field Field) bool { return firstColumnOf[field.Members[0]] != field.Name })
}

// claimant is a property's field while it is being named.
type claimant struct {
	*Field
	propertyNames
}

// namer names the fields of one struct.
type namer struct {
	// claimants are sorted by property. A claimant's Name is empty until it has a column.
	claimants []claimant
	// unclaimed are the columns that hold no known property.
	unclaimed map[string]Field
	// used has every name so far, as foldCase gives it.
	used map[string]bool
}

// nameFields sets the Name of each field from its one member. columns are as NamedFor takes them, and nil for a new struct.
func nameFields(fields, columns []Field, atTop bool) {
	n := namer{unclaimed: map[string]Field{}, used: map[string]bool{}}
	for i := range fields {
		fields[i].Name = ""
		n.claimants = append(n.claimants, claimant{&fields[i], namesOf(fields[i].Members[0], atTop)})
	}
	slices.SortFunc(n.claimants, func(a, b claimant) int { return cmp.Compare(a.Members[0], b.Members[0]) })

	n.keepColumns(columns, atTop)
	n.claimFormerColumns()
	// A property that is already spelled like its column goes first. Of t and T, t gets the column t.
	for _, c := range n.claimants {
		if c.plain == c.Members[0] {
			n.offer(c, c.plain)
		}
	}
	for _, c := range n.claimants {
		n.offer(c, c.plain)
	}
	for _, c := range n.claimants {
		for name := c.hashed; c.Name == ""; name += "_" {
			n.offer(c, name)
		}
	}
}

// holdsItsSource reports whether a column still holds the property that it was made for. It is false if
// the column names no property, or has been renamed, since typed columns are matched by name.
func holdsItsSource(column Field, atTop bool) bool {
	return len(column.Members) > 0 && namesOf(column.Members[0], atTop).include(column.Name)
}

// keepColumns gives each property the column that is known to hold it.
func (n *namer) keepColumns(columns []Field, atTop bool) {
	columnOf := map[string]string{}
	for _, column := range columns {
		n.used[foldCase(column.Name)] = true
		switch holds := holdsItsSource(column, atTop); {
		case holds && columnOf[column.Members[0]] == "":
			columnOf[column.Members[0]] = column.Name
		case !holds && !column.Reserved:
			n.unclaimed[column.Name] = column
		}
	}
	for _, c := range n.claimants {
		c.Name = columnOf[c.Members[0]]
		// A hashed name can belong to only one property.
		if _, exists := n.unclaimed[c.hashed]; exists {
			n.offer(c, c.hashed)
		}
	}
}

// claimFormerColumns gives each column of the first release to the property that it was made for.
// Of several with one name, that is the first in sort order, unless the column shows that it cannot be.
func (n *namer) claimFormerColumns() {
	rivalsFor := map[string][]claimant{}
	for _, c := range n.claimants {
		rivalsFor[c.former] = append(rivalsFor[c.former], c)
	}
	for name, rivals := range rivalsFor {
		column, exists := n.unclaimed[name]
		// If one has a column already, the table has been named by these rules.
		if !exists || slices.ContainsFunc(rivals, func(c claimant) bool { return c.Name != "" }) {
			continue
		}
		maker := slices.IndexFunc(rivals, func(c claimant) bool {
			return c.Type.Kind == column.Type.Kind && (c.Required || !column.Required)
		})
		n.offer(rivals[max(maker, 0)], name)
	}
}

// offer gives a claimant that has no name this one, if it is new or that of an unclaimed column.
func (n *namer) offer(c claimant, name string) {
	_, isUnclaimed := n.unclaimed[name]
	if c.Name == "" && (isUnclaimed || !n.used[foldCase(name)]) {
		c.Name = name
		n.used[foldCase(name)] = true
		delete(n.unclaimed, name)
	}
}

// foldCase gives the same text for names that an engine may treat as one, even two in lower case, such as σ and ς.
func foldCase(name string) string { return strings.ToLower(strings.ToUpper(name)) }
