package layout

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"unicode/utf8"
)

// DefaultPartition is what Hive calls the folder of records that have no value.
const DefaultPartition = "__HIVE_DEFAULT_PARTITION__"

const (
	// maxFolderBytes is the longest name on a file system. Stores that are built on one refuse a longer name.
	maxFolderBytes = 255
	hashMark       = "~"
	hashBytes      = 16
	// shortenedEndBytes is what follows the start of a value that is shortened.
	shortenedEndBytes = len(hashMark) + 2*hashBytes
	minValueBytes     = 40
)

// hiveEscapes are the ASCII characters that Hive's FileUtils.escapePathName escapes.
var hiveEscapes = func() (escapes [utf8.RuneSelf]bool) {
	for c := range ' ' {
		escapes[c] = true
	}
	for _, c := range "\"#%'*/:=?\\\x7f{[]^" {
		escapes[c] = true
	}
	return escapes
}()

// Slot is a place in partitionFormat that a record's field fills.
type Slot struct {
	// Path names the field, as it was written.
	Path string
	// maxBytes depends on the settings alone, so that a value's folder never depends on the record's other values.
	maxBytes int
	// opensName says that the value can decide how its folder's name begins.
	opensName bool
}

// AppendValue appends the slot's share of a Folder's Values. An empty value is none, as in Hive.
func (s *Slot) AppendValue(to, value []byte) []byte {
	if len(value) == 0 {
		return append(to, DefaultPartition+"/"...)
	}
	escaped, whole := s.appendEscaped(to, value, s.maxBytes)
	if !whole || looksShortened(value) {
		escaped, _ = s.appendEscaped(to, value, s.maxBytes-shortenedEndBytes)
		hash := sha256.Sum256(value)
		escaped = hex.AppendEncode(append(escaped, hashMark...), hash[:hashBytes])
	}
	return append(escaped, '/')
}

// looksShortened reports whether a value could pass for the folder of a longer one.
func looksShortened(value []byte) bool {
	mark := len(value) - shortenedEndBytes
	return mark >= 0 && string(bytes.TrimRight(value[mark:], "0123456789abcdef")) == hashMark
}

// appendEscaped stops before a character that would pass maxBytes. It also stops before a byte that is not UTF-8,
// since DuckDB refuses a whole archive if one folder has such a byte, even escaped.
func (s *Slot) appendEscaped(to, value []byte, maxBytes int) (_ []byte, whole bool) {
	end := len(to) + maxBytes
	escapes := s.beginsBadly(value)
	for len(value) > 0 {
		char, size := rune(value[0]), 1
		if char < utf8.RuneSelf {
			escapes = escapes || hiveEscapes[char]
		} else {
			char, size = utf8.DecodeRune(value)
			if size == 1 {
				return to, false
			}
		}
		before := len(to)
		// XML, in which S3 lists keys, cannot hold these two.
		escapes = escapes || char == 0xfffe || char == 0xffff
		for _, c := range value[:size] {
			if escapes {
				const digits = "0123456789ABCDEF"
				to = append(to, '%', digits[c>>4], digits[c&15])
			} else {
				to = append(to, c)
			}
		}
		if len(to) > end {
			return to[:before], false
		}
		value = value[size:]
		escapes = false
	}
	return to, true
}

// beginsBadly reports whether a value needs its first character escaped, though Hive would leave it.
// Otherwise it would pass for no value, as null does in DuckDB, or make a folder that readers skip, or one named "." or "..".
func (s *Slot) beginsBadly(value []byte) bool {
	return string(value) == DefaultPartition || bytes.EqualFold(value, []byte("null")) || s.opensName && (value[0] == '.' || value[0] == '_')
}
