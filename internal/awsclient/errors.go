package awsclient

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/smithy-go"
)

// Mistake is a failure that retrying cannot mend, with what the operator should do about it.
type Mistake struct {
	// Problem names the action and its subject.
	Problem string
	Remedy  string
	// Cause may be nil.
	Cause error
}

func (m *Mistake) Error() string {
	if m.Cause == nil {
		return m.Problem + "; " + m.Remedy
	}
	return fmt.Sprintf("%s (%s); %s", m.Problem, Brief(m.Cause), m.Remedy)
}

func (m *Mistake) Unwrap() error { return m.Cause }

// IsMistake reports whether err holds a Mistake. At start-up, any other error is an outage.
func IsMistake(err error) bool {
	_, found := errors.AsType[*Mistake](err)
	return found
}

// HasCode reports whether a service answered with one of the error codes.
func HasCode(err error, codes ...string) bool {
	answer, found := errors.AsType[smithy.APIError](err)
	return found && slices.Contains(codes, answer.ErrorCode())
}

// Brief is a service's own code and message, without the SDK's wrapping.
func Brief(err error) string {
	answer, found := errors.AsType[smithy.APIError](err)
	switch {
	case !found:
		return err.Error()
	case answer.ErrorMessage() == "":
		return answer.ErrorCode()
	}
	return answer.ErrorCode() + ": " + answer.ErrorMessage()
}

// LakeFormationRemedy is for a call that Lake Formation denied, which no IAM policy can allow.
// Without a grant on the database, Glue also denies the look-up of a table that does not exist yet.
const LakeFormationRemedy = "grant it in Lake Formation: the loader's role needs DESCRIBE on the database, " +
	"CREATE_TABLE there if the table is absent, and DESCRIBE and ALTER on the table"

// NamesLakeFormation reports whether a refusal says that it is Lake Formation's.
func NamesLakeFormation(err error) bool { return strings.Contains(err.Error(), "Lake Formation") }

// Explain wraps the error of a call that needs the given IAM action on subject. Refused
// credentials and missing permissions become a Mistake. An error that holds one already gives that.
func Explain(err error, action, subject string) error {
	if mistake, explained := errors.AsType[*Mistake](err); explained {
		return mistake
	}
	problem := action + " on " + subject
	switch {
	case err == nil:
		return nil
	case HasCode(err, "AccessDeniedException") && NamesLakeFormation(err):
		return &Mistake{problem + " is denied", LakeFormationRemedy, err}
	case HasCode(err, "AccessDenied", "AccessDeniedException", "AllAccessDisabled", "KMSAccessDeniedException"):
		return &Mistake{problem + " is denied", "allow it in the policy of the loader's role", err}
	case HasCode(err, "UnrecognizedClientException", "InvalidClientTokenId", "InvalidAccessKeyId", "InvalidToken",
		"InvalidSignatureException", "SignatureDoesNotMatch", "ExpiredToken", "ExpiredTokenException"):
		return &Mistake{problem + " was refused", "check the AWS credentials, the region and this machine's clock", err}
	}
	return fmt.Errorf("%s: %w", problem, err)
}
