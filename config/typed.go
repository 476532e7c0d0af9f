package config

import (
	"os"
	"path"
	"regexp"
	"strings"
	"unicode"

	"s3-loader/config/hocon"
	"s3-loader/config/source"
	"s3-loader/internal/typed"
)

const (
	schemaKey      = "output.good.schema"
	columnTypesKey = "output.good.columnTypes"
	igluConfigKey  = "iglu.config"
	resolverKey    = "iglu.resolver"
	skipSchemasKey = "iglu.skipSchemas"
)

// Iglu says where the schemas of enriched events' entities are. Load leaves it empty where it has no effect.
type Iglu struct {
	// Config is the path of a resolver file. It wins over Resolver.
	Config string `koanf:"config"`
	// Resolver is such a file's text, which may hold API keys.
	Resolver string `koanf:"resolver" as:"secret"`
	// SkipSchemas are Iglu URIs in whose version a part may be *.
	SkipSchemas []string `koanf:"skipSchemas" as:"criterion" like:"[\"iglu:com.acme/click/jsonschema/1-*-*\"]"`
}

// IsSet reports whether entities get columns of their own.
func (i Iglu) IsSet() bool { return i.Config != "" || i.Resolver != "" }

// ReadResolver parses the resolver, in JSON or HOCON, and gives its name for messages.
func (i Iglu) ReadResolver(lookupEnv func(string) (string, bool)) (name string, values map[string]any, err error) {
	name, text := resolverKey, []byte(i.Resolver)
	if i.Config != "" {
		name = i.Config
		if text, err = source.ReadFile(name); err != nil {
			return "", nil, err
		}
	}
	document, err := hocon.Parse(name, text, func(name string, _ bool) (string, bool) { return lookupEnv(name) })
	return name, document.Values, err
}

// ColumnType overrides the type of the columns whose names match a pattern.
type ColumnType struct {
	Match string `koanf:"match" as:"verbatim" required:"true"`
	Type  string `koanf:"type" as:"verbatim" required:"true"`
}

// The values of Schema that name no file. A file of such a name is written with its folder, as in ./infer.
const (
	// NoSchema says that text is meant, even in a table that has typed columns.
	NoSchema = "none"
	// InferSchema says that the columns come from the records.
	InferSchema = "infer"
)

// spellSchema takes NoSchema and InferSchema in any letter case.
func spellSchema(text string) string {
	if word := strings.ToLower(text); word == NoSchema || word == InferSchema {
		return word
	}
	return text
}

// HasSchema reports whether JSON records get typed columns: from a file, from Glue Schema Registry, or by inference.
func (g Good) HasSchema() bool { return g.Schema != "" && g.Schema != NoSchema }

// HasSchemaARN reports whether Schema is in Glue Schema Registry, and not a file.
func (g Good) HasSchemaARN() bool { return strings.HasPrefix(g.Schema, "arn:") }

// isCriterion reports whether text is an Iglu URI, in whose version a part may be *.
func isCriterion(text string) bool {
	name, version := path.Split(text)
	parts := strings.Split(version, "-")
	for i, part := range parts {
		if part == "*" {
			parts[i] = "1"
		}
	}
	_, err := typed.ParseURI(name + strings.Join(parts, "-"))
	return err == nil
}

func splitCriteria(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`[]",`, r) })
}

var schemaARN = regexp.MustCompile(`^arn:aws[a-z-]*:glue:[a-z0-9-]+:\d{12}:(registry|schema/[\w$#.-]{1,255})/[\w$#.-]{1,255}$`)

func (l *loader) validateSchema(c *Config) {
	purpose, good := c.Purpose, c.Output.Good
	switch {
	case good.Schema == NoSchema && c.Iglu.IsSet():
		l.refuse(schemaKey, "none says that text is meant, but --iglu-config or %s gives entities typed columns; remove one", resolverKey)
	case !good.HasSchema():
		if good.ColumnTypes != nil && !l.refused[schemaKey] {
			l.refuse(columnTypesKey, "needs %s to be infer or to name a schema, whose columns it overrides; set that, or remove the key", schemaKey)
		}
	case good.Schema == InferSchema && purpose != JSON && purpose != "":
		l.refuse(schemaKey, "infer takes columns from the members of JSON records, so it needs the purpose JSON, not %s; %s", purpose, insteadOfInfer[purpose])
	case purpose != JSON && purpose != "":
		l.refuse(schemaKey, "needs the purpose JSON; enriched events get typed columns from --iglu-config")
	case good.Table == "" && !l.refused[goodTableKey]:
		l.refuse(schemaKey, "needs %s, as objects are not checked against a schema; set that, or remove the key", goodTableKey)
	case good.HasSchemaARN() && !schemaARN.MatchString(good.Schema):
		l.refuse(schemaKey, `%s is not in Glue Schema Registry; write "arn:aws:glue:REGION:ACCOUNT:schema/REGISTRY/NAME", or end with "registry/REGISTRY"`, quote(good.Schema))
	case strings.Contains(good.Schema, "://") || strings.HasPrefix(good.Schema, "iglu:"):
		l.refuse(schemaKey, "%s is neither a file's path nor an ARN; save the schema as a file, or register it in Glue", quote(good.Schema))
	case good.Schema == InferSchema && isFile(InferSchema):
		// Earlier releases read that file, and inferring in its place would load what it rejects.
		l.refuse(schemaKey, `infer takes columns from the records, but a file here has that name too; write "./infer" for the file, or else rename it`)
	}
}

var insteadOfInfer = map[Purpose]string{
	EnrichedEvents: "enriched events get typed columns from --iglu-config",
	SelfDescribing: "with JSON, each record's data becomes a struct",
	Text:           "remove the key to keep lines as text",
}

func isFile(name string) bool {
	info, err := os.Stat(name)
	return err == nil && !info.IsDir()
}

func (l *loader) validateColumnTypes(key string, overrides []ColumnType) {
	for i, override := range overrides {
		if override.Match == "" || override.Type == "" {
			continue // already reported
		}
		if _, err := typed.ParseOverride(override.Match, override.Type); err != nil {
			l.refuse(entryKey(key, i)+".type", "%v", err)
		}
	}
}

func (l *loader) completeIglu(c *Config) {
	iglu := &c.Iglu
	key := igluConfigKey
	if iglu.Config == "" {
		key = resolverKey
	}
	switch {
	case !iglu.IsSet():
	case c.Purpose != EnrichedEvents || c.Output.Good.Table == "":
		l.warn("", key, "ignored: a resolver (--iglu-config) serves only the purpose ENRICHED_EVENTS with %s", goodTableKey)
		*iglu = Iglu{}
	case iglu.Config != "" && iglu.Resolver != "":
		l.warnAbout(resolverKey, "ignored, because --iglu-config or %s names a file", igluConfigKey)
	case iglu.Resolver == mask:
		l.warnAbout(resolverKey, "still masked by print-config; put the real resolver back")
	}
}
