package layout

import (
	"errors"
	"fmt"
	"strings"
)

// token is a placeholder of partitionFormat. Each is a control character, which users' text cannot hold,
// so a template is a plain string. The time tokens run from coarse to fine.
type token byte

const (
	year token = iota + 1
	month
	day
	hour
	minute
	second
	vendor
	name
	format
	model
)

var tokens = map[string]token{
	"yyyy": year, "MM": month, "dd": day, "HH": hour, "mm": minute, "ss": second,
	"vendor": vendor, "schema": name, "name": name, "format": format, "model": model,
}

// compile turns a partitionFormat into a template.
func compile(partitionFormat string) (string, error) {
	var template strings.Builder
	for rest := partitionFormat; rest != ""; {
		text, afterBrace, opened := strings.Cut(rest, "{")
		word, afterToken, closed := strings.Cut(afterBrace, "}")
		if opened != closed || strings.Contains(text, "}") {
			return "", errors.New("a brace has no partner; write each token like {yyyy}")
		}
		text, err := unescape(text)
		if err != nil {
			return "", err
		}
		template.WriteString(text)
		if opened {
			t, known := tokens[word]
			if !known {
				return "", errUnknownToken(word)
			}
			template.WriteByte(byte(t))
		}
		rest = afterToken
	}
	return template.String(), nil
}

func errUnknownToken(word string) error {
	remedy := "use {yyyy} {MM} {dd} {HH} {mm} {ss} {vendor} {schema} {name} {format} or {model}, one to a pair of braces"
	switch lower := strings.ToLower(word); {
	case lower == "yy" || lower == "yyy":
		remedy = "write {yyyy}, the four-digit year that it meant in Snowplow's 2.x"
	case lower == "hh":
		remedy = "write {HH} for the hour"
	case lower == "mm":
		remedy = "write {MM} for the month or {mm} for the minute"
	case tokens[lower] != 0:
		remedy = "write {" + lower + "}"
	}
	return fmt.Errorf("%q is not a token; %s", "{"+word+"}", remedy)
}
