package loader

import (
	"context"
	"slices"
	"time"

	"go.uber.org/zap"

	"s3-loader/internal/record"
	"s3-loader/internal/stream"
)

// decoding is what a shard's reader remembers from one fetch to the next.
type decoding struct {
	shard string
	// buffered is the last position appended, or the one that reading began after.
	buffered stream.Position

	// job covers the records up to jobEnd. It outlives its fetch only if that was paused.
	job    *record.Job
	jobEnd string

	arrivals arrivalClock
	patience patience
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
func (l *Loader) decode(ctx context.Context, d *decoding, fetch stream.Fetch, buffer func([]record.Unit) error) error {
	emit := func(units []record.Unit) error {
		if err := buffer(units); err != nil {
			return err
		}
		d.buffered = units[len(units)-1].Position
		return nil
	}

	// held is how long the fetch has been kept for lookups.
	var held time.Duration
	for records := fetch.Records; len(records) > 0; {
		last := records[len(records)-1]
		if d.job == nil {
			d.job = l.options.Decoder.Begin(d.arrivals.existedBy(last, fetch.Behind), d.buffered)
			d.jobEnd = last.Sequence
		}
		// After a pause there may be newer records, for which the job's answers are too old.
		covered := len(records)
		if stream.CompareSequences(last.Sequence, d.jobEnd) > 0 {
			covered = slices.IndexFunc(records, func(r stream.Record) bool { return stream.CompareSequences(r.Sequence, d.jobEnd) > 0 })
		}

		rest, err := d.job.Decode(ctx, records[:covered], emit)
		if err != nil {
			return err
		}
		records = records[covered-len(rest):]
		if len(rest) == 0 {
			if stream.CompareSequences(last.Sequence, d.jobEnd) >= 0 {
				d.endJob()
			}
			continue
		}

		began := time.Now()
		wait := d.patience.plan(began, rest[0].Arrival, fetch.Retention, d.job.Optional())
		if wait.pauseUntil.IsZero() {
			err = l.awaitSchema(ctx, d, wait, began.Add(wait.hold-held))
		} else if askUntil(ctx, d.job, began.Add(wait.hold-held)) != nil {
			// The shard waits with no fetch in hand.
			return &stream.Pause{Sequence: rest[0].Sequence, Wait: func(ctx context.Context) error {
				return l.awaitSchema(ctx, d, wait, wait.pauseUntil)
			}}
		}
		if err != nil {
			return err
		}
		held += time.Since(began)
	}
	return nil
}

// awaitSchema gives up on the schema at the deadline, so that the shard can go on either way. It fails only if ctx ends.
func (l *Loader) awaitSchema(ctx context.Context, d *decoding, wait schemaWait, deadline time.Time) error {
	began := time.Now()
	answered := askUntil(ctx, d.job, deadline) == nil
	d.patience.note(wait, began, time.Now(), answered)
	if answered || ctx.Err() != nil {
		return ctx.Err()
	}

	level := zap.ErrorLevel
	message := "records cannot wait any longer for their schemas, or the stream's retention would take them; " +
		"they become bad rows, which load --replay loads once the registry answers"
	if d.job.Optional() {
		d.job.SkipOptional()
		level = zap.WarnLevel
		message = "cannot confirm the schema's latest version; members that the cached one lacks go to _unmapped"
	} else {
		d.job.GiveUp(time.Now().Add(-wait.overdueAge))
	}
	if time.Since(d.reported) >= time.Minute {
		d.reported = time.Now()
		l.options.Log.Log(level, message, zap.String("shard", d.shard))
	}
	return nil
}

func askUntil(ctx context.Context, job *record.Job, deadline time.Time) error {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	return job.Ask(ctx)
}

// arrivalClock places arrival times, which are on Kinesis's clock, on ours. The earlier a record is known
// to have existed, the more of a registry's past answers are good for it.
type arrivalClock struct {
	// delay is the least time seen from an arrival to its fetch. It is never below the skew between the clocks.
	delay time.Duration
	at    time.Time
}

// existedBy is a time on our clock by which the record, and those before it, had arrived.
func (c *arrivalClock) existedBy(last stream.Record, behind time.Duration) time.Time {
	// Arrival times are approximate, and clocks drift by less than one part in a thousand.
	const slack, driftParts = time.Second, 1000
	now := time.Now()
	if last.Arrival.IsZero() {
		return now.Add(-behind)
	}
	delay := now.Sub(last.Arrival)
	if c.at.IsZero() {
		c.delay = delay
	} else {
		c.delay = min(delay, c.delay+now.Sub(c.at)/driftParts)
	}
	c.at = now
	return now.Add(-max(behind, delay-c.delay-slack))
}
