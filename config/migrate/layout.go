package migrate

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"s3-loader/config"
)

var (
	braces = regexp.MustCompile(`\{[^{}]*\}`)
	// A key was plain text in 2.x, and is now read as a URI.
	uriEscapes = strings.NewReplacer("%", "%25", "?", "%3F", "#", "%23")

	// timeTokens are those of a 2.x partitionFormat, in lower case. There {mm} was the month.
	timeTokens = map[string]string{
		"yy": "{yyyy}", "yyy": "{yyyy}", "yyyy": "{yyyy}", "mm": "{MM}", "dd": "{dd}", "hh": "{HH}",
	}
	// withoutSchema is what 2.x wrote for each schema token when the records had no schema.
	withoutSchema = map[string]string{"vendor": "unknown", "name": "unknown", "schema": "unknown", "format": "unknown", "model": "-1"}
	// dateFields are the parts of a Java date pattern that a token can stand for. Here mm is the minute.
	dateFields = map[string]string{
		"y": "{yyyy}", "yyy": "{yyyy}", "yyyy": "{yyyy}", "uuuu": "{yyyy}", "YYYY": "{yyyy}",
		"MM": "{MM}", "dd": "{dd}", "HH": "{HH}", "mm": "{mm}", "ss": "{ss}",
	}
)

// patternLetters have a meaning in a Java date pattern. Any other letter makes it invalid.
const patternLetters = "GuyDMLdgQqYwWEecFaBhKkHmsSAnNVvzOXxZp"

// convertLayout keeps objects in the folders where 2.x put them.
func (m *migration) convertLayout(purpose text) error {
	keys := &keyConverter{
		schemaless: purpose != "" && !purpose.is(string(config.SelfDescribing)),
		notes:      map[string]bool{},
	}
	path, dated, err := m.splitPath(m.take("output.s3.path"))
	if err != nil {
		return err
	}
	m.set("output.good.path", m.rewrite(path, "it must start with s3:// and hold no {date pattern}", withS3Scheme)...)

	format := m.take("output.s3.partitionFormat")
	formats := m.rewrite(format, "{yy} must become {yyyy}, {mm} {MM} and {hh} {HH}", keys.partitionFormat)
	if dated != "" {
		if formats, err = belowDatedPath(replaceBraces(dated, keys.datePattern), formats, purpose); err != nil {
			return err
		}
		m.note("the folders of output.s3.path from its first date pattern on move to output.good.partitionFormat")
	}
	m.set("output.good.partitionFormat", formats...)

	prefix := m.take("output.s3.filenamePrefix")
	m.set("output.good.filenamePrefix", m.rewrite(prefix, "a variable that is optional must now end in the hyphen that 2.x added", keys.filenamePrefix)...)

	for _, note := range keyNotes {
		if keys.notes[note] {
			m.note("%s", note)
		}
	}
	if path.isSet() {
		m.note("file names end in a UUID, where 2.x put sequence numbers, and times in keys are UTC, where 2.x used the process's time zone")
	}
	return keys.err
}

// splitPath splits a path before its first folder with a date pattern.
func (m *migration) splitPath(path setting) (head setting, dated text, err error) {
	isDated := func(value text) bool { return strings.Contains(string(value), "{") }
	value, known := path.valueWith(m.variables)
	switch inFile := slices.ContainsFunc(path.values, isDated); {
	case !inFile && !isDated(value):
		return path, "", nil
	case inFile && len(path.values) == 1 && strings.Count(string(value), "{") <= strings.Count(string(path.values[0]), "{"):
		value = path.values[0]
	case known:
		m.notePinned(path)
	default:
		return path, "", fmt.Errorf("output.s3.path has date patterns and depends on %s; set that as the deployment does", strings.Join(path.variables(), " and "))
	}
	path.values = []text{value}
	before, _, found := strings.Cut(string(value), "{")
	if !found {
		return path, "", nil
	}
	slash := strings.LastIndexByte(before, '/')
	if slash < 0 || strings.HasSuffix(before[:slash], ":/") {
		return path, "", errors.New("output.s3.path has a date pattern in its bucket's name, or right after a variable; put a slash before the dated folder")
	}
	path.values = []text{value[:slash]}
	return path, text(strings.TrimRight(string(value[slash+1:]), "/")), nil
}

// belowDatedPath puts the path's dated folders before each partition format, the implied one included.
func belowDatedPath(dated text, formats []text, purpose text) ([]text, error) {
	if slices.ContainsFunc(formats, text.isOptional) {
		return nil, errors.New("output.s3.path has date patterns, which cannot be joined to an optional output.s3.partitionFormat; give that a fixed value")
	}
	if len(formats) == 0 {
		switch {
		case purpose == "":
			return nil, errors.New("the folders below a dated output.s3.path depend on purpose; set it, or the variable that it reads")
		case purpose.is(string(config.SelfDescribing)):
			formats = []text{"{vendor}.{schema}"}
		default:
			formats = []text{""}
		}
	}
	for i, format := range formats {
		formats[i] = text(strings.TrimSuffix(string(dated+"/"+format), "/"))
	}
	return formats, nil
}

func withS3Scheme(path text) text {
	path = text(uriEscapes.Replace(string(path)))
	if path.startsWithVariable() || strings.Contains(string(path), "://") {
		return path
	}
	return "s3://" + path
}

const (
	noteTokens     = "tokens are respelt to keep their meaning: the year is now {yyyy}, the month {MM} and the hour {HH}"
	notePatterns   = "date patterns are written as one token for each field"
	noteWeekYear   = "YYYY in a date pattern was the week's year, and is now the calendar year; the two differ around New Year"
	noteSchemaless = "schema tokens become the fixed text that 2.x wrote for records without a schema"
	noteHyphen     = "output.good.filenamePrefix gains the hyphen that 2.x put after it"
	notePrefixDate = "date patterns are removed from the filenamePrefix, which takes none; every file name still holds its date and time"
)

var keyNotes = []string{noteTokens, notePatterns, noteWeekYear, noteSchemaless, noteHyphen, notePrefixDate}

// keyConverter rewrites the parts of an object's key, and gathers its notes and its first error.
type keyConverter struct {
	schemaless bool
	notes      map[string]bool
	err        error
}

func (k *keyConverter) partitionFormat(format text) text {
	return replaceBraces(format, func(word string) string {
		lower := strings.ToLower(word)
		token, isTime := timeTokens[lower]
		fixed, isSchema := withoutSchema[lower]
		switch {
		case isSchema && k.schemaless:
			k.notes[noteSchemaless] = true
			return fixed
		case isSchema:
			return "{" + lower + "}"
		case !isTime:
			return k.datePattern(word)
		}
		k.notes[noteTokens] = k.notes[noteTokens] || token != "{"+word+"}"
		return token
	})
}

func (k *keyConverter) filenamePrefix(prefix text) text {
	if prefix.isOptional() {
		return prefix // a hyphen beside it would make an unset variable count as set
	}
	prefix = replaceBraces(prefix, func(word string) string {
		if !isDatePattern(word) {
			return word
		}
		k.notes[notePrefixDate] = true
		return ""
	})
	if prefix == "" {
		return ""
	}
	k.notes[noteHyphen] = true
	return prefix + "-"
}

func replaceBraces(value text, replace func(word string) string) text {
	return text(braces.ReplaceAllStringFunc(uriEscapes.Replace(string(value)), func(match string) string {
		return replace(match[1 : len(match)-1])
	}))
}

var quotedInPattern = regexp.MustCompile(`'[^']*'`)

func isLetter(r rune) bool { return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' }

func isDatePattern(word string) bool {
	return !strings.ContainsFunc(quotedInPattern.ReplaceAllString(word, ""), func(r rune) bool {
		return r == '\'' || isLetter(r) && !strings.ContainsRune(patternLetters, r)
	})
}

// datePattern converts what stood between braces. 2.x kept an invalid pattern as text.
func (k *keyConverter) datePattern(pattern string) string {
	if strings.Contains(pattern, mark) {
		k.err = errors.New("a variable stands inside {braces} in the path or partitionFormat; write its value there")
	}
	if k.err != nil || !isDatePattern(pattern) {
		return pattern
	}
	var converted strings.Builder
	for rest, quoted := pattern, false; rest != ""; {
		n := 1
		switch {
		case strings.HasPrefix(rest, "''"):
			converted.WriteByte('\'')
			n = 2
		case rest[0] == '\'':
			quoted = !quoted
		case quoted || !isLetter(rune(rest[0])):
			converted.WriteByte(rest[0])
		default:
			n = len(rest) - len(strings.TrimLeft(rest, rest[:1]))
			token, known := dateFields[rest[:n]]
			if !known {
				k.err = fmt.Errorf("no token gives %q of the date pattern %q; rewrite it with yyyy, MM, dd, HH, mm and ss", rest[:n], "{"+pattern+"}")
				return pattern
			}
			k.notes[noteWeekYear] = k.notes[noteWeekYear] || rest[0] == 'Y'
			converted.WriteString(token)
		}
		rest = rest[n:]
	}
	k.notes[notePatterns] = k.notes[notePatterns] || converted.String() != "{"+pattern+"}"
	return converted.String()
}
