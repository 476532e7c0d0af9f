package scrub

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"

	"s3-loader/internal/badrow"
	"s3-loader/internal/format"
	"s3-loader/internal/jsonscan"
)

// An idle Scrubber keeps no more room than this.
const (
	maxKeptBytes = 1 << 16
	maxKeptEdits = 1 << 10
)

// Scrubber finds the edits that rules make to a record, in room that it reuses. It is for one goroutine at a time.
type Scrubber struct {
	rules        *Rules
	maxLineBytes int
	mac          hash.Hash
	sum          [sha256.Size]byte

	// cursors is a stack, with those of the value at hand on top.
	cursors []cursor
	// column serves the JSON in an enriched event's field, and StartsEveryPath.
	column jsonscan.Tree
	// inStrings serve JSON inside strings, each inside the one before. The first depth of them are in use.
	inStrings [maxStringDepth]inString
	depth     int

	edits []jsonscan.Edit
	// hashes holds what the edits put in.
	hashes []byte
	// lineBytes is the record's length with the edits so far. They may take it up to limit.
	lineBytes, limit int
	// failure is why the record cannot be scrubbed.
	failure *badrow.Failure
	// metHash is the last rule that hashed what looked like a hash.
	metHash *Rule
}

// NewScrubber returns a Scrubber that needs no closing. It fails a record that its hashes would take past maxLineBytes.
func (r *Rules) NewScrubber(maxLineBytes int) *Scrubber {
	return &Scrubber{rules: r, maxLineBytes: maxLineBytes, mac: hmac.New(sha256.New, r.key)}
}

// Use switches between the Scrubber's own rules and those that their After gave.
func (s *Scrubber) Use(rules *Rules) { s.rules = rules }

// Scrub fulfils format.Scrubber.
func (s *Scrubber) Scrub(line []byte, tree jsonscan.Node) ([]jsonscan.Edit, *badrow.Failure) {
	s.edits = s.edits[:0]
	s.hashes = s.hashes[:0]
	s.lineBytes = len(line)
	s.limit = max(len(line), s.maxLineBytes)
	s.failure = nil
	switch s.rules.purpose {
	case format.Enriched:
		s.scrubEvent(line)
	case format.Changes:
		s.scrubChange(tree)
	default:
		s.scrubValue(tree, s.rules.top)
	}
	if s.failure != nil {
		return nil, s.failure
	}
	s.rules.countRecord()
	return s.edits, nil
}

// Release fulfils format.Scrubber.
func (s *Scrubber) Release() {
	s.column.Release()
	for i := range s.inStrings {
		s.inStrings[i].release()
	}
	if cap(s.hashes) > maxKeptBytes || cap(s.edits) > maxKeptEdits {
		s.hashes = nil
		s.edits = nil
	}
}

func (s *Scrubber) edit(start, end int, with []byte) {
	s.lineBytes += len(with) - (end - start)
	s.edits = append(s.edits, jsonscan.Edit{Start: start, End: end, With: with})
}

// hash replaces a value that stands for text, unless it is a hash already. The quote goes on both sides.
func (s *Scrubber) hash(start, end int, text []byte, quote string, cursors []cursor) {
	if looksLikeHash(text) {
		if namedBy(cursors, keepHash) != nil {
			return
		}
		s.metHash = namedBy(cursors, Hash)
	}
	if s.failure != nil {
		return
	}
	s.mac.Reset()
	s.mac.Write(text)
	first := len(s.hashes)
	s.hashes = append(s.hashes, quote...)
	s.hashes = hex.AppendEncode(s.hashes, s.mac.Sum(s.sum[:0]))
	s.hashes = append(s.hashes, quote...)
	s.edit(start, end, s.hashes[first:])
	if s.lineBytes > s.limit {
		s.fail("its hashes make it longer than decompression.maxBytesSinglePayload, which is %d", s.maxLineBytes)
	}
}

// fail must be given nothing of the record's own.
func (s *Scrubber) fail(reason string, args ...any) {
	if s.failure == nil {
		s.failure = &badrow.Failure{Cause: badrow.CauseCannotScrub, Message: "Can't scrub the record: " + fmt.Sprintf(reason, args...)}
	}
}
