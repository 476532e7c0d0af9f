package typed_test

import (
	"encoding/json"
	"testing"

	"s3-loader/internal/typed"
	"s3-loader/internal/typed/typedtest"
)

func parse(t testing.TB, text string) *typed.Schema {
	t.Helper()
	schema, err := typed.Parse([]byte(text))
	if err != nil {
		t.Fatalf("parse %s: %v", text, err)
	}
	return schema
}

// object is a schema with these properties.
func object(properties string, required ...string) string {
	list, _ := json.Marshal(append([]string{}, required...))
	return `{"type":"object","properties":{` + properties + `},"required":` + string(list) + `}`
}

// record takes overrides as a pattern and a type in turn.
func record(t testing.TB, schema string, columnTypes ...string) *typed.Type {
	t.Helper()
	var overrides []typed.Override
	for i := 0; i < len(columnTypes); i += 2 {
		override, err := typed.ParseOverride(columnTypes[i], columnTypes[i+1])
		if err != nil {
			t.Fatal(err)
		}
		overrides = append(overrides, override)
	}
	mapped, err := parse(t, schema).Record(overrides)
	if err != nil {
		t.Fatalf("map %s: %v", schema, err)
	}
	return mapped
}

// versions gives the entities of iglu:com.acme/click/jsonschema/1-0-0 and its additions.
func versions(t testing.TB, schemas ...string) []*typed.Entity {
	t.Helper()
	var entities []*typed.Entity
	var previous *typed.Entity
	for i, schema := range schemas {
		key := typed.Key{Vendor: "com.acme", Name: "click", Format: "jsonschema", Model: 1, Addition: i}
		entity, err := typed.NewEntity(key, parse(t, schema), previous)
		if err != nil {
			t.Fatalf("map %s: %v", schema, err)
		}
		entities, previous = append(entities, entity), entity
	}
	return entities
}

func event(t testing.TB, schema string) *typed.Type {
	t.Helper()
	return versions(t, schema)[0].Event.Type
}

func wantType(t *testing.T, got *typed.Type, want string) {
	t.Helper()
	if got == nil || got.String() != want {
		t.Errorf("type = %v, want %s", got, want)
	}
}

// wantRead takes the row as JSON, with sorted names.
func wantRead(t *testing.T, of *typed.Type, data, wantRow, wantUnmapped string) {
	t.Helper()
	value, unmapped := new(typed.Walker).Read(of, []byte(data))
	row, err := json.Marshal(typedtest.Plain(of, value))
	if err != nil || string(row) != wantRow || string(unmapped) != wantUnmapped {
		t.Errorf("%s reads as %s and leaves %s (%v), want %s and %s", data, row, unmapped, err, wantRow, wantUnmapped)
	}
}

// wantGood is wantRead for data that is judged good too.
func wantGood(t *testing.T, of *typed.Type, data, wantRow, wantUnmapped string) {
	t.Helper()
	if fault := new(typed.Walker).Check(of, []byte(data)); fault != nil {
		t.Errorf("%s is refused: %v", data, fault)
	}
	wantRead(t, of, data, wantRow, wantUnmapped)
}
