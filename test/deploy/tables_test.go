//go:build e2e

package deploy_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"s3-loader/test/fakeaws"
)

// tableFolders begin the places of the tables in examples/config/enriched.iceberg-glue.hocon.
var tableFolders = []string{"warehouse/snowplow.db/events-", "warehouse/snowplow.db/loader_failures-"}

// sendRows puts a row for each table, of about size bytes that hardly compress.
func (s *site) sendRows(size int) {
	var noise strings.Builder
	for noise.Len() < size {
		noise.WriteString(rand.Text())
	}
	s.stream.PutTo(fakeaws.ShardID(0), []byte(`{"schema":"iglu:com.example/click/jsonschema/1-0-0","data":"`+noise.String()+`"}`))
	s.stream.PutTo(fakeaws.ShardID(0), []byte(noise.String()))
}

// calledOnEachTable reports whether the action has been called on the subfolder of both tables.
func (s *site) calledOnEachTable(action, subfolder string) bool {
	calls := s.recorded()
	return !slices.ContainsFunc(tableFolders, func(folder string) bool {
		return !slices.ContainsFunc(calls, func(call fakeaws.Call) bool {
			return call.Action == action && strings.HasPrefix(call.Key, folder) && strings.Contains(call.Key, "/"+subfolder)
		})
	})
}

// refuseFirstParts fails the first part of an upload to each table, which makes the loader abort it.
func (s *site) refuseFirstParts() {
	var refused sync.Map
	s.cloud.Intercept(func(ctx context.Context, call *fakeaws.Call) error {
		err := s.intercept(ctx, call)
		if folder, _, isData := strings.Cut(call.Key, "/data/"); isData && len(call.S3.Body) >= 5<<20 {
			if _, again := refused.LoadOrStore(folder, true); !again {
				return fakeaws.Fail(http.StatusBadRequest, "InvalidPart")
			}
		}
		return err
	})
}

// Each stage must need all of its own files, and nothing beyond those and the ones that it builds on.
func TestTheGluePoliciesGrantWhatEachStageCallsAndNoMore(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.cloud.CreateTable(appName, "leaseKey")
	environment := slices.Concat(prompt, []string{
		"S3_LOADER_PURPOSE=SELF_DESCRIBING", "S3_LOADER_INPUT__STREAM_NAME=" + streamName, "S3_LOADER_INPUT__APP_NAME=" + appName,
		"S3_LOADER_OUTPUT__GOOD__TABLE=snowplow.events", "S3_LOADER_OUTPUT__BAD__TABLE=snowplow.loader_failures",
		"S3_LOADER_OUTPUT__GOOD__KMS_KEY_ID=" + objectKey, "S3_LOADER_BATCHING__MAX_DELAY=50ms",
		"S3_LOADER_ICEBERG__CATALOG__TYPE=glue", "S3_LOADER_ICEBERG__CATALOG__WAREHOUSE=s3://" + bucket + "/warehouse",
		"S3_LOADER_ICEBERG__MAINTENANCE__ENABLED=false",
	})
	load := func(what string, done func() bool, settings ...string) {
		t.Helper()
		loader := start(t, s.command(slices.Concat(environment, settings), binary))
		eventually(t, what, done)
		loader.stop()
	}
	endStage := func(own, buildsOn string) {
		t.Helper()
		run(t, s.command(environment, binary, "check"))
		s.wantLeastPrivilege(grantsIn(t, own), "", grantsIn(t, buildsOn)...)
		s.forgetCalls()
	}

	load("the start", func() bool {
		status, _ := s.get("/ready")
		return status == http.StatusOK
	})
	endStage("glue-create", "base glue kms-objects")

	// A load makes the list of loaded files, under a role of its own.
	backfill := s.command(environment, binary, "load", "-")
	backfill.Stdin = strings.NewReader(`{"schema":"iglu:com.example/click/jsonschema/1-0-0","data":{}}`)
	run(t, backfill)
	s.forgetCalls()

	// Without maintenance, a commit still deletes the oldest of 50 metadata files.
	load("old metadata to be deleted", func() bool {
		s.sendRows(0)
		return s.calledOnEachTable("DeleteObject", "metadata/")
	})
	// The stop stores these as one batch, in which each table's file is large enough to go in parts.
	const largeRows = 16
	s.refuseFirstParts()
	for range largeRows {
		s.sendRows(900_000)
	}
	load("the large rows to be read", func() bool {
		_, metrics := s.get("/metrics")
		_, rest, _ := strings.Cut(metrics, "\ns3loader_records_in_total ")
		var records int
		_, err := fmt.Sscan(rest, &records)
		return err == nil && records >= 2*largeRows
	}, "S3_LOADER_BATCHING__MAX_DELAY=10m", "S3_LOADER_SHUTDOWN_TIMEOUT="+patience.String())
	run(t, s.command(environment, binary, "bad-rows"))
	endStage("glue kms-objects", "base")

	swept := func() bool {
		calls := s.cloud.Calls()
		return s.calledOnEachTable("DeleteObject", "data/") && calls["s3:ListBucket"] > 0 && calls["s3:ListBucketMultipartUploads"] > 0
	}
	load("compacted files to be deleted", swept,
		"S3_LOADER_ICEBERG__MAINTENANCE__ENABLED=auto", "S3_LOADER_ICEBERG__MAINTENANCE__INTERVAL=1s", "S3_LOADER_ICEBERG__MAINTENANCE__SNAPSHOT_MAX_AGE=1s")
	endStage("glue-maintenance", "base glue kms-objects")
}

// The change log and the mirrors' maintenance build on the other files.
func TestTheMirrorsPolicyGrantsWhatTheMergersCall(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.cloud.CreateTable(appName, "leaseKey")
	environment := slices.Concat(prompt, []string{
		"S3_LOADER_RECORDS__ENVELOPE=dms", "S3_LOADER_INPUT__STREAM_NAME=" + streamName, "S3_LOADER_INPUT__APP_NAME=" + appName,
		"S3_LOADER_OUTPUT__GOOD__TABLE=snowplow.events", "S3_LOADER_OUTPUT__BAD__TABLE=snowplow.loader_failures",
		"S3_LOADER_OUTPUT__MIRROR__TABLE=mirror.{table}", "S3_LOADER_OUTPUT__MIRROR__INTERVAL=1s",
		`S3_LOADER_OUTPUT__MIRROR__TABLES=[{ match = "*", key = [id] }]`,
		"S3_LOADER_ICEBERG__CATALOG__TYPE=glue", "S3_LOADER_ICEBERG__CATALOG__WAREHOUSE=s3://" + bucket + "/warehouse",
		"S3_LOADER_ICEBERG__MAINTENANCE__INTERVAL=1s", "S3_LOADER_ICEBERG__MAINTENANCE__SNAPSHOT_MAX_AGE=1s",
	})
	loader := start(t, s.command(environment, binary))
	eventually(t, "a mirror's old file to be deleted", func() bool {
		s.stream.Put("key", fmt.Appendf(nil, `{"data":{"id":1,"note":%q},"metadata":{"record-type":"data","operation":"update","schema-name":"shop",`+
			`"table-name":"orders","timestamp":%q,"commit-timestamp":%[2]q,"transaction-record-id":1}}`, rand.Text(), time.Now().Format(time.RFC3339Nano)))
		return slices.ContainsFunc(s.recorded(), func(call fakeaws.Call) bool {
			return call.Action == "DeleteObject" && strings.HasPrefix(call.Key, "warehouse/mirror.db/")
		})
	})
	loader.stop()
	run(t, s.command(environment, binary, "check"))

	// Only a file of several parts needs the abort, and mirrors write theirs as other tables do.
	grants := grantsIn(t, "glue-mirrors")
	exercised := slices.DeleteFunc(slices.Clone(grants), func(grant need) bool { return grant.action == "s3:AbortMultipartUpload" })
	s.wantLeastPrivilege(exercised, "", grantsIn(t, "base glue glue-create glue-maintenance kms-objects")...)
}
