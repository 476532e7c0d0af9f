// Package fakeaws is an in-process Kinesis, DynamoDB, S3, Glue and STS that the real SDK clients talk to.
//
// It starts no goroutine and holds no lock while it waits, so it works inside a synctest bubble
// (create it there). It refuses request fields that it does not implement. Its direct Go methods
// bypass faults and counts, and panic when a test misuses them.
package fakeaws

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Region and Account appear in every ARN.
const (
	Region  = "us-east-1"
	Account = "123456789012"
)

// The values of Call.Service, as IAM spells them.
const (
	Kinesis  = "kinesis"
	DynamoDB = "dynamodb"
	S3       = "s3"
	Glue     = "glue"
	STS      = "sts"
)

// creationDelay is how long a new table or consumer stays CREATING.
const creationDelay = 200 * time.Millisecond

// Cloud is one account in one region, but for streams that are moved out of it. All its methods are safe for concurrent use.
type Cloud struct {
	kinesis *kinesisService
	dynamo  *dynamoService
	s3      *s3Service
	glue    *glueService

	mu          sync.Mutex // guards the fields below
	interceptor Interceptor
	calls       map[string]int
	allowed     []string
	roles       []string
	pageSizes   map[string]int
}

// New returns a cloud with no stream, table or bucket.
func New() *Cloud {
	return &Cloud{
		kinesis:   &kinesisService{streams: map[string]*Stream{}},
		dynamo:    &dynamoService{tables: map[string]*table{}},
		s3:        newS3Service(),
		glue:      &glueService{databases: map[string]fields{}, tables: map[string]*glueTable{}},
		calls:     map[string]int{},
		pageSizes: map[string]int{},
	}
}

// Intercept replaces the interceptor. Nil removes it.
func (c *Cloud) Intercept(interceptor Interceptor) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.interceptor = interceptor
}

// Allow denies every call but the given IAM actions, such as "s3:PutObject".
// With no arguments it allows everything again.
func (c *Cloud) Allow(actions ...string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.allowed = slices.Clone(actions)
}

// Calls counts the requests so far by IAM action, failed ones included.
func (c *Cloud) Calls() map[string]int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.calls)
}

// SetPageSize caps the entries in one reply to "ListShards", "Scan" or "GetRecords",
// or in one event of "SubscribeToShard". Zero restores AWS's own limit.
func (c *Cloud) SetPageSize(action string, size int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pageSizes[action] = size
}

// reply is a response, whichever transport carries it. An event stream has events in place of body.
type reply struct {
	status int
	header http.Header
	body   []byte
	events io.ReadCloser
}

// serve answers one request. An error means that the connection broke.
func (c *Cloud) serve(r *http.Request, caller string) (*reply, error) {
	var body bytes.Buffer
	if r.Body != nil {
		defer r.Body.Close()
		body.Grow(int(max(r.ContentLength, 0)) + bytes.MinRead)
		if _, err := body.ReadFrom(r.Body); err != nil {
			return nil, err
		}
	}
	if err := r.Context().Err(); err != nil {
		return nil, err
	}

	call := &Call{Caller: caller, signature: signatureOf(r)}
	var err error
	api, action, _ := strings.Cut(r.Header.Get("X-Amz-Target"), ".")
	switch {
	case strings.HasPrefix(api, "Kinesis_"):
		call.Service, call.Action = Kinesis, action
		err = c.kinesis.prepare(r.Context(), call, body.Bytes())
	case strings.HasPrefix(api, "DynamoDB_"):
		call.Service, call.Action = DynamoDB, action
		err = c.dynamo.prepare(call, body.Bytes())
	case call.signature.service == STS:
		call.Service = STS
		err = c.prepareSTS(call, body.Bytes())
	case api == "AWSGlue":
		call.Service, call.Action = Glue, action
		err = c.glue.prepare(call, body.Bytes())
	default:
		call.Service = S3
		err = c.s3.prepare(call, r, body.Bytes())
	}
	if err == nil {
		err = c.run(r.Context(), call)
	}

	out := call.reply
	if err != nil {
		if out != nil && out.events != nil {
			out.events.Close()
		}
		refusal, ok := errors.AsType[*Error](err)
		if !ok {
			return nil, err
		}
		out = refusal.reply(call.Service)
	}
	out.header.Set("Date", time.Now().UTC().Format(http.TimeFormat))
	if out.events == nil && r.Method != http.MethodHead {
		out.header.Set("Content-Length", strconv.Itoa(len(out.body)))
	}
	return out, nil
}

func (c *Cloud) run(ctx context.Context, call *Call) error {
	action := call.IAMAction()
	c.mu.Lock()
	c.calls[action]++
	denied := len(c.allowed) > 0 && !slices.Contains(c.allowed, action)
	interceptor := c.interceptor
	call.pageSize = c.pageSizes[call.Action]
	c.mu.Unlock()

	if _, expired := call.signature.account(); expired {
		return refuse("ExpiredTokenException", "The security token included in the request is expired")
	}
	if denied {
		return accessDenied(call)
	}
	if interceptor != nil {
		if err := interceptor(ctx, call); err != nil {
			return err
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return call.Apply()
}

func decodeInput(body []byte, input any) error {
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(input); err != nil {
		return refuse("SerializationException", "the fake cannot read this request: %v", err)
	}
	return nil
}

// fields is a JSON object in a reply.
type fields = map[string]any

func jsonReply(service string, status int, output any) *reply {
	out := &reply{status: status, body: must(json.Marshal(output))}
	out.header = http.Header{"Content-Type": {"application/x-amz-json-1.1"}}
	if service == DynamoDB {
		out.header.Set("Content-Type", "application/x-amz-json-1.0")
		out.header.Set("X-Amz-Crc32", strconv.FormatUint(uint64(crc32.ChecksumIEEE(out.body)), 10))
	}
	return out
}

func epochSeconds(t time.Time) float64 { return float64(t.UnixMilli()) / 1000 }

func creationStatus(created time.Time) string {
	if time.Since(created) < creationDelay {
		return "CREATING"
	}
	return "ACTIVE"
}

// smallest returns the least of the limits that are set.
func smallest(limit int, others ...int) int {
	for _, other := range others {
		if other > 0 {
			limit = min(limit, other)
		}
	}
	return limit
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(fmt.Errorf("fakeaws: %w", err))
	}
}
