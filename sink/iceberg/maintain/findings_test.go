package maintain_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"s3-loader/sink/iceberg/catalog"
	"s3-loader/sink/iceberg/maintain"
)

func TestCheckAndTheLogSayWhatStillGrows(t *testing.T) {
	const created = catalog.CreatedProperty
	type properties = iceberg.Properties
	for name, test := range map[string]struct {
		kind       catalog.Type
		properties properties
		opts       maintain.Options
		want       []string
	}{
		"created":                {catalog.REST, nil, maintain.Options{MaxSnapshots: 2}, nil},
		"adopted and maintained": {catalog.REST, properties{created: "false"}, maintain.Options{Mode: maintain.On}, nil},
		"adopted":                {catalog.REST, properties{created: "false"}, maintain.Options{}, []string{"only its own snapshots, after 120 hours"}},
		"adopted and crowded": {
			catalog.REST, properties{created: "false"}, maintain.Options{MaxSnapshots: 2}, []string{"only its own", "keeps 3 snapshots"},
		},
		"off": {
			catalog.REST, nil, maintain.Options{Mode: maintain.Off, MaxSnapshots: 2}, []string{"enabled is false", "keeps 3 snapshots"},
		},
		"shared files": {catalog.REST, properties{table.GCEnabledKey: "false"}, maintain.Options{}, []string{"gc.enabled is false"}},
		"old metadata": {
			catalog.REST, properties{table.MetadataDeleteAfterCommitEnabledKey: "false"}, maintain.Options{}, []string{"a copy of the table's metadata"},
		},
		"S3 Tables": {catalog.S3Tables, nil, maintain.Options{MaxSnapshots: 2}, nil},
		"S3 Tables with retention": {
			catalog.S3Tables, properties{table.MinSnapshotsToKeepKey: "5"}, maintain.Options{}, []string{"S3 Tables expires no snapshot"},
		},
		"S3 Tables without merging": {
			catalog.S3Tables, properties{created: "false", table.ManifestMergeEnabledKey: "false"}, maintain.Options{}, []string{"merges none"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := &server{rig: newRig(t, test.properties)}
				s.append(3, "a")
				core, logs := observer.New(zap.InfoLevel)
				test.opts.Log, test.opts.Interval, test.opts.TargetFileSize = zap.New(core), 10*time.Hour, noMerges
				maintainer := maintain.New(s.open(test.kind), s.id, test.opts)

				findings := must(maintainer.Check(t.Context()))
				if len(findings) != len(test.want) || s.commits > 0 {
					t.Fatalf("check made %d commits, and found %v", s.commits, findings)
				}
				// Of four rounds, the first and the last are over a day apart.
				ctx, cancel := context.WithTimeout(t.Context(), 41*time.Hour)
				defer cancel()
				maintainer.Run(ctx)
				for i, words := range test.want {
					if !strings.Contains(findings[i].String(), words) || logs.FilterMessageSnippet(words).Len() != 2 {
						t.Errorf("want %q; check found %v, and the log has %v", words, findings[i], logs.All())
					}
				}
				if got := logs.FilterFieldKey("remedy").Len(); got != 2*len(test.want) {
					t.Errorf("the log has %v", logs.All())
				}
			})
		})
	}
}

func TestCheckSaysThatATableBucketGetsNoKey(t *testing.T) {
	s := &server{rig: newRig(t, nil), kmsKeyID: "good-key"}
	findings := must(maintain.New(s.open(catalog.S3Tables), s.id, maintain.Options{}).Check(t.Context()))
	if !strings.Contains(fmt.Sprint(findings), "without output.good.kmsKeyId") {
		t.Errorf("found %v", findings)
	}
}
