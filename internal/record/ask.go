package record

import (
	"context"
	"slices"
	"sync"
	"time"
)

// A helper is a goroutine that asks the questions beside the one that blocks a job. Each job has one of its own,
// and borrows more from the decoder if they are free.
const (
	helpersPerJob = 32
	sharedHelpers = 128
	// helperTimeout ends a helper's lookup, which the next record does not depend on.
	helperTimeout = 10 * time.Second
)

// Ask looks up what Decode stopped for, and waits out an outage until ctx ends. Meanwhile it tries the job's
// other questions. It returns nil if Decode can get further.
func (j *Job) Ask(ctx context.Context) error {
	others := slices.DeleteFunc(slices.Clone(j.questions[1:]), func(q question) bool {
		_, answered := j.answers[q]
		return answered
	})
	// Real schemas tend to be named many times, and invented ones once, so the most named go first.
	slices.SortStableFunc(others, func(a, b question) int { return j.mentions[b] - j.mentions[a] })
	call := &asking{job: j, blocking: j.questions[0], queue: others}

	var helpers sync.WaitGroup
	defer helpers.Wait()
	if len(others) > 0 {
		helpers.Go(func() { call.help(ctx) })
	}
	for range min(len(others), helpersPerJob) - 1 {
		if !j.decoder.spareHelpers.TryAcquire(1) {
			break
		}
		helpers.Go(func() {
			defer j.decoder.spareHelpers.Release(1)
			call.help(ctx)
		})
	}
	return call.ask(ctx, call.blocking)
}

// asking is what one call of Ask shares with its helpers.
type asking struct {
	job *Job
	// blocking is the question that Decode stopped for.
	blocking question

	mu    sync.Mutex // guards queue and the job's answers
	queue []question
}

// ask gives the job the registry's answer, or returns why there is none.
func (c *asking) ask(ctx context.Context, q question) error {
	a := c.job.decoder.registries.ask(ctx, q, c.job.received)
	if !a.final() {
		return a.err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.job.answers[q] = a
	return nil
}

// help asks the queue's questions, one after another.
func (c *asking) help(ctx context.Context) {
	for ctx.Err() == nil {
		q, found := c.next()
		if !found {
			return
		}
		brief, cancel := context.WithTimeout(ctx, helperTimeout)
		err := c.ask(brief, q)
		cancel()
		// Ask waits for its helpers, so one that meets an outage must not keep Decode from going on.
		if err != nil && c.unblocked() {
			return
		}
	}
}

func (c *asking) next() (q question, found bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.queue) == 0 {
		return q, false
	}
	q = c.queue[0]
	c.queue = c.queue[1:]
	return q, true
}

func (c *asking) unblocked() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, answered := c.job.answers[c.blocking]
	return answered
}
