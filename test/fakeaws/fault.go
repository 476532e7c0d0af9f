package fakeaws

import (
	"cmp"
	"context"
	"encoding/xml"
	"fmt"
	"net"
	"net/http"
	"syscall"
)

// Interceptor sees each allowed call before it takes effect, with no lock held, and may block.
// ctx ends when the client gives up. What it returns decides the call:
//
//   - nil: the call goes ahead, unless ctx has ended.
//   - an *Error: the client gets that AWS error.
//   - any other error, such as ErrDropped: the connection breaks.
//
// To lose a reply, call Apply and return ErrDropped. To hold one, call Apply, wait, and return nil.
type Interceptor func(ctx context.Context, call *Call) error

// ErrDropped is a connection reset.
var ErrDropped error = &net.OpError{Op: "read", Net: "tcp", Err: syscall.ECONNRESET}

// Call is one request.
type Call struct {
	// Caller is the name given to Config or, over a socket, the access key id.
	Caller string
	// Service and Action are the halves of the IAM action, such as Kinesis and "GetRecords".
	Service, Action string
	// Resource names the stream, table or bucket.
	Resource string
	// Key is the shard id, the row's hash key or the object's key, if the call has one.
	Key string

	// The decoded request: only the service's own is set.
	Kinesis  *KinesisInput
	DynamoDB *DynamoInput
	S3       *Object

	// Break, set by an interceptor, spoils a SubscribeToShard stream.
	Break Break
	// OmitBehind leaves MillisBehindLatest out of a GetRecords reply or a subscription's events.
	OmitBehind bool
	// OmitNext leaves the next iterator, the continuation number and the child shards out of them.
	OmitNext bool
	// FailEntry gives the error code for a PutRecords entry, or "" to store it.
	FailEntry func(index int) string

	signature signature
	pageSize  int
	apply     func() (*reply, error)
	reply     *reply
	err       error
}

// IAMAction is the permission that the call needs, such as "kinesis:GetRecords".
func (c *Call) IAMAction() string { return c.Service + ":" + c.Action }

// Apply makes the call take effect, once, even if the client has gone.
// It returns the *Error with which the service refused it, if any.
func (c *Call) Apply() error {
	if c.apply != nil {
		c.reply, c.err = c.apply()
		c.apply = nil
	}
	return c.err
}

// Error is an AWS error reply.
type Error struct {
	// Status is the HTTP status. Zero means 400.
	Status  int `xml:"-"`
	Code    string
	Message string
}

func (e *Error) Error() string { return e.Code + ": " + e.Message }

// Fail returns the AWS error with the given HTTP status and code, for an interceptor to return.
func Fail(status int, code string) error {
	return &Error{Status: status, Code: code, Message: "injected fault"}
}

func refuse(code, format string, args ...any) error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

func accessDenied(call *Call) error {
	denial := &Error{Code: "AccessDeniedException", Message: fmt.Sprintf(
		"User: arn:aws:iam::%s:user/%s is not authorized to perform: %s on resource: %s",
		Account, call.Caller, call.IAMAction(), call.Resource)}
	if call.Service == S3 || call.Service == STS {
		denial.Status = http.StatusForbidden
		denial.Code = "AccessDenied"
	}
	return denial
}

func (e *Error) reply(service string) *reply {
	status := cmp.Or(e.Status, http.StatusBadRequest)
	if service == STS {
		return stsReply(status, fmt.Sprintf("<ErrorResponse>%s</ErrorResponse>", must(xml.Marshal(e))))
	}
	if service == S3 {
		return &reply{status: status, header: http.Header{"Content-Type": {"application/xml"}}, body: must(xml.Marshal(e))}
	}
	return jsonReply(service, status, fields{"__type": e.Code, "message": e.Message})
}
