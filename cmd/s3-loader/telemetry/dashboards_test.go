package telemetry_test

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"s3-loader/cmd/s3-loader/telemetry"
	"s3-loader/config"
	"s3-loader/internal/badrow"
	"s3-loader/loader"
)

func readDashboard(t *testing.T, name string, into any) {
	t.Helper()
	text, err := os.ReadFile("../../../examples/dashboards/" + name)
	if err == nil {
		err = json.Unmarshal(text, into)
	}
	if err != nil {
		t.Fatal(err)
	}
}

// busyRig has a shard, a table, a mirror and a bad row, and so every series.
func busyRig(t *testing.T) *rig {
	r := newRig(t, func(cfg *config.Config, options *telemetry.Options) {
		withMirrors(cfg, options)
		cfg.Output.Good.Table = "lake.changes"
	})
	r.set(running(loader.ShardStatus{ID: "a", LastFetch: time.Now(), Unread: time.Now()}))
	r.Table("output.good.table", "lake.changes")
	r.Merged(busyMirror("a.b"))
	r.Buffered(badRows(badrow.CauseInvalidJSON))
	return r
}

func TestTheGrafanaDashboardQueriesSeriesAndLabelsThatExist(t *testing.T) {
	var dashboard struct {
		Panels []struct {
			Targets []struct{ Expr, LegendFormat string }
		}
	}
	readDashboard(t, "grafana.json", &dashboard)
	_, page := busyRig(t).request("GET", "/metrics")
	names, labels := regexp.MustCompile(`(\w+)\{job=`), regexp.MustCompile(`(?:by \(|\{\{)(\w+)`)

	var shown []string
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queried := names.FindAllStringSubmatch(target.Expr, -1)
			if len(queried) == 0 {
				t.Errorf("%s names no series", target.Expr)
			}
			for _, name := range queried {
				shown = append(shown, name[1])
				pattern := name[1] + "[ {]"
				if label := labels.FindAllStringSubmatch(target.Expr+target.LegendFormat, -1); label != nil {
					pattern = fmt.Sprintf(`%s\{%s=`, name[1], label[0][1])
					if last := label[len(label)-1][1]; last != label[0][1] {
						t.Errorf("%s has the legend %s", target.Expr, last)
					}
				}
				if !regexp.MustCompile("(?m)^" + pattern).MatchString(page) {
					t.Errorf("/metrics has no %s", pattern)
				}
			}
		}
	}
	for _, name := range []string{"freshness_seconds", "shard_lag_seconds", "records_in_total", "bad_rows_total", "table_rows_total", "mirror_lag_seconds"} {
		if !slices.Contains(shown, "s3loader_"+name) {
			t.Errorf("no panel shows %s", name)
		}
	}
}

func TestTheCloudWatchDashboardQueriesMetricsAndLogFieldsThatExist(t *testing.T) {
	var dashboard struct {
		Widgets []struct {
			Properties struct {
				Metrics [][4]string
				Query   string
			}
		}
	}
	readDashboard(t, "cloudwatch.json", &dashboard)
	r := busyRig(t)
	r.run(func() {})
	query := regexp.MustCompile(`filter msg = "(.+)" \| stats sum\((\w+)\) as \w+ by (\w+)`)

	var metrics, queries int
	for _, widget := range dashboard.Widgets {
		for _, metric := range widget.Properties.Metrics {
			metrics++
			if line := r.stdout.String(); !strings.Contains(line, `"Namespace":"`+metric[0]+`"`) || !strings.Contains(line, `"Name":"`+metric[1]+`"`) {
				t.Errorf("there is no %q in %s", metric, line)
			}
		}
		if parts := query.FindStringSubmatch(widget.Properties.Query); parts != nil {
			queries++
			logged := r.logs.FilterMessage(parts[1]).All()
			if len(logged) != 1 || logged[0].ContextMap()[parts[2]] != int64(1) || logged[0].ContextMap()[parts[3]] != "invalid_json" {
				t.Errorf("%s does not fit the log's %v", parts[0], logged)
			}
		}
	}
	if metrics == 0 || queries != 1 {
		t.Errorf("found %d metrics and %d queries", metrics, queries)
	}
}
