package s3

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"s3-loader/internal/awsclient"
	"s3-loader/internal/objectstore"
	"s3-loader/internal/retry"
)

// refusal is an answer that asking again would not change.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

func isRefusal(err error) bool {
	_, found := errors.AsType[refusal](err)
	return found
}

// ignoreRefusal gives nil for a refusal, and any other error as it is.
func ignoreRefusal(err error) error {
	if isRefusal(err) {
		return nil
	}
	return err
}

func isMissing(err error) bool { return awsclient.HasCode(err, "NotFound", "NoSuchKey") }

// objectAt gives an object whose requests wait out an outage.
func (s *Sink) objectAt(key string, failed func(error)) objectstore.Object {
	return s.store.Object(s.opts.Layout.Location().Bucket, key, s.untilAnswered(backoff, key, failed))
}

// untilAnswered retries an outage, and returns any other failure as a refusal. key is kept out of errors.
func (s *Sink) untilAnswered(pauses retry.Backoff, key string, failed func(error)) objectstore.Sender {
	return func(ctx context.Context, action string, request func() error) error {
		return pauses.Do(ctx, func() error {
			err := request()
			if err == nil {
				return nil
			}
			permanent := isPermanent(err)
			if key != "" {
				err = s.withoutContents(err, key)
			}
			err = fmt.Errorf("%s on %s: %w", action, s.opts.Layout.Location(), err)
			if permanent {
				return retry.Final(refusal{err})
			}
			return err
		}, failed)
	}
}

// transientCodes have a status of 400 or 403, but say nothing of what the role may do.
var transientCodes = []string{
	"RequestTimeout", "KMS.ThrottlingException", "ThrottlingException",
	"ExpiredToken", "InvalidToken", "TokenRefreshRequired", "InvalidAccessKeyId", "SignatureDoesNotMatch", "RequestTimeTooSkewed",
}

// isPermanent reports whether a failure is the store's own answer, which a retry would get again.
func isPermanent(err error) bool {
	if errors.Is(err, objectstore.ErrChanged) {
		return true
	}
	reply, answered := errors.AsType[*smithyhttp.ResponseError](err)
	if !answered || isFromCredentials(err) || awsclient.HasCode(err, transientCodes...) {
		return false
	}
	switch status := reply.HTTPStatusCode(); status {
	case http.StatusRequestTimeout, http.StatusConflict, http.StatusTooManyRequests:
		return false
	default:
		return status == http.StatusNotImplemented || status >= http.StatusBadRequest && status < http.StatusInternalServerError
	}
}

// isFromCredentials reports whether the answer is not the store's, but that of a service which was asked for credentials.
func isFromCredentials(err error) bool {
	for {
		call, found := errors.AsType[*smithy.OperationError](err)
		if !found || call.ServiceID != "S3" {
			return found
		}
		err = call.Err
	}
}

// stat describes an object. The reply to a HEAD has no code, so expired credentials look like a denial.
// A refusal therefore counts only if a GET is refused too, since its reply gives the reason.
func stat(ctx context.Context, object objectstore.Object) (objectstore.Info, error) {
	info, err := object.Stat(ctx)
	if !isRefusal(err) || isMissing(err) {
		return info, err
	}
	info, err = object.StatByReading(ctx)
	if awsclient.HasCode(err, "InvalidObjectState") {
		return object.Stat(ctx) // an object in an archival class answers only a HEAD
	}
	return info, err
}
