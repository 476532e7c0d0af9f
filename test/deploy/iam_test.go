//go:build e2e

package deploy_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"s3-loader/test/fakeaws"
)

// exercise takes a loader through all that makes it call AWS, and then runs check and status.
func (s *site) exercise(environment []string) {
	s.t.Helper()
	// Finished rows are kept for a dozen lease periods.
	environment = slices.Concat(environment, prompt, []string{"S3_LOADER_INPUT__LEASE_DURATION=1s", "S3_LOADER_OUTPUT__BAD__MAX_RECORD_SIZE=2000"})
	s.send()
	s.sendBad(0)
	s.sendBad(2000)
	loader := start(s.t, s.command(environment, binary))
	s.awaitStored()

	parent, other := fakeaws.ShardID(0), fakeaws.ShardID(1)
	s.stream.Split(parent)
	s.send()
	s.awaitStored()

	// A loader reads a row back when another worker has written to it.
	row := s.cloud.Row(appName, other)
	row["leaseOwner"], row["leaseCounter"] = fakeaws.String("rival"), fakeaws.Number(1000)
	s.cloud.PutRow(appName, row)
	eventually(s.t, "the loader to read a row back and remove the parent's", func() bool {
		return s.cloud.Calls()["dynamodb:GetItem"] > 0 && s.cloud.Row(appName, parent) == nil
	})
	s.send()
	s.awaitStored()

	run(s.t, s.command(environment, binary, "check"))
	run(s.t, s.command(environment, binary, "status"))
	loader.stop()
}

func TestThePoliciesGrantWhatEachModeCallsAndNoMore(t *testing.T) {
	t.Parallel()
	// What each file of examples/iam is for.
	settings := map[string][]string{
		"base": {
			"S3_LOADER_PURPOSE=ENRICHED_EVENTS", "S3_LOADER_INPUT__STREAM_NAME=" + streamName, "S3_LOADER_INPUT__APP_NAME=" + appName,
			"S3_LOADER_OUTPUT__GOOD__PATH=s3://" + bucket + "/" + goodPrefix,
		},
		"fan-out":     {"S3_LOADER_INPUT__RETRIEVAL_MODE__TYPE=FanOut"},
		"bad-stream":  {"S3_LOADER_OUTPUT__BAD__STREAM_NAME=" + badStreamName},
		"bad-path":    {"S3_LOADER_OUTPUT__BAD__PATH=s3://" + bucket + "/" + badPrefix},
		"kms-objects": {"S3_LOADER_OUTPUT__GOOD__KMS_KEY_ID=" + objectKey},
		"kms-streams": nil,
		// The others' modes switch it off.
		"exactly-once": {"S3_LOADER_OUTPUT__GOOD__EXACTLY_ONCE=auto"},
		"create-table": nil,
	}
	modes := []string{"base bad-stream", "base create-table bad-path kms-objects exactly-once exactly-once-bad-path", "base exactly-once fan-out bad-stream kms-streams"}
	// The first have a test of their own, and no fake serves S3 Tables.
	const forTables = "verify schema-registry glue glue-create glue-maintenance glue-mirrors s3tables s3tables-kms s3tables-create s3tables-glue s3tables-glue-create "
	for _, file := range must(filepath.Glob(filepath.Join(root, "examples/iam/*"))) {
		name := strings.TrimSuffix(filepath.Base(file), ".json")
		if !slices.Contains(strings.Fields(forTables+strings.Join(modes, " ")), name) || !strings.Contains(read(root, "docs/iam.md"), "`"+name+".json`") {
			t.Errorf("%s needs a mode here, and a row in docs/iam.md", file)
		}
	}

	for _, mode := range modes {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			s, parts := newSite(t), strings.Fields(mode)
			environment := []string{"S3_LOADER_OUTPUT__GOOD__EXACTLY_ONCE=false"}
			for _, part := range parts {
				environment = append(environment, settings[part]...)
			}
			if !slices.Contains(parts, "create-table") {
				s.cloud.CreateTable(appName, "leaseKey")
			}
			var key string
			if slices.Contains(parts, "kms-streams") {
				key = streamKey
			}
			s.exercise(environment)
			s.wantLeastPrivilege(grantsIn(t, mode), key)
		})
	}
}

func TestTheVerifyPolicyGrantsWhatVerifyCallsAndNoMore(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	environment := slices.Concat(prompt, []string{
		"S3_LOADER_PURPOSE=ENRICHED_EVENTS", "S3_LOADER_INPUT__STREAM_NAME=" + streamName, "S3_LOADER_INPUT__APP_NAME=" + appName,
		"S3_LOADER_OUTPUT__GOOD__PATH=s3://" + bucket + "/" + goodPrefix, "S3_LOADER_OUTPUT__BAD__PATH=s3://" + bucket + "/" + badPrefix,
	})
	s.send()
	s.sendBad(0)
	loader := start(t, s.command(environment, binary))
	s.awaitStored()
	loader.stop()

	s.forgetCalls()
	run(t, s.command(environment, binary, "verify", "--deep"))
	s.wantLeastPrivilege(grantsIn(t, "verify"), "")
}

// cfn-lint knows each service's actions. One misspelt policy shows that it looks, and must be its only finding.
func TestThePoliciesNameRealActions(t *testing.T) {
	t.Parallel()
	documents := []string{strings.Replace(read(root, "examples/iam/s3tables.json"), "PutTableData", "PutTableDatum", 1)}
	for _, file := range must(filepath.Glob(filepath.Join(root, "examples/iam/*"))) {
		documents = append(documents, read(file))
	}
	type fields = map[string]any
	resources := fields{}
	for i, document := range documents {
		resources[fmt.Sprint("Policy", i)] = fields{"Type": "AWS::IAM::ManagedPolicy", "Properties": fields{"PolicyDocument": json.RawMessage(document)}}
	}
	template := filepath.Join(t.TempDir(), "policies.json")
	ok(t, os.WriteFile(template, must(json.Marshal(fields{"Resources": resources})), 0o600))
	findings, err := output(tool(t, "venv/bin/cfn-lint", "--format", "parseable", "--template", template))
	if err == nil || strings.Count(strings.TrimSpace(findings), "\n") > 0 || !strings.Contains(strings.ToLower(findings), "puttabledatum") {
		t.Errorf("want only the misspelt action, got %v", err)
	}
}
