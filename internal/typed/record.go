package typed

import (
	"errors"
	"sort"
)

// Record returns the Struct whose fields are the columns of a table of JSON records. It fails only for
// a schema that has a mistake. Of one that is too large to expand, the deepest parts become JSON text.
func (s *Schema) Record(overrides []Override) (*Type, error) {
	how := readOptions{document: newDocument(s.root()), dialect: general}
	mapped := how.mapRecord(overrides)
	if mapped.neededIDs {
		// Earlier releases ignored ids, and the tables that they made must go on loading.
		how.ignoresIDs = true
		former := how.mapRecord(overrides)
		switch {
		case former.isWhole() && !mapped.isWhole():
			mapped = former
		case former.isWhole():
			mapped.record.former = former.record
		}
	}
	if mapped.err != nil {
		return nil, mapped.err
	}

	record := mapped.record
	record.Serial = lastSerial.Add(1)
	giveLeeway(record, how.document, mapped.describesArray)
	reread := *record
	reread.Serial = lastSerial.Add(1)
	reread.needsRereading = true
	record.reread = &reread
	return record, nil
}

// mappedRecord is the outcome of one way to read a schema.
type mappedRecord struct {
	record    *Type
	err       error
	neededIDs bool
	// describesArray says that the schema is, or may be, that of an array of records.
	describesArray bool
}

func (m mappedRecord) isWhole() bool { return m.err == nil && !m.record.Abridged }

func (how readOptions) mapRecord(overrides []Override) mappedRecord {
	root, r := how.runDeepest()
	if r.err != nil {
		return mappedRecord{err: r.err, neededIDs: r.neededIDs}
	}
	allowsObject := root.allowed()&objectType != 0
	describesArray := root.allowed()&arrayType != 0 || root.items != nil
	if !allowsObject && root.items != nil {
		// An array of objects is loaded as its elements.
		root = root.items
	}
	if root.allowed()&objectType == 0 {
		root = newShape(0)
	}

	m := mapper{dialect: general, overrides: overrides, used: make([]bool, len(overrides)), unitless: make([]bool, len(overrides))}
	record, folded := NewStruct(m.fieldsOf(root, nil, 1)).foldToMaxFields()
	for i, override := range overrides {
		if !m.used[i] {
			record.IdleOverrides = append(record.IdleOverrides, override.match)
		}
		if m.unitless[i] {
			record.UnitlessOverrides = append(record.UnitlessOverrides, override.match)
		}
	}
	record.Abridged = r.stoppedShort || m.tooDeep || len(folded) > 0
	return mappedRecord{record: record, neededIDs: r.neededIDs, describesArray: describesArray}
}

// runDeepest reads as many levels as the limits on work allow.
func (how readOptions) runDeepest() (*shape, *reader) {
	how.levels = maxNesting
	root, r := how.run()
	if !errors.Is(r.err, errTooMuchWork) {
		return root, r
	}
	neededIDs := r.neededIDs
	how.levels = sort.Search(r.deepest, func(levels int) bool {
		how.levels = levels + 1
		_, r := how.run()
		return errors.Is(r.err, errTooMuchWork)
	})
	root, r = how.run()
	r.neededIDs = r.neededIDs || neededIDs
	return root, r
}
