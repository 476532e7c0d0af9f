// Package hocon reads HOCON, and therefore JSON, as Typesafe Config does.
//
// It leaves out includes of a url() or classpath(), and holds a config to the limits of package source.
package hocon

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"s3-loader/config/source"
)

const (
	maxIncludeDepth = 10
	maxIncludes     = 100
	// maxChain counts substitutions that wait for each other, as a run of += on one key does.
	maxChain = 1000
)

// Environment resolves the substitutions that a document does not define. optional is true for ${?name}.
type Environment func(name string, optional bool) (value string, set bool)

// Parse reads and resolves the named file. It looks for includes beside that file, and warns if an optional one is missing.
// The values are map[string]any, []any, string, bool, nil, and json.Number, which keeps a number's spelling.
// An integer too big for int64 is a string.
func Parse(file string, data []byte, lookupEnv Environment) (_ source.Document, err error) {
	defer source.Recover(&err)
	docs := documents{referenced: source.References{}}
	r := resolver{root: slotOf(docs.parse(file, data, nil, 0)), lookupEnv: lookupEnv}
	values, outline := r.export(r.root, 0)
	return source.Document{Values: values.(map[string]any), Outline: outline, References: docs.referenced, Warnings: docs.warnings}, nil
}

// documents is what a file shares with those that it includes.
type documents struct {
	referenced            source.References
	budget                source.Budget
	bytes, includes, open int
	warnings              []string
}

// parse reads a file whose keys belong below mount.
func (d *documents) parse(file string, data []byte, mount []string, depth int) *node {
	d.bytes += len(data)
	source.Position{File: file}.CheckSize(d.bytes)
	d.open++
	defer func() { d.open-- }()
	p := parser{scanner: newScanner(file, data), docs: d, mount: mount}
	return p.document(depth)
}

func (p *parser) seesInclude() bool {
	ahead := p.scanner
	if !ahead.accept("include") {
		return false
	}
	ahead.skipBlanks()
	return ahead.sees(`"`) || ahead.sees("required(") || ahead.sees("file(") || ahead.sees("url(") || ahead.sees("classpath(")
}

// include reads an include statement and returns the fields of the file that it names.
func (p *parser) include(mount []string, depth int) []field {
	at := p.at
	name, required := p.includeTarget()
	if p.docs.open > maxIncludeDepth {
		panic(at.Errorf("includes are nested more than %d deep, or a file includes itself", maxIncludeDepth))
	}
	p.docs.includes++
	if p.docs.includes > maxIncludes {
		panic(at.Errorf("the config has more than %d includes", maxIncludes))
	}
	candidates := []string{name}
	if filepath.Ext(name) == "" {
		candidates = []string{name + ".json", name + ".conf"}
	}
	var fields []field
	found := false
	for _, file := range candidates {
		data, err := source.ReadFile(file)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			panic(at.Errorf("include: %w", err))
		}
		fields = append(fields, p.docs.parse(file, data, mount, depth).fields...)
		found = true
	}
	if !found {
		missing := strings.Join(candidates, " or ")
		if required {
			panic(at.Errorf("the required include %q does not exist", missing))
		}
		p.docs.warnings = append(p.docs.warnings, fmt.Sprintf("%s: the include %q does not exist, and is skipped", at, missing))
	}
	return fields
}

// includeTarget finds a bare name beside the including file, and a file() in the working directory.
func (p *parser) includeTarget() (name string, required bool) {
	p.accept("include")
	p.skipBlanks()
	required = p.accept("required(")
	p.skipBlanks()
	if p.sees("url(") || p.sees("classpath(") {
		panic(p.at.Errorf(`only files can be included; write include "name" or include file("path")`))
	}
	isFile := p.accept("file(")
	p.skipBlanks()
	if !p.sees(`"`) {
		panic(p.expected("a file name in double quotes"))
	}
	name = p.quoted()
	for _, opened := range []bool{isFile, required} {
		if !opened {
			continue
		}
		p.skipBlanks()
		if !p.accept(")") {
			panic(p.expected("')'"))
		}
	}
	if !isFile && !filepath.IsAbs(name) {
		name = filepath.Join(filepath.Dir(p.at.File), name)
	}
	return name, required
}
