package config_test

import (
	"fmt"
	"strings"
	"testing"
)

func TestTheInputStreamMayBeAnARNWithARoleOfItsOwn(t *testing.T) {
	for _, c := range []struct{ stream, region, role string }{
		{"a.b-c_d", "", "arn:aws:iam::123456789012:role/reader"},
		{"arn:aws:kinesis:eu-west-1:123456789012:stream/a.b-c_d", "eu-west-1", "arn:aws:iam::123456789012:role/team/a+b@c"},
		{"arn:aws-cn:kinesis:cn-north-1:123456789012:stream/a.b-c_d", "cn-north-1", "arn:aws-cn:iam::123456789012:role/r"},
		{"arn:aws-us-gov:kinesis:us-gov-west-1:123456789012:stream/a.b-c_d", "us-gov-west-1", ""},
	} {
		in := load(t, minimal, "S3_LOADER_INPUT__STREAM_NAME="+c.stream, "S3_LOADER_INPUT__ROLE_ARN="+c.role).Input
		if in.StreamName != c.stream || in.BareStreamName() != "a.b-c_d" || in.StreamRegion() != c.region || in.RoleARN != c.role {
			t.Errorf("%v gave %+v, named %s in %q", c, in, in.BareStreamName(), in.StreamRegion())
		}
	}
	for text, want := range map[string]string{
		`input.streamName = "arn:aws:kinesis:eu-west-1:123456789012:stream/a/consumer/b:1"`: "neither a stream's name nor its ARN",
		`input.streamName = "arn:aws:firehose:eu-west-1:123456789012:deliverystream/a"`:     "neither a stream's name nor its ARN",
		`input.streamName = "arn:aws:kinesis::123456789012:stream/a"`:                       "neither a stream's name nor its ARN",
		`input.consumerArn = "arn:aws:kinesis:eu-west-1:123456789012:stream/a/consumer/b"`:  "not a fan-out consumer's ARN",
		`input.roleArn = reader`:                                  "not an IAM role's ARN",
		`input.roleArn = "arn:aws:iam::123456789012:user/reader"`: "not an IAM role's ARN",
	} {
		wantMistake(t, minimal+text, want)
	}
}

func TestABadStreamOfTheInputsNameIsRefusedUnlessItIsSurelyAnother(t *testing.T) {
	const byARN = `input.streamName = "arn:aws:kinesis:eu-west-1:123456789012:stream/bad"`
	const byRole = `input { streamName = bad, roleArn = "arn:aws:iam::123456789012:role/reader" }`
	for _, c := range []struct {
		text, variable string
		refused        bool
	}{
		{byARN, "AWS_REGION=eu-west-1", true},
		{byARN, "AWS_PROFILE=unknown-region", true},
		{byARN, "AWS_REGION=us-east-1", false},
		{byARN, "AWS_DEFAULT_REGION=us-east-1", false},
		{byARN + ", output.bad.streamName = other", "AWS_REGION=eu-west-1", false},
		{byRole, "AWS_REGION=us-east-1", true},
	} {
		_, _, err := parse(minimal+c.text, c.variable)
		if (err != nil) != c.refused || c.refused && !strings.Contains(fmt.Sprint(err), "may be the input stream") {
			t.Errorf("%s with %s gave %v", c.text, c.variable, err)
		}
	}
}
