package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"s3-loader/internal/fault"
	"s3-loader/test/fakeaws"
)

const (
	otherAccount = "210987654321"
	otherRegion  = "eu-west-1"
	streamRole   = "arn:aws:iam::" + otherAccount + ":role/stream-reader"

	toObjects = `output { good.path = "s3://bucket/good", bad.path = "s3://bucket/bad" }, input.initialPosition.type = TRIM_HORIZON` + "\n"
	withRole  = `input.roleArn = "` + streamRole + `"` + "\n"
	byFanOut  = "input.retrievalMode.type = FanOut\n"
)

func withARN(s *fakeaws.Stream) string { return fmt.Sprintf("input.streamName = %q\n", s.ARN) }

func withConsumer(arn string) string { return byFanOut + fmt.Sprintf("input.consumerArn = %q\n", arn) }

// waysToReach move a stream away, and return the settings that still reach it.
var waysToReach = map[string]func(*fakeaws.Cloud, *fakeaws.Stream) string{
	"another region": func(_ *fakeaws.Cloud, s *fakeaws.Stream) string {
		s.MoveTo(otherRegion, fakeaws.Account)
		return withARN(s)
	},
	"another region, by fan-out": func(_ *fakeaws.Cloud, s *fakeaws.Stream) string {
		s.MoveTo(otherRegion, fakeaws.Account)
		return withARN(s) + byFanOut
	},
	"a resource policy": func(_ *fakeaws.Cloud, s *fakeaws.Stream) string {
		s.MoveTo(fakeaws.Region, otherAccount)
		s.Share()
		return withARN(s)
	},
	"a resource policy, by fan-out": func(_ *fakeaws.Cloud, s *fakeaws.Stream) string {
		s.MoveTo(otherRegion, otherAccount)
		s.Share()
		return withARN(s) + withConsumer(s.RegisterConsumer("guest"))
	},
	"a role": func(cloud *fakeaws.Cloud, s *fakeaws.Stream) string {
		s.MoveTo(fakeaws.Region, otherAccount)
		cloud.CreateRole(streamRole)
		return withRole
	},
	"a role, by fan-out": func(cloud *fakeaws.Cloud, s *fakeaws.Stream) string {
		s.MoveTo(otherRegion, otherAccount)
		cloud.CreateRole(streamRole)
		return withARN(s) + withRole + byFanOut
	},
}

// sendNumbered adds records that differ from all those sent before.
func (s *site) sendNumbered(sent []string, count int) []string {
	for range count {
		record := strings.Replace(goodRecord, "{}", fmt.Sprint(len(sent)), 1)
		s.in.Put(fmt.Sprint(len(sent)), []byte(record))
		sent = append(sent, record)
	}
	return sent
}

// linesUnder gives the lines of the objects whose keys have the prefix, sorted.
func (s *site) linesUnder(prefix string) (stored []string) {
	s.t.Helper()
	for _, object := range s.Objects("bucket") {
		if strings.HasPrefix(object.Key, prefix) {
			stored = append(stored, strings.Split(strings.TrimSuffix(textOfObject(s.t, object), "\n"), "\n")...)
		}
	}
	slices.Sort(stored)
	return stored
}

func (s *site) archived() []string { return s.linesUnder("good/com.example") }

func (s *site) wantArchivedOnce(sent []string) {
	s.t.Helper()
	if stored := s.archived(); !slices.Equal(stored, slices.Sorted(slices.Values(sent))) {
		s.t.Fatalf("the archive has %d records, which are not the %d that were sent", len(stored), len(sent))
	}
}

func TestAStreamInAnotherAccountOrRegionLoads(t *testing.T) {
	for name, reach := range waysToReach {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(s *site) {
				settings := toObjects + reach(s.Cloud, s.in)
				s.SetPageSize("ListShards", 1)
				s.Intercept(func(_ context.Context, call *fakeaws.Call) error {
					isInput := call.Service == fakeaws.Kinesis && call.Resource == "in"
					if !isInput && call.Account() != fakeaws.Account {
						s.t.Errorf("%s on %s was made under the stream's role", call.IAMAction(), call.Resource)
					}
					return nil
				})
				sent := s.sendNumbered(nil, 20)
				s.in.Put("k", []byte("not JSON"))
				first := s.start("a", settings+"output.bad.streamName = bad")
				time.Sleep(20 * time.Second)
				s.in.Split(fakeaws.ShardID(0))
				sent = s.sendNumbered(sent, 20)
				time.Sleep(time.Minute)

				status := httptest.NewRecorder()
				first.monitor.ServeHTTP(status, httptest.NewRequest(http.MethodGet, "/status", nil))
				if err := first.stop(); err != nil {
					s.t.Fatal(err)
				}
				if !strings.Contains(strings.ReplaceAll(status.Body.String(), " ", ""), `"stream":"in"`) {
					s.t.Errorf("/status does not give the stream's name: %s", status.Body)
				}

				sent = s.sendNumbered(sent, 20)
				s.start("b", settings)
				time.Sleep(time.Minute)
				s.wantArchivedOnce(sent)
				if rows := s.Calls()["kinesis:PutRecords"]; rows != 1 {
					s.t.Errorf("%d puts to the bad stream, want 1", rows)
				}
			})
		})
	}
}

func TestGivingAStreamsARNInPlaceOfItsNameRepeatsNothing(t *testing.T) {
	inBubble(t, func(s *site) {
		var sent []string
		for _, settings := range []string{"", withARN(s.in), ""} {
			sent = s.sendNumbered(sent, 10)
			w := s.start("a", toObjects+settings)
			time.Sleep(20 * time.Second)
			if err := w.stop(); err != nil {
				s.t.Fatal(err)
			}
		}
		s.wantArchivedOnce(sent)
	})
}

func TestCheckAndStatusReachAStreamInAnotherAccountOrRegion(t *testing.T) {
	for name, reach := range waysToReach {
		t.Run(name, func(t *testing.T) {
			cloud := fakeaws.New()
			cloud.CreateBucket("bucket")
			cloud.CreateTable("app", "leaseKey")
			cloud.PutRow("app", fakeaws.Item{
				"leaseKey": fakeaws.String(fakeaws.ShardID(0)), "checkpoint": fakeaws.String("TRIM_HORIZON"), "leaseCounter": fakeaws.Number(0),
			})
			stream := cloud.CreateStream("in", 1)
			stream.Put("k", []byte(goodRecord))
			settings := toObjects + reach(cloud, stream)

			if out, err := command(t, cloud, "check", settings); err != nil {
				t.Errorf("check: %v\n%s", err, out)
			}
			out, err := command(t, cloud, "status", settings)
			if !errors.Is(err, errReported) || !strings.Contains(out, "TRIM_HORIZON") || strings.Contains(out, "unknown") {
				t.Errorf("status: %v\n%s", err, out)
			}
		})
	}
}

func TestAStreamThatCannotBeReachedStopsTheStartWithTheRemedy(t *testing.T) {
	for remedy, spoil := range map[string]func(*fakeaws.Cloud, *fakeaws.Stream) string{
		"allow sts:AssumeRole on it in the policy of the loader's role": func(*fakeaws.Cloud, *fakeaws.Stream) string {
			return withRole
		},
		"allow it in the policy of the role in input.roleArn": func(cloud *fakeaws.Cloud, _ *fakeaws.Stream) string {
			cloud.CreateRole(streamRole)
			cloud.Intercept(func(_ context.Context, call *fakeaws.Call) error {
				if call.Action == "GetRecords" {
					return fakeaws.Fail(http.StatusBadRequest, "AccessDeniedException")
				}
				return nil
			})
			return withRole
		},
		"in its resource policy": func(_ *fakeaws.Cloud, s *fakeaws.Stream) string {
			return withARN(s)
		},
		"set input.consumerArn": func(_ *fakeaws.Cloud, s *fakeaws.Stream) string {
			s.Share()
			return withARN(s) + byFanOut
		},
		"does not exist; check input.consumerArn": func(_ *fakeaws.Cloud, s *fakeaws.Stream) string {
			s.Share()
			return withARN(s) + withConsumer(s.ARN+"/consumer/gone:1")
		},
		"is not a consumer of": func(cloud *fakeaws.Cloud, s *fakeaws.Stream) string {
			s.Share()
			return withARN(s) + withConsumer(cloud.CreateStream("in2", 1).RegisterConsumer("guest"))
		},
	} {
		t.Run(remedy, func(t *testing.T) {
			inBubble(t, func(s *site) {
				s.in.MoveTo(fakeaws.Region, otherAccount)
				w := s.start("a", toObjects+spoil(s.Cloud, s.in))
				time.Sleep(time.Minute)
				err := w.stop()
				if !fault.IsMistake(err) || !strings.Contains(err.Error(), remedy) || strings.Contains(err.Error(), "operation error") {
					s.t.Errorf("the start gave %v", err)
				}
			})

			cloud := fakeaws.New()
			cloud.CreateBucket("bucket")
			stream := cloud.CreateStream("in", 1)
			stream.MoveTo(fakeaws.Region, otherAccount)
			if out, err := command(t, cloud, "check", toObjects+spoil(cloud, stream)); err == nil || !strings.Contains(out, remedy) {
				t.Errorf("check gave %v\n%s", err, out)
			}
		})
	}
}

func TestAnOutageOfSTSStallsTheStreamAndLosesNothing(t *testing.T) {
	for name, fail := range map[string]func(context.Context) error{
		"errors":     func(context.Context) error { return fakeaws.Fail(http.StatusServiceUnavailable, "ServiceUnavailable") },
		"throttling": func(context.Context) error { return fakeaws.Fail(http.StatusBadRequest, "Throttling") },
		"silence":    func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() },
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(s *site) {
				var down atomic.Bool
				s.Intercept(func(ctx context.Context, call *fakeaws.Call) error {
					if call.Service == fakeaws.STS && down.Load() {
						return fail(ctx)
					}
					return nil
				})
				// Slow polls and renewals keep the hour below cheap.
				const slow = "input { leaseDuration = 60s, retrievalMode.idleTimeBetweenReads = 30s }\n"
				settings := toObjects + slow + waysToReach["a role"](s.Cloud, s.in)

				down.Store(true)
				sent := s.sendNumbered(nil, 10)
				w := s.start("a", settings)
				time.Sleep(time.Minute)
				s.wantArchivedOnce(nil)
				down.Store(false)
				time.Sleep(2 * time.Minute)
				s.wantArchivedOnce(sent)

				// The role's credentials run out during this one.
				down.Store(true)
				time.Sleep(time.Hour)
				later := s.sendNumbered(sent, 10)
				time.Sleep(time.Minute)
				s.wantArchivedOnce(sent)
				down.Store(false)
				time.Sleep(2 * time.Minute)
				s.wantArchivedOnce(later)
				if err := w.stop(); err != nil {
					s.t.Fatal(err)
				}
			})
		})
	}
}
