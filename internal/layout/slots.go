package layout

import (
	"fmt"
	"regexp"
	"strings"
)

// makeSlots gives each field in the template its share of the room in its folder's name, and in the key.
func (l *Layout) makeSlots(paths []string) error {
	// This much is kept for a schema. A record with a longer one may fail CheckSchema.
	schema := Schema{Vendor: strings.Repeat("v", 48), Name: strings.Repeat("n", 48), Format: "jsonschema", Model: 100}
	fixedBytes := func(template string) int {
		return max(len(fill(template, Folder{Schema: schema}, anyTime)), len(fill(withoutTime(template), Folder{Schema: schema}, anyTime)))
	}
	keyRoom := maxKeyBytes - len(l.loc.Key("")) - fixedBytes(l.template) - nameBytes - len(ZstdExtension)
	for folder := range strings.SplitSeq(l.template, "/") {
		for i, c := range []byte(folder) {
			if !isField(c) {
				continue
			}
			slot := Slot{
				Path:      paths[token(c)-firstField],
				maxBytes:  min((maxFolderBytes-fixedBytes(folder))/countFields(folder), keyRoom/countFields(l.template)),
				opensName: strings.Trim(folder[:i], "."+string([]byte{byte(vendor), byte(name), byte(format)})) == "",
			}
			if slot.maxBytes < minValueBytes {
				return fmt.Errorf("it leaves {%s} less than %d bytes, as a folder's name has at most %d and a key %d; shorten it, or use fewer fields",
					slot.Path, minValueBytes, maxFolderBytes, maxKeyBytes)
			}
			l.slots = append(l.slots, slot)
		}
	}
	return nil
}

func countFields(template string) (count int) {
	for _, c := range []byte(template) {
		if isField(c) {
			count++
		}
	}
	return count
}

// ValuesCanReach reports whether a record's fields can put its object in another location, or below it.
func (l *Layout) ValuesCanReach(other Location) bool {
	below, isInside := other.Below(l.loc)
	names := strings.Split(below, "/")
	folders := strings.Split(l.template, "/")
	if !isInside || below == "" || len(names) >= len(folders) {
		return false
	}
	prefix := strings.Join(folders[:len(names)], "/")
	pattern := anyToken.ReplaceAllStringFunc(regexp.QuoteMeta(prefix), func(t string) string {
		if token(t[0]) <= second {
			return `\d+`
		}
		return `[^/]+`
	})
	return countFields(prefix) > 0 && regexp.MustCompile("^"+pattern+"$").MatchString(below)
}
