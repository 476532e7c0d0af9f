package sim_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"s3-loader/checkpoint"
	"s3-loader/internal/fault"
	"s3-loader/test/fakeaws"
)

// version is the settings, and the release, that a worker is started with.
type version string

const (
	// usual has the archive, and the tables if the run has any.
	usual version = ""
	// archiveOnly is from before the tables were added.
	archiveOnly version = "archive only"
	// tablesRetired lists the good table in output.retired.
	tablesRetired version = "tables retired"
	// unaware fills the archive as a Java worker or format 1 does: it keeps the rows' destinations, but cannot see them.
	unaware version = "unaware of destinations"
	// These two are other deployments that were given the same appName by mistake.
	otherArchive version = "another archive"
	tablesOnly   version = "tables only"
)

const (
	// reconfigure changes the version that workers start with from now on.
	reconfigure action = "reconfigure"
	// rename gives a stopped fleet a new appName, so that it reads the stream again.
	rename action = "rename"
	// intrude starts another deployment.
	intrude action = "intrude"
)

// changeDestinations adds the tables, retires them, or rolls back to a loader that knows nothing of them.
// It replaces only some workers, so versions run side by side.
func (p *planner) changeDestinations() {
	if p.version == usual {
		p.reconfigure(oneOf(p.dice, tablesRetired, unaware))
	} else {
		p.reconfigure(usual)
	}
	p.deploy()
}

func (p *planner) reconfigure(to version) {
	p.version = to
	p.add(event{do: reconfigure, version: to})
}

// finishDeploy leaves a fleet that has the tables.
func (p *planner) finishDeploy() {
	p.reconfigure(usual)
	for range len(p.running) {
		p.start("")
		p.wait(0, p.Lease/2)
		p.end(stop, 0)
	}
}

func (p *planner) rename() {
	if p.Position == checkpoint.Latest {
		return // the operator would be asking to skip records
	}
	for len(p.running) > 0 {
		p.end(stop, 0)
	}
	p.now += shutdownTimeout + 3*p.Lease + time.Second // for the last write to land
	p.add(event{do: rename})
	p.scale()
}

func (p *planner) intrude() {
	p.add(event{do: intrude, version: oneOf(p.dice, otherArchive, tablesOnly)})
}

func (w *world) rename() {
	w.app += "-renamed"
	w.ledger.restart()
}

// intrude runs another deployment for a while, unless no row has bound the archive yet. It must get no lease.
func (w *world) intrude(v version) {
	bound := false
	for _, row := range w.cloud.Rows(w.app) {
		bound = bound || strings.Contains(row.Text("destinations"), `/good":{"bound":true`)
	}
	if !bound {
		return
	}
	p := &process{id: fmt.Sprint(intruderPrefix, w.intruders), version: v, buffered: map[string]bool{}}
	w.intruders++
	p.link = w.network.connect(p.id)
	intruder := w.wire(p, p.id, 0)
	w.background.Go(func() {
		ctx, cancel := context.WithTimeout(context.Background(), 3*w.Lease)
		defer cancel()
		if err := intruder.Run(ctx); err != nil && !isRefusal(err) {
			w.ledger.report(intrudersRefused, "", "%s failed in another way: %v", p.id, err)
		}
	})
}

const intruderPrefix = "intruder-"

func isRefusal(err error) bool {
	return fault.IsMistake(err) && strings.Contains(err.Error(), "input.appName") && strings.Contains(err.Error(), "output.retired")
}

// blindClient hides the attributes about destinations from a worker, and has it write others in their place.
type blindClient struct{ aws.HTTPClient }

func (c blindClient) Do(request *http.Request) (*http.Response, error) {
	renamed := func(body io.ReadCloser, prefix string) (io.ReadCloser, int64) {
		defer body.Close()
		text := must(io.ReadAll(body))
		for _, name := range []string{"destinations", "ownerOutputs", "notes"} {
			text = bytes.ReplaceAll(text, []byte(name), []byte(prefix+name))
		}
		return io.NopCloser(bytes.NewReader(text)), int64(len(text))
	}
	request.Body, request.ContentLength = renamed(request.Body, "unused")
	response, err := c.HTTPClient.Do(request)
	if err == nil {
		response.Body, response.ContentLength = renamed(response.Body, "unknown")
		response.Header.Del("X-Amz-Crc32")
	}
	return response, err
}

// restart expects the whole stream in the archive again. The tables must not change for it.
func (l *ledger) restart() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, shard := range l.shards {
		shard.checkpointed, shard.writer, shard.tenures = 0, "", nil
		shard.hadUnawareOwner = false
		for _, e := range shard.entries {
			clear(e.copies)
			e.exposed = false
		}
	}
	l.forgetDeployThatStoredNothing()
	l.labelled = nil
	clear(l.rejections)
}

// forgetDeployThatStoredNothing lets such a deploy be rolled back without counting as the tables' start.
func (l *ledger) forgetDeployThatStoredNothing() {
	if !l.tablesBegun {
		l.tablesDue = time.Time{}
	}
}

// judgeWriter follows who writes the leases.
func (l *ledger) judgeWriter(w fakeaws.Write) {
	if strings.HasPrefix(w.Caller, intruderPrefix) {
		l.broken(intrudersRefused, w.Key, "is written by %s", w.Caller)
	}
	l.tablesBegun = l.tablesBegun || strings.Contains(w.New.Text("destinations"), `"begun":true`)
	if l.hasTables[w.Caller] && l.tablesDue.IsZero() && w.Old != nil && w.New.Text("ownerOutputs") != w.Old.Text("ownerOutputs") {
		l.tablesDue = time.Now().Add(time.Second) // Kinesis tells its time in whole seconds
	}
}

// owedToTables reports whether the tables must end up with a record. Where they come and go, they must have what
// arrived since they first joined, and whatever follows a record that the good table has.
func (l *ledger) owedToTables(e *entry) bool {
	if e.arrival.Before(l.due) {
		return false
	}
	return !l.Operator || !l.tablesDue.IsZero() && !e.arrival.Before(l.tablesDue) || l.hasGoodRowBefore(e.shard, e.index)
}

// hasGoodRowBefore looks in a shard's first records, and in its ancestors.
func (l *ledger) hasGoodRowBefore(id string, index int) bool {
	shard := l.shard(id)
	for _, e := range shard.entries[:min(index, len(shard.entries))] {
		for part := range e.copies {
			if l.commits.goodCopies(lineID{id, e.index, part}) > 0 {
				return true
			}
		}
	}
	return slices.ContainsFunc(shard.parents, func(parent string) bool { return l.hasGoodRowBefore(parent, shardEnd) })
}

// tableHole names a checkpointed record that the tables have yet to catch up with.
func (l *ledger) tableHole() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	for id, shard := range l.shards {
		for _, e := range shard.entries[:min(shard.checkpointed, len(shard.entries))] {
			if l.Operator && l.uncommitted(e) && l.owedToTables(e) {
				return fmt.Sprintf("the tables lack record %d of %s", e.index, id)
			}
		}
	}
	return ""
}
