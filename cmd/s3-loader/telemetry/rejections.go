package telemetry

import (
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"s3-loader/config"
	"s3-loader/internal/badrow"
	"s3-loader/loader/decode"
)

// rejectionWarningInterval is the least time between two warnings of one cause.
const rejectionWarningInterval = time.Minute

// rejectionLog warns of the bad rows that have been counted. It is for one goroutine.
type rejectionLog struct {
	log    *zap.Logger
	counts counters
	// told has each cause's count at its last warning, and when that was.
	told map[string]toldCount
}

type toldCount struct {
	count int64
	at    time.Time
}

func (m *Monitor) newRejectionLog() *rejectionLog {
	bad := m.options.Config.Output.Bad
	log := m.options.Log.With(zap.String("badRowsGoTo", placesOf(bad)))
	if bad.Table != "" || bad.Path != "" {
		log = log.With(zap.String("see", "s3-loader bad-rows"))
	}
	return &rejectionLog{log: log, counts: m.badRows, told: map[string]toldCount{}}
}

func placesOf(bad config.Bad) string {
	places := []string{bad.Path, "table " + bad.Table, "stream " + bad.StreamName}
	isUnset := func(place string) bool { return place == "" || place == "table " || place == "stream " }
	return strings.Join(slices.DeleteFunc(places, isUnset), ", ")
}

// warn leaves out the causes that have had a warning within the interval.
func (r *rejectionLog) warn(interval time.Duration) {
	for _, cause := range r.counts.values() {
		last := r.told[cause.label]
		if cause.amount > last.count && time.Since(last.at) >= interval {
			r.log.Warn("records were rejected", zap.String("cause", cause.label),
				zap.Int64("records", cause.amount-last.count), zap.Int64("recordsSoFar", cause.amount))
			r.told[cause.label] = toldCount{cause.amount, time.Now()}
		}
	}
}

const (
	// leastRejected keeps a few stray records on a quiet stream from making a worker unhealthy.
	leastRejected = 10
	// rejectingEndsAfter is how long a run of rejections counts once no more records come.
	rejectingEndsAfter = 15 * time.Minute
)

// rejecting is the records that a destination has rejected since it last took one.
type rejecting struct {
	since, latest time.Time
	records       int64
	lastCause     badrow.Cause
}

func (r *rejecting) note(cause badrow.Cause, now time.Time) {
	if cause == "" {
		*r = rejecting{}
		return
	}
	if r.records == 0 || r.isOver(now) {
		*r = rejecting{since: now}
	}
	r.latest, r.lastCause = now, cause
	r.records++
}

func (r *rejecting) isOver(now time.Time) bool { return now.Sub(r.latest) > rejectingEndsAfter }

// hasLasted reports whether the run is long enough to be a fault.
func (r *rejecting) hasLasted(limit time.Duration, now time.Time) bool {
	return r.records >= leastRejected && r.latest.Sub(r.since) > limit && !r.isOver(now)
}

// rejectingRuns follows the good destinations. It is safe for concurrent use.
type rejectingRuns struct {
	mu sync.Mutex // guards the fields below
	// byAll is of the records that no destination takes. byTable includes those that only the table rejects.
	byAll, byTable rejecting
}

func (r *rejectingRuns) note(outcomes []decode.Outcome) {
	now := time.Now()
	r.mu.Lock()
	defer r.mu.Unlock()
	for i := range outcomes {
		cause := outcomes[i].Cause
		if cause == "" && r.byTable.records == 0 {
			continue
		}
		r.byTable.note(cause, now)
		if cause.TableOnly() {
			cause = ""
		}
		r.byAll.note(cause, now)
	}
}

// bySetting gives the runs of the destinations that the settings have, the path first.
func (r *rejectingRuns) bySetting(good config.Good) (runs []namedRun) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if good.Path != "" {
		runs = append(runs, namedRun{"output.good.path", r.byAll})
	}
	if good.Table != "" {
		runs = append(runs, namedRun{"output.good.table", r.byTable})
	}
	return runs
}

type namedRun struct {
	setting string
	rejecting
}
