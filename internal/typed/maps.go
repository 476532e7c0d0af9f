package typed

import (
	"bytes"
	"slices"
	"strings"
)

// This file tells the objects whose names are data, such as ids, from those whose names are fields.
// The first kind is called a map here. It must not use up a table's columns.

const (
	// maxIDFields is how many names that look like ids can be fields of one struct, as iso8601 or fy2026 may be.
	maxIDFields = 8
	// maxSparseLeaves bounds a struct whose values are all of one kind, and whose objects share few names.
	maxSparseLeaves = 32
	// An object that has, on average, less than sparseShare of its struct's fields is sparse.
	sparseShare = 0.25
	// An object that may be a map gets at most 1/mapDivisor of a table's columns.
	mapDivisor = 4
)

// looksLikeID is true for numbers, UUIDs, hashes, dates, addresses, paths and sentences, and false for such as address2 or sha256.
func looksLikeID(name []byte) bool {
	const maxDigits, maxDigitRuns, maxBytes = 3, 2, 64
	digits, runs := 0, 0
	for i, c := range name {
		if !isDigit(c) {
			continue
		}
		digits++
		if i == 0 || !isDigit(name[i-1]) {
			runs++
		}
	}
	isNumber := digits > 0 && len(bytes.Trim(name, "0123456789+-.:")) == 0
	isAddress := bytes.IndexByte(name, '@') > 0 || firstByte(name) == '/' || bytes.Contains(name, []byte("://"))
	return isNumber || isAddress || digits > maxDigits || runs > maxDigitRuns || len(name) > maxBytes
}

// countNames counts an object's names, known and new.
func (seen *fieldStats) countNames() (ids, others int) {
	count := func(name string) {
		if looksLikeID([]byte(name)) {
			ids++
		} else {
			others++
		}
	}
	if seen.known != nil {
		for name := range seen.known.members {
			count(name)
		}
	}
	for _, member := range seen.members {
		if member.known == nil {
			count(member.member)
		}
	}
	return ids, others
}

// hasFewIDs reports whether the names that look like ids are few enough to be fields all the same.
func (seen *fieldStats) hasFewIDs() bool {
	ids, others := seen.countNames()
	return !seen.hasManyIDs && ids <= min(maxIDFields, others)
}

// isNumbered reports whether an object's names are all one word with a number set apart, as user_7 and user_31 are.
func (seen *fieldStats) isNumbered() bool {
	var shared string
	for _, member := range seen.members {
		stem := strings.TrimRight(member.member, "0123456789")
		hasNumber := stem != member.member && strings.TrimRight(stem, "_-:#") != stem
		if !hasNumber || shared != "" && stem != shared {
			return false
		}
		shared = stem
	}
	return shared != ""
}

// looksLikeMap takes the fields that the object would gain.
func (seen *fieldStats) looksLikeMap(added []Field, maxColumns int) bool {
	if seen.isMap {
		return true
	}
	fields := added
	if seen.known != nil {
		fields = slices.Concat(seen.known.Fields, added)
	} else if ids, others := seen.countNames(); ids > others || seen.hasManyIDs && others <= maxIDFields || seen.isNumbered() {
		return true
	}
	leaves := 0
	for _, field := range fields {
		leaves += field.Type.Leaves()
	}
	share := maxColumns / mapDivisor
	isSparse := float64(seen.memberCount) < sparseShare*float64(seen.objects*len(fields))
	isAlike := !slices.ContainsFunc(fields, func(f Field) bool { return f.Type.Kind != fields[0].Type.Kind })
	switch {
	case isAlike && isSparse:
		return leaves > min(maxSparseLeaves, share) && !haveDistinctFields(fields)
	case isAlike:
		return len(fields) > maxSparseLeaves && leaves > share
	}
	return isSparse && len(fields) > share
}

// haveDistinctFields reports whether structs mostly have different fields, as the branches of a union do.
// The values of a map mostly have the same ones.
func haveDistinctFields(fields []Field) bool {
	distinct := map[string]bool{}
	all := 0
	for _, field := range fields {
		for name := range field.Type.Innermost().members {
			distinct[name] = true
			all++
		}
	}
	return 2*len(distinct) > all && len(fields) <= maxSparseLeaves
}

// freeRoom treats the nested object with the most new names as a map, and forgets those names.
// Otherwise it would keep other members from being counted.
func (s *Survey) freeRoom() {
	var widest *fieldStats
	most := maxSparseLeaves
	for _, member := range s.root.members {
		member.each(func(seen *fieldStats) {
			if added := len(seen.members) - seen.countKnown(); added > most {
				widest, most = seen, added
			}
		})
	}
	if widest == nil {
		s.isFull = true
		return
	}
	widest.members = slices.DeleteFunc(widest.members, func(member *fieldStats) bool {
		if member.known == nil {
			delete(widest.byMember, member.member)
			s.room++
			member.each(func(seen *fieldStats) { s.room += len(seen.members) })
		}
		return member.known == nil
	})
	widest.isMap = true
	clear(widest.byField)
}

func (seen *fieldStats) countKnown() (known int) {
	for _, member := range seen.members {
		if member.known != nil {
			known++
		}
	}
	return known
}

// each visits seen and everything below it.
func (seen *fieldStats) each(visit func(*fieldStats)) {
	visit(seen)
	for _, member := range seen.members {
		member.each(visit)
	}
	if seen.element != nil {
		seen.element.each(visit)
	}
}
