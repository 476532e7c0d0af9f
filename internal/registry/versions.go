package registry

import (
	"context"
	"errors"
	"fmt"
	"time"

	"s3-loader/internal/typed"
)

// A static host cannot list a model's versions, so they are asked for one by one. These bound that search.
const (
	// The search leaves a revision after maxMissingAdditions in a row are missing.
	maxMissingAdditions = 10
	// After maxMissingRevisions in a row, the search goes straight to the revision of the version that is wanted.
	maxMissingRevisions = 3
	// maxVersions ends the search on a server that has an answer for every path.
	maxVersions = 1000
)

// versionSearch goes through one model's versions in order, since each one's column depends on those before it.
// What it finds before a version is the same whichever later one is wanted, so replicas agree.
type versionSearch struct {
	iglu   *Iglu
	wanted typed.Key
	since  time.Time
	// last is the latest version so far, and found counts them all.
	last  *typed.Entity
	found int
}

// versionBefore returns the last version of key's model before key, or nil if there is none.
// It does not trust a cached miss from before since.
func (r *Iglu) versionBefore(ctx context.Context, key typed.Key, since time.Time) (*typed.Entity, error) {
	search := versionSearch{iglu: r, wanted: key, since: since}
	missing := 0
	for revision := 0; revision < key.Revision && missing < maxMissingRevisions; revision++ {
		foundBefore := search.found
		if err := search.searchRevision(ctx, revision); err != nil {
			return nil, err
		}
		missing++
		if search.found > foundBefore {
			missing = 0
		}
	}
	err := search.searchRevision(ctx, key.Revision)
	return search.last, err
}

// searchRevision looks up the versions of one revision that come before the wanted one.
func (s *versionSearch) searchRevision(ctx context.Context, revision int) error {
	at := s.wanted
	at.Revision, at.Addition = revision, 0
	for missing := 0; at != s.wanted && missing < maxMissingAdditions; at.Addition++ {
		if s.found == maxVersions {
			return unresolved(fmt.Sprintf("the schema's model has more than %d earlier versions", maxVersions))
		}
		entity, err := s.iglu.entities.get(ctx, at, s.since, s.iglu.origin(at, s.last, s.since))
		switch {
		case err == nil:
			s.last = entity
			s.found++
			missing = 0
		case errors.Is(err, errAbsent):
			missing++
		case errors.Is(err, typed.ErrUnresolved):
			return fmt.Errorf("it needs the earlier version %s: %w", at.Version(), err)
		default:
			return err
		}
	}
	return nil
}
