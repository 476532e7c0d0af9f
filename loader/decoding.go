package loader

import (
	"context"
	"time"

	"go.uber.org/zap"

	"s3-loader/batching"
	"s3-loader/internal/stream"
	"s3-loader/loader/decode"
)

// decoding is what a shard's reader remembers from one fetch to the next.
type decoding struct {
	lane batching.Lane
	// buffered is the last position appended, or the one that reading began after.
	buffered stream.Position

	// job decodes the records up to the sequence number jobEnd, and has the registry's answers for them.
	// It outlives its fetch only if that was paused.
	job    *decode.Job
	jobEnd string
	// unanswered is the sequence number of the last record whose pause ended with no answer.
	unanswered string

	arrivals arrivalClock
	waits    waitPolicy
	// reported is when it was last logged that a wait for a schema ran out.
	reported time.Time
}

func (d *decoding) endJob() {
	if d.job != nil {
		d.job.End()
		d.job = nil
	}
}

// decode hands a fetch's units to buffer. If a record must wait long for its schema, it returns a *stream.Pause.
func (p *Pipeline) decode(ctx context.Context, d *decoding, fetch stream.Fetch, buffer decode.Emit) error {
	emit := func(output *decode.Output) error {
		if err := buffer(output); err != nil {
			return err
		}
		d.buffered = output.Units[len(output.Units)-1].Position
		return nil
	}

	// held is how long the fetch has been kept for lookups.
	var held time.Duration
	records := fetch.Records
	for {
		var err error
		records, err = p.decodeUntilBlocked(ctx, d, records, fetch.Behind, emit)
		if err != nil || len(records) == 0 {
			return err
		}

		if d.job.Vital() {
			// The fetch is kept, as it is while the buffer is full.
			if err := d.job.Ask(ctx); err != nil {
				return err
			}
			continue
		}

		// A pause must not keep the record itself, whose data pins the whole reply.
		blocked := records[0].Sequence
		wait := d.waits.plan(time.Now(), records[0].Arrival, fetch.Retention, d.job.Optional())
		mayPause := !wait.pauseUntil.IsZero()
		hold := wait.hold - held
		if mayPause && blocked == d.unanswered {
			hold = 0 // the registry is known to be down
		}
		answered := askUntil(ctx, d.job, wait.began.Add(hold))
		if !answered && mayPause {
			return &stream.Pause{Sequence: blocked, Wait: func(ctx context.Context) error {
				answered := askUntil(ctx, d.job, wait.pauseUntil)
				return p.endWait(ctx, d, blocked, wait, answered)
			}}
		}
		if err := p.endWait(ctx, d, blocked, wait, answered); err != nil {
			return err
		}
		held += time.Since(wait.began)
	}
}

// decodeUntilBlocked stops at the first record whose schema must be fetched, and returns the records from there on.
// d.job.Ask then fetches that schema.
func (p *Pipeline) decodeUntilBlocked(
	ctx context.Context, d *decoding, records []stream.Record, behind time.Duration, emit decode.Emit,
) ([]stream.Record, error) {
	for len(records) > 0 {
		last := records[len(records)-1]
		if d.job == nil {
			d.job = p.Decoder.Begin(d.lane, d.arrivals.existedBy(last, behind), d.buffered)
			d.jobEnd = last.Sequence
		}
		// After a pause there may be newer records, for which the job's answers are too old.
		inJob := countThrough(records, d.jobEnd)
		rest, err := d.job.Decode(ctx, records[:inJob], emit)
		if err != nil {
			return nil, err
		}
		records = records[inJob-len(rest):]
		if len(rest) > 0 {
			break
		}
		// Or there may be fewer than before, and the job's others come with the next fetch.
		if stream.CompareSequences(last.Sequence, d.jobEnd) >= 0 {
			d.endJob()
		}
	}
	return records, nil
}

// countThrough is how many of the records come no later than the sequence number.
func countThrough(records []stream.Record, sequence string) int {
	count := len(records)
	for count > 0 && stream.CompareSequences(records[count-1].Sequence, sequence) > 0 {
		count--
	}
	return count
}

// askUntil reports whether the job got the answer that blocks it before the deadline.
func askUntil(ctx context.Context, job *decode.Job, deadline time.Time) (answered bool) {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	return job.Ask(ctx) == nil
}

// endWait lets the shard go on, whether or not the blocked record got its answer. It fails only if ctx has ended.
func (p *Pipeline) endWait(ctx context.Context, d *decoding, blocked string, wait schemaWait, answered bool) error {
	wait.charge(time.Now(), answered)
	if answered || ctx.Err() != nil {
		return ctx.Err()
	}
	if wait.tryAgain {
		// A new job takes in the records that have come meanwhile. Their schemas may show that the host is up.
		d.unanswered = blocked
		d.endJob()
	} else {
		p.giveUp(d, wait.overdueAge)
	}
	return nil
}

// giveUp has the job decode records without the schemas that it lacks.
func (p *Pipeline) giveUp(d *decoding, overdueAge time.Duration) {
	level := zap.ErrorLevel
	message := "records cannot wait any longer for their schemas, or the stream's retention would take them; " +
		"they become bad rows, which load --replay loads once the registry answers"
	if d.job.Optional() {
		d.job.SkipOptional()
		level = zap.WarnLevel
		message = "cannot confirm the schema's latest version; members that the cached one lacks go to _unmapped"
	} else {
		d.job.GiveUp(time.Now().Add(-overdueAge))
	}
	if time.Since(d.reported) >= time.Minute {
		d.reported = time.Now()
		p.Log.Log(level, message, zap.String("shard", d.lane.Shard()))
	}
}

// arrivalClock converts arrival times from Kinesis's clock to ours. A registry's cached answer serves a record
// only if it is newer than the record, so the earlier a record is known to have existed, the more answers serve it.
type arrivalClock struct {
	// leastDelay is the least time seen from an arrival to its fetch. It is never below the skew between the clocks.
	leastDelay time.Duration
	asOf       time.Time
}

// existedBy is a time on our clock by which the record, and those before it, had arrived.
// behind is how far its fetch was from the shard's newest record.
func (c *arrivalClock) existedBy(last stream.Record, behind time.Duration) time.Time {
	// Arrival times are approximate.
	const slack = time.Second
	// Clocks drift by less than one part in this many.
	const driftParts = 1000

	now := time.Now()
	if last.Arrival.IsZero() {
		return now.Add(-behind)
	}
	delay := now.Sub(last.Arrival)
	if c.asOf.IsZero() {
		c.leastDelay = delay
	} else {
		drift := now.Sub(c.asOf) / driftParts
		c.leastDelay = min(delay, c.leastDelay+drift)
	}
	c.asOf = now

	leastAge := delay - c.leastDelay - slack
	return now.Add(-max(behind, leastAge))
}
