// Package source holds what the config formats share: reading a file, its limits, positions in it, and the parsed result.
package source

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The limits of one config.
const (
	// MaxBytes counts a file and all that it includes.
	MaxBytes = 1 << 20
	// MaxDepth counts objects and lists inside each other.
	MaxDepth = 32
	// MaxValues counts values both as written and after substitutions or aliases.
	MaxValues = 100_000
	// MaxExpandedBytes counts all that substitutions or aliases copy.
	MaxExpandedBytes = 16 << 20
)

// ReadFile returns a file's text as UTF-8. It stops one byte past MaxBytes, which the parsers refuse.
func ReadFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), MaxBytes+1))
}

// Document is a parsed file.
type Document struct {
	Values     map[string]any
	Outline    *Outline
	References References
	Warnings   []string
}

// Position is a place in a file. Line and Column count from 1, and are 0 when unknown.
type Position struct {
	File         string
	Line, Column int
}

func (p Position) String() string {
	switch {
	case p.Line == 0:
		return p.File
	case p.Column == 0:
		return fmt.Sprintf("%s:%d", p.File, p.Line)
	}
	return fmt.Sprintf("%s:%d:%d", p.File, p.Line, p.Column)
}

// parseError is the only panic that Recover stops.
type parseError struct{ error }

// Errorf returns an error that starts with the position. As in text/template, a parser gives up by
// panicking with it, and its entry point defers Recover.
func (p Position) Errorf(format string, args ...any) error {
	return parseError{fmt.Errorf("%s: %w", p, fmt.Errorf(format, args...))}
}

// Recover stores in err the error with which a parser gave up.
func Recover(err *error) {
	switch cause := recover().(type) {
	case nil:
	case parseError:
		*err = cause.error
	default:
		panic(cause)
	}
}

// CheckSize panics with a parse error past MaxBytes.
func (p Position) CheckSize(size int) {
	if size > MaxBytes {
		panic(p.Errorf("the config is larger than %d MiB; is this the right file?", MaxBytes>>20))
	}
}

// CheckDepth panics with a parse error past MaxDepth.
func (p Position) CheckDepth(depth int) {
	if depth > MaxDepth {
		panic(p.TooDeep())
	}
}

// TooDeep is the error for passing MaxDepth.
func (p Position) TooDeep() error {
	return p.Errorf("values are nested more than %d deep, or one contains itself", MaxDepth)
}

// Outline says where a key, and each key below it, was written. A list's keys are its indexes, from 0.
type Outline struct {
	Position
	Keys map[string]*Outline
}

// Key returns the outline of a key below o. For one that it lacks, o's own position stands in.
func (o *Outline) Key(name string) *Outline {
	if below, ok := o.Keys[name]; ok {
		return below
	}
	return &Outline{Position: o.Position}
}

// References holds the keys of the first two levels whose values are used elsewhere in a document.
type References map[[2]string]bool

// Add notes that the key at user takes a value from the key at path. An object's use of its own members does not count.
func (r References) Add(path, user []string) {
	var key [2]string
	within := true
	for level := range min(len(key), len(path)) {
		key[level] = path[level]
		within = within && level < len(user) && user[level] == path[level]
		if !within {
			r[key] = true
		}
	}
}

// Has reports whether something at or below a path of one or two keys is used.
func (r References) Has(path ...string) bool {
	var key [2]string
	copy(key[:], path)
	return r[key]
}

// Budget counts a parser's work, and panics with a parse error past MaxValues or MaxExpandedBytes. The zero value is ready.
type Budget struct {
	values, bytes int
}

// Value counts one value.
func (b *Budget) Value(at Position) {
	b.values++
	if b.values > MaxValues {
		panic(at.Errorf("the config holds more than %d values", MaxValues))
	}
}

// Bytes counts n copied bytes.
func (b *Budget) Bytes(at Position, n int) {
	b.bytes += n
	if b.bytes > MaxExpandedBytes {
		panic(at.Errorf("the config expands to more than %d MiB", MaxExpandedBytes>>20))
	}
}
