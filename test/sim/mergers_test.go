package sim_test

import (
	"bytes"
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"s3-loader/config"
	"s3-loader/internal/stream"
	"s3-loader/test/fakeaws"
)

func mirrorSchedule(envelope config.Envelope, mode string) schedule {
	s := schedule{seed: 1, settings: plainSettings(2)}
	s.Tables, s.Envelope, s.Mode = true, envelope, mode
	s.MaxDelay, s.MergeEvery, s.MaintainEvery, s.PutEvery = 4*time.Second, 4*time.Second, 30*time.Second, 300*time.Millisecond
	return s
}

// The first worker freezes with a commit to a mirror ready, and sends it long after the second has taken over.
func TestAFrozenMergersCommitChangesNothing(t *testing.T) {
	for mode, envelope := range map[string]config.Envelope{"deletes": config.Debezium, "rewrite": config.DMS} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			scenario(t, mirrorSchedule(envelope, mode), func(w *world) {
				first := w.start("a", 0)
				time.Sleep(5 * w.Lease)
				var freeze sync.Once
				frozen := make(chan string, 1)
				w.cloud.Intercept(func(ctx context.Context, call *fakeaws.Call) error {
					if call.Caller == first.id && call.Action == "UpdateTable" && strings.HasPrefix(call.Resource, mirrorNamespace+".") {
						freeze.Do(func() {
							first.link.hold(4 * w.Lease)
							frozen <- call.Resource
						})
					}
					return w.network.intercept(ctx, call)
				})
				time.Sleep(w.Lease)
				if len(frozen) == 0 {
					t.Error("the first worker made no commit to a mirror")
					return
				}
				second, name := w.start("b", 0), <-frozen
				_, thaws := first.link.state()
				time.Sleep(time.Until(thaws))
				if !slices.ContainsFunc(second.status().Mirrors, func(m mirrorStatus) bool { return m.Table == name && m.Inserts+m.Updates+m.Deletes > 0 }) {
					t.Errorf("the second worker did not merge %s meanwhile", name)
				}
				time.Sleep(w.Lease)
			})
		})
	}
}

// Each worker is killed some writes later than the last, while the catalog loses replies and another engine compacts.
func TestMirrorsSurviveKillsLostRepliesAndForeignCompaction(t *testing.T) {
	for mode, envelope := range map[string]config.Envelope{"deletes": config.DMS, "rewrite": config.Debezium} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			o := simulate(t, mirrorSchedule(envelope, mode), sabotage{}, func(w *world) {
				w.network.inject(event{do: loseReplies, service: fakeaws.Glue, share: 0.2, lasts: 12 * w.Lease})
				for i, writes := range []int{69, 46, 55, 62} {
					p := w.start("a", 0)
					p.link.severAfter(writes)
					time.Sleep(3 * w.Lease)
					w.kill(p)
					w.compact(0)
					w.compact(2 + i%2)
					w.split(w.stream.OpenShards()[0])
				}
				w.start("a", 0)
			})
			if len(o.violations) > 0 || o.counts["foreign compactions in "+namespace] == 0 || o.counts["foreign compactions in "+mirrorNamespace] == 0 {
				t.Errorf("want a sound run with both kinds of compaction, got %v\n%s", o.counts, o.explain())
			}
		})
	}
}

func TestMirrorSabotageIsCaught(t *testing.T) {
	s := mirrorSchedule(config.Debezium, "deletes")
	s.clean = true
	s.events = []event{{do: start, name: "a"}, {at: 40 * time.Second, do: split}}

	// Each record still reaches the log once, so only the mirrors' own checks can tell.
	replacing := func(from, to string) sabotage {
		return meddling(func(records []stream.Record) []stream.Record {
			for i := range records {
				records[i].Data = bytes.ReplaceAll(records[i].Data, []byte(from), []byte(to))
			}
			return records
		})
	}
	for name, c := range map[string]struct {
		sabotage
		want rule
	}{
		"none":                       {},
		"storing the placeholder":    {replacing(toastPlaceholder, "a placeholder"), mirrorsEqual},
		"losing the source's order":  {replacing(`"lsn":`, `"lsn":1,"was":`), mirrorsEqual},
		"passing over a null key":    {replacing(`"id":null`, `"id":-1`), rejectedOnce},
		"writing deletes regardless": {sabotage{settings: func(cfg *config.Config) { cfg.Output.Mirror.Mode = "deletes" }}, deletesFitMode},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := s
			if c.want == deletesFitMode {
				s.Mode = "rewrite"
			}
			o := s.run(t, c.sabotage)
			if c.want != "" {
				o.wantBroken(t, c.want)
			} else if len(o.violations) > 0 || o.counts["mirror commits that leave delete files"] == 0 || o.counts["bad rows of the cause missing_key"] == 0 {
				t.Errorf("want a sound run with deletes and bad rows, got %v\n%s", o.counts, o.explain())
			}
		})
	}
}
