package provenance

import (
	"encoding/json"
	"slices"
)

// List is what one list of files says of one table, or of a rule's tables together. It is for one goroutine.
type List struct {
	// IsOfOtherRule says that the list was kept under another output.good.table, which filled the same table.
	IsOfOtherRule bool

	lookUp func(content string) Listed
	// These spare each of many bad rows the same sums.
	answers    map[string]Listed
	viaObjects map[string]ViaObjects
}

// NewList asks lookUp only about the contents that it is asked about.
func NewList(lookUp func(content string) Listed) *List {
	return &List{lookUp: lookUp, answers: map[string]Listed{}, viaObjects: map[string]ViaObjects{}}
}

// Loaded is as in Listed.
func (l *List) Loaded(content string) Numbers { return l.listed(content).Loaded }

// Given is the records that are loaded or begun. Another run of their load finishes those that are begun.
func (l *List) Given(content string) Numbers {
	listed := l.listed(content)
	if len(listed.Begun) == 0 {
		return listed.Loaded
	}
	return listed.Begun // which has all that is loaded
}

// Refused is the records of a file that have given one table no row. A replay may have loaded them since.
func (l *List) Refused(content string) Numbers {
	refused := l.listed(RefusedContent(content))
	taken := l.Loaded(content).Minus(refused.Loaded)
	return refused.Loaded.Plus(refused.ByRule...).Plus(l.listed(content).Rejected...).Minus(taken)
}

func (l *List) listed(content string) Listed {
	if _, isKnown := l.answers[content]; !isKnown {
		l.answers[content] = l.lookUp(content)
	}
	return l.answers[content]
}

// ViaObjects is the records of a file that have been offered in the objects that a load made of it, whether or not they gave rows.
type ViaObjects struct {
	// All the objects of the ranges in Whole were offered, and only some of those in InPart.
	Whole, InPart Numbers
}

// ViaObjects takes the content of the file itself.
func (l *List) ViaObjects(content string) ViaObjects {
	via, isKnown := l.viaObjects[content]
	if !isKnown {
		listed := l.listed(ViaObjectsContent(content))
		via.Whole = wholeRanges(listed.Notes)
		via.InPart = listed.Loaded.Plus(listed.Rejected...).Plus(listed.Begun...).Minus(via.Whole)
		l.viaObjects[content] = via
	}
	return via
}

// ObjectShare is one object's lines of a range of a file. It is the note of an entry under ViaObjectsContent.
type ObjectShare struct {
	// Object tells it from the other shares.
	Object string `json:"object"`
	First  int64  `json:"first"`
	Last   int64  `json:"last"`
	Lines  int64  `json:"lines"`
	Total  int64  `json:"total"`
}

// Note is the form that a list keeps.
func (s ObjectShare) Note() string {
	text, _ := json.Marshal(s) // strings and numbers always marshal
	return string(text)
}

// wholeRanges are those whose shares add up. It passes over the notes that are of no share.
func wholeRanges(notes []string) (whole Numbers) {
	lines := map[[2]int64]int64{}
	for _, note := range slices.Compact(slices.Sorted(slices.Values(notes))) {
		var share ObjectShare
		if json.Unmarshal([]byte(note), &share) != nil {
			continue
		}
		records := [2]int64{share.First, share.Last}
		lines[records] += share.Lines
		if lines[records] >= share.Total {
			whole = append(whole, records)
		}
	}
	return whole.Plus()
}
