package scrub

import (
	"slices"
	"strings"

	"s3-loader/internal/change"
	"s3-loader/internal/jsonscan"
)

// The members of a change's line that hold the source's columns.
const (
	rowMember    = "row"
	beforeMember = "before"
)

var (
	stringType     = []byte(`"` + change.Type{Kind: change.String}.String() + `"`)
	stringListType = []byte(`"` + change.Type{Kind: change.String, IsList: true}.String() + `"`)
)

// changePaths lead into both images of a row.
func changePaths(steps []string) []*path {
	return []*path{newPath(slices.Concat([]string{rowMember}, steps)), newPath(slices.Concat([]string{beforeMember}, steps))}
}

// fitsChangeLine reports whether a path of a mark means the same in a change's line as in the records that were stored.
func fitsChangeLine(path string) bool {
	first, _, _ := strings.Cut(path, ".")
	return first == rowMember || first == beforeMember || first == anyDepth
}

// AppliesToColumn reports whether a rule with this action names a whole column of a source table.
func (r *Rules) AppliesToColumn(action Action, column string) bool {
	if r == nil {
		return false
	}
	var s Scrubber
	inRow := s.pushMember(r.top, []byte(rowMember))
	return namedBy(s.pushMember(inRow, []byte(column)), action) != nil
}

// scrubChange leaves the line's own members as they are, but for the types of hashed columns.
func (s *Scrubber) scrubChange(line jsonscan.Node) {
	for name, value := range line.Members() {
		switch member := name.Unquoted(); string(member) {
		case rowMember, beforeMember:
			inImage := s.pushMember(s.rules.top, member)
			s.scrubValue(value, inImage)
			s.pop(inImage)
		case "types":
			s.retypeHashed(value)
		}
	}
}

func (s *Scrubber) retypeHashed(types jsonscan.Node) {
	if len(s.rules.mark.Hashed) == 0 {
		return
	}
	inRow := s.pushMember(s.rules.top, []byte(rowMember))
	for column, name := range types.Members() {
		inColumn := s.pushMember(inRow, column.Unquoted())
		inList := s.pushElement(inColumn, anyIndex)
		if namedBy(inList, Hash) != nil {
			switch t, _ := change.ParseType(string(name.Unquoted())); {
			case t.IsList:
				s.replace(name, stringListType)
			case t.Kind != change.JSON && namedBy(inColumn, Hash) != nil:
				s.replace(name, stringType)
			}
		}
		s.pop(inList)
		s.pop(inColumn)
	}
	s.pop(inRow)
}
