package sim_test

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"s3-loader/checkpoint"
	"s3-loader/internal/retry"
	"s3-loader/test/fakeaws"
)

// world is a cloud, a producer and a fleet. One goroutine drives it.
type world struct {
	settings
	sabotage sabotage
	// clean: nothing excuses a duplicate or a failed stop.
	clean bool

	began     time.Time
	cloud     *fakeaws.Cloud
	stream    *fakeaws.Stream
	network   *network
	ledger    *ledger
	processes []*process
	// producer is nil in a run with no mirrors. Only produceChanges touches it until the fleet settles.
	producer *producer
	log      *zap.Logger
	// app and version are what the next worker starts with.
	app       string
	version   version
	intruders int
	commands  commands

	shards        sync.Mutex // keeps a put from meeting a reshard
	stopProducing func()
	background    sync.WaitGroup
}

// outcome is what a run found.
type outcome struct {
	violations []violation
	trace      string
	// counts says how much of each thing happened.
	counts map[string]int
}

// simulate runs a world in a bubble: drive, then a last settling, a clean stop of all, and the audit.
func simulate(t *testing.T, s schedule, broken sabotage, drive func(*world)) (o outcome) {
	var trace bytes.Buffer
	defer func() {
		// This is how a bubble tells of goroutines that are left in it.
		if left := recover(); left != nil {
			if !strings.Contains(fmt.Sprint(left), "deadlock") {
				panic(left)
			}
			o.violations = append(o.violations, violation{rule: noLeak, detail: fmt.Sprint(left)})
		}
		o.trace = trace.String()
	}()
	synctest.Test(t, func(*testing.T) {
		w := newWorld(s, broken, &trace)
		drive(w)
		o = w.finish()
	})
	return o
}

func newWorld(s schedule, broken sabotage, trace *bytes.Buffer) *world {
	w := &world{settings: s.settings, sabotage: broken, clean: s.clean, began: time.Now(), cloud: fakeaws.New(), app: tableName}
	w.log = zap.New(zapcore.NewCore(zapcore.NewConsoleEncoder(zapcore.EncoderConfig{
		TimeKey: "time", NameKey: "process", MessageKey: "message", ConsoleSeparator: " ", EncodeDuration: zapcore.StringDurationEncoder,
		EncodeTime: func(at time.Time, e zapcore.PrimitiveArrayEncoder) {
			e.AppendString(fmt.Sprintf("%9.3f", at.Sub(w.began).Seconds()))
		},
	}), zapcore.Lock(zapcore.AddSync(trace)), zap.InfoLevel))
	w.ledger = newLedger(s.settings, w.log)
	w.network = newNetwork(s.settings, s.seed, w.cloud, w.ledger)

	w.stream = w.cloud.CreateStream(streamName, s.Shards)
	w.cloud.CreateBucket(bucketName)
	if s.Weakness == ignoredConditions {
		w.cloud.IgnoreConditions()
	}
	w.cloud.SetPageSize("ListShards", s.ListPage)
	w.cloud.SetPageSize("Scan", s.ScanPage)
	w.cloud.SetPageSize("GetRecords", s.ReadPage)
	w.cloud.SetPageSize("SubscribeToShard", s.ReadPage)
	w.cloud.Intercept(w.network.intercept)
	w.cloud.OnWrite(w.ledger.written)
	w.cloud.OnObject(w.ledger.stored)

	producing, cancel := context.WithCancel(context.Background())
	w.stopProducing = cancel
	if s.hasMirrors() {
		w.producer = newProducer(newDice(s.seed, 2), s.Envelope)
		w.background.Go(func() { w.produceChanges(producing) })
	} else {
		w.background.Go(func() { w.produce(producing, newDice(s.seed, 2)) })
	}
	return w
}

func (w *world) produce(ctx context.Context, d dice) {
	for retry.Sleep(ctx, d.between(0, 2*w.PutEvery)) == nil {
		w.shards.Lock()
		// A shard id's last digit is as good as its number here.
		if id := oneOf(d, w.stream.OpenShards()...); !w.QuietShards || id[len(id)-1]%3 != 2 {
			w.ledger.put(w.stream, d, id)
		}
		w.shards.Unlock()
	}
}

// play follows the events, and returns when the last fault is over.
func (w *world) play(events []event) {
	var end time.Duration
	for _, e := range events {
		time.Sleep(time.Until(w.began.Add(e.at)))
		end = max(end, e.at+e.lasts)
		w.log.Info("EVENT " + e.String())
		switch open := w.stream.OpenShards(); e.do {
		case start:
			w.start(e.name, e.skew)
		case stop:
			w.stop(w.processes[e.process])
		case kill:
			w.kill(w.processes[e.process])
		case doom:
			w.processes[e.process].link.severAfter(e.writes)
		case killInBatch, freezeInBatch, strandInBatch:
			w.processes[e.process].link.layAmbush(e)
		case pause:
			w.processes[e.process].link.hold(e.lasts)
		case reconfigure:
			w.version = e.version
			w.ledger.locked(w.ledger.forgetDeployThatStoredNothing)
		case rename:
			w.rename()
		case intrude:
			w.intrude(e.version)
		case rewind, loadArchive, replayPath, replayTable, rollBack, drop:
			w.command(e)
		case compact:
			w.compact(e.pick)
		case split, merge:
			if e.do == split || len(open) == 1 {
				w.split(open[e.pick%len(open)])
			} else {
				at := e.pick % (len(open) - 1)
				w.merge(open[at], open[at+1])
			}
		default:
			w.network.inject(e)
		}
	}
	time.Sleep(time.Until(w.began.Add(end)))
	w.endAmbushes()
}

func (w *world) split(id string) {
	w.shards.Lock()
	defer w.shards.Unlock()
	w.ledger.reshard([]string{id}, func() []string {
		lower, upper := w.stream.Split(id)
		return []string{lower, upper}
	})
}

func (w *world) merge(id, adjacent string) {
	w.shards.Lock()
	defer w.shards.Unlock()
	w.ledger.reshard([]string{id, adjacent}, func() []string { return []string{w.stream.Merge(id, adjacent)} })
}

func (w *world) start(name string, skew time.Duration) *process {
	ctx, cancel := context.WithCancel(context.Background())
	p := &process{id: processID(len(w.processes)), version: w.version, cancel: cancel, stopping: ctx.Done(), exited: make(chan struct{}), buffered: map[string]bool{}}
	p.link = w.network.connect(p.id)
	p.loader = w.wire(p, name, skew)
	w.processes = append(w.processes, p)
	w.ledger.processStarted(p)
	go func() {
		defer close(p.exited)
		p.err = p.loader.Run(ctx)
		asked := ctx.Err() != nil
		cancel()
		p.exitedAt = time.Now()
		w.log.Named(p.id).Info("exited", zap.Error(p.err))
		if !asked && !p.refused() {
			w.ledger.report(stopsCleanly, "", "%s exited by itself: %v", p.id, p.err)
		}
	}()
	return p
}

func (w *world) stop(p *process) {
	if p.stoppedAt.IsZero() {
		p.stoppedAt = time.Now()
	}
	p.cancel()
}

// kill cuts a process off for good. Its goroutines still have to end, which a stop sees to.
func (w *world) kill(p *process) {
	p.link.sever()
	w.stop(p)
}

func (w *world) running() []*process {
	return slices.DeleteFunc(slices.Clone(w.processes), func(p *process) bool { return !p.stoppedAt.IsZero() })
}

// restartAsked replaces the workers that have exited on meeting another rule's rows, as their message says to.
func (w *world) restartAsked() {
	for _, p := range w.running() {
		select {
		case <-p.exited:
			if p.metOtherRule() {
				w.stop(p)
				w.start("after-"+p.id, 0)
			}
		default:
		}
	}
}

// await looks twice a second until pending has nothing to say. It returns how long that took, or what
// was still pending at the limit.
func (w *world) await(limit time.Duration, pending func() string) (took time.Duration, still string) {
	for began := time.Now(); ; time.Sleep(500 * time.Millisecond) {
		if took, still = time.Since(began), pending(); still == "" || took >= limit {
			return took, still
		}
	}
}

// readers gives the running processes that read each shard.
func (w *world) readers() map[string][]*process {
	readers := map[string][]*process{}
	for _, p := range w.running() {
		for _, shard := range p.loader.Status().Shards {
			if !shard.Draining && !shard.Lapsed {
				readers[shard.ID] = append(readers[shard.ID], p)
			}
		}
	}
	return readers
}

// unread names an open shard that has no reader, or several.
func (w *world) unread() string {
	readers := w.readers()
	for _, id := range w.stream.OpenShards() {
		if len(readers[id]) != 1 {
			return fmt.Sprintf("%s has %d readers", id, len(readers[id]))
		}
	}
	return ""
}

// uneven says why the fleet is not yet at rest, with no worker reading two shards more than another.
func (w *world) uneven() string {
	if why := w.unread(); why != "" {
		return why
	}
	load := map[string]int{}
	for _, p := range w.running() {
		load[p.id] = len(p.loader.Status().Shards)
	}
	if counts := slices.Collect(maps.Values(load)); slices.Max(counts)-slices.Min(counts) > 1 {
		return fmt.Sprintf("the loads are %v", load)
	}
	open := w.stream.OpenShards()
	for id, row := range w.cloud.Rows(w.app) {
		switch {
		case row.Text("claimToken") != "":
			return id + " is claimed"
		case row.Text("checkpoint") != checkpoint.ShardEnd && !slices.Contains(open, id):
			return id + " is closed but not finished"
		}
	}
	return ""
}

// behind names an open shard whose newest record is neither checkpointed nor in its reader's buffer.
func (w *world) behind(newest map[string]string) (why string) {
	readers := w.readers()
	w.ledger.locked(func() {
		for _, id := range w.stream.OpenShards() {
			e := w.ledger.bySequence[newest[id]]
			if e == nil || e.arrival.Before(w.ledger.due) || w.ledger.shards[id].checkpointed > e.index {
				continue
			}
			if !slices.ContainsFunc(readers[id], func(p *process) bool { return p.hasBuffered(newest[id]) }) {
				why = id + " is not read to its end"
			}
		}
	})
	return why
}

// stalled names a process whose upload is still waiting out an outage that has ended.
func (w *world) stalled() string {
	for _, p := range w.running() {
		if since := p.loader.Status().StoringSince; !since.IsZero() && time.Since(since) > time.Second {
			return p.id + " has not finished an upload"
		}
	}
	return ""
}

// settleLimit, in lease periods, allows for the last retries of an outage. It counts from the fleet's last
// progress, since a backlog in batches of a few records clears at one commit each, however long that takes.
const settleLimit = 15

// settle waits until the fleet has read everything and has been even for a whole lease period.
func (w *world) settle() {
	w.stopProducing()
	synctest.Wait()
	newest := map[string]string{}
	for _, record := range w.stream.Records() {
		newest[record.Shard] = record.Sequence
	}
	var progress int
	restless, progressed := time.Now(), time.Now()
	for time.Since(restless) < w.Lease {
		time.Sleep(500 * time.Millisecond)
		w.restartAsked()
		w.ledger.locked(func() {
			if w.ledger.progress != progress {
				progress, progressed = w.ledger.progress, time.Now()
			}
		})
		why := cmp.Or(w.uneven(), w.behind(newest), w.stalled(), w.ledger.tableHole(), w.unmerged())
		if why == "" {
			continue
		}
		restless = time.Now()
		if time.Since(progressed) > settleLimit*w.Lease {
			w.ledger.report(fleetSettles, "", "%s", why)
			return
		}
	}
}

func (w *world) finish() outcome {
	w.settle()
	if w.hasMirrors() {
		w.awaitMirrors()
	}
	w.log.Info("EVENT stop all")
	last := w.running()
	for _, p := range last {
		w.stop(p)
	}
	time.Sleep(shutdownTimeout)
	synctest.Wait()
	excused := map[string]bool{}
	for _, p := range w.processes {
		excused[p.id] = w.judgeExit(p, slices.Contains(last, p))
	}
	w.background.Wait()
	w.network.landing.Wait()
	for id, row := range w.cloud.Rows(w.app) {
		if owner := row.Text("leaseOwner"); owner != "" && row.Text("checkpoint") != checkpoint.ShardEnd {
			w.ledger.report(stopsCleanly, id, "is still owned by %s", owner)
		}
	}

	counts := map[string]int{"removed rows": w.ledger.removedRows, "intruders": w.intruders}
	counts["records"], counts["duplicates"] = w.ledger.audit(excused)
	for fault, calls := range w.network.struck {
		counts["calls struck by "+string(fault)] = calls
	}
	if !w.hasMirrors() {
		w.auditLabels()
		maps.Copy(counts, w.ledger.tallies)
	}
	if w.Tables {
		w.auditTables(counts)
	}
	w.auditVerify(counts)
	return outcome{violations: w.ledger.violations, counts: counts}
}

// outageEcho is how long after an outage an upload may still be waiting for its deadline.
const outageEcho = 2 * time.Minute

// judgeExit checks how a process ended, and reports whether it has an excuse for duplicates.
func (w *world) judgeExit(p *process, stoppedLast bool) (excused bool) {
	select {
	case <-p.exited:
	default:
		w.ledger.report(stopsCleanly, "", "%s has not exited", p.id)
		return false
	}
	killed, heldUntil := p.link.state()
	cutOff := killed || !heldUntil.IsZero() || !p.link.strandEnd().IsZero() || w.network.everIsolated(p.id)
	// A request that has left cannot be given up until it lands.
	if took := p.exitedAt.Sub(p.stoppedAt); took > shutdownTimeout+w.Latency {
		w.ledger.report(stopsCleanly, "", "%s took %s to exit", p.id, took)
	}
	hindered := cutOff || w.network.downSince(p.stoppedAt.Add(-outageEcho), w.settings)
	if p.err != nil && !p.refused() && (w.clean || stoppedLast || !hindered) && !w.wasTooSlowToDrain(p) {
		w.ledger.report(stopsCleanly, "", "%s failed: %v", p.id, p.err)
	}
	return !w.clean && (cutOff || p.err != nil)
}

// slowestNetwork is the most Latency that a seed draws.
const slowestNetwork = 100 * time.Millisecond

// wasTooSlowToDrain reports whether a worker at crowded tables could not have stored two batches within shutdownTimeout.
// That excuses its exit, and no loss or duplicate.
func (w *world) wasTooSlowToDrain(p *process) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return w.Tables && w.Latency == slowestNetwork && p.lastFlush > shutdownTimeout/2 && strings.Contains(p.err.Error(), "within shutdownTimeout")
}

// explain gives the violations, and the trace without the lines that are about other shards.
func (o outcome) explain() string {
	var text strings.Builder
	for _, v := range o.violations {
		fmt.Fprintln(&text, v)
	}
	for line := range strings.Lines(o.trace) {
		if len(o.violations) == 0 || !strings.Contains(line, "shardId-") || strings.Contains(line, o.violations[0].shard) {
			text.WriteString(line)
		}
	}
	return text.String()
}
