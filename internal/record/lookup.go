package record

import (
	"context"
	"errors"
	"time"

	"s3-loader/internal/typed"
)

// GlueRegistry is typed.Records whose versions a record's header may name.
type GlueRegistry interface {
	typed.Records
	// Latest is the version for a record with no header, as the registry gave it no earlier than since.
	Latest(ctx context.Context, since time.Time) (VersionID, error)
}

// IgluRegistry is typed.Entities that remember what they did not find.
type IgluRegistry interface {
	// EntitySince is Entity, but relies on no miss from before since.
	EntitySince(ctx context.Context, key typed.Key, since time.Time) (*typed.Entity, error)
}

// lookupPatience is how long a lookup may keep its worker from shards whose schemas are at hand.
const lookupPatience = 3 * time.Second

// lookup asks a registry for one schema.
type lookup func(context.Context) error

// schemaMemo is what one call of Decode has resolved, so that a record costs no lock and no timer.
type schemaMemo struct {
	entities map[typed.Key]*typed.Entity
	records  map[VersionID]recordSchema
}

type recordSchema struct {
	version VersionID
	*typed.Type
	// since is a time at or after which version was known to be the latest.
	since time.Time
}

func (m *schemaMemo) reset() {
	clear(m.entities)
	clear(m.records)
}

func remember[K comparable, V any](memo *map[K]V, key K, value V) {
	if *memo == nil || len(*memo) >= maxCachedSchemas {
		*memo = map[K]V{}
	}
	(*memo)[key] = value
}

// resolve returns nil, typed.ErrUnresolved, or errStopped once it has stalled the unit.
func (w *worker) resolve(ask lookup) error {
	ctx := w.ctx
	if !w.patient {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, lookupPatience)
		defer cancel()
	}
	err := ask(ctx)
	if err == nil || errors.Is(err, typed.ErrUnresolved) {
		return err
	}
	w.out.unit.stalled = ask
	return errStopped
}

func (w *worker) entity(key typed.Key) (*typed.Entity, error) {
	if entity, known := w.memo.entities[key]; known {
		return entity, nil
	}
	var entity *typed.Entity
	entities, received := w.opts.Entities, w.received
	err := w.resolve(func(ctx context.Context) (err error) {
		entity, err = entities.Entity(ctx, key)
		if iglu, remembers := entities.(IgluRegistry); remembers && errors.Is(err, typed.ErrUnresolved) {
			entity, err = iglu.EntitySince(ctx, key, received)
		}
		return err
	})
	if err == nil {
		remember(&w.memo.entities, key, entity)
	}
	return entity, err
}

var errNilVersion = errors.New("no version has this id")

// recordSchema finds the schema of the JSON record being judged. since is as for GlueRegistry.Latest.
func (w *worker) recordSchema(since time.Time) (recordSchema, error) {
	named := w.header.version
	if w.header.record != nil && named == (VersionID{}) {
		return recordSchema{}, errNilVersion
	}
	if schema, known := w.memo.records[named]; known && !schema.since.Before(since) {
		return schema, nil
	}
	schema, records, glue := recordSchema{version: named, since: since}, w.opts.Records, w.glue
	err := w.resolve(func(ctx context.Context) (err error) {
		if glue != nil && named == (VersionID{}) {
			if schema.version, err = glue.Latest(ctx, since); err != nil {
				return err
			}
		}
		schema.Type, err = records.Record(ctx, schema.version)
		return err
	})
	if err == nil {
		remember(&w.memo.records, named, schema)
	}
	return schema, err
}
