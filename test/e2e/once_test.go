//go:build e2e

package e2e_test

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"s3-loader/test/fakeaws"
)

// tableSteps are the writes of one commit on Glue.
func tableSteps(table string) []string {
	return []string{table + ": data file", table + ": manifest", table + ": manifest list", table + ": metadata", table + ": commit"}
}

var (
	tableFile     = regexp.MustCompile(`/(` + goodTable + `|` + badTable + `)[^/]*/(?:data|metadata)/([^/]+)$`)
	newCheckpoint = regexp.MustCompile(`":checkpoint":\{"S":"(\d+)"`)
)

// stepOf names what a request to S3 or a catalog writes, or is "".
func stepOf(r *http.Request, body []byte) string {
	if table := committedTo(r, body); table != "" {
		return table + ": commit"
	}
	file := tableFile.FindStringSubmatch(r.URL.Path)
	switch {
	case r.Method != http.MethodPut:
		return ""
	case file == nil && strings.Contains(r.URL.Path, "/"+goodPrefix+"/") && objectName.MatchString(r.URL.Path):
		return "good object"
	case file == nil && objectName.MatchString(r.URL.Path):
		return "bad object"
	case file == nil:
		return ""
	case strings.HasSuffix(file[2], ".parquet"):
		return file[1] + ": data file"
	case strings.HasSuffix(file[2], ".json"):
		return file[1] + ": metadata"
	case strings.HasPrefix(file[2], "snap-"):
		return file[1] + ": manifest list"
	}
	return file[1] + ": manifest"
}

// holdStep is hold for a step, and also returns the proxy that can deliver it.
func (l *lake) holdStep(step string) (*proxy, func() held) {
	p := l.toFiles
	if strings.HasSuffix(step, "commit") {
		p = l.toCatalog
	}
	return p, p.hold(l.t, func(r *http.Request, body []byte) bool { return stepOf(r, body) == step })
}

// replay reads the whole stream again, and returns the stopped loader and how many rows each table skipped.
func (l *lake) replay() (loader *process, skippedGood, skippedBad int) {
	l.t.Helper()
	l.forgetCheckpoints()
	loader = l.start("replayer", longLease)
	l.awaitCheckpoints()
	skippedGood, skippedBad = l.total(loader, "skipped_rows", goodTable), l.total(loader, "skipped_rows", badTable)
	stop(loader)
	return loader, skippedGood, skippedBad
}

// total is one of a table's counters on /metrics.
func (l *lake) total(loader *process, name, table string) int {
	l.t.Helper()
	return int(loader.metric("s3loader_table_"+name+"_total", fmt.Sprintf("table=%q", l.qualified(table))))
}

func TestKillAtEachStepLeavesEachRowOnce(t *testing.T) {
	t.Parallel()
	for name, steps := range map[string][]string{
		"bad rows":  append([]string{"bad object"}, tableSteps(badTable)...),
		"good rows": slices.Concat([]string{"good object"}, tableSteps(goodTable), []string{"checkpoint"}),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l, shard := newLake(t, glue, 1, unpartitioned), fakeaws.ShardID(0)
			toLeases := newProxy(t, &l.endpoints.dynamo)
			loader := l.start("first")
			l.loadWave()
			for i, step := range steps {
				var await func() held
				if before := l.checkpoints()[shard]; step == "checkpoint" {
					await = toLeases.hold(t, func(_ *http.Request, body []byte) bool {
						checkpoint := newCheckpoint.FindSubmatch(body)
						return checkpoint != nil && !reached(before, string(checkpoint[1]))
					})
				} else {
					_, await = l.holdStep(step)
				}
				l.sendWave()
				request := await()
				loader.kill()
				close(request.reply)
				if checkpoint := l.checkpoints()[shard]; reached(checkpoint, l.newest[shard]) {
					t.Fatalf("the checkpoint moved before the step %q", step)
				}

				// So the replayed batch overlaps the interrupted one in part.
				l.sendWave()
				l.disown()
				loader = l.start(fmt.Sprint("successor-", i))
				l.awaitCheckpoints()
				if skipped := l.total(loader, "skipped_rows", goodTable); step == "checkpoint" && skipped == 0 {
					t.Error("no committed row was replayed")
				}
			}
			stop(loader)
			l.requireRows()
			l.requireEachOnce()
		})
	}
}

func TestCommitWhoseReplyIsLostIsNotRepeated(t *testing.T) {
	t.Parallel()
	onEach(t, []string{glue, rest}, func(t *testing.T, catalog string) {
		l := newLake(t, catalog, 1, unpartitioned)
		answer := func(status int, body string) *httptest.ResponseRecorder {
			return &httptest.ResponseRecorder{Code: status, Body: bytes.NewBufferString(body)}
		}
		// A conflict is what a gateway that sends a request twice reports of an applied commit.
		conflict := answer(http.StatusConflict, `{"error":{"type":"CommitFailedException","code":409,"message":"branch main has changed"}}`)
		if catalog == glue {
			conflict = answer(http.StatusBadRequest, `{"__type":"ConcurrentModificationException"}`)
		}
		loader := l.start("worker")
		for _, table := range []string{goodTable, badTable} {
			for _, reply := range []*httptest.ResponseRecorder{nil, answer(http.StatusGatewayTimeout, "<html>timeout</html>"), conflict} {
				_, await := l.holdStep(table + ": commit")
				l.sendWave()
				commit := await()
				if applied := l.toCatalog.deliver(commit.request, commit.body); applied.Code != http.StatusOK {
					t.Fatalf("the catalog answered %d %s", applied.Code, applied.Body)
				}
				if reply != nil {
					commit.reply <- reply
				}
				close(commit.reply)
				l.awaitCheckpoints()
			}
		}

		// The loader gives up on a commit that is only delayed, and lands just before its second.
		_, await := l.holdStep(goodTable + ": commit")
		l.sendWave()
		first := await()
		_, await = l.holdStep(goodTable + ": commit")
		close(first.reply)
		second := await()
		if applied := l.toCatalog.deliver(first.request, first.body); applied.Code != http.StatusOK {
			t.Fatalf("the catalog answered %d %s", applied.Code, applied.Body)
		}
		second.reply <- l.toCatalog.deliver(second.request, second.body)
		l.awaitCheckpoints()
		stop(loader)
		l.requireRows()
	})
}

// gather keeps back commits to the good table until there are so many, and then lets them race.
func (l *lake) gather(count int64) {
	var waiting atomic.Int64
	release := make(chan struct{})
	l.toCatalog.intercept(func(_ http.ResponseWriter, r *http.Request, body []byte) bool {
		if committedTo(r, body) == goodTable {
			if waiting.Add(1) == count {
				close(release)
			}
			select {
			case <-release:
			case <-r.Context().Done():
			}
		}
		return false
	})
}

func TestThreeReplicasCommitAtOnce(t *testing.T) {
	t.Parallel()
	onEach(t, []string{local, glue, rest}, func(t *testing.T, catalog string) {
		l := newLake(t, catalog, 3, unpartitioned, noObjects)
		// They also race to create the namespace and the tables.
		replicas := []*process{l.start("a"), l.start("b"), l.start("c")}
		l.awaitOwners(patience, "a", "b", "c")
		if catalog != local {
			l.gather(3)
		}
		total := func(name string) (sum int) {
			for _, replica := range replicas {
				sum += l.total(replica, name, goodTable)
			}
			return sum
		}
		for range 3 {
			l.sendToEachShard()
			l.loadWave()
		}
		if conflicts := total("conflicts"); catalog != local && conflicts < 2 {
			t.Errorf("three commits on one version gave %d conflicts", conflicts)
		}
		stop(replicas...)
		l.requireRows()
	})
}

func TestFrozenOwnerThatWakesLateAddsNoRow(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ catalog, step string }{
		{glue, badTable + ": data file"}, {glue, goodTable + ": commit"}, {rest, goodTable + ": data file"}, {rest, goodTable + ": commit"},
	} {
		t.Run(c.catalog+" "+c.step, func(t *testing.T) {
			t.Parallel()
			l := newLake(t, c.catalog, 1, unpartitioned)
			victim := l.start("victim")
			l.loadWave()
			route, await := l.holdStep(c.step)
			l.sendWave()
			late := await()
			victim.signal(syscall.SIGSTOP)

			l.disown()
			survivor := l.start("survivor")
			l.loadWave()
			reply := route.deliver(late.request, late.body)
			if accepted := reply.Code == http.StatusOK; accepted == (route == l.toCatalog) {
				t.Errorf("the late request was answered %d %s", reply.Code, reply.Body)
			}
			late.reply <- reply
			victim.signal(syscall.SIGCONT)

			// It can load a later wave only once it has done with its old batch.
			stop(survivor)
			l.loadWave()
			stop(victim)
			l.requireRows()
			l.requireEachOnce()
		})
	}
}

func TestDeletedLeaseTableReplaysNoRow(t *testing.T) {
	t.Parallel()
	l := newLake(t, local, 2, unpartitioned)
	loader := l.start("first")
	l.loadWave()
	l.loadWave()
	stop(loader)
	l.split(0)
	time.Sleep(1500 * time.Millisecond) // kinesalite dates a child a second ahead
	l.sendToEachShard()
	l.sendWave()
	if _, good, bad := l.replay(); good != 2*goodPerWave || bad != 2*badPerWave {
		t.Errorf("%d good and %d bad rows were skipped, want %d and %d", good, bad, 2*goodPerWave, 2*badPerWave)
	}
	l.requireRows()
}

func TestHistoryIsLoadedAfterAFirstStartAtLatest(t *testing.T) {
	t.Parallel()
	l := newLake(t, local, 2, unpartitioned)
	l.sendWave()
	oldGood, oldBad := l.good, l.bad
	l.good, l.bad = nil, nil
	clear(l.newest)
	time.Sleep(2 * time.Second) // the service's clock is read to the second

	loader := l.start("first", "input.initialPosition.type = LATEST", impatient)
	l.awaitOwners(patience, "first")
	l.sendToEachShard()
	l.loadWave()
	stop(loader)
	l.requireRows()

	wantSkipped := len(l.good)
	l.good, l.bad = append(l.good, oldGood...), append(l.bad, oldBad...)
	if _, good, bad := l.replay(); good != wantSkipped || bad != badPerWave {
		t.Errorf("%d good and %d bad rows were skipped, want %d and %d", good, bad, wantSkipped, badPerWave)
	}
	l.requireRows()
}
