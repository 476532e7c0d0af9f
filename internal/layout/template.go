package layout

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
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
	// firstField is a format's first {.field}. Each further one has the next token.
	firstField
)

// maxFields keeps the fields' tokens among the control characters.
const maxFields = 16

func isField(c byte) bool { return token(c) >= firstField && token(c) < firstField+maxFields }

var anyToken = regexp.MustCompile(`[\x01-\x1f]`)

var tokens = map[string]token{
	"yyyy": year, "MM": month, "dd": day, "HH": hour, "mm": minute, "ss": second,
	"vendor": vendor, "schema": name, "name": name, "format": format, "model": model,
}

// compile turns a partitionFormat into a template, and the paths of its fields.
func compile(partitionFormat string) (_ string, fields []string, _ error) {
	var template strings.Builder
	for rest := partitionFormat; rest != ""; {
		text, afterBrace, opened := strings.Cut(rest, "{")
		word, afterToken, closed := strings.Cut(afterBrace, "}")
		if opened != closed || strings.Contains(text, "}") {
			return "", nil, errors.New("a brace has no partner; write each token like {yyyy}")
		}
		text, err := unescape(text)
		if err != nil {
			return "", nil, err
		}
		template.WriteString(text)
		path := strings.TrimSpace(word)
		switch {
		case !opened:
		case tokens[word] != 0:
			template.WriteByte(byte(tokens[word]))
		case !strings.HasPrefix(path, "."):
			return "", nil, errUnknownToken(word)
		case len(fields) == maxFields:
			return "", nil, fmt.Errorf("it names more than %d fields; use fewer", maxFields)
		default:
			template.WriteByte(byte(firstField) + byte(len(fields)))
			fields = append(fields, path)
		}
		rest = afterToken
	}
	return template.String(), fields, nil
}

// likeField is a field's path that lacks its dot, or starts as JSONPath does.
var likeField = regexp.MustCompile(`^(?:\$\.)?([\pL_@][\pL\pN_.\[\]-]*)$`)

func errUnknownToken(word string) error {
	remedy := "use {yyyy} {MM} {dd} {HH} {mm} {ss} {vendor} {schema} {name} {format} or {model}, one to a pair of braces"
	lower := strings.ToLower(word)
	switch {
	case lower == "yy" || lower == "yyy":
		remedy = "write {yyyy}, the four-digit year that it meant in Snowplow's 2.x"
	case lower == "hh":
		remedy = "write {HH} for the hour"
	case lower == "mm":
		remedy = "write {MM} for the month or {mm} for the minute"
	case tokens[lower] != 0:
		remedy = "write {" + lower + "}"
	case likeField.MatchString(word):
		remedy = likeField.ReplaceAllString(word, "write {.$1} for a record's field, or ") + remedy
	}
	return fmt.Errorf("%q is not a token; %s", "{"+word+"}", remedy)
}

// dateInTemplate is a run of time tokens in one folder's name, with the text between them and any that ends the name.
var dateInTemplate = regexp.MustCompile(`[\x01-\x06](?:[^\x07-\x1f/]*(/)|(?:[^\x07-\x1f/]*[\x01-\x06])?)`)

// withoutTime puts one DefaultPartition in the place of each date, so that dt={yyyy}-{MM}-{dd} reads as null.
func withoutTime(template string) string {
	return dateInTemplate.ReplaceAllString(template, DefaultPartition+"$1")
}

var timeFormats = [...]string{year: "2006", month: "01", day: "02", hour: "15", minute: "04", second: "05"}

// fill replaces a template's tokens.
func fill(template string, folder Folder, t time.Time) string {
	t = t.UTC()
	var filled []byte
	for _, c := range []byte(template) {
		switch token(c) {
		case year, month, day, hour, minute, second:
			filled = t.AppendFormat(filled, timeFormats[c])
		case vendor:
			filled = append(filled, folder.Schema.Vendor...)
		case name:
			filled = append(filled, folder.Schema.Name...)
		case format:
			filled = append(filled, folder.Schema.Format...)
		case model:
			filled = strconv.AppendInt(filled, int64(folder.Schema.Model), 10)
		default:
			if !isField(c) {
				filled = append(filled, c)
				continue
			}
			var value string
			value, folder.Values, _ = strings.Cut(folder.Values, "/")
			filled = append(filled, value...)
		}
	}
	return string(filled)
}
