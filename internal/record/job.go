package record

import (
	"context"
	"slices"
	"sync"
	"time"

	"s3-loader/internal/stream"
)

// Senders choose the schemas, so a job's questions and lookups are limited. Each job has a few of its own,
// and borrows more from the decoder if they are free, so that no job waits for another.
const (
	ownQuestions    = 16
	sharedQuestions = 16_384
	helpersPerJob   = 32
	sharedHelpers   = 128
	// maxQuestionsPerRecord limits the lookups for one Kinesis record.
	maxQuestionsPerRecord = 4096
	// helperTimeout ends a lookup that the next record does not depend on.
	helperTimeout = 10 * time.Second
)

// Job decodes a run of records in steps: Decode goes as far as the schemas at hand allow, and Ask gets more.
// Between the steps it holds no worker and no record. It is for one goroutine at a time.
type Job struct {
	decoder  *Decoder
	received time.Time
	// after is where the job began, and previous the position before the next unit.
	after, previous stream.Position

	// blocked is the sequence number of the record that Decode stopped at.
	blocked string
	// The first blockedQuestions of questions are that record's, and the rest are later records'.
	questions        []question
	blockedQuestions int
	// mentions counts the uses of each question.
	mentions  map[question]int
	firstNeed need
	// answers are kept until blocked is done with, so that a small cache cannot keep it from ever finishing.
	answers map[question]answer
	// askedForBlocked counts the questions of blocked in all steps.
	askedForBlocked int
	lookingAhead    bool
	borrowed        int64

	skipOptional bool
	// givenUpThrough is the latest arrival of the records that wait for no answer. It is zero until GiveUp.
	givenUpThrough time.Time
}

var jobs = sync.Pool{New: func() any { return new(Job) }}

// Begin starts a job for the records beyond after. The caller must End it.
//
// The records existed by received, on this machine's clock. A miss or a latest version that a registry
// gave before then may be out of date for them, so it rejects none. Jobs share any later answer.
func (d *Decoder) Begin(received time.Time, after stream.Position) *Job {
	j := jobs.Get().(*Job)
	*j = Job{decoder: d, received: received, after: after, previous: after}
	return j
}

// End gives back what the job has borrowed. The job must not be used again.
func (j *Job) End() {
	if j.borrowed > 0 {
		j.decoder.spareQuestions.Release(j.borrowed)
	}
	*j = Job{}
	jobs.Put(j)
}

// Decode makes a Unit of each record, and hands them to emit in order. The units and their bytes are valid only
// until emit returns. It stops at a record whose schema is not at hand, and returns the records from that one on.
// The only errors are emit's and ctx's.
func (j *Job) Decode(ctx context.Context, records []stream.Record, emit func([]Unit) error) (rest []stream.Record, err error) {
	w, err := j.decoder.takeWorker(ctx, j)
	if err != nil {
		return records, err
	}
	defer j.decoder.returnWorker(w)

	j.dropQuestions()
	rest, err = j.decoder.work(ctx, w, records, emit)
	if err != nil || len(rest) == 0 {
		return rest, err
	}

	j.blockedQuestions = len(j.questions)
	// The latest version serves all records, so for that there is nothing more to find.
	if first := j.questions[0]; first != (question{confirmed: first.confirmed}) {
		j.lookAhead(ctx, w, rest[1:])
	}
	if rest[0].Sequence != j.blocked {
		j.blocked = rest[0].Sequence
		j.answers = map[question]answer{}
	}
	if unused := j.borrowed - int64(len(j.answers)+len(j.questions)); unused > 0 {
		j.decoder.spareQuestions.Release(unused)
		j.borrowed -= unused
	}
	return rest, nil
}

// dropQuestions begins a step. The questions that got no answer will come up again.
func (j *Job) dropQuestions() {
	for _, q := range j.questions[:j.blockedQuestions] {
		if _, answered := j.answers[q]; !answered {
			j.askedForBlocked--
		}
	}
	j.questions = nil
	j.mentions = nil
	j.blockedQuestions = 0
	j.lookingAhead = false
}

// lookAhead gathers the questions of later records, so that they can be asked side by side.
func (j *Job) lookAhead(ctx context.Context, w *worker, records []stream.Record) {
	j.lookingAhead = true
	for _, record := range records {
		if ctx.Err() != nil || !j.makeRoom() {
			return
		}
		if env, fresh := open(record, j.after); fresh {
			w.expand(&env, 0)
			w.out.reset()
		}
	}
}

// makeRoom reports whether the job may hold one more question.
func (j *Job) makeRoom() bool {
	if len(j.questions) < ownQuestions || int64(len(j.answers)+len(j.questions)) < j.borrowed {
		return true
	}
	if !j.decoder.spareQuestions.TryAcquire(1) {
		return false
	}
	j.borrowed++
	return true
}

// want notes a question for Ask, or leaves it for a later step. It reports false if the record may ask no more.
func (j *Job) want(q question, need need) bool {
	if j.mentions[q] > 0 {
		j.mentions[q]++
		return true
	}
	if !j.lookingAhead && j.askedForBlocked >= maxQuestionsPerRecord {
		return false
	}
	if !j.makeRoom() {
		return true
	}
	if len(j.questions) == 0 {
		j.firstNeed = need
		j.mentions = map[question]int{}
	}
	if !j.lookingAhead {
		j.askedForBlocked++
	}
	j.questions = append(j.questions, q)
	j.mentions[q] = 1
	return true
}

// Optional reports whether the record that Decode stopped at makes a good row without the answer.
func (j *Job) Optional() bool { return j.firstNeed == optional }

// SkipOptional lets records go on without the answers that would only improve their rows.
func (j *Job) SkipOptional() { j.skipOptional = true }

// GiveUp makes a bad row of each record that arrived by the given time, unless its schemas are at hand.
func (j *Job) GiveUp(arrivedBy time.Time) { j.givenUpThrough = arrivedBy }

func (j *Job) gaveUpOn(arrival time.Time, need need) bool {
	if need == optional && j.skipOptional {
		return true
	}
	return !j.givenUpThrough.IsZero() && !arrival.After(j.givenUpThrough)
}

// Ask looks up what Decode stopped for, and waits out an outage until ctx ends. Meanwhile it tries the job's
// other questions. It returns nil if Decode can get further.
func (j *Job) Ask(ctx context.Context) error {
	first := j.questions[0]
	others := slices.DeleteFunc(slices.Clone(j.questions[1:]), func(q question) bool {
		_, answered := j.answers[q]
		return answered
	})
	// Real schemas tend to be named many times, and invented ones once.
	slices.SortStableFunc(others, func(a, b question) int { return j.mentions[b] - j.mentions[a] })
	round := &round{job: j, first: first, queue: others}

	var helpers sync.WaitGroup
	defer helpers.Wait()
	if len(others) > 0 {
		helpers.Go(func() { round.help(ctx) })
	}
	for i := 1; i < min(len(others), helpersPerJob) && j.decoder.spareHelpers.TryAcquire(1); i++ {
		helpers.Go(func() {
			defer j.decoder.spareHelpers.Release(1)
			round.help(ctx)
		})
	}
	return round.ask(ctx, first)
}

// round is one call of Ask.
type round struct {
	job   *Job
	first question

	mu    sync.Mutex // guards queue and the job's answers
	queue []question
}

func (r *round) ask(ctx context.Context, q question) error {
	a := r.job.decoder.registries.ask(ctx, q, r.job.received)
	if !a.final() {
		return a.err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.job.answers[q] = a
	return nil
}

// help asks the queue's questions. Once the first question has its answer, a failure ends it, so that Decode can go on.
func (r *round) help(ctx context.Context) {
	for failed := false; ctx.Err() == nil; {
		q, more := r.next(failed)
		if !more {
			return
		}
		brief, cancel := context.WithTimeout(ctx, helperTimeout)
		failed = r.ask(brief, q) != nil
		cancel()
	}
}

func (r *round) next(failed bool) (q question, more bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, unblocked := r.job.answers[r.first]
	if len(r.queue) == 0 || failed && unblocked {
		return q, false
	}
	q = r.queue[0]
	r.queue = r.queue[1:]
	return q, true
}
