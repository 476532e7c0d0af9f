package producer_test

import (
	"errors"
	"strings"
	"testing"

	"s3-loader/internal/change"
	"s3-loader/internal/change/producer"
	"s3-loader/internal/jsonscan"
)

func try(translator producer.Translator, record, partitionKey string) (change.Change, error) {
	root, err := new(jsonscan.Tree).Parse([]byte(record), jsonscan.StandardDepth)
	if err != nil {
		panic("the fixture is not JSON: " + record)
	}
	c, err := translator.Translate(producer.Record{Root: root, PartitionKey: []byte(partitionKey), IsFirst: true})
	if err != nil {
		return change.Change{}, err
	}
	// Going through its line checks the change, and copies it.
	parsed, err := change.ParseLine(c.AppendLine(nil))
	if err != nil {
		panic("the line cannot be read back: " + err.Error() + ": " + string(c.AppendLine(nil)))
	}
	return parsed, nil
}

func translate(t *testing.T, translator producer.Translator, record, partitionKey string) change.Change {
	t.Helper()
	c, err := try(translator, record, partitionKey)
	if err != nil {
		t.Fatalf("%v: %s", err, record)
	}
	return c
}

func want[T string | []byte | change.Op](t *testing.T, got T, wanted string) {
	t.Helper()
	if string(got) != wanted {
		t.Errorf("got  %s\nwant %s", got, wanted)
	}
}

func wantSkipped(t *testing.T, translator producer.Translator, records ...string) {
	t.Helper()
	for _, record := range records {
		if _, err := try(translator, record, ""); !errors.Is(err, producer.ErrSkipped) {
			t.Errorf("got %v, want a skip: %s", err, record)
		}
	}
}

// wantRefused takes each record with a part of its error.
func wantRefused(t *testing.T, translator producer.Translator, records map[string]string) {
	t.Helper()
	for record, part := range records {
		if _, err := try(translator, record, ""); err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got %v, want an error with %q: %s", err, part, record)
		}
	}
}

func wantRising(t *testing.T, translator producer.Translator, records ...string) {
	t.Helper()
	var last string
	for _, record := range records {
		version := translate(t, translator, record, "").Version
		if version <= last {
			t.Errorf("version %s is not above %s: %s", version, last, record)
		}
		last = version
	}
}

// with replaces pairs of texts, each of which must be in the record.
func with(record string, pairs ...string) string {
	for i := 0; i < len(pairs); i += 2 {
		if !strings.Contains(record, pairs[i]) {
			panic("the fixture lacks " + pairs[i])
		}
		record = strings.Replace(record, pairs[i], pairs[i+1], 1)
	}
	return record
}
