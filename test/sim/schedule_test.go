package sim_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"s3-loader/checkpoint"
	"s3-loader/config"
	"s3-loader/test/fakeaws"
)

// settings are what stays the same throughout a run.
type settings struct {
	Shards   int
	Position string
	// Timestamp is AT_TIMESTAMP's, counted from the start of the run.
	Timestamp time.Duration
	FanOut    bool

	Lease, Debounce, Idle, MaxDelay time.Duration
	MaxBytes                        int64
	MaxRecords, Uploads             int

	// PutEvery is the mean gap between records, over the whole stream.
	PutEvery time.Duration
	// Schemas is how many objects of good records a batch may have.
	Schemas int
	// With QuietShards, every third shard gets no record.
	Aggregates, BadRecords, QuietShards bool

	// Weakness keeps the objects from being exactly once.
	Weakness weakness

	// With Tables, good and bad rows also go to Iceberg tables in Glue. MaintainEvery is 0 for the default.
	Tables        bool
	MaintainEvery time.Duration
	// With Typed, the records are plain JSON, and a schema types the good table.
	Typed bool
	// With Routed, a field chooses each record's folder and its table, whose columns are inferred.
	// With ChangesRule too, some workers go by another field.
	Routed, ChangesRule bool
	// With Operator, the tables come and go, the appName changes, and other deployments try to join.
	Operator bool
	// With Commands, the operator rewinds and loads. With Refusals too, only a mended command loads some records.
	Commands, Refusals bool
	// With an Envelope, the records are a database's changes, the good table is their log, and there is no archive.
	// Mode and MergeEvery are the mirrors'.
	Envelope   config.Envelope
	Mode       string
	MergeEvery time.Duration

	// Latency is the longest that a request, or a reply, is under way.
	Latency time.Duration
	// A page size of 0 is AWS's own.
	ListPage, ScanPage, ReadPage int
}

// action is what an event does.
type action string

const (
	start action = "start"
	stop  action = "stop"
	kill  action = "kill"
	pause action = "pause"
	// doom kills a process once it has made so many more writes, wherever in the protocol that falls.
	doom action = "doom"
	// isolate takes DynamoDB from one process, which can still read and upload.
	isolate action = "isolate"
	split   action = "split"
	merge   action = "merge"

	// These strike a share of one service's calls.
	throttle    action = "throttle"
	loseReplies action = "lose replies"
	delayWrites action = "delay writes"
	// spoilReads expires iterators and breaks subscriptions.
	spoilReads action = "spoil reads"
	// In an outage every call fails at once. In a blackout none is answered.
	outage   action = "outage"
	blackout action = "blackout"
	// refuseListings is an account's other users spending its whole quota for describing streams.
	refuseListings action = "refuse listings"
)

type event struct {
	at, lasts time.Duration
	do        action
	process   int // counted in order of starting
	name      string
	skew      time.Duration
	pick      int // chooses among the open shards
	writes    int
	service   string
	share     float64
	version   version
}

func (e event) String() string {
	switch e.do {
	case start:
		return fmt.Sprintf("start p%d as %s, its clock off by %s", e.process, e.name, e.skew)
	case stop, kill:
		return fmt.Sprintf("%s p%d", e.do, e.process)
	case reconfigure, intrude:
		return fmt.Sprintf("%s: %s", e.do, cmp.Or(e.version, "archive and tables"))
	case rename:
		return string(e.do)
	case rewind, loadArchive, replayPath, replayTable, forget, rollBack, drop:
		return fmt.Sprintf("%s (%d) as %s, killed at write %d or stopped after %s, if not 0", e.do, e.pick, e.name, e.writes, e.lasts)
	case doom:
		return fmt.Sprintf("kill p%d as its write number %d leaves", e.process, e.writes)
	case killInBatch, freezeInBatch, strandInBatch:
		return fmt.Sprintf("%s: p%d, at its intent or object number %d, for %s", e.do, e.process, e.writes, e.lasts)
	case pause, isolate:
		return fmt.Sprintf("%s p%d for %s", e.do, e.process, e.lasts)
	case compact:
		return fmt.Sprintf("compact table %d, modulo their number", e.pick)
	case split, merge:
		return fmt.Sprintf("%s at open shard %d, modulo their number", e.do, e.pick)
	}
	return fmt.Sprintf("%s: %.0f%% of %s for %s", e.do, 100*e.share, e.service, e.lasts)
}

// schedule is all that a seed decides before its run begins.
type schedule struct {
	seed uint64
	// clean runs have no kill, no long pause, and no stop during an outage, so no duplicate either.
	clean bool
	settings
	events []event
}

func (s schedule) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "seed %d, clean: %t\n%+v\n", s.seed, s.clean, s.settings)
	for _, e := range s.events {
		fmt.Fprintf(&text, "%9.3f %s\n", e.at.Seconds(), e)
	}
	return text.String()
}

type dice struct{ *rand.Rand }

func newDice(seed, purpose uint64) dice { return dice{rand.New(rand.NewPCG(seed, purpose))} }

func (d dice) chance(p float64) bool { return d.Float64() < p }

func (d dice) between(least, most time.Duration) time.Duration {
	return (least + time.Duration(d.Int64N(int64(most-least)+1))).Truncate(time.Millisecond)
}

func oneOf[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

const maxFleet = 10

// planner draws a schedule from its start to its end.
type planner struct {
	dice
	schedule
	now     time.Duration
	running []event // the start of each running process
	started int
	version version
	// A clean run keeps outages apart from stops and pauses, which they would make unclean.
	outageOver, stopsOver time.Duration
}

// features are what a seed has beyond objects. The others need tables.
type features struct{ tables, operator, routed, mirrors bool }

func drawSchedule(seed uint64, with features) schedule {
	tables, operator, routed := with.tables, with.operator, with.routed
	d := newDice(seed, 0)
	p := &planner{dice: d, schedule: schedule{seed: seed, clean: seed%2 == 0, settings: drawSettings(d)}}
	if tables {
		p.Tables, p.BadRecords, p.MaintainEvery = true, true, oneOf(d, 10*time.Second, 30*time.Second)
		p.Typed = seed%3 == 0 && !routed
		p.Routed = routed
		p.ChangesRule = routed && !operator && p.chance(0.6)
	}
	if with.mirrors {
		p.addMirrors()
	}

	// The stream has a past, so that the initial positions differ.
	for range p.IntN(3) {
		p.wait(time.Second, 5*time.Second)
		p.reshard()
	}
	p.wait(2*time.Second, 10*time.Second)
	p.Timestamp = p.between(0, p.now)

	moves := []func(){p.scale, p.scale, p.deploy, p.reshard, p.reshard, p.downtime}
	faults := []func(){p.flakiness, p.flakiness, p.flakiness, p.outage, p.pause}
	if tables {
		faults = append(faults, p.catalogFault, p.catalogFault, p.catalogFault)
	}
	if operator {
		p.Operator = true
		p.reconfigure(oneOf(d, usual, archiveOnly, unaware))
		moves = append(moves, p.changeDestinations, p.changeDestinations, p.changeDestinations, p.changeDestinations, p.intrude, p.intrude, p.rename)
	}
	if with.mirrors {
		moves = append(moves, p.compact, p.compact, p.compact, p.compact, p.compact)
	}
	if p.ChangesRule {
		moves = append(moves, p.changeRule, p.changeRule, p.changeRule, p.changeRule)
	}
	if !p.clean {
		moves = append(moves, p.crash, p.crash, p.falseStart, p.pause, p.ambush, p.ambush, p.ambush, p.ambush, p.isolate)
		if p.chance(0.3) {
			p.falseStart()
			p.reshard()
		}
	}
	if !p.clean || p.chance(0.8) {
		moves = append(moves, faults...)
		if p.chance(0.5) {
			p.flakiness()
		}
	}
	p.scale()
	// Only a long run sees finished rows removed.
	for end := p.now + time.Duration(oneOf(d, 6, 6, 9, 9, 12, 26))*p.Lease; p.now < end; {
		p.wait(0, oneOf(d, 200*time.Millisecond, p.Lease/2, p.Lease, 3*p.Lease))
		oneOf(d, moves...)()
	}
	if operator {
		p.finishDeploy()
	}
	if len(p.running) == 0 {
		p.start("")
	}
	slices.SortStableFunc(p.events, func(a, b event) int { return cmp.Compare(a.at, b.at) })
	return p.schedule
}

func drawSettings(d dice) settings {
	return settings{
		Shards:   oneOf(d, 1, 2, 3, 4, 5, 7, 12),
		Position: oneOf(d, checkpoint.TrimHorizon, checkpoint.Latest, checkpoint.AtTimestamp),
		FanOut:   d.chance(0.4),

		Lease:      oneOf(d, 10*time.Second, 10*time.Second, 10*time.Second, 15*time.Second),
		Debounce:   oneOf(d, 10*time.Second, 10*time.Second, 100*time.Millisecond),
		Idle:       oneOf(d, 1500*time.Millisecond, 4*time.Second, 4*time.Second),
		MaxDelay:   oneOf(d, time.Second, 7*time.Second, 30*time.Second, 10*time.Minute),
		MaxBytes:   oneOf[int64](d, 600, 4<<10, 64<<20),
		MaxRecords: oneOf(d, 3, 750, 750),
		Uploads:    oneOf(d, 1, 4),

		PutEvery:   oneOf(d, 400*time.Millisecond, time.Second),
		Schemas:    oneOf(d, 1, 2, 6),
		Weakness:   oneOf[weakness](d, "", "", "", "", "", "", "", "", writeOnlyRole, ignoredConditions),
		Aggregates: d.chance(0.6), BadRecords: d.chance(0.3), QuietShards: d.chance(0.3),

		Latency:  oneOf(d, 2*time.Millisecond, 20*time.Millisecond, slowestNetwork),
		ListPage: oneOf(d, 0, 2, 5), ScanPage: oneOf(d, 0, 0, 3, 7), ReadPage: oneOf(d, 0, 0, 2),
	}
}

func (p *planner) wait(least, most time.Duration) { p.now += p.between(least, most) }

func (p *planner) add(e event) event {
	e.at = p.now
	p.events = append(p.events, e)
	return e
}

// start chooses a name if none is given: now and then that of a running worker.
func (p *planner) start(name string) {
	if name == "" {
		name = fmt.Sprintf("worker-%d", p.started)
		if len(p.running) > 0 && p.chance(0.15) {
			name = oneOf(p.dice, p.running...).name
		}
	}
	skew := oneOf(p.dice, 0, 0, 30*time.Second, -30*time.Second, 3*time.Hour, -3*time.Hour)
	p.running = append(p.running, p.add(event{do: start, process: p.started, name: name, skew: skew}))
	p.started++
}

// end stops or kills the running process at the index, and returns its name.
func (p *planner) end(how action, index int) string {
	p.avoidOutage(shutdownTimeout)
	ended := p.running[index]
	p.running = slices.Delete(p.running, index, index+1)
	p.add(event{do: how, process: ended.process})
	return ended.name
}

func (p *planner) avoidOutage(lasts time.Duration) {
	if p.clean {
		p.now = max(p.now, p.outageOver)
		p.stopsOver = max(p.stopsOver, p.now+lasts)
	}
}

func (p *planner) scale() {
	size, stagger := oneOf(p.dice, 1, 1, 2, 2, 3, 3, 4, 5, 1+p.IntN(maxFleet), maxFleet), oneOf(p.dice, 0, time.Second)
	for len(p.running) != size {
		if len(p.running) < size {
			p.start("")
		} else {
			p.end(stop, p.IntN(len(p.running)))
		}
		p.wait(0, stagger)
	}
}

// deploy replaces the oldest workers in turn.
func (p *planner) deploy() {
	for range min(len(p.running), 3) {
		if len(p.running) < maxFleet && p.chance(0.5) {
			p.start("")
			p.wait(0, p.Lease)
			p.end(stop, 0)
		} else {
			name := p.end(stop, 0)
			p.wait(0, p.Lease/2)
			p.start(name)
		}
	}
}

func (p *planner) crash() {
	if len(p.running) == 0 {
		return
	}
	index := p.IntN(len(p.running))
	if victim := p.running[index].process; p.chance(0.6) {
		p.add(event{do: doom, process: victim, writes: 1 + p.IntN(p.writesPerBatch())})
		// The kill comes in the middle of a drain, or of a reshard.
		if p.chance(0.5) {
			p.add(event{do: stop, process: victim})
		} else {
			p.reshard()
		}
		p.wait(p.Lease/2, p.Lease)
	}
	if name := p.end(kill, index); p.chance(0.6) {
		p.wait(0, p.Lease)
		p.start(name)
	}
}

// writesPerBatch is roughly how many writes lie between two checkpoints.
func (p *planner) writesPerBatch() int {
	if p.Routed || p.hasMirrors() {
		return 30
	}
	if p.Tables {
		return 15
	}
	return 5
}

// falseStart kills a worker among its first writes, as it makes rows or takes leases.
func (p *planner) falseStart() {
	if len(p.running) >= maxFleet {
		return
	}
	p.start("")
	p.add(event{do: doom, process: p.started - 1, writes: 1 + p.IntN(2*p.Shards)})
	p.wait(2*time.Second, 4*time.Second)
	p.end(kill, len(p.running)-1)
}

func (p *planner) isolate() {
	if len(p.running) > 0 {
		p.add(event{do: isolate, process: oneOf(p.dice, p.running...).process, service: fakeaws.DynamoDB, lasts: p.between(p.Lease/2, 4*p.Lease)})
	}
}

// downtime reshards while nobody runs.
func (p *planner) downtime() {
	how := stop
	if !p.clean {
		how = oneOf(p.dice, stop, kill)
	}
	for len(p.running) > 0 {
		p.end(how, 0)
	}
	p.wait(3*time.Second, p.Lease)
	p.reshard()
	p.wait(0, p.Lease)
	p.scale()
}

func (p *planner) reshard() {
	for range 1 + p.IntN(3) {
		p.add(event{do: oneOf(p.dice, split, merge), pick: p.IntN(100)})
		p.wait(0, oneOf(p.dice, 0, 2*time.Second))
	}
}

func (p *planner) pause() {
	if len(p.running) == 0 {
		return
	}
	lasts := p.between(p.Lease/10, oneOf(p.dice, p.Lease, 4*p.Lease))
	if p.clean {
		lasts = p.between(0, p.Lease/4)
	}
	p.avoidOutage(p.Lease)
	p.add(event{do: pause, process: oneOf(p.dice, p.running...).process, lasts: lasts})
	if p.clean {
		p.now += p.Lease // or two short pauses would make a long one
	}
}

func (p *planner) flakiness() {
	e := event{lasts: p.between(p.Lease, 6*p.Lease), share: oneOf(p.dice, 0.1, 0.3, 0.6)}
	switch e.do = oneOf(p.dice, throttle, loseReplies, delayWrites, spoilReads); e.do {
	case spoilReads:
		e.service, e.share = fakeaws.Kinesis, min(e.share, 0.3)
	case delayWrites:
		e.service = oneOf(p.dice, fakeaws.DynamoDB, fakeaws.DynamoDB, fakeaws.S3)
	default:
		e.service = oneOf(p.dice, fakeaws.DynamoDB, fakeaws.DynamoDB, fakeaws.S3, fakeaws.Kinesis)
	}
	if p.slowsCommits(e) {
		p.addOutage(e)
	} else {
		p.add(e)
	}
}

// slowsCommits reports whether a fault can keep a drain from finishing as an outage does. A table's
// commit needs a long run of calls to Glue and S3, and waits out the failures of each in turn.
func (s settings) slowsCommits(fault event) bool {
	return s.Tables && (fault.service == fakeaws.Glue || fault.service == fakeaws.S3)
}

func (p *planner) outage() {
	e := event{
		do: oneOf(p.dice, outage, blackout), service: oneOf(p.dice, fakeaws.DynamoDB, fakeaws.DynamoDB, fakeaws.S3, fakeaws.Kinesis),
		lasts: p.between(time.Second, 4*p.Lease), share: 1,
	}
	if e.service == fakeaws.Kinesis && p.chance(0.4) {
		e.do = refuseListings
	}
	p.addOutage(e)
}

func (p *planner) catalogFault() {
	e := event{service: fakeaws.Glue, lasts: p.between(p.Lease, 4*p.Lease), share: oneOf(p.dice, 0.3, 0.6)}
	if e.do = oneOf(p.dice, loseReplies, loseReplies, delayWrites, delayWrites, throttle, outage, blackout); e.do == outage || e.do == blackout {
		e.share = 1
	}
	p.addOutage(e)
}

func (p *planner) addOutage(e event) {
	if p.clean {
		p.now = max(p.now, p.stopsOver, p.outageOver)
		// An upload may by then be waiting for its next attempt, or for its deadline.
		p.outageOver = p.now + e.lasts + 12*time.Second
		if e.do == blackout && (e.service == fakeaws.S3 || e.service == fakeaws.Glue) {
			p.outageOver += time.Minute
		}
	}
	p.add(e)
}
