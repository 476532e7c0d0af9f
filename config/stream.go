package config

import (
	"cmp"
	"regexp"
	"strings"
)

var (
	// streamARN captures the region and the stream's name.
	streamARN = regexp.MustCompile(`^arn:aws[a-z-]*:kinesis:([a-z0-9-]+):\d{12}:stream/([\w.-]{1,128})$`)
	roleARN   = regexp.MustCompile(`^arn:aws[a-z-]*:iam::\d{12}:role/([!-~]{1,510}/)?[\w+=,.@-]{1,64}$`)

	consumerARN = regexp.MustCompile(`^arn:aws[a-z-]*:kinesis:[a-z0-9-]+:\d{12}:stream/[\w.-]{1,128}/consumer/[\w.-]{1,128}:\d+$`)
)

// BareStreamName is the stream's name, also where StreamName is an ARN.
func (in Input) BareStreamName() string {
	if parts := streamARN.FindStringSubmatch(in.StreamName); parts != nil {
		return parts[2]
	}
	return in.StreamName
}

// StreamRegion is the region in StreamName if that is an ARN, and otherwise empty.
func (in Input) StreamRegion() string {
	if parts := streamARN.FindStringSubmatch(in.StreamName); parts != nil {
		return parts[1]
	}
	return ""
}

// validateBadStream keeps the loader from reading its own bad rows. The bad stream is in the loader's own
// account, which no setting names, so an account in the input's ARN or role does not tell the two apart.
func (l *loader) validateBadStream(bad Bad, in Input) {
	const key, remedy = "output.bad.streamName", "name another stream, or use output.bad.path"
	if bad.StreamName == "" || bad.StreamName != in.BareStreamName() {
		return
	}
	ownRegion := cmp.Or(l.variables["AWS_REGION"], l.variables["AWS_DEFAULT_REGION"])
	otherRegion := ownRegion != "" && in.StreamRegion() != "" && in.StreamRegion() != ownRegion
	otherEndpoint := l.kinesisEndpoint(bad.CustomEndpoint) != l.kinesisEndpoint(in.CustomEndpoint)
	switch {
	case otherRegion, otherEndpoint:
	case in.StreamRegion() == "" && in.RoleARN == "":
		l.refuse(key, "%s is the input stream, so the loader would read its own bad rows; %s", quote(bad.StreamName), remedy)
	default:
		l.refuse(key, "%s may be the input stream, as the config does not show that the loader runs in another "+
			"account or AWS_REGION, and then it would read its own bad rows; %s", quote(bad.StreamName), remedy)
	}
}

// kinesisEndpoint is the URL that a client will call, in one spelling, or empty for AWS itself.
func (l *loader) kinesisEndpoint(custom string) string {
	endpoint := cmp.Or(custom, l.variables["AWS_ENDPOINT_URL_KINESIS"], l.variables["AWS_ENDPOINT_URL"])
	return strings.ToLower(strings.TrimRight(endpoint, "/"))
}
