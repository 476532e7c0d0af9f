package sim_test

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"s3-loader/batching"
	"s3-loader/internal/label"
	"s3-loader/internal/stream"
	"s3-loader/sink"
	"s3-loader/test/fakeaws"
)

// weakness is why a run's objects cannot be exactly once. It is empty if they can.
type weakness string

const (
	writeOnlyRole     weakness = "a write-only role"
	ignoredConditions weakness = "a store that ignores If-None-Match"
)

func (s settings) isExactlyOnce() bool { return s.Weakness == "" }

// denies reports whether the role may not make a call. It may always read the tables.
func (s settings) denies(call *fakeaws.Call) bool {
	return s.Weakness == writeOnlyRole && call.Service == fakeaws.S3 && call.Action != "PutObject" &&
		!strings.HasPrefix(call.Key, lakeFolder) && !strings.HasPrefix(call.S3.Prefix, lakeFolder)
}

// expose excuses copies of the records that a row's checkpoint has not passed, since a loader that knows no intents has written the row.
func (s *shardLedger) expose() {
	s.hadUnawareOwner = true
	for _, e := range s.entries[min(s.checkpointed, len(s.entries)):] {
		e.exposed = true
	}
}

// judgeCopies is for the processes behind all the copies of a line.
func (l *ledger) judgeCopies(id lineID, by []string) {
	excused := l.shards[id.shard].entries[id.index].exposed || slices.ContainsFunc(by, func(process string) bool { return l.isUnaware[process] })
	if l.isExactlyOnce() && len(by) > 1 && !excused {
		l.broken(linesOnce, id.shard, "%s is stored by %v", id, by)
	}
}

// countRejection is for the bad row of a record that only a table rejects.
func (l *ledger) countRejection(id lineID, process string) {
	l.rejections[id] = append(l.rejections[id], process)
	l.judgeCopies(id, l.rejections[id])
}

// meddlingClient stands between a worker and the cloud.
type meddlingClient struct {
	aws.HTTPClient
	do func(next aws.HTTPClient, request *http.Request) (*http.Response, error)
}

func (c meddlingClient) Do(request *http.Request) (*http.Response, error) {
	return c.do(c.HTTPClient, request)
}

// meddlingWith leaves the start's test of the store alone, so that the workers believe in their fences.
func meddlingWith(do func(next aws.HTTPClient, request *http.Request, body []byte) (*http.Response, error)) sabotage {
	return sabotage{client: func(next aws.HTTPClient) aws.HTTPClient {
		return meddlingClient{next, func(next aws.HTTPClient, request *http.Request) (*http.Response, error) {
			if strings.Contains(request.URL.Path, "/_check") {
				return next.Do(request)
			}
			var body []byte
			if request.Body != nil {
				body = must(io.ReadAll(request.Body))
				request.Body = io.NopCloser(bytes.NewReader(body))
			}
			return do(next, request, body)
		}}
	}}
}

func isFence(body []byte) bool {
	own, _ := label.Read(bytes.NewReader(body))
	return own != nil && len(own.Stretches) == 0
}

func withBody(request *http.Request, body []byte) *http.Request {
	request.Body, request.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	return request
}

// Each of these takes one fence away.
var (
	// The new owner only looks whether an object is there.
	noEmptyObject = meddlingWith(func(next aws.HTTPClient, request *http.Request, body []byte) (*http.Response, error) {
		if !isFence(body) {
			return next.Do(request)
		}
		look := withBody(request.Clone(request.Context()), nil)
		look.Method = http.MethodHead
		reply, err := next.Do(look)
		if err != nil || reply.StatusCode != http.StatusNotFound {
			return next.Do(request)
		}
		reply.StatusCode, reply.Body = http.StatusOK, http.NoBody
		return reply, nil
	})
	// The old owner writes over a fence.
	noCondition = meddlingWith(func(next aws.HTTPClient, request *http.Request, body []byte) (*http.Response, error) {
		if !isFence(body) {
			request.Header.Del("If-None-Match")
		}
		return next.Do(request)
	})
	// Any object that is there is taken for records, even a fence that is sent again after a lost reply.
	trustingATakenKey = meddlingWith(func(next aws.HTTPClient, request *http.Request, body []byte) (*http.Response, error) {
		if isFence(body) {
			if lost, err := next.Do(withBody(request.Clone(request.Context()), body)); err == nil {
				_ = lost.Body.Close()
			}
		}
		reply, err := next.Do(request)
		if err == nil && request.Method == http.MethodHead && reply.StatusCode == http.StatusOK {
			reply.ContentLength = 1 << 20
			reply.Header.Set("Content-Length", strconv.Itoa(1<<20))
		}
		return reply, err
	})
	// Rows get their intents under a name that nobody reads.
	noIntents = meddlingWith(func(next aws.HTTPClient, request *http.Request, body []byte) (*http.Response, error) {
		return next.Do(withBody(request, bytes.ReplaceAll(body, []byte(`\"intents\"`), []byte(`\"unheard\"`))))
	})
	// A worker can note an intent in a row that it has lost.
	noConditionOnAnIntent = meddlingWith(func(next aws.HTTPClient, request *http.Request, body []byte) (*http.Response, error) {
		if bytes.Contains(body, []byte(`\"intents\"`)) {
			body = bytes.Replace(body, []byte(`"ConditionExpression":"`), []byte(`"ConditionExpression":"attribute_exists(leaseKey) OR `), 1)
		}
		return next.Do(withBody(request, body))
	})
	// The bad rows that have landed are never seen.
	noBadRowsRead = meddlingWith(func(next aws.HTTPClient, request *http.Request, _ []byte) (*http.Response, error) {
		if request.Method == http.MethodGet && strings.Contains(request.URL.Path, "/"+badFolder+"/") {
			request.URL.Path += ".absent"
		}
		return next.Do(request)
	})
)

// overtake has a first worker's batch land in part. The rest of it is under way until a second worker has loaded the same records.
func overtake(w *world) {
	var uploads atomic.Int32
	w.network.onCall(func(call *fakeaws.Call) {
		isGood := call.Action == "PutObject" && strings.HasPrefix(call.Key, goodFolder+"/com.example")
		if call.Caller != processID(0) || !isGood || uploads.Add(1) <= 2 || time.Since(w.began) > 4*w.Lease {
			return
		}
		w.network.inject(event{do: isolate, service: fakeaws.DynamoDB, lasts: 7 * w.Lease})
		time.Sleep(time.Until(w.began.Add(7 * w.Lease)))
	})
	w.start("a", 0)
	time.Sleep(w.MaxDelay + 2*time.Second)
	w.start("b", 0)
	time.Sleep(8 * w.Lease)
}

func TestEachFenceIsNeeded(t *testing.T) {
	s := schedule{settings: plainSettings(3)}
	s.Schemas, s.BadRecords, s.Aggregates, s.MaxDelay, s.PutEvery, s.Uploads = 5, true, true, 8*time.Second, 100*time.Millisecond, 1

	for name, c := range map[string]struct {
		sabotage
		want rule
	}{
		"none":                       {},
		"no intents":                 {noIntents, linesOnce},
		"no empty object":            {noEmptyObject, linesOnce},
		"no condition on an upload":  {noCondition, linesOnce},
		"trusting a key to be taken": {trustingATakenKey, nothingLost},
		"not reading the bad rows":   {noBadRowsRead, linesOnce},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := simulate(t, s, c.sabotage, overtake)
			if c.want != "" {
				o.wantBroken(t, c.want)
			} else if len(o.violations) > 0 || o.counts["fences"] == 0 || o.counts["objects that complete another's stretch"] == 0 {
				t.Errorf("want a sound run with a batch that lands in part, got %v\n%s", o.counts, o.explain())
			}
		})
	}
}

// The first worker's intent is under way until a second has loaded the same records.
func TestAnIntentNeedsTheLease(t *testing.T) {
	s := schedule{settings: plainSettings(1)}
	s.MaxDelay = 5 * time.Second
	drive := func(w *world) {
		w.network.onCall(func(call *fakeaws.Call) {
			if call.Caller == processID(0) && isIntent(call) {
				time.Sleep(time.Until(w.began.Add(5 * w.Lease)))
			}
		})
		w.startSeveral(2, 3*time.Second)
		time.Sleep(6 * w.Lease)
	}
	scenario(t, s, drive)
	simulate(t, s, noConditionOnAnIntent, drive).wantBroken(t, linesOnce)
}

func TestAWeakerRoleOrStoreRepeatsRecordsAndLosesNone(t *testing.T) {
	for _, weak := range []weakness{writeOnlyRole, ignoredConditions} {
		t.Run(string(weak), func(t *testing.T) {
			t.Parallel()
			s := schedule{settings: plainSettings(3)}
			s.Schemas, s.MaxDelay, s.PutEvery, s.Weakness = 5, 8*time.Second, 100*time.Millisecond, weak
			o := simulate(t, s, sabotage{}, overtake)
			if len(o.violations) > 0 || o.counts["fences"] > 0 || o.counts["duplicates"] == 0 {
				t.Errorf("want a sound run with duplicates and no fence, got %v\n%s", o.counts, o.explain())
			}
		})
	}
}

// forgetfulSink hears nothing of the records that an earlier owner passed over.
type forgetfulSink struct{ sink.Destination }

func (s forgetfulSink) Store(ctx context.Context, part *batching.Part) error {
	for i := range part.Marks {
		part.Marks[i].Previous = stream.Position{}
	}
	return s.Destination.Store(ctx, part)
}

func TestAStopAfterRecordsWithNoRowsLeavesNoHole(t *testing.T) {
	s := schedule{clean: true, settings: plainSettings(1)}
	s.Tables, s.MaxDelay = true, time.Second
	drive := func(w *world) {
		w.stopProducing()
		shard := fakeaws.ShardID(0)
		for range 2 {
			p := w.start("a", 0)
			w.ledger.put(w.stream, newDice(0, 0), shard)
			time.Sleep(w.Lease)
			w.ledger.locked(func() {
				id := lineID{shard: shard, index: len(w.ledger.shard(shard).entries)}
				w.ledger.enter(w.stream.PutTo(shard, []byte("not JSON: "+id.String())), 1)
			})
			time.Sleep(w.Lease)
			w.stop(p)
			<-p.exited
		}
		w.start("a", 0)
	}
	scenario(t, s, drive)
	forgetful := sabotage{table: func(_ *world, s sink.Destination) sink.Destination { return forgetfulSink{s} }}
	simulate(t, s, forgetful, drive).wantBroken(t, positionsWhole)
}

// DynamoDB bills a write by the row's kilobytes, and most writes are renewals between two batches.
func TestARowAtRestStaysWithinAKilobyte(t *testing.T) {
	for _, tables := range []bool{false, true} {
		s := schedule{clean: true, settings: plainSettings(2)}
		s.MaxDelay, s.Tables = 8*time.Second, tables
		scenario(t, s, func(w *world) {
			var atRest, withIntent int
			w.start("ip-10-120-130-140.ec2.internal", 0)
			w.cloud.OnWrite(func(write fakeaws.Write) {
				w.ledger.written(write)
				var size int
				for name := range write.New {
					size += len(name) + len(write.New.Text(name))
				}
				w.ledger.locked(func() {
					if strings.Contains(write.New.Text("notes"), "intents") {
						withIntent = max(withIntent, size)
					} else {
						atRest = max(atRest, size)
					}
				})
			})
			time.Sleep(4 * w.Lease)
			w.ledger.locked(func() {
				if t.Logf("tables: %t; %d bytes at rest, %d with an intent", tables, atRest, withIntent); atRest > 1024 || withIntent == 0 {
					t.Error("want at most 1,024 at rest")
				}
			})
		})
	}
}

func TestAMissingObjectBreaksTheLabels(t *testing.T) {
	for want, schemas := range map[rule]int{labelsAddUp: 5, stretchesChain: 1} {
		s := schedule{clean: true, settings: plainSettings(1)}
		s.Schemas, s.MaxDelay, s.PutEvery = schemas, 3*time.Second, 100*time.Millisecond
		simulate(t, s, sabotage{}, func(w *world) {
			w.start("a", 0)
			time.Sleep(2 * w.Lease)
			w.ledger.locked(func() { w.ledger.labelled = slices.Delete(w.ledger.labelled, 1, 2) })
		}).wantBroken(t, want)
	}
}
