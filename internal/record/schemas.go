package record

import (
	"maps"

	"s3-loader/internal/typed"
)

// Schemas are those that some lines were judged by. They go with the lines to the table, so that storing
// them needs no registry, whatever has become of it and its cache. The zero value is empty.
type Schemas struct {
	entities map[typed.Key]*typed.Entity
	records  map[VersionID]*typed.Type
}

// Entity is the schema for a key as an event spells it, or nil. A skipped entity has none, and needs no lookup.
func (s *Schemas) Entity(key typed.Key) *typed.Entity { return s.entities[foldFormat(key)] }

// Record is the schema for a line's SchemaVersion, or nil.
func (s *Schemas) Record(version VersionID) *typed.Type { return s.records[version] }

// Add copies the other's schemas. Where both have one, as when it was patched, the other's counts.
func (s *Schemas) Add(other *Schemas) {
	s.makeMaps()
	maps.Copy(s.entities, other.entities)
	maps.Copy(s.records, other.records)
}

// keep takes only what a registry really has, so that senders cannot make the set grow by inventing names.
func (s *Schemas) keep(q question, a answer) {
	s.makeMaps()
	switch {
	case a.entity != nil && !a.entity.Skipped():
		s.entities[foldFormat(q.entity)] = a.entity
	case a.record != nil:
		s.records[a.version] = a.record
	}
}

// foldFormat gives all made-up formats one key, since a lookup takes any of them for the real one.
func foldFormat(key typed.Key) typed.Key {
	if key.Format != typed.JSONSchemaFormat {
		key.Format = ""
	}
	return key
}

func (s *Schemas) makeMaps() {
	if s.entities == nil {
		s.entities = map[typed.Key]*typed.Entity{}
		s.records = map[VersionID]*typed.Type{}
	}
}

func (s *Schemas) reset() {
	clear(s.entities)
	clear(s.records)
}
