package scrub

import (
	"errors"
	"slices"
	"strings"

	"s3-loader/internal/format"
)

// ErrOtherKey says that stored records have hashes which the rules' own would not join with.
var ErrOtherKey = errors.New("it was hashed under another records.hashKey; " +
	"load it with that key or, if it has had all the hashing that it needs, without records.hash")

// ErrHashedAsSent says that a producer's records have hashes at paths which the lines of their changes do not have.
var ErrHashedAsSent = errors.New("it was hashed before records.envelope was set, so its hashes would be hashed again; " +
	"load it without records.hash")

// hashedBefore is the rule of the paths in a stored mark.
var hashedBefore = &Rule{Action: keepHash}

// logEvents is the member of a message of CloudWatch Logs that lists its records.
var logEvents = []byte("logEvents")

// After gives the rules for stored records with the given mark. A hash at a path that the mark lists is kept.
// All else is done again, as a second drop changes nothing. If r is nil, the result is good only for its Mark.
func (r *Rules) After(before Mark) (*Rules, error) {
	if r == nil {
		return &Rules{mark: before, markText: before.String()}, nil
	}
	after := *r
	after.mark = r.mark.plus(before)
	after.markText = after.mark.String()
	for _, c := range r.top {
		if c.rule.Action == Drop && slices.Contains(before.Dropped, c.path.String()) {
			c.rule.noteMatch()
		}
	}
	switch {
	case len(r.mark.Hashed) == 0 || len(before.Hashed) == 0:
		return &after, nil
	case before.Key != r.mark.Key:
		return nil, ErrOtherKey
	case r.purpose == format.Changes && slices.ContainsFunc(before.Hashed, func(path string) bool { return !fitsChangeLine(path) }):
		return nil, ErrHashedAsSent
	}
	after.top = slices.Clone(r.top)
	for _, text := range before.Hashed {
		p := newPath(strings.Split(text, "."))
		after.top = append(after.top, cursor{hashedBefore, p, p.start()})
		// Whole messages of CloudWatch Logs may have been stored, whose log events are now the records.
		if p.steps[0].matches(logEvents) {
			inEvent := p.afterIndex(p.afterName(p.start(), logEvents), anyIndex)
			after.top = append(after.top, cursor{hashedBefore, p, inEvent})
		}
	}
	after.findColumns()
	return &after, nil
}
