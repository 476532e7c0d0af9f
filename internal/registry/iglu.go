package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"s3-loader/internal/typed"
)

const (
	// minCacheSize leaves room for a model's versions, which are all needed to place the last.
	minCacheSize = 100
	// maxVersions ends the probing of a server that has an answer for every path.
	maxVersions = 1000
)

const errAbsent unresolved = "the schema is in no Iglu repository"

// Iglu resolves the schemas of enriched events' entities. It is safe for concurrent use.
type Iglu struct {
	repositories []*repository
	skip         []string
	entities     *cache[typed.Key, *typed.Entity]
}

// NewIglu makes no request. An entity whose URI matches a pattern in skip is not looked up, and gets no column.
func NewIglu(resolver Resolver, skip []string, observer Observer) *Iglu {
	size := max(resolver.cacheSize, minCacheSize)
	return &Iglu{
		repositories: resolver.repositories, skip: skip,
		entities: newCache[typed.Key, *typed.Entity](size, resolver.cacheTTL, observer),
	}
}

// Entity fulfils typed.Entities.
func (r *Iglu) Entity(ctx context.Context, key typed.Key) (*typed.Entity, error) {
	return r.EntitySince(ctx, key, time.Time{})
}

// EntitySince relies on no miss from before since. A version's column depends on the earlier ones of
// its model, so it asks for them one by one from M-0-0, which a static host can answer too.
func (r *Iglu) EntitySince(ctx context.Context, key typed.Key, since time.Time) (*typed.Entity, error) {
	// A skipped version still has its place among its model's versions, so the walk below fetches it.
	if r.skips(key) {
		return &typed.Entity{Key: key}, nil
	}
	key.Format = typed.JSONSchemaFormat
	if entity, found, err := r.entities.held(ctx, key); found {
		return entity, err
	}
	if parsed, safe := typed.ParseKey(key.String()); !safe || parsed != key {
		return nil, unresolved("the schema's URI is not valid")
	}

	var previous *typed.Entity
	at := typed.Key{Vendor: key.Vendor, Name: key.Name, Format: key.Format, Model: key.Model}
	for range maxVersions {
		entity, err := r.entities.get(ctx, at, since, r.origin(at, previous, since))
		absent := errors.Is(err, errAbsent)
		switch {
		case at == key:
			return entity, err
		case err != nil && !errors.Is(err, typed.ErrUnresolved):
			return nil, err
		case err == nil:
			previous = entity
			at.Addition++
		case absent && at.Addition > 0 && at.Revision < key.Revision:
			at.Revision, at.Addition = at.Revision+1, 0
		default:
			return nil, fmt.Errorf("it needs the earlier version %s: %w", at.Version(), err)
		}
	}
	return nil, unresolved(fmt.Sprintf("the schema's model has more than %d earlier versions", maxVersions))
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
	for _, claimed := range []bool{true, false} {
		for _, repo := range r.repositories {
			if claimed != slices.ContainsFunc(repo.vendorPrefixes, func(prefix string) bool { return strings.HasPrefix(key.Vendor, prefix) }) {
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

// Checks try each repository, and its key. One gives ErrUnproven if it can tell nothing.
func (r *Iglu) Checks() (checks []Check) {
	for _, repo := range r.repositories {
		checks = append(checks, Check{repo.String(), repo.check})
	}
	return checks
}
