package registry

import (
	"context"
	"fmt"

	"s3-loader/config/source"
	"s3-loader/internal/typed"
)

// File is a schema that was read at start.
type File struct{ record *typed.Type }

// ReadFile types records by the JSON Schema at path.
func ReadFile(path string, overrides []typed.Override) (*File, error) {
	text, err := source.ReadFile(path)
	if err != nil {
		return nil, err
	}
	record, err := recordType(text, overrides)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return &File{record}, nil
}

// Record fulfils typed.Records. A file has one version.
func (f *File) Record(context.Context, [16]byte) (*typed.Type, error) { return f.record, nil }

func recordType(text []byte, overrides []typed.Override) (record *typed.Type, err error) {
	schema, err := typed.Parse(text)
	if err == nil {
		record, err = schema.Record(overrides)
	}
	if err != nil {
		return nil, unusable(err)
	}
	return record, nil
}
