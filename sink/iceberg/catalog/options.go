package catalog

import (
	"cmp"
	"fmt"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/apache/iceberg-go/table"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"s3-loader/internal/awsclient"
	"s3-loader/internal/fault"
	"s3-loader/internal/objectstore"
)

// Type is a kind of catalog.
type Type string

// The kinds of catalog.
const (
	Glue     Type = "glue"
	S3Tables Type = "s3tables"
	REST     Type = "rest"
	Local    Type = "local"
)

// Options configure a Catalog. The config package has checked that Warehouse and URI are of the Type's kind.
type Options struct {
	Rehearsal Rehearsal
	Type      Type
	// Warehouse is an s3:// URI for Glue, a table bucket for S3 Tables, a folder for Local,
	// and for REST whatever its server expects.
	Warehouse string
	// URI is the REST server. For Glue and S3 Tables, it replaces AWS's endpoint.
	URI string
	// Properties are client properties under Iceberg's usual names. They may hold secrets.
	Properties map[string]string
	AWS        aws.Config
	Storage    Storage
	// AttemptFailed, if set, hears of each failed attempt to reach S3.
	AttemptFailed func(service string, err error)

	// ignored names the settings that resolve took out of Storage.
	ignored []string
}

// Storage says how files reach S3, where the catalog's properties do not.
type Storage = objectstore.Settings

const (
	keyToken         = "token"
	keyCredential    = "credential"
	keyTokenURI      = "oauth2-server-uri"
	keySigV4         = "rest.sigv4-enabled"
	keySigningName   = "rest.signing-name"
	keySigningRegion = "rest.signing-region"
)

var (
	tableBucketARN  = regexp.MustCompile(`^arn:aws[a-z-]*:s3tables:([a-z0-9-]+):\d{12}:bucket/[a-z0-9-]{3,63}$`)
	tableBucketGlue = regexp.MustCompile(`^\d{12}:s3tablescatalog/[a-z0-9-]{3,63}$`)
	s3TablesName    = regexp.MustCompile(`^[a-z0-9]([a-z0-9_]{0,253}[a-z0-9])?$`)
	glueName        = regexp.MustCompile(`^[a-z0-9_-]{1,255}$`)
	anyName         = regexp.MustCompile(`^[A-Za-z0-9_-]{1,255}$`)
)

func mistake(problem, remedy string) error {
	return &fault.Mistake{Problem: problem, Remedy: remedy}
}

func (o *Options) isS3Tables() bool {
	return tableBucketARN.MatchString(o.Warehouse) || tableBucketGlue.MatchString(o.Warehouse)
}

func (o *Options) usesSigV4() bool { return strings.EqualFold(o.Properties[keySigV4], "true") }

// resolve checks the options and fills in what follows from them.
func (o *Options) resolve() error {
	o.Warehouse = strings.TrimSpace(o.Warehouse)
	for key, value := range map[string]string{"uri": o.URI, "properties." + keyTokenURI: o.Properties[keyTokenURI]} {
		// The value is not quoted, since it may hold a password.
		if u, err := url.Parse(value); value != "" && (err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil) {
			return mistake("iceberg.catalog."+key+" is not a plain http(s) address", "write it as https://HOST/PATH, with no user or password")
		}
	}
	if err := o.resolveStorage(); err != nil {
		return err
	}
	switch o.Type {
	case Glue:
		o.Warehouse = strings.TrimRight(o.Warehouse, "/")
		return o.checkWarehouseSpelling()
	case S3Tables:
		return o.resolveS3Tables()
	case Local:
		return o.resolveLocal()
	}
	return o.resolveREST()
}

// resolveStorage leaves encryption and ACLs to a table bucket, which refuses any but its own.
// The settings in output.good then apply only to the objects beside the tables.
func (o *Options) resolveStorage() error {
	asked, err := withProperties(Storage{}, o.Properties)
	switch {
	case err != nil || !o.isS3Tables():
		return err
	case asked.KMSKeyID != "" || asked.Encryption != "" && asked.Encryption != types.ServerSideEncryptionAes256:
		return mistake("a table bucket takes no KMS key with an upload",
			"remove s3.sse.type and s3.sse.key from iceberg.catalog.properties, and set the key on the table bucket")
	case asked.ACL != "" && asked.ACL != string(types.ObjectCannedACLBucketOwnerFullControl):
		return mistake("a table bucket takes no ACLs", "remove s3.acl from iceberg.catalog.properties")
	}
	if o.Storage.KMSKeyID != "" {
		o.ignored = append(o.ignored, "output.good.kmsKeyId")
		o.Storage.KMSKeyID = ""
	}
	if o.Storage.ACL != "" {
		o.ignored = append(o.ignored, "output.good.acl")
		o.Storage.ACL = ""
	}
	return nil
}

func (o *Options) resolveS3Tables() error {
	service, region := "glue", o.AWS.Region
	if arn := tableBucketARN.FindStringSubmatch(o.Warehouse); arn != nil {
		service, region = "s3tables", arn[1]
	}
	region = cmp.Or(o.Properties[keySigningRegion], region)
	domain := "amazonaws.com"
	if strings.HasPrefix(region, "cn-") {
		domain += ".cn"
	}
	// Whoever sends all of AWS to an emulator does not mean this one service to reach the real thing.
	endpoint := cmp.Or(awsclient.Endpoint(o.AWS, service), "https://"+service+"."+region+"."+domain)
	o.URI = cmp.Or(o.URI, strings.TrimRight(endpoint, "/")+"/iceberg")
	o.Properties[keySigV4] = "true"
	o.Properties[keySigningName] = service
	o.Properties[keySigningRegion] = region
	o.AWS.Region = region
	return o.resolveREST()
}

func (o *Options) resolveREST() error {
	o.URI = strings.TrimSuffix(strings.TrimRight(o.URI, "/"), "/v1")
	if o.usesSigV4() && o.Properties[keyToken]+o.Properties[keyCredential] != "" {
		return mistake("the catalog is to be called with both SigV4 and a token", "remove token and credential from iceberg.catalog.properties")
	}
	return nil
}

func (o *Options) resolveLocal() error {
	// The library decodes paths under a file:// warehouse, and other readers do not.
	folder := strings.TrimPrefix(o.Warehouse, "file://")
	if folder == "" {
		return mistake(fmt.Sprintf("iceberg.catalog.warehouse %q is not a folder", o.Warehouse), "give the local catalog a path such as /data/lake")
	}
	folder, err := filepath.Abs(folder)
	if err != nil {
		return &fault.Mistake{Problem: "iceberg.catalog.warehouse cannot be resolved", Remedy: "give an absolute path", Cause: err}
	}
	o.Warehouse = folder
	return o.checkWarehouseSpelling()
}

// checkWarehouseSpelling refuses what the library would escape, which would put the tables somewhere else.
func (o *Options) checkWarehouseSpelling() error {
	joined, err := url.JoinPath(o.Warehouse, "table")
	if o.Warehouse != "" && (err != nil || joined != o.Warehouse+"/table" || strings.Contains(joined, "%")) {
		return mistake(fmt.Sprintf("iceberg.catalog.warehouse %q has characters that Iceberg readers escape in different ways", o.Warehouse),
			"choose a path of ASCII letters, digits and / . _ -")
	}
	return nil
}

// Identifier splits "namespace.name", and refuses a name that this catalog cannot hold.
func (c *Catalog) Identifier(name string) (table.Identifier, error) {
	id := strings.Split(name, ".")
	pattern, rule, allowsNesting := anyName, "letters, digits, _ and -", true
	switch {
	case c.opts.isS3Tables():
		pattern, rule, allowsNesting = s3TablesName, "lower-case letters, digits and _, with no _ at either end", false
	case c.opts.Type == Glue:
		pattern, rule, allowsNesting = glueName, "lower-case letters, digits, _ and -", false
	}
	problem := fmt.Sprintf("the %s catalog cannot hold a table named %q", c.opts.Type, name)
	switch {
	case len(id) < 2 || len(id) > 2 && !allowsNesting:
		return nil, mistake(problem, "write it as namespace.name, with one dot")
	case slices.ContainsFunc(id, func(part string) bool { return !pattern.MatchString(part) }):
		return nil, mistake(problem, "give each part 1 to 255 "+rule)
	case c.opts.isS3Tables() && strings.HasPrefix(id[0], "aws"):
		return nil, mistake(problem, `choose a namespace that does not start with "aws"`)
	}
	return id, nil
}
