package registry

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"s3-loader/internal/typed"
)

// minCacheSize leaves room for all of a model's versions, since the last one's column depends on them all.
const minCacheSize = 100

const errAbsent unresolved = "the schema is in no Iglu repository"

// Iglu resolves the schemas of enriched events' entities. It is safe for concurrent use.
type Iglu struct {
	repositories []*repository
	skip         []string
	entities     *cache[typed.Key, *typed.Entity]
	// foundAt caches when a version was found to exist, for use while the versions before it are looked up.
	foundAt *cache[typed.Key, time.Time]
}

// NewIglu makes no request. An entity whose URI matches a pattern in skip is not looked up, and gets no column.
func NewIglu(resolver Resolver, skip []string, observer Observer) *Iglu {
	size := max(resolver.cacheSize, minCacheSize)
	return &Iglu{
		repositories: resolver.repositories, skip: skip,
		entities: newCache[typed.Key, *typed.Entity](size, resolver.cacheTTL, observer),
		foundAt:  newCache[typed.Key, time.Time](size, 0, observer),
	}
}

// EntitySince resolves an entity's schema. It does not trust a cached miss from before since, which may be zero.
func (r *Iglu) EntitySince(ctx context.Context, key typed.Key, since time.Time) (*typed.Entity, error) {
	// A skipped version still has its place among its model's versions, so a later version still fetches it.
	if r.skips(key) {
		return &typed.Entity{Key: key}, nil
	}
	key.Format = typed.JSONSchemaFormat
	if entity, found, err := r.entities.cached(ctx, key); found {
		return entity, err
	}
	if parsed, safe := typed.ParseKey(key.String()); !safe || parsed != key {
		return nil, unresolved("the schema's URI is not valid")
	}

	if key.Revision == 0 && key.Addition == 0 {
		return r.entities.get(ctx, key, since, r.origin(key, nil, since))
	}

	// Ask for the version itself first, so that an invented one costs only one lookup. It also means that an earlier
	// version counts as missing only if the repository said so after it had served this later one.
	foundAt, err := r.confirmExists(ctx, key, since)
	if err != nil {
		return nil, err
	}
	previous, err := r.versionBefore(ctx, key, foundAt)
	if err != nil {
		return nil, err
	}
	return r.entities.get(ctx, key, foundAt, r.origin(key, previous, foundAt))
}

// confirmExists returns a time at which key was known to exist, and to be usable.
func (r *Iglu) confirmExists(ctx context.Context, key typed.Key, since time.Time) (time.Time, error) {
	alone := r.origin(key, nil, since)
	return r.foundAt.get(ctx, key, since, origin[time.Time]{
		fetch: alone.fetch,
		build: func(text []byte) (time.Time, error) {
			_, err := alone.build(text)
			return time.Now(), err
		},
	})
}

func (r *Iglu) skips(key typed.Key) bool {
	return slices.ContainsFunc(r.skip, func(pattern string) bool {
		matched, _ := path.Match(pattern, key.String())
		return matched
	})
}

func (r *Iglu) origin(key typed.Key, previous *typed.Entity, since time.Time) origin[*typed.Entity] {
	return origin[*typed.Entity]{
		fetch: func(ctx context.Context) ([]byte, error) { return r.fetch(ctx, key, since) },
		build: func(text []byte) (entity *typed.Entity, err error) {
			schema, err := typed.Parse(text)
			if err == nil {
				entity, err = typed.NewEntity(key, schema, previous)
			}
			if err != nil {
				return nil, unusable(err)
			}
			return entity, nil
		},
	}
}

// fetch goes on past a repository that is down, since a later one may be its mirror.
func (r *Iglu) fetch(ctx context.Context, key typed.Key, since time.Time) ([]byte, error) {
	var outage error
	var absence error = errAbsent
	for _, ownsVendor := range []bool{true, false} {
		for _, repo := range r.repositories {
			if ownsVendor != slices.ContainsFunc(repo.vendorPrefixes, func(prefix string) bool { return strings.HasPrefix(key.Vendor, prefix) }) {
				continue
			}
			text, err := repo.read(ctx, key, since)
			if err == nil {
				return text, nil
			}
			if !errors.Is(err, errAbsent) {
				outage = cmp.Or(outage, err)
			} else if errors.Is(err, errUnlisted) {
				absence = err
			}
		}
	}
	return nil, cmp.Or(outage, absence)
}

// Check is one thing that a start tries. A Mistake stops the start.
type Check struct {
	Subject string
	Run     func(context.Context) error
}

// Checks try each repository and its API key. A check returns ErrUnproven if the answer proves nothing.
func (r *Iglu) Checks() (checks []Check) {
	for _, repo := range r.repositories {
		checks = append(checks, Check{repo.String(), repo.check})
	}
	return checks
}

const (
	defaultCacheSize = 500
	maxCacheSize     = 100_000
)

var resolverSchema = regexp.MustCompile(`^iglu:com\.snowplowanalytics\.iglu/resolver-config/jsonschema/1-0-\d+$`)

// Resolver is an Iglu resolver's configuration.
type Resolver struct {
	cacheSize int
	cacheTTL  time.Duration
	// repositories are in the order in which they are asked, apart from their vendor prefixes.
	repositories []*repository
}

// resolverFile is the resolver as it is written. Its numbers may be strings, as they are when they come from a variable.
type resolverFile struct {
	Schema string
	Data   struct {
		CacheSize, CacheTTL json.Number
		Repositories        []repositoryEntry
	}
}

type repositoryEntry struct {
	Name           string
	Priority       json.Number
	VendorPrefixes []string
	Connection     struct {
		HTTP     *struct{ URI, APIKey string }
		Embedded *struct{ Path string }
	}
}

// NewResolver takes the parsed JSON or HOCON of the named file. Relative folders start at that file's folder.
// Requests go through transport, and nil means net/http's default.
func NewResolver(name string, values map[string]any, transport http.RoundTripper) (Resolver, error) {
	resolver, err := decodeResolver(values, filepath.Dir(name))
	if err != nil {
		return Resolver{}, fmt.Errorf("%s: %w", name, err)
	}
	if standard, ok := http.DefaultTransport.(*http.Transport); ok && transport == nil {
		// Lookups run side by side, and would otherwise each open a connection.
		pooled := standard.Clone()
		pooled.MaxIdleConnsPerHost = pooled.MaxIdleConns
		transport = pooled
	}
	for _, repo := range resolver.repositories {
		repo.client = &http.Client{Transport: transport, CheckRedirect: guardRedirect}
		// A list is never waited for, so it needs no observer.
		repo.lists = newCache[struct{}, schemaList](1, 0, nil)
		repo.lists.mutable = true
	}
	return resolver, nil
}

func decodeResolver(values map[string]any, dir string) (resolver Resolver, err error) {
	var file resolverFile
	text, _ := json.Marshal(values) // the parser gives nothing that JSON lacks
	if err := json.Unmarshal(text, &file); err != nil {
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			return resolver, fmt.Errorf("%s has the wrong type of value", strings.ToLower(wrong.Field))
		}
		return resolver, errors.New("cacheSize, cacheTtl and priority take whole numbers")
	}
	if !resolverSchema.MatchString(file.Schema) {
		return resolver, errors.New(`this is not an Iglu resolver; its schema must be like "iglu:com.snowplowanalytics.iglu/resolver-config/jsonschema/1-0-3"`)
	}
	size, sizeErr := cmp.Or(file.Data.CacheSize, json.Number(fmt.Sprint(defaultCacheSize))).Int64()
	ttl, ttlErr := cmp.Or(file.Data.CacheTTL, "0").Int64()
	if sizeErr != nil || ttlErr != nil || size < 0 || ttl < 0 {
		return resolver, errors.New("cacheSize and cacheTtl take whole numbers from 0")
	}
	const longestTTL = 1 << 31
	resolver.cacheSize = int(min(size, maxCacheSize))
	resolver.cacheTTL = time.Duration(min(ttl, longestTTL)) * time.Second

	if len(file.Data.Repositories) == 0 {
		return resolver, errors.New("data.repositories is empty; list at least one")
	}
	for i, entry := range file.Data.Repositories {
		repo, err := entry.repository(dir)
		if err == nil && slices.ContainsFunc(resolver.repositories, func(other *repository) bool { return other.name == repo.name }) {
			err = fmt.Errorf("an earlier one is named %q too; rename one", repo.name)
		}
		if err != nil {
			return resolver, fmt.Errorf("repository %d: %w", i+1, err)
		}
		resolver.repositories = append(resolver.repositories, repo)
	}
	// Folders come before the web.
	slices.SortStableFunc(resolver.repositories, func(a, b *repository) int {
		return cmp.Or(min(len(b.folder), 1)-min(len(a.folder), 1), cmp.Compare(a.priority, b.priority))
	})
	return resolver, nil
}

func (e repositoryEntry) repository(dir string) (repo *repository, err error) {
	repo = &repository{name: e.Name, vendorPrefixes: e.VendorPrefixes}
	if repo.priority, err = cmp.Or(e.Priority, "0").Int64(); err != nil {
		return nil, errors.New("priority takes a whole number")
	}
	web, embedded := e.Connection.HTTP, e.Connection.Embedded
	switch {
	case e.Name == "":
		return nil, errors.New("it needs a name")
	case (web == nil) == (embedded == nil), embedded != nil && embedded.Path == "":
		return nil, errors.New("it needs either connection.http.uri or connection.embedded.path")
	case embedded != nil:
		repo.folder = embedded.Path
	default:
		if err := repo.setAddress(strings.TrimSpace(web.URI), strings.TrimSpace(web.APIKey)); err != nil {
			return nil, err
		}
	}
	if repo.folder != "" && !filepath.IsAbs(repo.folder) {
		repo.folder = filepath.Join(dir, repo.folder)
	}
	return repo, nil
}

// setAddress quotes neither argument in its errors, since a URI may hold a password too.
func (r *repository) setAddress(uri, apiKey string) error {
	base, err := url.Parse(uri)
	switch {
	case err == nil && base.Scheme == "file" && (base.Host == "" || base.Host == "localhost") && base.Path+base.Opaque != "":
		r.folder = base.Path + base.Opaque
	case err != nil || base.Scheme != "http" && base.Scheme != "https" || base.Hostname() == "":
		return errors.New(`connection.http.uri is not a repository's address; write it like "https://iglu.example.com/api" or "file:///etc/iglu"`)
	case strings.ContainsFunc(apiKey, unicode.IsControl):
		return errors.New("connection.http.apikey holds a control character; type it again")
	default:
		r.base, r.apiKey = base, apiKey
	}
	return nil
}
