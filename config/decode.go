package config

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"s3-loader/internal/layout"
	"s3-loader/internal/route"

	"s3-loader/internal/columns"
)

// mayBeEmpty are the settings for which an empty string is a choice, and not the lack of one.
var mayBeEmpty = map[string]bool{
	"output.good.partitionFormat":      true,
	"output.good.filenamePrefix":       true,
	"monitoring.metrics.statsd.prefix": true,
}

// The values that only Snowplow's 2.x took.
var (
	errRaw = errors.New("ended with Snowplow's 2.x; write TEXT, which stores lines of text as RAW did. " +
		"It would cut a binary (Thrift) record at each byte that is a line break, so keep 2.x for a stream of those")
	errLZO = errors.New("ended with Snowplow's 2.x; write gzip, and have readers take .gz files of lines in place of .lzo blocks")
)

const takesOneValue = "takes one value, not an object or a list; put text that starts with { or [ in double quotes"

// decode fills each of target's settings that has a value in the config.
func (l *loader) decode(target any) {
	for _, s := range settingsOf(target) {
		l.decodeValue(s, l.values.Get(s.key))
	}
}

func (l *loader) decodeValue(s setting, value any) {
	tags, isObject := value.(map[string]any)
	switch {
	case value == nil:
	case s.field.Kind() == reflect.Slice:
		l.decodeList(s, value)
	case s.field.Kind() == reflect.Map && isObject:
		s.field.Set(reflect.ValueOf(l.decodeTags(s.key, tags)))
	case !isScalar(value):
		l.refuse(s.key, takesOneValue)
	default:
		l.decodeText(s, fmt.Sprint(value))
	}
}

func (l *loader) decodeText(s setting, written string) {
	// Secrets and variables often end in a line break.
	text := strings.TrimSpace(written)
	if s.key == "output.good.filenamePrefix" || s.key == "output.good.partitionFormat" {
		text = strings.TrimRight(written, "\r\n") // spaces are part of an object's key
	}
	switch {
	case s.tag.Get("as") == "verbatim":
		s.field.SetString(written)
	case s.tag.Get("as") == "secret":
		s.field.SetString(text) // it may span lines, and no message may quote it
	case text == "" && (s.field.IsZero() || mayBeEmpty[s.key]):
		s.field.SetZero()
	default:
		l.warnOfBareDuration(s, text)
		l.convert(s, text)
	}
}

// warnOfBareDuration warns of a duration that seems to lack its unit. Call it while the field still holds its default.
func (l *loader) warnOfBareDuration(s setting, text string) {
	usual, _ := s.field.Interface().(time.Duration)
	if usual < 10*time.Second || !isBare(text) {
		return
	}
	if d, err := parseDuration(text); err == nil && d > 0 && d < int64(time.Second) {
		l.warnAbout(s.key, "%s has no unit, so it counts milliseconds; write \"%s seconds\" if you mean those", quote(text), text)
	}
}

// convert sets the field from text, or reports why it cannot.
func (l *loader) convert(s setting, text string) {
	err := checkPlain(text)
	if err == nil {
		err = s.set(text)
	}
	switch {
	case err != nil && s.tag.Get("as") == "dsn":
		l.refuse(s.key, "the value %v", err)
	case err != nil:
		l.refuse(s.key, "%s %v", quote(text), err)
	case strings.Contains(text, "${"):
		l.warnAbout(s.key, `${...} in quotes is plain text; in HOCON, write "before"${NAME}"after" to substitute it`)
	}
}

var foreignQuotes = regexp.MustCompile(`^['‘“„].*['’”“]$`)

func checkPlain(text string) error {
	switch {
	case !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl):
		return errors.New("holds a control character or is not UTF-8; type it again")
	case foreignQuotes.MatchString(text):
		return errors.New(`has quotation marks that became part of it; use straight double quotes (")`)
	}
	return nil
}

// set converts text to the field's type. Its error is worded to follow the quoted value.
func (s setting) set(text string) error {
	var value any
	var err error
	switch s.field.Interface().(type) {
	case time.Time:
		value, err = parseTime(text)
	case time.Duration:
		value, err = s.parseInRange(text, parseDuration)
	case int, int64:
		parse := parseCount
		if s.tag.Get("as") == "size" {
			parse = parseSize
		}
		value, err = s.parseInRange(text, parse)
	case float64:
		value, err = parseFactor(text)
	case bool:
		value, err = parseBool(text)
	case columns.Partition:
		value, err = parsePartitionField(text)
	default:
		value, err = s.parseString(text)
	}
	if err == nil {
		s.field.Set(reflect.ValueOf(value).Convert(s.field.Type()))
	}
	return err
}

// parseInRange parses text, and checks it against the min and max tags, which it parses in the same way.
func (s setting) parseInRange(text string, parse func(string) (int64, error)) (int64, error) {
	n, err := parse(text)
	if err != nil {
		return 0, err
	}
	if least, err := parse(s.tag.Get("min")); err == nil && n < least {
		return 0, fmt.Errorf("is too small; write %s or more", s.tag.Get("min"))
	}
	if most, err := parse(s.tag.Get("max")); err == nil && n > most {
		return 0, fmt.Errorf("is too large; write %s or less", s.tag.Get("max"))
	}
	return n, nil
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, errors.New("is neither true nor false; write one of them")
}

var timeSpellings = strings.NewReplacer(" UTC", "Z", " Z", "Z", " +", "+", " -", "-", " ", "T")

// parseTime needs a zone, since a guess could skip hours of the stream.
func parseTime(text string) (time.Time, error) {
	text = timeSpellings.Replace(strings.ToUpper(text))
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04Z07:00"} {
		if t, err := time.Parse(layout, text); err == nil && t.Unix() >= 0 && t.UTC().Year() <= 9999 {
			return t.UTC(), nil
		}
	}
	return time.Time{}, errors.New(`is not a date and time with a zone, from 1970 on; write it like "2024-01-31T00:00:00Z"`)
}

var (
	streamName = regexp.MustCompile(`^[\w.-]{1,128}$`)
	// streamARN captures the region and the stream's name.
	streamARN   = regexp.MustCompile(`^arn:aws[a-z-]*:kinesis:([a-z0-9-]+):\d{12}:stream/([\w.-]{1,128})$`)
	consumerARN = regexp.MustCompile(`^arn:aws[a-z-]*:kinesis:[a-z0-9-]+:\d{12}:stream/[\w.-]{1,128}/consumer/[\w.-]{1,128}:\d+$`)
	roleARN     = regexp.MustCompile(`^arn:aws[a-z-]*:iam::\d{12}:role/([!-~]{1,510}/)?[\w+=,.@-]{1,64}$`)
	tableName   = regexp.MustCompile(`^[\w.-]{3,255}$`)
	hostName    = regexp.MustCompile(`^[\w.-]{1,253}$`)
	oneWord     = regexp.MustCompile(`^[!-~]+$`)
)

func (s setting) parseString(text string) (string, error) {
	if choices := strings.Fields(s.tag.Get("oneof")); len(choices) > 0 {
		return parseChoice(text, choices)
	}
	valid := text != ""
	problem := "is empty; give it a value, or remove the key"
	switch s.tag.Get("as") {
	case "stream":
		valid = streamName.MatchString(text)
		problem = "is not a stream's name; write the name, not the ARN: up to 128 letters, digits, _ . or -"
	case "streamOrARN":
		valid = streamName.MatchString(text) || streamARN.MatchString(text)
		problem = `is neither a stream's name nor its ARN; write up to 128 letters, digits, _ . or -, ` +
			`or "arn:aws:kinesis:REGION:ACCOUNT:stream/NAME"`
	case "consumer":
		valid = consumerARN.MatchString(text)
		problem = `is not a fan-out consumer's ARN; write "arn:aws:kinesis:REGION:ACCOUNT:stream/NAME/consumer/NAME:TIMESTAMP"`
	case "role":
		valid = roleARN.MatchString(text)
		problem = `is not an IAM role's ARN; write "arn:aws:iam::ACCOUNT:role/NAME"`
	case "table":
		valid = tableName.MatchString(text)
		problem = "cannot name a DynamoDB table; use 3 to 255 letters, digits, _ . or -"
	case "iceberg":
		valid = icebergName.MatchString(text)
		problem = notATableName
	case "icebergOrRule":
		valid = icebergName.MatchString(text) || route.IsRule(text)
		problem = notATableName
	case "schema":
		text = spellSchema(text)
	case "criterion":
		valid = isCriterion(text)
		problem = `is not a schema; write it like "iglu:com.acme/click/jsonschema/1-*-*"`
	case "destination":
		return parseDestination(text)
	case "zone":
		return parseZoneName(text)
	case "kms":
		valid = oneWord.MatchString(text)
		problem = "is not a KMS key; write its id, its ARN or alias/name"
	case "host":
		text = strings.TrimSuffix(strings.TrimPrefix(text, "["), "]")
		_, err := netip.ParseAddr(text)
		valid = err == nil || hostName.MatchString(text)
		problem = "is not a host; write a name or an IP address, without a scheme or a port"
	case "url":
		u, ok := parseWebURL(text)
		valid = ok && u.RawQuery == "" && u.Fragment == ""
		problem = `is not an endpoint; write it like "https://example.com:4566"`
	case "dsn":
		u, ok := parseWebURL(text)
		valid = ok && u.User.Username() != "" && u.Path != "" && !strings.HasSuffix(u.Path, "/")
		problem = `is not a Sentry DSN; write it like "https://key@sentry.example.com/1"`
	}
	if !valid {
		return "", errors.New(problem)
	}
	return text, nil
}

func parseWebURL(text string) (u *url.URL, ok bool) {
	u, err := url.Parse(text)
	return u, err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Hostname() != ""
}

// otherSpellings are other names that people use for some choices, in the form that fold gives.
var otherSpellings = map[string][]string{
	"seconds":      {"s", "sec", "secs", "second", "epochseconds", "epochsecond"},
	"milliseconds": {"ms", "msec", "msecs", "milli", "millis", "millisecond", "epochmillis", "epochmilli"},
	"microseconds": {"us", "µs", "μs", "usec", "usecs", "micro", "micros", "microsecond", "epochmicros"},
	"nanoseconds":  {"ns", "nsec", "nsecs", "nano", "nanos", "nanosecond", "epochnanos"},
	"zstd":         {"zst", "zstandard"},
	"gzip":         {"gz"},
}

func parseChoice(text string, choices []string) (string, error) {
	folded := fold(strings.ReplaceAll(text, " ", ""))
	if folded == "warning" {
		folded = "warn"
	}
	if truth, err := parseBool(text); err == nil {
		folded = strconv.FormatBool(truth)
	}
	for _, choice := range choices {
		if fold(choice) == folded || slices.Contains(otherSpellings[choice], folded) {
			return choice, nil
		}
	}
	switch {
	case folded == "raw" && slices.Contains(choices, string(EnrichedEvents)):
		return "", errRaw
	case folded == "lzo" && slices.Contains(choices, "gzip"):
		return "", errLZO
	}
	return "", fmt.Errorf("is not a choice; write %s", strings.Join(choices, " or "))
}

// parseDestination gives a path in its canonical form.
func parseDestination(entry string) (string, error) {
	if icebergName.MatchString(entry) || route.IsRule(entry) && !strings.Contains(entry, "://") {
		return entry, nil
	}
	if !strings.Contains(entry, "://") {
		return "", errors.New("is neither a path nor a table; write s3://bucket/prefix or namespace.name")
	}
	location, err := layout.ParseLocation(entry)
	if err != nil {
		return "", fmt.Errorf("is a wrong path: %w", err)
	}
	return location.String(), nil
}
