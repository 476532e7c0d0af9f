package typed

import (
	"bytes"
	"encoding/hex"
	"iter"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// This file cuts up JSON text without copying it. Any bytes are safe, but only valid JSON gives meaningful parts.

func isSpace(c byte) bool { return c == ' ' || c == '\t' || c == '\n' || c == '\r' }

// opening is the byte that tells a value's JSON type.
func opening(value []byte) byte {
	if len(value) == 0 {
		return 0
	}
	return value[0]
}

func isNull(value []byte) bool { return opening(value) == 'n' }

func isNumber(value []byte) bool { return opening(value) == '-' || isDigit(opening(value)) }

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// members yields an object's names, still quoted, and values. It yields nothing for other values.
func members(object []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(name, value []byte) bool) {
		if opening(object) != '{' {
			return
		}
		for rest := object[1:]; ; {
			var name, value []byte
			name, rest = cutValue(rest)
			if value, rest = cutValue(rest); len(value) == 0 || !yield(name, value) {
				return
			}
		}
	}
}

// elements yields an array's. It yields nothing for other values.
func elements(array []byte) iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		if opening(array) != '[' {
			return
		}
		for i, rest := 0, array[1:]; ; i++ {
			var value []byte
			if value, rest = cutValue(rest); len(value) == 0 || !yield(i, value) {
				return
			}
		}
	}
}

// cutValue returns the next value, which is empty at a closing bracket.
func cutValue(text []byte) (value, rest []byte) {
	start := 0
	for start < len(text) && (text[start] == ',' || text[start] == ':' || isSpace(text[start])) {
		start++
	}
	text = text[start:]
	end := 0
	switch opening(text) {
	case '"':
		end = stringLength(text)
	case '{', '[':
		end, _ = measure(text)
	default:
		for end < len(text) && text[end] != ',' && text[end] != '}' && text[end] != ']' && !isSpace(text[end]) {
			end++
		}
	}
	return text[:end], text[end:]
}

// measure gives the length and nesting of the object or array that text starts with.
func measure(text []byte) (length, deepest int) {
	for i, depth := 0, 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			i += stringLength(text[i:]) - 1
		case '{', '[':
			depth++
			deepest = max(deepest, depth)
		case '}', ']':
			if depth--; depth == 0 {
				return i + 1, deepest
			}
		}
	}
	return len(text), deepest
}

// stringLength measures the string that text starts with, quotes included.
func stringLength(text []byte) int {
	for i := 1; i < len(text); i++ {
		switch text[i] {
		case '"':
			return i + 1
		case '\\':
			i++
		}
	}
	return len(text)
}

// appendCompact leaves out the space between tokens.
func appendCompact(to, value []byte) []byte {
	start := 0
	for i := 0; i < len(value); i++ {
		if value[i] == '"' {
			i += stringLength(value[i:]) - 1
		} else if isSpace(value[i]) {
			to, start = append(to, value[start:i]...), i+1
		}
	}
	return append(to, value[start:]...)
}

// unquoter decodes JSON strings, in room that it reuses.
type unquoter struct{ room []byte }

// unquote's text is valid until the next call. It is not exact if half a surrogate pair became U+FFFD.
func (u *unquoter) unquote(quoted []byte) (text []byte, exact bool) {
	if len(quoted) < 2 || quoted[0] != '"' {
		return nil, false
	}
	rest := quoted[1 : len(quoted)-1]
	if bytes.IndexByte(rest, '\\') < 0 {
		return rest, true
	}
	u.room, exact = u.room[:0], true
	for {
		at := bytes.IndexByte(rest, '\\')
		if at < 0 || at+1 == len(rest) {
			u.room = append(u.room, rest...)
			return u.room, exact
		}
		u.room, rest = append(u.room, rest[:at]...), rest[at:]
		r, isCode := codeUnit(rest)
		if !isCode {
			c := rest[1]
			if i := strings.IndexByte("bfnrt", c); i >= 0 {
				c = "\b\f\n\r\t"[i]
			}
			u.room, rest = append(u.room, c), rest[2:]
			continue
		}
		if rest = rest[codeUnitLength:]; utf16.IsSurrogate(r) {
			low, _ := codeUnit(rest)
			if r = utf16.DecodeRune(r, low); r == utf8.RuneError {
				exact = false
			} else {
				rest = rest[codeUnitLength:]
			}
		}
		u.room = utf8.AppendRune(u.room, r)
	}
}

const codeUnitLength = len(`\u0000`)

func codeUnit(text []byte) (rune, bool) {
	if len(text) < codeUnitLength || text[0] != '\\' || text[1] != 'u' {
		return 0, false
	}
	var unit [2]byte
	_, err := hex.Decode(unit[:], text[2:codeUnitLength])
	return rune(unit[0])<<8 | rune(unit[1]), err == nil
}

// textOf gives "" for anything but a JSON string.
func textOf(quoted []byte) string {
	text, _ := new(unquoter).unquote(quoted)
	return string(text)
}

// An object is built from members that each start with a comma, and then closed.

func appendName(object, quoted []byte) []byte {
	return append(append(append(object, ','), quoted...), ':')
}

func appendMember(object, quoted, value []byte) []byte {
	return appendCompact(appendName(object, quoted), value)
}

// closeObject makes an object of the members from start on. With none, it adds nothing.
func closeObject(text []byte, start int) []byte {
	if len(text) == start {
		return text
	}
	text[start] = '{'
	return append(text, '}')
}
