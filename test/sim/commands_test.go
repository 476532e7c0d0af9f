package sim_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/apache/iceberg-go/table"
	"github.com/aws/aws-sdk-go-v2/aws"

	"s3-loader/cmd/s3-loader/telemetry"
	"s3-loader/cmd/s3-loader/wiring"
	"s3-loader/config"
	"s3-loader/internal/retry"
	"s3-loader/loader"
	"s3-loader/loader/files"
	accounts "s3-loader/sink/iceberg/ledger"
)

// The operator's commands. Each is a process of its own, under the same faults as the workers.
const (
	rewind      action = "rewind"
	loadArchive action = "load the archive"
	replayPath  action = "replay the bad path"
	replayTable action = "replay the bad table"
	// These two are flags of positions.
	forget  action = "forget"
	release action = "release"
	// With these two, another engine gives the commands something to do.
	rollBack action = "roll back"
	drop     action = "drop"
)

const (
	commandPrefix = "command-"
	// mended is the name of a command whose settings take the records that the workers' refuse.
	mended = "mended"
	// commandLimit ends a command that waits for another which was killed.
	commandLimit = 30 * time.Minute
)

// The questions with which a load, a replay and a rewind exit 1.
var (
	errOverlap     = errors.New("not everything was loaded")
	errMayBeLoaded = errors.New("some bad rows may have been loaded")
	errReserved    = errors.New("a range is reserved")
)

func isCommand(caller string) bool { return strings.HasPrefix(caller, commandPrefix) }

// commands is what the operator has run. Only the goroutine that drives the world touches it.
type commands struct {
	count int
	// stops end the commands that have been started.
	stops   []context.CancelFunc
	running sync.WaitGroup
}

// refuseSome is the settings of the workers, and of the commands that are not mended, in a run with Refusals.
func refuseSome(cfg *config.Config) {
	switch good := &cfg.Output.Good; {
	case cfg.Input.WorkerIdentifier == mended || good.Table == "":
	case good.IsRouted():
		good.OnlyTables = []string{namespace + "." + routedPrefix + "a", namespace + "." + routedPrefix + "b"}
	default:
		good.Schema = "testdata/strict.schema.json"
	}
}

// isRefused reports whether only a mended command gives a record a good row.
func (s settings) isRefused(id lineID) bool { return s.Refusals && routedRecordOf(id).Type == "c" }

// command begins an act. If the event has writes, the command is killed as it makes so many. If it lasts, it is then stopped.
// The channel gives its error.
func (w *world) command(e event) <-chan error {
	id := fmt.Sprint(commandPrefix, w.commands.count, "-", strings.Fields(string(e.do))[0])
	w.commands.count++
	link := w.network.connect(id)
	link.severAfter(e.writes)
	limit := commandLimit
	if e.lasts > 0 {
		limit = e.lasts
	}
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	w.commands.stops = append(w.commands.stops, cancel)

	cfg, log := w.configure(usual, e.name), w.log.Named(id)
	parts := wiring.Wiring{
		Config: cfg, Cloud: w.cloud.Config(id), Log: log, Monitor: telemetry.New(telemetry.Options{Config: cfg, Log: log}), Version: "0.0.0",
		Now: func() time.Time { return time.Now().Add(e.skew) },
	}
	parts.Cloud.Credentials = aws.AnonymousCredentials{}
	done := make(chan error, 1)
	w.commands.running.Go(func() {
		defer cancel()
		err := w.act(ctx, parts, e)
		log.Sugar().Infof("exited: %v", err)
		outcome := "finished"
		if killed, _ := link.state(); killed {
			outcome = "killed"
		} else if err != nil {
			outcome = "stopped or refused"
		}
		w.ledger.locked(func() { w.ledger.tallies[fmt.Sprintf("%s: %s", e.do, outcome)]++ })
		done <- err
	})
	return done
}

func (w *world) act(ctx context.Context, parts wiring.Wiring, e event) error {
	switch e.do {
	case rewind:
		to := w.began.Add(time.Duration(e.pick) * time.Second)
		w.ledger.allowFrom(to.Truncate(time.Minute))
		err := runRewind(ctx, parts, to)
		if err != nil && strings.Contains(err.Error(), "positions --release") {
			return errors.Join(errReserved, err)
		}
		return err
	case rollBack, drop:
		return w.loseRows(ctx, parts, e)
	case forget:
		return forgetDoubts(ctx, parts)
	case release:
		w.ledger.locked(func() {
			w.ledger.hasReleased = true
			w.ledger.tallies["releases of reserved ranges"]++
		})
		return releaseReserved(ctx, parts)
	case loadArchive:
		w.ledger.locked(func() { w.ledger.hasLoaded = true })
	}
	return runLoad(ctx, parts, e.do)
}

func runRewind(ctx context.Context, parts wiring.Wiring, to time.Time) error {
	parts.Stopping = ctx.Done()
	stream := parts.Stream()
	out := must(parts.Outputs(stream))
	defer out.Close()
	job := loader.NewRewind(parts.Rewinding(stream, out, to, loader.AskAboutBadRows))
	plan, err := job.Plan(ctx)
	if err != nil {
		return err
	}
	return job.Run(ctx, plan)
}

func forgetDoubts(ctx context.Context, parts wiring.Wiring) error {
	out := must(parts.Outputs(nil))
	defer out.Close()
	err := out.FindTables(ctx)
	for _, t := range out.Tables() {
		_, failure := t.Sink.Settle(ctx, accounts.Forget)
		err = errors.Join(err, failure)
	}
	return err
}

func releaseReserved(ctx context.Context, parts wiring.Wiring) error {
	out := must(parts.Outputs(nil))
	defer out.Close()
	_, err := out.Release(ctx)
	return err
}

func runLoad(ctx context.Context, parts wiring.Wiring, what action) error {
	paths := map[action][]string{loadArchive: {parts.Config.Output.Good.Path}, replayPath: {parts.Config.Output.Bad.Path}}[what]
	source, err := parts.Files(paths, nil, what != loadArchive)
	if err != nil {
		return err
	}
	defer source.Close()
	parts.FromFiles = true
	out := must(parts.Outputs(nil))
	defer out.Close()
	load, err := parts.FileLoading(source, out)
	if err != nil {
		return err
	}
	load.Report = func(subject string, problem error) { parts.Log.Sugar().Infof("not loaded: %s: %v", subject, problem) }
	job := files.New(load.Options)
	switch what {
	case loadArchive:
		err = job.Load(ctx, source)
	case replayPath:
		err = job.Replay(ctx, source)
	default:
		err = job.ReplayTable(ctx, load.BadTable)
	}
	switch summary := job.Summary(); {
	case err != nil:
		return err
	case summary.LeftOut():
		return errOverlap
	case summary.Rejected["may_be_loaded"] > 0:
		return errMayBeLoaded
	}
	return nil
}

// loseRows drops a good table, or rolls it back by a few snapshots.
func (w *world) loseRows(ctx context.Context, parts wiring.Wiring, e event) error {
	name := goodTable
	if w.Routed {
		name = routedPrefix + []string{"a", "b"}[e.pick%2]
	}
	if e.do == drop {
		w.ledger.locked(func() {
			w.cloud.DeleteGlueTable(namespace + "." + name)
			w.ledger.dropped(name)
		})
		return nil
	}
	w.ledger.locked(func() { w.ledger.tallies["rollbacks"]++ })
	glue := openCatalog(parts.Cloud)
	return retry.Backoff{Min: 100 * time.Millisecond, Max: time.Second, Tries: 4}.Do(ctx, func() error {
		tbl, err := glue.LoadTable(ctx, table.Identifier{namespace, name})
		if err != nil {
			return err
		}
		to := tbl.CurrentSnapshot()
		if to == nil {
			return nil
		}
		for range 1 + e.pick%5 {
			if to.ParentSnapshotID != nil && tbl.SnapshotByID(*to.ParentSnapshotID) != nil {
				to = tbl.SnapshotByID(*to.ParentSnapshotID)
			}
		}
		tx := tbl.NewTransaction()
		if err := tx.RollbackToSnapshot(to.SnapshotID); err != nil {
			return err
		}
		_, err = tx.Commit(ctx)
		return err
	}, nil)
}
