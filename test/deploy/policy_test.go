//go:build e2e

package deploy_test

import (
	"cmp"
	"encoding/json"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"s3-loader/test/fakeaws"
)

const (
	inAccount = ":" + fakeaws.Region + ":" + fakeaws.Account + ":"
	objectKey = "arn:aws:kms" + inAccount + "key/1234abcd-12ab-34cd-56ef-1234567890ab"
	streamKey = "arn:aws:kms" + inAccount + "key/0987dcba-09fe-87dc-65ba-ab0987654321"
)

// need is a permission. via is the service that uses a KMS key for the loader.
type need struct{ action, resource, via string }

// needsOf applies AWS's service authorization reference to a call. key encrypts both streams, if set.
func needsOf(call fakeaws.Call, key string) []need {
	direct := need{action: call.IAMAction()}
	var indirect need
	via := call.Service + "." + fakeaws.Region + ".amazonaws.com"
	switch call.Service {
	case fakeaws.DynamoDB:
		direct.resource = "arn:aws:dynamodb" + inAccount + "table/" + call.Resource
	case fakeaws.S3:
		direct.resource = strings.TrimSuffix("arn:aws:s3:::"+call.Resource+"/"+call.Key, "/")
		// With S3 Bucket Keys, a write needs both actions.
		if key := call.S3.Header.Get("X-Amz-Server-Side-Encryption-Aws-Kms-Key-Id"); key != "" {
			return []need{direct, {"kms:GenerateDataKey", key, via}, {"kms:Decrypt", key, via}}
		}
		switch name := path.Base(call.Key); {
		case call.Action != "GetObject":
		case name == "_check":
			// Only a role that may list is told that a key is missing.
			indirect = need{action: "s3:ListBucket", resource: "arn:aws:s3:::" + call.Resource}
		case strings.HasPrefix(call.Key, "warehouse/"):
			// Tables are tested with the key.
			indirect = need{"kms:Decrypt", objectKey, via}
		}
	case fakeaws.Glue:
		// A call is authorized on its resource and on each above it.
		const glue = "arn:aws:glue" + inAccount
		database, table, onTable := strings.Cut(call.Resource, ".")
		needs := []need{{direct.action, glue + "catalog", ""}, {direct.action, glue + "database/" + database, ""}}
		if onTable {
			needs = append(needs, need{direct.action, glue + "table/" + database + "/" + table, ""})
		}
		return needs
	case fakeaws.Kinesis:
		direct.resource = "arn:aws:kinesis" + inAccount + "stream/" + call.Resource
		switch call.Action {
		case "DescribeStreamConsumer":
			// Asked by name, AWS authorizes against an ARN with no creation time.
			direct.resource = cmp.Or(call.Kinesis.ConsumerARN, direct.resource+"/consumer/"+call.Kinesis.ConsumerName)
		case "SubscribeToShard":
			direct.resource, indirect = call.Kinesis.ConsumerARN, need{"kms:Decrypt", key, via}
		case "GetRecords":
			indirect = need{"kms:Decrypt", key, via}
		case "PutRecords":
			indirect = need{"kms:GenerateDataKey", key, via}
		}
	}
	if indirect.resource == "" {
		return []need{direct}
	}
	return []need{direct, indirect}
}

type policy struct {
	Version   string
	Statement []struct {
		Sid, Effect      string
		Action, Resource oneOrMore
		Condition        struct {
			StringEquals struct {
				Via string `json:"kms:ViaService"`
			}
		}
	}
}

type oneOrMore []string

func (o *oneOrMore) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		data = slices.Concat([]byte("["), data, []byte("]"))
	}
	return json.Unmarshal(data, (*[]string)(o))
}

// grantsOf lists each action on each resource. It refuses any part of IAM's language that it would not honour.
func grantsOf(t *testing.T, document string) (grants []need) {
	t.Helper()
	var p policy
	decoder := json.NewDecoder(strings.NewReader(document))
	decoder.DisallowUnknownFields()
	ok(t, decoder.Decode(&p))
	for _, statement := range p.Statement {
		if statement.Effect != "Allow" || p.Version != "2012-10-17" {
			t.Fatalf("%s has the effect %q, in version %q", statement.Sid, statement.Effect, p.Version)
		}
		for _, action := range statement.Action {
			for _, resource := range statement.Resource {
				grants = append(grants, need{action, resource, statement.Condition.StringEquals.Via})
			}
		}
	}
	return grants
}

// grantsIn joins files of examples/iam, named without their ending.
func grantsIn(t *testing.T, names string) (grants []need) {
	t.Helper()
	for name := range strings.FieldsSeq(names) {
		grants = append(grants, grantsOf(t, read(root, "examples/iam", name+".json"))...)
	}
	return grants
}

// narrow is the only wildcards that a grant may have: below a prefix, for a start's test object, for a consumer's creation time, and for the mirrors' names.
var narrow = regexp.MustCompile(`^arn:aws:s3:::[^*/]+/[^*]+/(_check-)?\*$|/consumer/[^*]+:\*$|:table/mirror/\*$`)

// tableSuffix is the random end of a new table's folder, for which a grant has a ? in each place.
var tableSuffix = regexp.MustCompile(`(\.db/\w+-)[0-9a-f]{8}/`)

func (grant need) covers(n need) bool {
	n.resource = tableSuffix.ReplaceAllString(n.resource, "$1????????/")
	within := grant.resource == n.resource ||
		narrow.MatchString(grant.resource) && strings.HasPrefix(n.resource, strings.TrimSuffix(grant.resource, "*"))
	return grant.action == n.action && grant.via == n.via && within
}

// wantLeastPrivilege fails for a call that is not granted, and for a granted action that was never called.
// What is given may be called or not.
func (s *site) wantLeastPrivilege(grants []need, streamKey string, given ...need) {
	s.t.Helper()
	needs := map[need]bool{}
	for _, call := range s.recorded() {
		for _, n := range needsOf(call, streamKey) {
			needs[n] = true
		}
	}
	for n := range needs {
		if !slices.ContainsFunc(slices.Concat(grants, given), func(grant need) bool { return grant.covers(n) }) {
			s.t.Errorf("the policy lacks %s on %s", n.action, n.resource)
		}
	}
	for _, grant := range grants {
		// One statement names a consumer in both its forms, for both its actions.
		forms := []need{grant}
		if name, dated := strings.CutSuffix(grant.resource, ":*"); dated || strings.Contains(name, "/consumer/") {
			forms = []need{{grant.action, name, ""}, {grant.action, name + ":*", ""}}
		}
		if !slices.ContainsFunc(forms, func(form need) bool { return slices.ContainsFunc(slices.Collect(maps.Keys(needs)), form.covers) }) {
			s.t.Errorf("the policy grants %s on %s, which no call needed", grant.action, grant.resource)
		}
	}
}
