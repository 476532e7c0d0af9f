package catalog

import (
	"bytes"
	"context"
	"io"
	"io/fs"
	"strings"
	"sync"

	"github.com/apache/iceberg-go"
	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"s3-loader/internal/objectstore"
)

// Rehearsal has a Catalog keep all its changes in memory, so that the loader's own code can show what it would do.
type Rehearsal int

const (
	// NoRehearsal makes real changes.
	NoRehearsal Rehearsal = iota
	// OnRealTables begins with the tables that the catalog has.
	OnRealTables
	// OnNoTables begins with none, and never calls the catalog.
	OnNoTables
)

// memoryScheme begins the location of a table that a rehearsal has created.
const memoryScheme = "memory://"

// rehearsed is what a rehearsal has written. It is safe for concurrent use.
type rehearsed struct {
	mu     sync.Mutex // guards the maps
	tables map[string]*table.Table
	files  map[string][]byte
}

// Rehearsed reports whether a file is one that this catalog has kept in memory.
func (c *Catalog) Rehearsed(path string) bool {
	_, found := c.rehearsed.file(path)
	return found
}

// LoadReal is LoadTable without a rehearsal's changes.
func (c *Catalog) LoadReal(ctx context.Context, id table.Identifier) (*table.Table, error) {
	if c.opts.Rehearsal == OnNoTables {
		return nil, ErrNoSuchTable
	}
	return c.loadStored(ctx, id)
}

func (c *Catalog) loadRehearsed(ctx context.Context, id table.Identifier) (*table.Table, error) {
	r := &c.rehearsed
	if known := r.table(id); known != nil {
		return known, nil
	}
	stored, err := c.LoadReal(ctx, id)
	if err != nil {
		return nil, err
	}
	return r.add(table.New(id, stored.Metadata(), stored.MetadataLocation(), r.over(stored.FS), c)), nil
}

func (c *Catalog) createRehearsed(id table.Identifier, schema *iceberg.Schema, spec iceberg.PartitionSpec, properties iceberg.Properties,
) (*table.Table, error) {
	location := memoryScheme + "rehearsal/" + strings.Join(id, ".")
	metadata, err := table.NewMetadata(schema, &spec, table.UnsortedSortOrder, location, properties)
	if err != nil {
		return nil, err
	}
	return c.rehearsed.add(table.New(id, metadata, location+"/metadata/0"+metadataSuffix, c.rehearsed.over(nil), c)), nil
}

// commitRehearsed is for a table that this catalog has loaded.
func (c *Catalog) commitRehearsed(id table.Identifier, requirements []table.Requirement, updates []table.Update) (table.Metadata, string, error) {
	r := &c.rehearsed
	r.mu.Lock()
	defer r.mu.Unlock()
	before := r.tables[nameOf(id)]
	if overtaken(before.Metadata(), requirements, updates) {
		return nil, "", ErrConflict
	}
	metadata, err := table.UpdateTableMetadata(before.Metadata(), updates, before.MetadataLocation())
	if err != nil {
		return nil, "", err
	}
	// Readers tell versions apart by their locations.
	location := metadata.Location() + "/metadata/" + uuid.NewString() + metadataSuffix
	r.tables[nameOf(id)] = table.New(id, metadata, location, before.FS, c)
	return metadata, location, nil
}

func nameOf(id table.Identifier) string { return strings.Join(id, ".") }

func (r *rehearsed) table(id table.Identifier) *table.Table {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.tables[nameOf(id)]
}

// add gives the table that is there already, if another goroutine came first.
func (r *rehearsed) add(tbl *table.Table) *table.Table {
	r.mu.Lock()
	defer r.mu.Unlock()
	name := nameOf(tbl.Identifier())
	if r.tables[name] == nil {
		r.tables[name] = tbl
	}
	return r.tables[name]
}

func (r *rehearsed) file(name string) (content []byte, found bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	content, found = r.files[name]
	return content, found
}

// over lays the files in memory over a table's real ones. stored is nil for a table that has none.
func (r *rehearsed) over(stored table.FSysF) table.FSysF {
	return func(ctx context.Context) (_ iceio.IO, err error) {
		both := memoryFiles{rehearsed: r}
		if stored != nil {
			both.stored, err = stored(ctx)
		}
		return both, err
	}
}

// memoryFiles is the library's WriteFileIO. It only reads from stored, which may be nil.
type memoryFiles struct {
	*rehearsed
	stored iceio.IO
}

func (f memoryFiles) Open(name string) (iceio.File, error) {
	content, found := f.file(name)
	switch size := int64(len(content)); {
	case found:
		return objectFile{io.NewSectionReader(bytes.NewReader(content), 0, size), fileInfo{objectstore.Info{Key: name, Size: size}}}, nil
	case f.stored == nil:
		return nil, fs.ErrNotExist
	}
	return f.stored.Open(name)
}

func (f memoryFiles) Remove(name string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.files, name)
	return nil
}

func (f memoryFiles) Create(name string) (iceio.FileWriter, error) {
	return fileWriter{&memoryFile{name: name, in: f}}, nil
}

func (f memoryFiles) WriteFile(name string, content []byte) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.files[name] = bytes.Clone(content)
	return nil
}

type memoryFile struct {
	bytes.Buffer
	name string
	in   memoryFiles
}

func (f *memoryFile) Close() error { return f.in.WriteFile(f.name, f.Bytes()) }
func (f *memoryFile) Abort()       {}
