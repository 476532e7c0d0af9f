package config

import (
	"fmt"
	"regexp"

	"s3-loader/internal/enriched"
	"s3-loader/internal/format"
	"s3-loader/internal/route"
	"s3-loader/internal/scrub"
)

const (
	dropKey       = "records.drop"
	hashPathsKey  = "records.hash"
	hashSecretKey = "records.hashKey"

	// maxScrubbedPaths bounds the work for each member of a record.
	maxScrubbedPaths = 256
	// minSafeKeyBytes is the length below which a key may be found by trying, given one value and its hash.
	minSafeKeyBytes = 16
)

var onlySubstitution = regexp.MustCompile(`^\$\{.*\}$`)

// Scrubbing is nil if neither records.drop nor records.hash is set. Each call gives new rules, which have matched nothing yet.
func (c *Config) Scrubbing() *scrub.Rules {
	return c.scrubbing(func(string, error) {}) // Load has refused any mistake
}

func (c *Config) scrubbing(refuse func(key string, err error)) *scrub.Rules {
	var rules []*scrub.Rule
	add := func(key string, action scrub.Action, paths []string) {
		for i, path := range paths[:min(len(paths), maxScrubbedPaths)] {
			if rule, err := scrub.NewRule(c.Format(), action, path); err != nil {
				refuse(fmt.Sprintf("%s[%d]", key, i), err)
			} else {
				rules = append(rules, rule)
			}
		}
	}
	add(dropKey, scrub.Drop, c.Records.Drop)
	add(hashPathsKey, scrub.Hash, c.Records.Hash)
	return scrub.New(c.Format(), rules, c.Records.HashKey)
}

func (l *loader) validateScrubbing(c *Config) {
	l.validateHashKey(c.Records)
	if c.Purpose == "" {
		return
	}
	rules := c.scrubbing(func(key string, err error) { l.refuse(key, "%v", err) })
	longerKey := dropKey
	if len(c.Records.Hash) > len(c.Records.Drop) {
		longerKey = hashPathsKey
	}
	if len(c.Records.Drop)+len(c.Records.Hash) > maxScrubbedPaths || len(rules.MarkText()) > scrub.MaxMarkBytes {
		l.refuse(longerKey, "%s and %s take up to %d paths, of about %d bytes in all; use wildcards, or name what holds the fields",
			dropKey, hashPathsKey, maxScrubbedPaths, scrub.MaxMarkBytes)
	}
	if rules != nil {
		l.refuseUsesOfScrubbedFields(c, rules)
	}
}

// refuseUsesOfScrubbedFields refuses each setting that needs a field which the rules take away.
func (l *loader) refuseUsesOfScrubbedFields(c *Config, rules *scrub.Rules) {
	if field, err := format.NewField(c.Purpose.Format(), c.Records.TimeField); err == nil {
		l.refuseDropped(rules, timeFieldKey, field)
		if rules.Applies(scrub.Hash, field) {
			l.refuse(timeFieldKey, "needs the field %s, which %s makes unreadable; use another field, or do not hash this one", field, hashPathsKey)
		}
	}
	if _, fields, err := c.Output.Good.Layout(c.Purpose); err == nil {
		l.refuseDropped(rules, formatKey, fields...)
	}
	if rule, err := route.Parse(c.Purpose.Format(), c.Output.Good.Table); err == nil {
		l.refuseDropped(rules, goodTableKey, rule.Fields()...)
	}
	if c.Purpose == EnrichedEvents && c.Output.Good.PartitionTime == CollectorTime {
		collected, _ := format.NewField(format.Enriched, "collector_tstamp") // it is a column's name
		l.refuseDropped(rules, partitionTimeKey, collected)
	}
	if c.Purpose == EnrichedEvents && c.Output.Good.Table != "" {
		l.refuseDroppedRequiredColumns(rules)
	}
}

// refuseDropped refuses a setting that needs a field which records.drop removes. A hashed field still has a value.
func (l *loader) refuseDropped(rules *scrub.Rules, key string, fields ...format.Field) {
	for _, field := range fields {
		if rules.Applies(scrub.Drop, field) {
			l.refuse(key, "needs the field %s, which %s removes first; use another field, or keep this one", field, dropKey)
		}
	}
}

func (l *loader) refuseDroppedRequiredColumns(rules *scrub.Rules) {
	for _, column := range &enriched.Columns {
		field, _ := format.NewField(format.Enriched, column.Name) // it is a column's name
		if column.Required && rules.Applies(scrub.Drop, field) {
			l.refuse(dropKey, "drops %s, without which the table rejects every event; keep that column", column.Name)
		}
	}
}

// validateHashKey never quotes the key.
func (l *loader) validateHashKey(records Records) {
	const remedy = "set it to a secret, such as the output of openssl rand -hex 32"
	switch key := records.HashKey; {
	case len(records.Hash) == 0:
		if key != "" {
			l.warnAbout(hashSecretKey, "has no effect without %s", hashPathsKey)
		}
	case key == "":
		l.refuse(hashSecretKey, "missing, and %s needs it; %s", hashPathsKey, remedy)
	case key == mask:
		l.refuse(hashSecretKey, "is the mask that print-config shows in its place; set the key itself")
	case onlySubstitution.MatchString(key):
		l.refuse(hashSecretKey, "is a substitution in quotes, which is plain text; remove the quotes")
	case len(key) < minSafeKeyBytes:
		l.warnAbout(hashSecretKey, "is short enough to guess, and the key gives away the hashed values; %s", remedy)
	}
}
