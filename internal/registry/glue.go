package registry

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsarn "github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/glue"
	"github.com/aws/aws-sdk-go-v2/service/glue/types"
	"github.com/google/uuid"

	"s3-loader/internal/awsclient"
	"s3-loader/internal/fault"
	"s3-loader/internal/typed"
)

const (
	glueCacheSize = 1000
	// latestTTL is how soon a new latest version is followed.
	latestTTL     = 10 * time.Second
	versionAction = "glue:GetSchemaVersion"
)

// Glue resolves the versions of one schema, or of all schemas in one registry. It is safe for concurrent use.
type Glue struct {
	client *glue.Client
	arn    string
	// schemaPrefix starts the ARN of each schema in the registry. It is empty if arn names a schema.
	schemaPrefix string
	overrides    []typed.Override
	// emptyType has no fields. It is the configured schema when arn names a registry.
	emptyType *typed.Type
	versions  *cache[uuid.UUID, *typed.Type]
	latest    *cache[struct{}, uuid.UUID]
	limiter   missLimiter
}

// NewGlue takes the ARN of a schema or of a registry, and makes no call.
func NewGlue(cloud aws.Config, arn string, overrides []typed.Override, observer Observer) (*Glue, error) {
	parts, err := awsarn.Parse(arn)
	if err != nil {
		return nil, err
	}
	cloud = awsclient.OneAttempt(cloud) // the lookups retry by themselves
	cloud.Region = parts.Region
	g := &Glue{
		client: glue.NewFromConfig(cloud), arn: arn, overrides: overrides, emptyType: &typed.Type{Kind: typed.Struct},
		versions: newCache[uuid.UUID, *typed.Type](glueCacheSize, 0, observer), latest: newCache[struct{}, uuid.UUID](1, latestTTL, observer),
	}
	g.latest.mutable = true
	if account, name, isRegistry := strings.Cut(arn, ":registry/"); isRegistry {
		g.schemaPrefix = account + ":schema/" + name + "/"
	}
	return g, nil
}

// Latest returns the version to use for a record that names none. That version was the latest at some moment at or
// after since, and Latest waits for as long as it takes to learn it. With a zero since, the cached one is used in an outage.
func (g *Glue) Latest(ctx context.Context, since time.Time) ([16]byte, error) {
	if g.schemaPrefix != "" {
		return uuid.Nil, unresolved("the record has no Glue Schema Registry header, and output.good.schema names a registry and no schema")
	}
	return g.latest.get(ctx, struct{}{}, since, origin[uuid.UUID]{
		fetch: func(ctx context.Context) ([]byte, error) {
			id, err := g.fetchLatest(ctx)
			return id[:], err
		},
		build: uuid.FromBytes,
	})
}

// Record fulfils typed.Records.
func (g *Glue) Record(ctx context.Context, version [16]byte) (record *typed.Type, err error) {
	if version == uuid.Nil {
		if g.schemaPrefix != "" {
			return g.emptyType, nil
		}
		if version, err = g.Latest(ctx, time.Time{}); err != nil {
			return nil, err
		}
	}
	// Glue chooses the ids, so no record can name a version before it exists. A cached miss of any age is therefore right.
	return g.versions.get(ctx, version, time.Time{}, origin[*typed.Type]{
		fetch: func(ctx context.Context) ([]byte, error) { return g.fetchVersion(ctx, version) },
		build: func(text []byte) (*typed.Type, error) { return recordType(text, g.overrides) },
	})
}

func (g *Glue) call(ctx context.Context, input glue.GetSchemaVersionInput) (*glue.GetSchemaVersionOutput, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return g.client.GetSchemaVersion(ctx, &input)
}

// fetchVersion keeps to a rate that spares Glue if senders invent ids.
func (g *Glue) fetchVersion(ctx context.Context, id uuid.UUID) ([]byte, error) {
	if !g.limiter.admit() {
		if err := g.limiter.awaitTurn(ctx); err != nil {
			return nil, err
		}
	}
	found, err := g.call(ctx, glue.GetSchemaVersionInput{SchemaVersionId: aws.String(id.String())})
	switch {
	case awsclient.HasCode(err, "EntityNotFoundException", "InvalidInputException"):
		return nil, unresolved("Glue Schema Registry has no such version")
	case err != nil:
		return nil, withoutID{awsclient.Explain(err, versionAction, "* (a version's id names no resource)"), id}
	}
	switch owner := aws.ToString(found.SchemaArn); {
	case owner != g.arn && (g.schemaPrefix == "" || !strings.HasPrefix(owner, g.schemaPrefix)):
		return nil, unresolved(fmt.Sprintf("it is a version of %s, and output.good.schema is %s", owner, g.arn))
	case found.DataFormat != types.DataFormatJson:
		return nil, unresolved(fmt.Sprintf("its format is %s, and only JSON is loaded", found.DataFormat))
	case found.Status == types.SchemaVersionStatusFailure:
		return nil, unresolved("it failed the registry's compatibility check")
	}
	return []byte(aws.ToString(found.SchemaDefinition)), nil
}

// withoutID keeps a record's bytes out of an error, as a service's message may repeat them.
type withoutID struct {
	error
	id uuid.UUID
}

func (w withoutID) Error() string { return strings.ReplaceAll(w.error.Error(), w.id.String(), "ID") }
func (w withoutID) Unwrap() error { return w.error }

// fetchLatest finds the newest version that the registry has accepted, and caches it. What is wrong
// with the configured schema is no record's fault, so it is a Mistake and never typed.ErrUnresolved.
func (g *Glue) fetchLatest(ctx context.Context) (uuid.UUID, error) {
	input := glue.GetSchemaVersionInput{SchemaId: &types.SchemaId{SchemaArn: &g.arn}, SchemaVersionNumber: &types.SchemaVersionNumber{LatestVersion: true}}
	found, err := g.call(ctx, input)
	if err == nil {
		// A refused version keeps its number, and a deleted one leaves a gap.
		for number := aws.ToInt64(found.VersionNumber) - 1; number > 0 && (isNotFound(err) || err == nil && found.Status != types.SchemaVersionStatusAvailable); number-- {
			input.SchemaVersionNumber = &types.SchemaVersionNumber{VersionNumber: aws.Int64(number)}
			found, err = g.call(ctx, input)
		}
	}
	if err != nil {
		return uuid.Nil, g.explain(err, versionAction)
	}
	if found.DataFormat != types.DataFormatJson {
		return uuid.Nil, &fault.Mistake{Problem: fmt.Sprintf("%s has the format %s", g.arn, found.DataFormat), Remedy: "name a JSON schema in output.good.schema"}
	}
	record, err := recordType([]byte(aws.ToString(found.SchemaDefinition)), g.overrides)
	if err != nil {
		return uuid.Nil, &fault.Mistake{
			Problem: fmt.Sprintf("version %d of %s: %v", aws.ToInt64(found.VersionNumber), g.arn, err), Remedy: "register a mended version",
		}
	}
	id, err := uuid.Parse(aws.ToString(found.SchemaVersionId))
	if err != nil {
		return uuid.Nil, fmt.Errorf("read the version id of %s: %w", g.arn, err)
	}
	g.versions.put(id, record)
	return id, nil
}

func isNotFound(err error) bool { return awsclient.HasCode(err, "EntityNotFoundException") }

func (g *Glue) explain(err error, action string) error {
	if isNotFound(err) || awsclient.HasCode(err, "InvalidInputException") {
		return &fault.Mistake{Problem: g.arn + " does not exist", Remedy: "check output.good.schema", Cause: err}
	}
	return awsclient.Explain(err, action, g.arn)
}

// Checks try the configured schema or registry, and the lookup that a record's header needs.
func (g *Glue) Checks() []Check {
	return []Check{{g.arn, func(ctx context.Context) (err error) {
		id := uuid.New()
		if g.schemaPrefix == "" {
			id, err = g.fetchLatest(ctx)
		} else {
			_, err = g.client.GetRegistry(ctx, &glue.GetRegistryInput{RegistryId: &types.RegistryId{RegistryArn: &g.arn}})
			err = g.explain(err, "glue:GetRegistry")
		}
		if err == nil {
			_, err = g.fetchVersion(ctx, id)
		}
		if errors.Is(err, typed.ErrUnresolved) {
			return nil
		}
		return err
	}}}
}
