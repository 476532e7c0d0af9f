// Package hocon reads HOCON, and therefore JSON, as Typesafe Config does.
//
// It leaves out includes of a url() or classpath(), and holds a config to the limits of package source.
package hocon

import (
	"encoding/json"

	"s3-loader/config/source"
)

const (
	maxIncludeDepth = 10
	maxIncludes     = 100
	// maxChain counts substitutions that wait for each other, as a run of += on one key does.
	maxChain = 1000
)

// Environment answers the substitutions that a document does not. optional is true for ${?name}.
type Environment func(name string, optional bool) (value string, set bool)

// Parser is a koanf.Parser. It remembers the last document, so it is not safe for concurrent use.
type Parser struct {
	file       string
	lookupEnv  Environment
	outline    *source.Outline
	warnings   []string
	referenced source.References
}

// NewParser returns a parser for the named file, beside which it looks for includes.
func NewParser(file string, lookupEnv Environment) *Parser {
	return &Parser{file: file, lookupEnv: lookupEnv}
}

// Unmarshal resolves a document. Its values are map[string]any, []any, string, bool, nil, and
// json.Number, which keeps a number's spelling. An integer too big for int64 is a string.
func (p *Parser) Unmarshal(data []byte) (map[string]any, error) {
	docs := documents{referenced: source.References{}}
	root, err := docs.parse(p.file, data, nil, 0)
	if err != nil {
		return nil, err
	}
	r := newResolver(root, p.lookupEnv)
	values, outline, err := r.export(r.root, 0)
	if err != nil {
		return nil, err
	}
	p.outline, p.warnings, p.referenced = outline, docs.warnings, docs.referenced
	return values.(map[string]any), nil
}

// Marshal writes JSON, which is HOCON.
func (*Parser) Marshal(values map[string]any) ([]byte, error) {
	return json.MarshalIndent(values, "", "  ")
}

// Outline says where the last document's keys were written.
func (p *Parser) Outline() *source.Outline { return p.outline }

// Warnings names the last document's optional includes that were not found.
func (p *Parser) Warnings() []string { return p.warnings }

// Referenced reports whether a substitution in the last document starts with a path of one or two keys.
// One that a later definition hides counts too, as that may depend on the environment.
func (p *Parser) Referenced(path ...string) bool { return p.referenced.Has(path...) }
