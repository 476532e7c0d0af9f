package fakeaws

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

// signature is whom a request is from, and whom it is for.
type signature struct{ accessKey, region, service string }

func signatureOf(r *http.Request) signature {
	_, credential, _ := strings.Cut(r.Header.Get("Authorization"), "Credential=")
	parts := strings.Split(credential, "/")
	if len(parts) < 4 {
		return signature{}
	}
	return signature{accessKey: parts[0], region: parts[2], service: parts[3]}
}

// roleKeyFormat is the access key of an assumed role. It holds the account and the expiry, so the fake keeps neither.
const roleKeyFormat = "ROLE-%12s-%d"

// account is the caller's. Any key but a role's belongs to Account.
func (s signature) account() (account string, expired bool) {
	var expiry int64
	if _, err := fmt.Sscanf(s.accessKey, roleKeyFormat, &account, &expiry); err != nil {
		return Account, false
	}
	return account, time.Now().Unix() >= expiry
}

// Account is the one whose credentials signed the call.
func (c *Call) Account() string {
	account, _ := c.signature.account()
	return account
}

// CreateRole makes a role that every caller may assume. Its account is the one in its ARN.
func (c *Cloud) CreateRole(arn string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.roles = append(c.roles, arn)
}

func (c *Cloud) prepareSTS(call *Call, body []byte) error {
	form, err := url.ParseQuery(string(body))
	call.Action = form.Get("Action")
	call.Resource = form.Get("RoleArn")
	if err != nil || call.Action != "AssumeRole" {
		return refuse("InvalidAction", "the fake has no %s", call.IAMAction())
	}
	call.apply = func() (*reply, error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		// STS does not tell a missing role from one that does not trust the caller.
		if !slices.Contains(c.roles, call.Resource) {
			return nil, accessDenied(call)
		}
		seconds, _ := strconv.Atoi(form.Get("DurationSeconds"))
		if seconds < 900 || seconds > 3600 {
			return nil, refuse("ValidationError", "The requested DurationSeconds is outside the limits of this role.")
		}
		expiry := time.Now().Add(time.Duration(seconds) * time.Second)
		key := fmt.Sprintf(roleKeyFormat, strings.Split(call.Resource, ":")[4], expiry.Unix())
		return stsReply(http.StatusOK, fmt.Sprintf("<AssumeRoleResponse><AssumeRoleResult><Credentials>"+
			"<AccessKeyId>%s</AccessKeyId><SecretAccessKey>test</SecretAccessKey><SessionToken>test</SessionToken>"+
			"<Expiration>%s</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>",
			key, expiry.UTC().Format(time.RFC3339))), nil
	}
	return nil
}

func stsReply(status int, body string) *reply {
	return &reply{status: status, header: http.Header{"Content-Type": {"text/xml"}}, body: []byte(body)}
}

// home is where a stream is, if a test has moved it.
type home struct {
	region, account string
	shared          bool
}

// MoveTo puts a stream that has no consumer yet in another region or account.
func (s *Stream) MoveTo(region, account string) {
	s.service.mu.Lock()
	defer s.service.mu.Unlock()
	s.home = &home{region: region, account: account}
	s.ARN = fmt.Sprintf("arn:aws:kinesis:%s:%s:stream/%s", region, account, s.Name)
}

// Share gives a moved stream and its consumers resource policies that let every account read.
func (s *Stream) Share() {
	s.service.mu.Lock()
	defer s.service.mu.Unlock()
	s.home.shared = true
}

// RegisterConsumer registers a consumer as the stream's owner would. It returns the consumer's ARN.
func (s *Stream) RegisterConsumer(name string) string {
	s.service.mu.Lock()
	defer s.service.mu.Unlock()
	must(s.registerConsumer(&Call{Kinesis: &KinesisInput{ConsumerName: name}}))
	return s.consumers[name].arn
}

// checkAccess refuses a call that would not reach a moved stream, or that no resource policy can allow.
func (s *Stream) checkAccess(call *Call) error {
	in := call.Kinesis
	switch {
	case s.home == nil:
		return nil
	case call.signature.region != s.home.region:
		return streamNotFound(s.Name)
	case call.Account() == s.home.account:
		return nil
	case in.StreamARN == "" && in.ConsumerARN == "" && in.NextToken == "":
		return streamNotFound(s.Name) // a name means a stream in the caller's account
	case !s.home.shared, in.ConsumerName != "":
		return accessDenied(call) // only the owner registers consumers, and finds them by name
	}
	return nil
}
