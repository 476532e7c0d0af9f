package loader

import (
	"context"
	"crypto/sha256"
	"fmt"
	"math"
	"time"

	"s3-loader/batching"
	"s3-loader/internal/badrow"
	"s3-loader/internal/format"
	"s3-loader/internal/scrub"
	"s3-loader/internal/stream"
)

// Rejection is a failure that a mirror has found in a record, long after the pipeline stored it.
type Rejection struct {
	Origin  stream.Origin
	Failure badrow.Failure
}

// Rejecter stores rejections as bad rows, beside a pipeline. It is safe for concurrent use.
type Rejecter struct {
	// Plan has only bad destinations. Its table must take records in any order.
	Plan Plan
	// Version is the loader's.
	Version string
	// Scrubbing is applied to the payloads again, since the log may have them from before some rule was set. It may be nil.
	Scrubbing *scrub.Rules
	// Now stamps the rows. Nil means time.Now.
	Now func() time.Time
	// Stored hears of each row once every destination has it.
	Stored func(badrow.Cause)
}

// Store gives the rejections to every destination as one batch. It retries an outage until ctx ends.
func (r Rejecter) Store(ctx context.Context, rejections []Rejection) error {
	rejections = withoutRepeats(rejections)
	if len(rejections) == 0 {
		return nil
	}
	batch, err := r.encode(rejections)
	if err != nil {
		return err
	}
	if err := r.Plan.store(ctx, batch); err != nil {
		return err
	}
	for i := range rejections {
		r.Stored(rejections[i].Failure.Cause)
	}
	return nil
}

// withoutRepeats keeps the first of the rejections that a bad table cannot tell apart.
func withoutRepeats(rejections []Rejection) (distinct []Rejection) {
	type identity struct {
		cause    badrow.Cause
		lane     originLane
		position stream.Position
		payload  [sha256.Size]byte
	}
	seen := map[identity]bool{}
	for _, r := range rejections {
		id := identity{r.Failure.Cause, laneOf(r.Origin), r.Origin.Position, sha256.Sum256(r.Failure.Payload)}
		if !seen[id] {
			distinct = append(distinct, r)
		}
		seen[id] = true
	}
	return distinct
}

func (r Rejecter) encode(rejections []Rejection) (*batching.Batch, error) {
	batch := &batching.Batch{}
	marks, markOf := marksOf(rejections)
	for _, options := range r.Plan.partOptions() {
		part := batching.NewPart(options)
		part.Marks = marks
		batch.Parts = append(batch.Parts, part)
	}
	docs := r.documents(rejections)
	for _, target := range r.Plan.targets(BadTablePart, BadPathPart, BadStreamPart) {
		encoder := target.Destination.NewEncoder()
		part := batch.Parts[target.Part]
		for i := range docs {
			item, refusal, err := encoder.Encode(&docs[i], nil)
			if refusal != nil || err != nil {
				return nil, fmt.Errorf("%T did not take a bad row", encoder)
			}
			part.Add(markOf[laneOf(docs[i].Origin)], item)
		}
		part.Finish()
	}
	return batch, nil
}

func (r Rejecter) documents(rejections []Rejection) []format.Doc {
	if r.Now == nil {
		r.Now = time.Now
	}
	rows := badrow.NewWriter(r.Version, r.Now)
	docs := make([]format.Doc, len(rejections))
	for i, rejection := range rejections {
		failure := &rejection.Failure
		failure.Origin = rejection.Origin
		r.scrubPayload(failure, rejection.Origin)
		docs[i] = format.Doc{Origin: rejection.Origin, Line: rows.Append(nil, failure), Payload: failure.Payload, Failure: failure}
	}
	return docs
}

// scrubPayload applies the current rules. It does not hash a value that is a hash already.
func (r Rejecter) scrubPayload(failure *badrow.Failure, origin stream.Origin) {
	if r.Scrubbing == nil {
		return
	}
	rules, _ := r.Scrubbing.After(r.Scrubbing.Mark()) // rules accept their own mark
	parser := format.NewParser(format.Options{Purpose: format.Changes, Scrubber: rules.NewScrubber(math.MaxInt)})
	var doc format.Doc
	if parser.Parse(&doc, failure.Payload) != nil {
		failure.Withhold(fmt.Sprintf("the change log, shard %s, sequence number %s", origin.Shard, origin.Sequence))
		return
	}
	failure.Payload = doc.Line
	failure.Scrubbed = rules.MarkText()
}

// marksOf gives each lane a mark that spans its rejections, and says where that is among the marks.
func marksOf(rejections []Rejection) (marks []batching.Mark, markOf map[originLane]int) {
	markOf = map[originLane]int{}
	for _, r := range rejections {
		lane := laneOf(r.Origin)
		position := r.Origin.Position
		before := stream.Position{Sequence: position.Sequence, Sub: position.Sub - 1}
		if _, known := markOf[lane]; !known {
			markOf[lane] = len(marks)
			marks = append(marks, batching.Mark{Lane: lane, After: before, Position: position, Partial: true})
		}
		mark := &marks[markOf[lane]]
		if before.Compare(mark.After) < 0 {
			mark.After = before
		}
		if position.Compare(mark.Position) > 0 {
			mark.Position = position
		}
		mark.BadRows++
	}
	return marks, markOf
}

// originLane is the shard, or the file, that a rejected record came from.
type originLane struct {
	stream stream.Identity
	shard  string
}

func laneOf(origin stream.Origin) originLane { return originLane{origin.Stream, origin.Shard} }

func (l originLane) Shard() string           { return l.shard }
func (l originLane) Stream() stream.Identity { return l.stream }
