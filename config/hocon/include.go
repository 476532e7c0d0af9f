package hocon

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"s3-loader/config/source"
)

// documents is what a file shares with those that it includes.
type documents struct {
	referenced            source.References
	budget                source.Budget
	bytes, includes, open int
	warnings              []string
}

// parse reads a file whose keys belong below mount.
func (d *documents) parse(file string, data []byte, mount []string, depth int) (*node, error) {
	if d.bytes += len(data); d.bytes > source.MaxBytes {
		return nil, source.Position{File: file}.TooLarge()
	}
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
	ahead.blanks()
	return ahead.sees(`"`) || ahead.sees("required(") || ahead.sees("file(") || ahead.sees("url(") || ahead.sees("classpath(")
}

// include reads an include statement and returns the fields of the file that it names.
func (p *parser) include(mount []string, depth int) ([]field, error) {
	at := p.at
	name, required, err := p.includeTarget()
	if err != nil {
		return nil, err
	}
	if p.docs.open > maxIncludeDepth {
		return nil, at.Errorf("includes are nested more than %d deep, or a file includes itself", maxIncludeDepth)
	}
	if p.docs.includes++; p.docs.includes > maxIncludes {
		return nil, at.Errorf("the config has more than %d includes", maxIncludes)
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
			return nil, at.Errorf("include: %w", err)
		}
		included, err := p.docs.parse(file, data, mount, depth)
		if err != nil {
			return nil, err
		}
		fields, found = append(fields, included.fields...), true
	}
	if !found {
		missing := strings.Join(candidates, " or ")
		if required {
			return nil, at.Errorf("the required include %q does not exist", missing)
		}
		p.docs.warnings = append(p.docs.warnings, fmt.Sprintf("%s: the include %q does not exist, and is skipped", at, missing))
	}
	return fields, nil
}

// includeTarget finds a bare name beside the including file, and a file() in the working directory.
func (p *parser) includeTarget() (name string, required bool, err error) {
	p.accept("include")
	p.blanks()
	required = p.accept("required(")
	p.blanks()
	if p.sees("url(") || p.sees("classpath(") {
		return "", false, p.at.Errorf(`only files can be included; write include "name" or include file("path")`)
	}
	isFile := p.accept("file(")
	if p.blanks(); !p.sees(`"`) {
		return "", false, p.expected("a file name in double quotes")
	}
	if name, err = p.quoted(); err != nil {
		return "", false, err
	}
	for _, opened := range []bool{isFile, required} {
		if !opened {
			continue
		}
		if p.blanks(); !p.accept(")") {
			return "", false, p.expected("')'")
		}
	}
	if !isFile && !filepath.IsAbs(name) {
		name = filepath.Join(filepath.Dir(p.at.File), name)
	}
	return name, required, nil
}
