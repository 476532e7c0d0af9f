package layout

import (
	"regexp"
	"strings"
)

// Other programs write dates in a path with no braces, or with other ones. This file turns those patterns into tokens,
// for messages alone: a key never depends on it.

var (
	// wrappedPattern is Firehose's !{timestamp:yyyy}, Logstash's %{+YYYY}, or several fields in one pair of braces.
	wrappedPattern = regexp.MustCompile(`(?:!\{timestamp:|%\{\+)([^{}]*)\}|\{([yYMdH][^{}]{4,})\}`)
	goLayout       = regexp.MustCompile(`\b2006([-/.]?)01([-/.]?)02\b`)
	// patternPiece is a token, quoted text, an escape, a field of strftime, or a word. A word that ends in = is a label.
	patternPiece = regexp.MustCompile(`\{[^{}]*\}|'[^']*'|%[[:xdigit:]]{2}|%-?[a-zA-Z]|[\p{Latin}\pN]+=?`)

	fieldLetters = regexp.MustCompile(`yyyy|YYYY|uuuu|yy|YY|MM|mm|dd|DD|HH|hh|ss|SS|^[MdHh]$`)
	// patternWord matches a word that is made only of date fields: "yyyyMMdd", but not "address".
	patternWord = regexp.MustCompile(`^(?:(?:` + fieldLetters.String() + `)T?)+Z?$`)

	strftimeFields = map[string]string{
		"Y": "{yyyy}", "y": "{yyyy}", "m": "{MM}", "d": "{dd}", "H": "{HH}", "M": "{mm}", "S": "{ss}",
		"F": "{yyyy}-{MM}-{dd}", "T": "{HH}:{mm}:{ss}",
	}
	timeTokens = [...]string{year: "{yyyy}", month: "{MM}", day: "{dd}", hour: "{HH}", minute: "{mm}", second: "{ss}"}
)

// Respell writes the date patterns in a text, and Firehose's partition keys, as tokens.
// It is empty if there are none, or if the result is no format.
func Respell(text string) string {
	if len(text) > maxKeyBytes {
		return ""
	}
	r := respelling{original: text}
	r.found = firehoseField.MatchString(text)
	text = firehoseField.ReplaceAllString(text, "{.$1}")
	text = wrappedPattern.ReplaceAllString(text, "$1$2")
	text = goLayout.ReplaceAllString(text, "yyyy${1}MM${2}dd")
	text = patternPiece.ReplaceAllStringFunc(text, r.piece)
	if _, _, err := compile(text); err != nil || !r.found {
		return ""
	}
	return text
}

// respelling goes through a text from left to right.
type respelling struct {
	original string
	// last is the latest field of a date so far, whether it was a token or not.
	last token
	// found says that some field was not a token.
	found bool
}

func (r *respelling) piece(piece string) string {
	first, rest := piece[0], piece[1:]
	switch {
	case first == '{':
		r.last = tokens[strings.TrimSuffix(rest, "}")]
	case first == '\'':
		return strings.TrimSuffix(rest, "'")
	case first == '%':
		if spelling, known := strftimeFields[strings.TrimPrefix(rest, "-")]; known {
			r.found = true
			return spelling
		}
	case patternWord.MatchString(piece):
		return fieldLetters.ReplaceAllStringFunc(piece, r.field)
	}
	return piece
}

// field leaves the letters as they are if they are more likely a name.
func (r *respelling) field(letters string) string {
	var t token
	switch strings.ToLower(letters)[0] {
	case 'y', 'u':
		t = year
	case 'm':
		t = month
		if r.last == hour {
			t = minute
		}
	case 'd':
		t = day
	case 'h':
		t = hour
	case 's':
		t = second
	}
	// These letters count only straight after the field before them, as ss does after the minute.
	isVague := len(letters) == 1 || t == second || letters == "hh"
	if isVague && r.last != t-1 || strings.Contains(r.original, timeTokens[t]) {
		return letters
	}
	r.last = t
	r.found = true
	return timeTokens[t]
}
