// Package catalog opens Iceberg catalogs, and reads and writes their tables' files.
//
// An error that retrying cannot mend holds a fault.Mistake. Any other is an outage.
package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/apache/iceberg-go"
	icecatalog "github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/catalog/rest"
	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	gluetypes "github.com/aws/aws-sdk-go-v2/service/glue/types"
	"golang.org/x/sync/semaphore"

	"s3-loader/internal/retry"
)

// PropertyPrefix begins the name of each table property that is the loader's own.
const PropertyPrefix = "s3-loader."

// CreatedProperty is "true" on a table that the loader created.
const CreatedProperty = PropertyPrefix + "created"

const (
	// callTimeout covers one call to a catalog, with the metadata that it reads and writes.
	callTimeout = time.Minute
	// throttledAttempts is how often a throttled call other than a commit is sent.
	throttledAttempts = 6
)

var (
	// ErrNoSuchTable means that the table or its namespace is absent.
	ErrNoSuchTable = icecatalog.ErrNoSuchTable
	// ErrConflict means that the catalog reported another writer's commit. It is no proof that ours
	// failed, since a proxy may have sent ours twice: only loading the table tells.
	ErrConflict = errors.New("another commit came first")
)

// ManifestUpkeep is the table properties that keep commits from getting slower. Manifests are merged
// while they are small, because a merge holds all their entries in memory.
func ManifestUpkeep() iceberg.Properties {
	return iceberg.Properties{
		table.ManifestMergeEnabledKey:    "true",
		table.ManifestMinMergeCountKey:   "20",
		table.ManifestTargetSizeBytesKey: "524288",
	}
}

// metadataUpkeep has each commit delete the oldest metadata file. On S3 Tables that is AWS's work.
var metadataUpkeep = iceberg.Properties{
	table.MetadataDeleteAfterCommitEnabledKey: "true",
	table.MetadataPreviousVersionsMaxKey:      "50",
}

// backend is the part of the library's catalogs that is used.
type backend interface {
	table.CatalogIO
	CreateTable(context.Context, table.Identifier, *iceberg.Schema, ...icecatalog.CreateTableOpt) (*table.Table, error)
	CreateNamespace(context.Context, table.Identifier, iceberg.Properties) error
	LoadNamespaceProperties(context.Context, table.Identifier) (iceberg.Properties, error)
}

// connection is a backend that has been opened.
type connection struct {
	backend
	close func() error
}

// Catalog is one catalog. It is safe for concurrent use.
type Catalog struct {
	opts      Options
	current   atomic.Pointer[connection]
	turns     Turns
	rehearsed rehearsed
}

// New checks the options and calls nothing yet, so a catalog that is down is no reason to stop.
func New(opts Options) (*Catalog, error) {
	registerSchemes()
	opts.Properties = maps.Collect(maps.All(opts.Properties))
	if opts.AWS.HTTPClient == nil {
		opts.AWS.HTTPClient = awshttp.NewBuildableClient()
	}
	if err := opts.resolve(); err != nil {
		return nil, err
	}
	c := &Catalog{opts: opts, turns: Turns{room: semaphore.NewWeighted(exclusive)}}
	c.rehearsed.tables = map[string]*table.Table{}
	c.rehearsed.files = map[string][]byte{}
	return c, nil
}

func (c *Catalog) connect(ctx context.Context) (*connection, error) {
	switch c.opts.Type {
	case Glue:
		return c.connectGlue()
	case Local:
		return c.connectLocal(ctx)
	}
	return c.connectREST(ctx)
}

// Close releases the connection, if there is one.
func (c *Catalog) Close() error {
	if open := c.current.Swap(nil); open != nil {
		return open.close()
	}
	return nil
}

// MaintainsItself reports whether the tables are S3 Tables, which compacts and cleans them.
func (c *Catalog) MaintainsItself() bool { return c.opts.isS3Tables() }

// IgnoredSettings names the settings of output.good that are set, and that the tables' bucket cannot take.
func (c *Catalog) IgnoredSettings() []string { return c.opts.ignored }

// ServerWritesMetadata reports whether the metadata.json files are the server's work, and not the loader's.
func (c *Catalog) ServerWritesMetadata() bool { return c.opts.Type == REST || c.opts.Type == S3Tables }

// LoadTable returns the table as it is now. Its commits and files go through c.
func (c *Catalog) LoadTable(ctx context.Context, id table.Identifier) (*table.Table, error) {
	if c.opts.Rehearsal != NoRehearsal {
		return c.loadRehearsed(ctx, id)
	}
	return c.loadStored(ctx, id)
}

func (c *Catalog) loadStored(ctx context.Context, id table.Identifier) (*table.Table, error) {
	loaded, settings, err := c.load(ctx, id)
	if err != nil {
		return nil, err
	}
	store, err := c.newStore(settings, id, c.opts.AttemptFailed)
	if err != nil {
		return nil, err
	}
	open := func(ctx context.Context) (iceio.IO, error) { return files{ctx, store}, nil }
	return table.New(id, loaded.Metadata(), loaded.MetadataLocation(), open, c), nil
}

// load also returns the storage settings that a server sent with the table.
func (c *Catalog) load(ctx context.Context, id table.Identifier) (loaded *table.Table, settings map[string]string, err error) {
	if c.opts.Type == Local {
		// Connecting creates the database, and only CreateTable may leave something behind.
		if _, err := os.Stat(c.databasePath()); errors.Is(err, fs.ErrNotExist) {
			return nil, nil, c.explain(ErrNoSuchTable, "LoadTable", id)
		}
	}
	err = c.callWithRetries(ctx, func(ctx context.Context, b backend) (err error) {
		loaded, err = b.LoadTable(ctx, id)
		if err == nil && c.ServerWritesMetadata() {
			settings, err = settingsSentWith(ctx, loaded)
		}
		return err
	})
	return loaded, settings, c.explain(err, "LoadTable", id)
}

// CreateTable creates a table, and its namespace if that is absent. If another writer has created
// the table meanwhile, it returns that one.
func (c *Catalog) CreateTable(ctx context.Context, id table.Identifier, schema *iceberg.Schema, spec iceberg.PartitionSpec,
	properties iceberg.Properties,
) (*table.Table, error) {
	all := iceberg.Properties{table.PropertyFormatVersion: "2", CreatedProperty: "true"}
	maps.Copy(all, ManifestUpkeep())
	if !c.MaintainsItself() {
		maps.Copy(all, metadataUpkeep)
	}
	maps.Copy(all, properties)
	if c.opts.Rehearsal != NoRehearsal {
		return c.createRehearsed(id, schema, spec, all)
	}
	err := c.ensureNamespace(ctx, id[:len(id)-1])
	if err == nil {
		err = c.callWithRetries(ctx, func(ctx context.Context, b backend) error {
			location, err := c.locationFor(ctx, b, id)
			if err == nil {
				_, err = b.CreateTable(ctx, id, schema, icecatalog.WithPartitionSpec(&spec),
					icecatalog.WithProperties(maps.Clone(all)), icecatalog.WithLocation(location))
			}
			return err
		})
	}
	if err != nil && !errors.Is(err, icecatalog.ErrTableAlreadyExists) {
		return nil, c.explain(err, "CreateTable", id)
	}
	return c.LoadTable(ctx, id)
}

// ensureNamespace creates a namespace and its parents, if it is absent. It checks first, since a role may lack the right
// to create namespaces. It cannot wait for CreateTable to fail: some servers never recover from that in an absent namespace.
func (c *Catalog) ensureNamespace(ctx context.Context, namespace table.Identifier) error {
	err := c.callWithRetries(ctx, func(ctx context.Context, b backend) error {
		_, err := b.LoadNamespaceProperties(ctx, namespace)
		return err
	})
	// A role that may not see the namespace may still create tables in it.
	if _, refused := errors.AsType[*refusal](err); refused || errors.Is(err, rest.ErrEndpointNotSupported) {
		return nil
	}
	if !errors.Is(err, icecatalog.ErrNoSuchNamespace) {
		return err
	}
	for depth := range namespace {
		err := c.callWithRetries(ctx, func(ctx context.Context, b backend) error {
			return b.CreateNamespace(ctx, namespace[:depth+1], iceberg.Properties{})
		})
		// A role may lack the right to a parent that exists, so only the last level decides.
		if depth == len(namespace)-1 && err != nil && !errors.Is(err, icecatalog.ErrNamespaceAlreadyExists) {
			return fmt.Errorf("create its namespace: %w", err)
		}
	}
	return nil
}

// CommitTable sends a commit once. After any error, it may or may not have been applied.
func (c *Catalog) CommitTable(ctx context.Context, id table.Identifier, requirements []table.Requirement, updates []table.Update,
) (metadata table.Metadata, location string, err error) {
	if c.opts.Rehearsal != NoRehearsal {
		return c.commitRehearsed(id, requirements, updates)
	}
	if !c.ServerWritesMetadata() {
		requirements = []table.Requirement{stillCurrent{requirements, updates}}
	}
	err = c.callOnce(ctx, func(ctx context.Context, b backend) (err error) {
		metadata, location, err = b.CommitTable(ctx, id, requirements, updates)
		return err
	})
	conflict := errors.Is(err, table.ErrCommitFailed)
	if errors.Is(err, rest.ErrBadRequest) {
		// Some servers answer a lost race with 400, so the table has to say whether there was one.
		current, _, loadErr := c.load(ctx, id)
		if loadErr != nil {
			return nil, "", fmt.Errorf("after a refused commit (%s): %w", err.Error(), loadErr)
		}
		conflict = overtaken(current.Metadata(), requirements, updates)
	}
	if conflict {
		// The cause is kept as text. Given table.ErrCommitFailed, the library would replay the commit or delete its files.
		err = fmt.Errorf("%w: %s", ErrConflict, err.Error())
	}
	return metadata, location, c.explain(err, "UpdateTable", id)
}

// callWithRetries is for a call that is safe to repeat. It retries while the call is throttled, and once with a new token.
func (c *Catalog) callWithRetries(ctx context.Context, call func(context.Context, backend) error) error {
	first := true
	return retry.Backoff{Min: 200 * time.Millisecond, Max: 5 * time.Second, Tries: throttledAttempts}.Do(ctx, func() error {
		err := c.callOnce(ctx, call)
		again := isThrottled(err) || first && errors.Is(err, errStaleToken)
		first = false
		if err != nil && !again {
			return retry.Final(err)
		}
		return err
	}, nil)
}

// callState is in the context of each call into the library, for the parts of this package that the library calls back.
type callState struct {
	catalog *Catalog
	// glueTable is the table that the call last read from Glue.
	glueTable *gluetypes.Table
}

type callStateKey struct{}

func (c *Catalog) callOnce(ctx context.Context, call func(context.Context, backend) error) error {
	ctx, cancel := context.WithTimeout(context.WithValue(ctx, callStateKey{}, &callState{catalog: c}), callTimeout)
	defer cancel()
	open := c.current.Load()
	if open == nil {
		var err error
		if open, err = c.connect(ctx); err != nil {
			return err
		}
		if !c.current.CompareAndSwap(nil, open) {
			defer func() { _ = open.close() }() // it served only this call
		}
	}
	return call(ctx, open)
}

// locationFor is empty where a server chooses a new table's place. Glue's REST endpoint does not.
//
// The folder gets a random suffix, because a table that is renamed keeps its folder. If a new table of the old name
// shared it, another engine's orphan removal on either table would delete the other's files.
func (c *Catalog) locationFor(ctx context.Context, b backend, id table.Identifier) (string, error) {
	if c.MaintainsItself() || c.opts.Type == REST && c.opts.Properties[keySigningName] != "glue" {
		return "", nil
	}
	namespace, err := b.LoadNamespaceProperties(ctx, id[:len(id)-1])
	if err != nil {
		return "", err
	}
	location := cmp.Or(namespace["location"], namespace["locationUri"])
	switch {
	case location != "":
	case c.opts.Type == REST:
		return "", mistake("the Glue database has no location", "give it one, or set iceberg.catalog.type to glue")
	case c.opts.Warehouse == "":
		return "", mistake("the Glue database has no location", "set iceberg.catalog.warehouse, or give the database a location")
	default:
		location = c.opts.Warehouse + "/" + strings.Join(id[:len(id)-1], ".") + ".db"
	}
	return fmt.Sprintf("%s/%s-%08x", strings.TrimRight(location, "/"), id[len(id)-1], rand.Uint32()), nil
}
