package typed

import "strings"

// This file serves tables whose columns a database has named and typed.

// Loose returns a scalar type that also takes a number or a boolean as a string, and the reverse.
// An inferred one leaves unmapped any number whose digits a double would lose.
func Loose(scalar Type, isInferred bool) *Type {
	scalar.overridden = true
	scalar.inferred = isInferred
	return &scalar
}

// Matching returns the type of the first override that matches a top-level member or its column, or nil.
func Matching(overrides []Override, member, column string) *Type {
	path := []fieldNames{{column: column, member: member}}
	for i := range overrides {
		if overrides[i].matches(path) {
			return &overrides[i].to
		}
	}
	return nil
}

// LowerCaseNames gives the name for a top-level member's column, and another for when that is taken.
func LowerCaseNames(member string) (plain, hashed string) {
	return namesOf(strings.ToLower(member), true).plain, namesOf(member, true).hashed
}
