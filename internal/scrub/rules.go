// Package scrub drops and hashes the fields that records.drop and records.hash name, and marks what has been done.
package scrub

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"s3-loader/internal/format"
)

// Action is what is done to a field. It is spelt as its setting is.
type Action string

// The actions. Where both name a value, it is dropped.
const (
	Drop Action = "drop"
	Hash Action = "hash"
	// keepHash spares a value from Hash if it looks like a hash. Only a stored mark asks for that.
	keepHash Action = "keepHash"
)

// Rule is one entry of a setting.
type Rule struct {
	Action Action
	// written is the path as the setting has it. paths start at the top of a record, and name the same values.
	written string
	paths   []*path
	// matched is set once a record has had such a value.
	matched atomic.Bool
}

// NewRule reads a path such as user.email or items.*.note. Its errors leave the caller to name the setting.
func NewRule(purpose format.Purpose, action Action, written string) (*Rule, error) {
	steps, err := splitPath(written)
	if err != nil {
		return nil, err
	}
	rule := &Rule{Action: action, written: written}
	switch purpose {
	case format.Text:
		return nil, errors.New("TEXT has no fields; if the records are JSON, set purpose to JSON")
	case format.Enriched:
		rule.paths, err = eventPaths(action, steps)
	case format.SelfDescribing:
		rule.paths = []*path{newPath(slices.Concat([]string{"data"}, steps))}
	case format.Changes:
		rule.paths = changePaths(steps)
	default:
		rule.paths = []*path{newPath(steps)}
	}
	return rule, err
}

func (r *Rule) noteMatch() {
	// Reading first spares the cores from passing the flag between them.
	if !r.matched.Load() {
		r.matched.Store(true)
	}
}

// Rules are all of both settings. They are safe for concurrent use. Nil Rules scrub nothing.
type Rules struct {
	purpose format.Purpose
	rules   []*Rule
	key     []byte
	// top has a cursor for each path, at the top of a record.
	top []cursor
	// columns has those of an enriched event that some path leads into.
	columns []column
	// mark is that of the records once they are scrubbed, and markText is its String.
	mark     Mark
	markText string
	// records counts those that were scrubbed, up to enoughRecords. It is nil for a Probe.
	records *atomic.Int64
}

// New returns nil if there is no rule. The key is that of the hashes.
func New(purpose format.Purpose, rules []*Rule, key string) *Rules {
	if len(rules) == 0 {
		return nil
	}
	r := &Rules{purpose: purpose, rules: rules, key: []byte(key), records: new(atomic.Int64)}
	for _, rule := range rules {
		for _, p := range rule.paths {
			r.top = append(r.top, cursor{rule, p, p.start()})
		}
	}
	r.findColumns()
	r.mark = markOf(r.top, r.key)
	r.markText = r.mark.String()
	return r
}

// Mark says what records have had once the rules have scrubbed them.
func (r *Rules) Mark() Mark {
	if r == nil {
		return Mark{}
	}
	return r.mark
}

// MarkText is the Mark's String.
func (r *Rules) MarkText() string {
	if r == nil {
		return ""
	}
	return r.markText
}

// Applies reports whether a rule with this action names a field, or a value that holds it.
func (r *Rules) Applies(action Action, field format.Field) bool {
	if r == nil {
		return false
	}
	steps := strings.Split(field.String(), ".")
	if r.purpose == format.SelfDescribing {
		steps = slices.Insert(steps, 0, "data")
	}
	return slices.ContainsFunc(r.top, func(c cursor) bool {
		for _, name := range steps {
			next := c.path.afterName(c.at, []byte(name))
			if index, err := strconv.Atoi(name); err == nil {
				next |= c.path.afterIndex(c.at, index)
			}
			c.at = next
		}
		return c.rule.Action == action && c.path.names(c.at)
	})
}
