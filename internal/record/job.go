package record

import (
	"context"
	"sync"
	"time"

	"s3-loader/internal/stream"
)

// A question is a schema to look up. Senders choose the schemas, so a job may hold only so many questions and answers.
// It has room for a few of its own, and borrows more from the decoder if that is free, so that no job waits for another.
const (
	ownQuestions    = 16
	sharedQuestions = 16_384
	// maxQuestionsPerRecord limits the lookups for one Kinesis record.
	maxQuestionsPerRecord = 4096
)

// Job decodes a run of records. The caller takes turns between Decode, which goes as far as the schemas at hand
// allow, and Ask, which gets more. In between, a job holds no worker and no record. It is for one goroutine at a time.
type Job struct {
	decoder  *Decoder
	received time.Time
	// after is the position that the job began after.
	after stream.Position
	// previous is the position before the next unit.
	previous stream.Position

	// blocked is the sequence number of the record that Decode stopped at.
	blocked string
	// questions are what the last Decode lacked. The first blockedQuestions of them are the blocked record's,
	// and the rest are later records'.
	questions        []question
	blockedQuestions int
	// firstNeed is how much the blocked record depends on the first question.
	firstNeed need
	// mentions counts how often the records name each question.
	mentions map[question]int
	// answers are kept until the blocked record is done with. A cache might drop one before the next is fetched.
	answers map[question]answer
	// askedForBlocked counts the blocked record's questions over all calls of Decode.
	askedForBlocked int
	// lookingAhead says that new questions are those of later records.
	lookingAhead bool
	// borrowed is the room for questions and answers that the job has from the decoder.
	borrowed int64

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
	if !j.questions[0].asksForLatest() {
		j.lookAhead(ctx, w, rest[1:])
	}
	if rest[0].Sequence != j.blocked {
		j.blocked = rest[0].Sequence
		j.answers = map[question]answer{}
	}
	j.returnUnusedRoom()
	return rest, nil
}

// dropQuestions forgets those of the last Decode. Any that got no answer will come up again, and count only then.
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
	if len(j.questions) < ownQuestions || j.roomInUse() < j.borrowed {
		return true
	}
	if !j.decoder.spareQuestions.TryAcquire(1) {
		return false
	}
	j.borrowed++
	return true
}

func (j *Job) roomInUse() int64 { return int64(len(j.answers) + len(j.questions)) }

func (j *Job) returnUnusedRoom() {
	unused := j.borrowed - j.roomInUse()
	if unused > 0 {
		j.decoder.spareQuestions.Release(unused)
		j.borrowed -= unused
	}
}

// want notes a question for Ask. If there is no room for it, a later Decode meets it again.
// It reports false if the record has used up its lookups.
func (j *Job) want(q question, need need) (allowed bool) {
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

// gaveUpOn reports whether a record goes on without an answer that is not at hand.
func (j *Job) gaveUpOn(arrival time.Time, need need) bool {
	if need == optional && j.skipOptional {
		return true
	}
	return !j.givenUpThrough.IsZero() && !arrival.After(j.givenUpThrough)
}
