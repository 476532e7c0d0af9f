// Package telemetry judges the loader's health and publishes its metrics. It is given counts, times
// and errors, and keeps nothing of a record's contents.
package telemetry

import (
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"s3-loader/batching"
	"s3-loader/config"
	"s3-loader/internal/badrow"
	"s3-loader/internal/stream"
	"s3-loader/loader"
	"s3-loader/loader/decode"
	"s3-loader/sink"
)

// Options configure a Monitor.
type Options struct {
	Config  *config.Config
	Version string
	// Stdout takes CloudWatch's embedded metrics.
	Stdout io.Writer
	Log    *zap.Logger
}

// Monitor is the loader's Observer, and the handler of the health port. It is safe for concurrent use.
type Monitor struct {
	options Options
	began   time.Time
	limits  limits

	recordsIn, bytesIn, goodRecords, expiredPositions, controlMessages atomic.Int64
	badRows, flushes, retries                                          counters
	latency, endToEnd, flushTime                                       timer
	flushSeconds                                                       prometheus.Histogram
	registry                                                           *prometheus.Registry
	schemas                                                            *Registry
	untimed                                                            untimed
	mirrors                                                            mirrors
	rejecting                                                          rejectingRuns
	// problem is the last reason for being unhealthy that Run saw. It is nil while the loader is healthy.
	problem atomic.Pointer[string]

	mu           sync.Mutex // guards the fields below
	status       func() loader.Status
	destinations []*destination
	tables       []*Table
}

// New starts nothing. Until Watch is called, the loader counts as starting.
func New(options Options) *Monitor {
	m := &Monitor{
		options: options, began: time.Now(), limits: newLimits(options.Config),
		badRows: newCounters(badrow.Causes()), flushes: newCounters(batching.Reasons()),
		retries: newCounters([]string{"kinesis", "dynamodb", "s3"}),
		mirrors: mirrors{bySource: map[string]mirrorStatus{}, leads: func(string) bool { return true }},
		schemas: &Registry{log: options.Log},
		status:  func() loader.Status { return loader.Status{Phase: loader.Starting} },
	}
	m.register()
	return m
}

// Watch says where the loader's status comes from.
func (m *Monitor) Watch(status func() loader.Status) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.status = status
}

// Destination returns the observer for the sink that a setting, such as output.good.path, asks for.
func (m *Monitor) Destination(setting, address string) sink.Observer {
	return m.addDestination(destinationStatus{Setting: setting, Address: address, subject: setting}, m.options.Log)
}

func (m *Monitor) addDestination(named destinationStatus, log *zap.Logger) *destination {
	d := &destination{log: log.With(zap.String("destination", named.Setting)), totals: named}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.destinations = append(m.destinations, d)
	return d
}

// ForMirrors returns the observer for the mergers' use of a destination that has been added.
// Its reports count in the destination's figures, but do not affect health.
func (m *Monitor) ForMirrors(setting string) sink.Observer {
	m.mu.Lock()
	defer m.mu.Unlock()
	at := slices.IndexFunc(m.destinations, func(d *destination) bool { return d.status().Setting == setting })
	return mirrorObserver{m.destinations[at]}
}

// Rejected counts a bad row that a mirror gave.
func (m *Monitor) Rejected(cause badrow.Cause) { m.badRows.count(string(cause)) }

// Fetched fulfils loader.Observer.
func (m *Monitor) Fetched(fetch stream.Fetch) {
	if fetch.Trimmed {
		m.expiredPositions.Add(1)
	}
	now := time.Now()
	if len(fetch.Records) == 0 {
		m.latency.observe(0, now)
		return
	}
	var bytes int
	for i := range fetch.Records {
		bytes += len(fetch.Records[i].Data)
	}
	m.recordsIn.Add(int64(len(fetch.Records)))
	m.bytesIn.Add(int64(bytes))
	m.latency.observe(age(fetch.Records[0].Arrival, now), now)
}

// Buffered fulfils loader.Observer.
func (m *Monitor) Buffered(output *decode.Output) {
	m.controlMessages.Add(int64(output.Skipped))
	if m.options.Config.Records.TimeField != "" {
		m.Untimed(output.Untimed())
	}
	for i := range output.Outcomes {
		if cause := output.Outcomes[i].Cause; cause != "" {
			m.badRows.count(string(cause))
		}
	}
	m.rejecting.note(output.Outcomes)
}

// Flushed fulfils loader.Observer.
func (m *Monitor) Flushed(batch *batching.Batch, fresh batching.Tally, took time.Duration) {
	now := time.Now()
	m.goodRecords.Add(int64(fresh.Records))
	if !fresh.EventTime.IsZero() {
		m.endToEnd.observe(age(fresh.EventTime, now), now)
	}
	m.flushes.count(string(batch.Reason))
	m.flushTime.observe(took, now)
	m.flushSeconds.Observe(took.Seconds())
}

// Problem is why the loader was unhealthy up to a second ago, or empty. It takes no lock.
func (m *Monitor) Problem() string {
	if problem := m.problem.Load(); problem != nil {
		return *problem
	}
	return ""
}

// AttemptFailed is for awsclient.Tuning.
func (m *Monitor) AttemptFailed(service string, _ error) { m.retries.count(strings.ToLower(service)) }

// snapshot is the loader's state at one moment, with the verdict on its health.
type snapshot struct {
	loader.Status
	verdict
	at           time.Time
	destinations []destinationStatus
	tables       []tableStatus
	mirrors      []mirrorStatus
	rejecting    []namedRun
	// lookups is nil unless a schema's lookup is stalled.
	lookups        *failing
	lookupFailures int64
	// A shard's lag includes time with no reply, since records may have been arriving all the while.
	maxLag, freshness time.Duration
	// blockedLag is the worst lag of the shards that are blocked. They fetch nothing, so it stands in for their latency.
	blockedLag time.Duration
	blocked    bool
}

func (m *Monitor) snapshot() snapshot {
	m.mu.Lock()
	status, destinations, tables := m.status, m.destinations, m.tables
	m.mu.Unlock()

	s := snapshot{Status: status(), at: time.Now()}
	// A lease that another worker took stays in the loader's list until its batch has been dealt with.
	s.Shards = slices.DeleteFunc(slices.Clone(s.Shards), func(shard loader.ShardStatus) bool { return shard.Draining && shard.Lapsed })
	for _, shard := range s.Shards {
		lag := age(shard.Unread, s.at)
		s.maxLag = max(s.maxLag, lag)
		if shard.Blocked {
			s.blockedLag = max(s.blockedLag, lag)
			s.blocked = true
		}
	}
	s.freshness = max(s.maxLag, age(s.Backlog.Oldest, s.at))
	for _, d := range destinations {
		s.destinations = append(s.destinations, d.status())
	}
	for _, t := range tables {
		s.tables = append(s.tables, t.status())
	}
	s.mirrors = m.mirrors.status(s.at)
	s.rejecting = m.rejecting.bySetting(m.options.Config.Output.Good)
	s.lookupFailures, s.lookups = m.schemas.status()
	s.verdict = m.limits.judge(s, m.began)
	return s
}

// age is 0 for the zero time, and for one that another machine's clock put in the future.
func age(since, now time.Time) time.Duration {
	if since.IsZero() {
		return 0
	}
	return max(now.Sub(since), 0)
}
