package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"s3-loader/internal/objectstore"
)

const (
	// All attempts at a request share one deadline, so minBytesPerSecond is set very low.
	s3Attempts        = 4
	minBytesPerSecond = 64 << 10
	// Vended credentials are renewed renewalMargin before they end, or half way if that is later.
	// Those that state no end are taken to last as long as the shortest that STS issues.
	renewalMargin   = 5 * time.Minute
	assumedLifetime = 15 * time.Minute
)

// store is how one table's files reach S3.
type store struct {
	opts    *Options
	objects *objectstore.Store
}

// withProperties applies the catalog's properties to the storage settings.
func withProperties(s Storage, properties map[string]string) (Storage, error) {
	if endpoint := properties[iceio.S3EndpointURL]; endpoint != "" {
		s.Endpoint = endpoint
		s.PathStyle = true
	}
	if virtual, err := strconv.ParseBool(properties[iceio.S3ForceVirtualAddressing]); err == nil {
		s.PathStyle = !virtual
	}
	if pathStyle, err := strconv.ParseBool(properties["s3.path-style-access"]); err == nil {
		s.PathStyle = pathStyle
	}
	s.ACL = cmp.Or(properties["s3.acl"], s.ACL)
	if strings.EqualFold(s.ACL, "none") {
		s.ACL = ""
	}
	s.KMSKeyID = cmp.Or(properties["s3.sse.key"], s.KMSKeyID)
	switch kind := properties["s3.sse.type"]; strings.ToLower(kind) {
	case "":
	case "kms":
		s.Encryption = types.ServerSideEncryptionAwsKms
	case "dsse-kms":
		s.Encryption = types.ServerSideEncryptionAwsKmsDsse
	case "s3":
		s.Encryption = types.ServerSideEncryptionAes256
		s.KMSKeyID = ""
	case "none":
		s.KMSKeyID = ""
	default:
		return s, mistake(fmt.Sprintf("the catalog property s3.sse.type is %q", kind), "use kms, dsse-kms, s3 or none")
	}
	return s, nil
}

// newStore prefers the user's properties to the settings that a server sent, except for credentials.
func (c *Catalog) newStore(sent map[string]string, id table.Identifier, attemptFailed func(string, error)) (*store, error) {
	settings := maps.Collect(maps.All(sent))
	if c.opts.Storage.KMSKeyID != "" {
		// A server must not weaken the encryption that the user chose.
		delete(settings, "s3.sse.type")
		delete(settings, "s3.sse.key")
	}
	maps.Copy(settings, c.opts.Properties)
	resolved, err := withProperties(c.opts.Storage, settings)
	if err != nil {
		return nil, err
	}
	cfg := c.opts.AWS
	cfg.Region = cmp.Or(settings[iceio.S3Region], settings[iceio.S3ClientRegion], cfg.Region)
	if vended := credentialsIn(sent); vended.HasKeys() {
		cfg.Credentials = c.renewingCredentials(vended, id)
	} else if fixed := credentialsIn(settings); fixed.HasKeys() {
		fixed.CanExpire = false
		cfg.Credentials = aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) { return fixed, nil })
	}
	return &store{opts: &c.opts, objects: objectstore.New(cfg, objectstore.Options{
		Settings: resolved, Attempts: s3Attempts, AttemptFailed: attemptFailed, MinBytesPerSecond: minBytesPerSecond,
	})}, nil
}

// credentialsIn sets Expires to when they are due for renewal.
func credentialsIn(settings map[string]string) aws.Credentials {
	lifetime := assumedLifetime
	if ms, err := strconv.ParseInt(cmp.Or(settings["s3.session-token-expires-at-ms"], settings["expiration-time"]), 10, 64); err == nil {
		lifetime = time.Until(time.UnixMilli(ms))
	}
	return aws.Credentials{
		AccessKeyID: settings[iceio.S3AccessKeyID], SecretAccessKey: settings[iceio.S3SecretAccessKey], SessionToken: settings[iceio.S3SessionToken],
		CanExpire: true, Expires: time.Now().Add(max(lifetime-renewalMargin, lifetime/2)),
	}
}

// renewingCredentials renews vended credentials by loading the table again, which every server supports.
// The SDK calls it for each request, so an upload can outlast the credentials that it began with.
func (c *Catalog) renewingCredentials(first aws.Credentials, id table.Identifier) aws.CredentialsProviderFunc {
	var latest atomic.Pointer[aws.Credentials]
	latest.Store(&first)
	return func(ctx context.Context) (aws.Credentials, error) {
		if current := latest.Load(); !current.Expired() {
			return *current, nil
		}
		_, sent, err := c.load(ctx, id)
		if err != nil {
			return aws.Credentials{}, fmt.Errorf("renew the vended credentials: %w", err)
		}
		renewed := credentialsIn(sent)
		if !renewed.HasKeys() {
			return aws.Credentials{}, errors.New("the catalog no longer vends credentials")
		}
		latest.Store(&renewed)
		return renewed, nil
	}
}

// object is the object or prefix that name stands for, if that is on S3.
// It takes the key as it is written, as other engines do: no escape in it is decoded.
func (s *store) object(name string) (_ objectstore.Object, onS3 bool) {
	scheme, rest, _ := strings.Cut(name, "://")
	bucket, key, _ := strings.Cut(rest, "/")
	onS3 = bucket != "" && (scheme == "s3" || scheme == "s3a" || scheme == "s3n")
	return s.objects.Object(bucket, key, func(_ context.Context, action string, request func() error) error {
		return s.explain(request(), action, bucket, key)
	}), onS3
}

// registerSchemes makes the library's catalogs read and write through our type files.
// They take no file system as an option, only from a global registry, so the context says which Catalog is asking.
var registerSchemes = sync.OnceFunc(func() {
	for _, scheme := range []string{"s3", "s3a", "s3n", "file", ""} {
		iceio.Unregister(scheme)
		iceio.Register(scheme, func(ctx context.Context, _ *url.URL, properties map[string]string) (iceio.IO, error) {
			call, ours := ctx.Value(callStateKey{}).(*callState)
			if !ours {
				return iceio.LocalFS{}, nil
			}
			c := call.catalog
			if c.ServerWritesMetadata() {
				return sentSettings{properties: properties}, nil
			}
			store, err := c.newStore(nil, nil, c.opts.AttemptFailed)
			return files{ctx, store}, err
		})
	}
})

// sentSettings carries a table's settings out of the library's REST catalog, which opens no file itself.
type sentSettings struct {
	iceio.IO
	properties map[string]string
}

func settingsSentWith(ctx context.Context, loaded *table.Table) (map[string]string, error) {
	opened, err := loaded.FS(ctx)
	if errors.Is(err, iceio.ErrIOSchemeNotFound) {
		return nil, mistake("the table is not stored on S3", "use a warehouse with an s3:// location")
	}
	if err != nil {
		return nil, err
	}
	settings := maps.Clone(opened.(sentSettings).properties)
	// The library mixes in the table's properties. Whoever can set those must not choose where rows are sent, or how.
	for key, value := range loaded.Properties() {
		if settings[key] == value && !strings.HasPrefix(key, "s3.sse.") {
			delete(settings, key)
		}
	}
	return settings, nil
}
