package catalog

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"syscall"

	"github.com/apache/iceberg-go/catalog/rest"
	"github.com/apache/iceberg-go/table"

	"s3-loader/internal/awsclient"
	"s3-loader/internal/fault"
	"s3-loader/internal/objectstore"
)

// lakeFormationVending is what Glue's REST endpoint needs before it vends credentials for a table's files.
const lakeFormationVending = "give the loader's role all permissions on the table in Lake Formation, " +
	"and turn on AllowFullTableExternalDataAccess in its data lake settings"

func isThrottled(err error) bool {
	return errors.Is(err, errThrottled) || awsclient.HasCode(err, "ThrottlingException", "TooManyRequestsException")
}

// explain names the action and the table, and adds the remedy to a failure that is no outage.
func (c *Catalog) explain(err error, action string, id table.Identifier) error {
	if err == nil {
		return nil
	}
	name := fmt.Sprintf("table %s in the %s catalog", strings.Join(id, "."), c.opts.Type)
	subject := action + " on " + name
	remedy := ""
	refused, _ := errors.AsType[*refusal](err)
	// Some errors are recognised by their text, since the library has no sentinel for them.
	switch text := err.Error(); {
	case fault.IsMistake(err):
	case refused != nil && refused.status < http.StatusBadRequest:
		remedy = "set iceberg.catalog.uri to the address that it redirects to"
	case c.ServerWritesMetadata() && awsclient.NamesLakeFormation(err):
		remedy = awsclient.LakeFormationRemedy + "; to reach the table's files, " + lakeFormationVending
	case refused != nil && c.opts.usesSigV4():
		remedy = "check the AWS credentials, the policy of the loader's role and any Lake Formation grants"
	case refused != nil:
		remedy = "check token or credential in iceberg.catalog.properties, and that principal's rights"
	case action == "LoadTable" && errors.Is(err, rest.ErrBadRequest) && strings.Contains(text, "metadata location is not valid"):
		remedy = "it was created without a schema, and has no metadata: delete the empty table, and the loader will create it"
	case awsclient.HasCode(err, "InvalidInputException") && strings.Contains(text, "Payload size"):
		remedy = "remove the table's largest properties, and their copies among its parameters in Glue"
	case awsclient.HasCode(err, "ValidationException"):
		remedy = "correct what Glue's message names"
	case action == "UpdateTable" && errors.Is(err, rest.ErrBadRequest):
		remedy = "correct what the catalog's message names; its own log may say more"
	case errors.Is(err, rest.ErrBadRequest), errors.Is(err, rest.ErrEndpointNotSupported), awsclient.HasCode(err, "InvalidInputException"):
		remedy = "check the table's name and iceberg.catalog"
	case strings.Contains(text, "is not an iceberg table"), strings.Contains(text, "is not an EXTERNAL_TABLE"):
		remedy = "choose another name for the table"
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.EROFS), errors.Is(err, syscall.ENOTDIR):
		remedy = "make the warehouse a folder that the loader's user can write to"
	default:
		return awsclient.Explain(err, action, name)
	}
	if remedy == "" {
		return fmt.Errorf("%s: %w", subject, err)
	}
	return &fault.Mistake{Problem: subject + " failed", Remedy: remedy, Cause: err}
}

// explain leaves out the key's folders, since other engines name them after partition values.
func (s *store) explain(err error, action, bucket, key string) error {
	if err == nil || fault.IsMistake(err) {
		return err
	}
	subject := "s3://" + bucket + "/.../" + path.Base(key)
	err = objectstore.WithoutKey(err, key)
	if errors.Is(err, io.EOF) {
		// The library would take it for the end of a manifest, and drop the entries that follow.
		err = errors.New("the connection was closed")
	}
	var remedy string
	switch {
	case awsclient.HasCode(err, "NoSuchKey"):
		return &fs.PathError{Op: action, Path: subject, Err: fs.ErrNotExist}
	case awsclient.HasCode(err, "NoSuchBucket", "InvalidBucketName"):
		remedy = "create the bucket, or correct iceberg.catalog.warehouse"
	case awsclient.HasCode(err, "PermanentRedirect", "AuthorizationHeaderMalformed", "IllegalLocationConstraintException"):
		remedy = "set s3.region in iceberg.catalog.properties to the bucket's region"
	case awsclient.HasCode(err, "AccessControlListNotSupported"):
		remedy = "remove output.good.acl, or set s3.acl to none in iceberg.catalog.properties"
	case strings.HasPrefix(fault.Brief(err), "KMS.") && !awsclient.HasCode(err, "KMS.ThrottlingException", "KMS.KMSInternalException"),
		awsclient.HasCode(err, "AccessDenied") && strings.Contains(err.Error(), "kms:"):
		remedy = "use an enabled KMS key in the bucket's region, and allow kms:GenerateDataKey and kms:Decrypt on it"
	case awsclient.HasCode(err, "S3TablesUnsupportedHeader"):
		remedy = "give iceberg.catalog.warehouse as the table bucket's ARN, and remove the s3.sse.* and s3.acl catalog properties"
	case awsclient.HasCode(err, "AccessDenied") && tableBucketARN.MatchString(s.opts.Warehouse):
		remedy = "allow s3tables:GetTableData and s3tables:PutTableData in the policy of the loader's role"
	case awsclient.HasCode(err, "AccessDenied") && tableBucketGlue.MatchString(s.opts.Warehouse):
		remedy = lakeFormationVending + "; where IAM controls access, allow s3tables:GetTableData and s3tables:PutTableData"
	case awsclient.HasCode(err, "InvalidArgument", "InvalidRequest", "NotImplemented", "MethodNotAllowed"):
		remedy = "check kmsKeyId, acl, customEndpoint and pathStyle under output.good, and the s3.* catalog properties"
	default:
		return awsclient.Explain(err, action, subject)
	}
	return &fault.Mistake{Problem: action + " on " + subject + " failed", Remedy: remedy, Cause: err}
}
