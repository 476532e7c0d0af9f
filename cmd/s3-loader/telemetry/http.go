package telemetry

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/pprof"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// ServeHTTP answers on the health port. A ServeMux would redirect or refuse some of the requests
// that Snowplow's probe answers.
func (m *Monitor) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	path := r.URL.Path
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		path = ""
	}
	// This takes the pipeline's locks on purpose. A deadlock then leaves /live unanswered, and the restart that follows mends it.
	s := m.snapshot()
	readiness := http.StatusServiceUnavailable
	if s.state == active {
		readiness = http.StatusOK
	}
	switch path {
	case "/metrics":
		promhttp.HandlerFor(prometheus.GathererFunc(m.gather), promhttp.HandlerOpts{}).ServeHTTP(w, r)
	case "/status":
		w.Header().Set("Content-Type", "application/json")
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		_ = encoder.Encode(m.statusPage(s)) // it fails only if the client has gone
	case "/live":
		fmt.Fprintf(w, "%s: %s\n", s.state, s.reason)
	case "/ready":
		w.WriteHeader(readiness)
		fmt.Fprintf(w, "%s: %s\n", s.state, s.reason)
	default:
		w.WriteHeader(readiness)
	}
}

type statusPage struct {
	State            state               `json:"state"`
	Reason           string              `json:"reason"`
	Version          string              `json:"version"`
	Worker           string              `json:"worker"`
	Stream           string              `json:"stream"`
	Started          time.Time           `json:"started"`
	FreshnessSeconds float64             `json:"freshnessSeconds"`
	QueuedBytes      int64               `json:"queuedBytes"`
	Shards           []shardEntry        `json:"shards"`
	Destinations     []destinationStatus `json:"destinations"`
	Tables           []tableStatus       `json:"tables,omitempty"`
	Mirrors          []mirrorStatus      `json:"mirrors,omitempty"`
}

type shardEntry struct {
	Shard string `json:"shard"`
	// State is reading, blocked, draining or lapsed.
	State      string    `json:"state"`
	LagSeconds float64   `json:"lagSeconds"`
	LastFetch  time.Time `json:"lastFetch"`
	// Stored is the sequence number of the last record stored.
	Stored string `json:"stored"`
}

func seconds(d time.Duration) float64 { return float64(d.Milliseconds()) / 1000 }

func (m *Monitor) statusPage(s snapshot) statusPage {
	input := m.options.Config.Input
	page := statusPage{
		State: s.state, Reason: s.reason, Version: m.options.Version, Worker: input.WorkerIdentifier, Stream: input.BareStreamName(),
		Started: m.began.UTC(), FreshnessSeconds: seconds(s.freshness), QueuedBytes: s.Backlog.Bytes,
		Shards: []shardEntry{}, Destinations: append([]destinationStatus{}, s.destinations...), Tables: s.tables,
		Mirrors: s.mirrors,
	}
	for _, shard := range s.Shards {
		entry := shardEntry{shard.ID, "reading", seconds(age(shard.Unread, s.at)), shard.LastFetch.UTC(), shard.Stored.Sequence}
		switch {
		case shard.Lapsed:
			entry.State = "lapsed"
		case shard.Draining:
			entry.State = "draining"
		case shard.Blocked:
			entry.State = "blocked"
		}
		page.Shards = append(page.Shards, entry)
	}
	return page
}

func profiler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/debug/pprof/", pprof.Index)
	mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	return mux
}
