package config

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Iceberg is what the good and the bad table share.
type Iceberg struct {
	Catalog     Catalog     `koanf:"catalog"`
	Maintenance Maintenance `koanf:"maintenance"`
}

// Catalog is where tables are looked up and committed. Type is set whenever a table is.
type Catalog struct {
	Type CatalogType `koanf:"type" oneof:"glue s3tables rest local"`
	// Warehouse is an s3:// URI, a table bucket, a REST server's own name for one, or a folder.
	Warehouse string `koanf:"warehouse"`
	URI       string `koanf:"uri" as:"url"`
	// Properties go to the catalog's client, and may hold secrets.
	Properties map[string]string `koanf:"properties"`
}

// CatalogType is a kind of Iceberg catalog.
type CatalogType string

const (
	Glue     CatalogType = "glue"
	S3Tables CatalogType = "s3tables"
	REST     CatalogType = "rest"
	Local    CatalogType = "local"
)

// Maintenance is compaction, snapshot expiry and orphan removal.
type Maintenance struct {
	Enabled        MaintenanceMode `koanf:"enabled" oneof:"auto true false"`
	Interval       time.Duration   `koanf:"interval" min:"1s"`
	TargetFileSize int64           `koanf:"targetFileSize" as:"size" min:"1MiB" max:"4GiB"`
	SnapshotMaxAge time.Duration   `koanf:"snapshotMaxAge" min:"1s"`
	MaxSnapshots   int             `koanf:"maxSnapshots" min:"1" max:"1000000"`
	// OrphanMinAge must be much longer than any writer takes from writing a file to committing it.
	OrphanMinAge time.Duration `koanf:"orphanMinAge" min:"24h"`
}

// MaintenanceMode says which tables are maintained.
type MaintenanceMode string

// With MaintainAuto, maintenance depends on who created the table. On S3 Tables it only limits the size of the metadata.
const (
	MaintainAuto MaintenanceMode = "auto"
	MaintainOn   MaintenanceMode = "true"
	MaintainOff  MaintenanceMode = "false"
)

// HasTable reports whether records or bad rows go to an Iceberg table.
func (o Output) HasTable() bool { return o.Good.Table != "" || o.Bad.Table != "" }

const (
	goodTableKey  = "output.good.table"
	badTableKey   = "output.bad.table"
	catalogKey    = "iceberg.catalog.type"
	warehouseKey  = "iceberg.catalog.warehouse"
	uriKey        = "iceberg.catalog.uri"
	propertiesKey = "iceberg.catalog.properties"

	notATableName = "is not a table's name; write namespace.name, each of up to 255 letters, digits, _ or -"
)

var (
	icebergName = regexp.MustCompile(`^[\w-]{1,255}(\.[\w-]{1,255})+$`)
	tableBucket = regexp.MustCompile(`^(arn:aws[a-z-]*:s3tables:[a-z0-9-]+:\d{12}:bucket|\d{12}:s3tablescatalog)/[a-z0-9-]{3,63}$`)
)

func (l *loader) validateTables(c *Config) {
	good, bad, catalog := c.Output.Good, c.Output.Bad, c.Iceberg.Catalog
	if good.Table != "" && c.Purpose != "" {
		l.validatePartitions(c)
	}
	if !c.Output.HasTable() {
		return
	}

	if good.IsRouted() {
		l.validateRule(c)
	} else {
		l.validateTableName(goodTableKey, good.Table, catalog.Type, quote)
	}
	l.validateTableName(badTableKey, bad.Table, catalog.Type, quote)
	if strings.EqualFold(good.Table, bad.Table) {
		l.refuse(badTableKey, "%s is also %s, but bad rows have other columns; name another table", quote(bad.Table), goodTableKey)
	}
	l.validateCatalog(catalog)
	if catalog.Type == S3Tables && c.Iceberg.Maintenance.Enabled == MaintainOn {
		l.refuse("iceberg.maintenance.enabled", "S3 Tables maintains its tables itself; remove the key")
	}
}

// validateTableName calls show to spell each name in its messages.
func (l *loader) validateTableName(key, table string, catalog CatalogType, show func(name string) string) {
	parts := strings.Split(table, ".")
	if len(parts) > 2 && (catalog == Glue || catalog == S3Tables) {
		l.refuse(key, "%s has a nested namespace, which %s lacks; write namespace.name, with one dot", show(table), catalog)
	}
	if lower := strings.ToLower(table); catalog == Glue && lower != table {
		l.refuse(key, "%s has capitals, which Glue does not keep; write %s", show(table), show(lower))
	}
	if catalog != S3Tables || len(parts) != 2 {
		return
	}
	for i, part := range parts {
		parts[i] = cmp.Or(strings.Trim(strings.ReplaceAll(strings.ToLower(part), "-", "_"), "_"), "events")
	}
	if strings.HasPrefix(parts[0], "aws") {
		l.refuse(key, "%s is forbidden in S3 Tables, which reserves namespaces that start with aws; choose another namespace", show(table))
	} else if allowed := strings.Join(parts, "."); allowed != table {
		l.refuse(key, "%s is forbidden in S3 Tables, whose names hold a-z, 0-9 and _, with no _ at either end; write %s", show(table), show(allowed))
	}
}

func (l *loader) validateCatalog(catalog Catalog) {
	l.require(catalogKey, string(catalog.Type), "glue, s3tables, rest or local, as a table needs a catalog")
	switch warehouse := catalog.Warehouse; catalog.Type {
	case Glue:
		if tableBucket.MatchString(warehouse) {
			l.refuse(warehouseKey, "%s is a table bucket; set %s to s3tables", quote(warehouse), catalogKey)
		}
		l.location(warehouseKey, warehouse)
	case S3Tables:
		const forms = `"arn:aws:s3tables:REGION:ACCOUNT:bucket/NAME", or "ACCOUNT:s3tablescatalog/NAME" to go through Glue`
		l.require(warehouseKey, warehouse, forms)
		if !tableBucket.MatchString(warehouse) {
			l.refuse(warehouseKey, "%s is not a table bucket; write %s", quote(warehouse), forms)
		}
	case REST:
		l.require(uriKey, catalog.URI, "the REST catalog's URL")
	case Local:
		l.require(warehouseKey, warehouse, "a folder on this machine")
		if strings.Contains(strings.TrimPrefix(warehouse, "file://"), "://") {
			l.refuse(warehouseKey, "%s is not a folder on this machine; name one, or choose another %s", quote(warehouse), catalogKey)
		}
		if catalog.URI != "" {
			l.refuse(uriKey, "a local catalog has no server; remove the key, or set %s to rest", catalogKey)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(catalog.Properties)) {
		if catalog.Properties[name] == mask {
			l.warnAbout(propertiesKey, "%s is still masked by print-config; put the real value back", quote(name))
		}
	}
}
