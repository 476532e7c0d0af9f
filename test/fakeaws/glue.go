package fakeaws

import (
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf16"
)

// maxGlueRequest is the size past which users report refusals. AWS publishes no figure.
const maxGlueRequest = 400_000

// glueService is the part of the Data Catalog that Iceberg uses. An update is atomic, and checks VersionId.
type glueService struct {
	mu        sync.Mutex            // guards the fields below
	databases map[string]fields     // by name
	tables    map[string]*glueTable // by "database.name"
}

type glueTable struct {
	input   fields
	version int
}

type glueInput struct {
	CatalogID                     string
	Name, DatabaseName, VersionID string
	DatabaseInput, TableInput     fields
	SkipArchive                   bool
}

// GlueParameters returns the parameters of the table "database.name".
func (c *Cloud) GlueParameters(name string) map[string]any {
	c.glue.mu.Lock()
	defer c.glue.mu.Unlock()
	return maps.Clone(c.glue.tables[name].input["Parameters"].(fields))
}

// GlueTables lists every table as "database.name", in order.
func (c *Cloud) GlueTables() []string {
	c.glue.mu.Lock()
	defer c.glue.mu.Unlock()
	return slices.Sorted(maps.Keys(c.glue.tables))
}

// DeleteGlueTable removes the table "database.name", and leaves its files.
func (c *Cloud) DeleteGlueTable(name string) {
	c.glue.mu.Lock()
	defer c.glue.mu.Unlock()
	delete(c.glue.tables, name)
}

func (g *glueService) prepare(call *Call, body []byte) error {
	var in glueInput
	if err := decodeInput(body, &in); err != nil {
		return err
	}
	for _, described := range []fields{in.DatabaseInput, in.TableInput} {
		if name, ok := described["Name"].(string); ok {
			in.Name = name
		}
	}
	call.Resource = in.Name
	if in.DatabaseName != "" {
		call.Resource = in.DatabaseName + "." + in.Name
	}
	call.apply = func() (*reply, error) {
		if len(body) > maxGlueRequest {
			return nil, refuse("InvalidInputException", "Payload size of request exceeded limit")
		}
		if member := invalidMember(in.TableInput); member != "" {
			return nil, refuse("ValidationException", "Value at 'table.%s' failed to satisfy constraint", member)
		}
		g.mu.Lock()
		defer g.mu.Unlock()
		out, err := g.apply(call.Action, call.Resource, in)
		if err != nil {
			return nil, err
		}
		return jsonReply(Glue, http.StatusOK, out), nil
	}
	return nil
}

func (g *glueService) apply(action, name string, in glueInput) (fields, error) {
	database, table := g.databases[name], g.tables[name]
	switch {
	case action == "CreateDatabase" && database != nil, action == "CreateTable" && table != nil:
		return nil, refuse("AlreadyExistsException", "%s already exists.", name)
	case action == "CreateDatabase":
		g.databases[name] = in.DatabaseInput
	case action == "GetDatabase" && database != nil:
		return fields{"Database": database}, nil
	case action == "CreateTable" && g.databases[in.DatabaseName] != nil:
		g.tables[name] = &glueTable{input: in.TableInput}
	case action == "GetTable" && table != nil:
		described := maps.Clone(table.input)
		described["DatabaseName"] = in.DatabaseName
		described["VersionId"] = strconv.Itoa(table.version)
		return fields{"Table": described}, nil
	case action == "UpdateTable" && table != nil:
		if in.VersionID != "" && in.VersionID != strconv.Itoa(table.version) {
			return nil, refuse("ConcurrentModificationException", "Update table failed due to concurrent modifications.")
		}
		table.input = in.TableInput
		table.version++
	case action == "GetDatabase", action == "CreateTable", action == "GetTable", action == "UpdateTable":
		return nil, refuse("EntityNotFoundException", "Entity Not Found")
	default:
		return nil, refuse("UnknownOperationException", "the fake has no %s", action)
	}
	return fields{}, nil
}

// invalidMember names a part of a table that breaks the limits in Glue's API reference, if there is one.
func invalidMember(table fields) string {
	if !fitsGlue(table["Description"], 2048, "\t\r\n") {
		return "description"
	}
	parameters, _ := table["Parameters"].(fields)
	for key := range parameters {
		if !fitsGlue(key, 255, "\t") {
			return "parameters"
		}
	}
	storage, _ := table["StorageDescriptor"].(fields)
	columns, _ := storage["Columns"].([]any)
	for _, column := range columns {
		for member, limit := range map[string]int{"Name": 255, "Type": 131_072, "Comment": 255} {
			if !fitsGlue(column.(fields)[member], limit, "\t") {
				return "storageDescriptor.columns.member." + strings.ToLower(member)
			}
		}
	}
	return ""
}

// fitsGlue counts a text's length as Java does, and refuses control characters but the allowed ones.
func fitsGlue(value any, limit int, allowed string) bool {
	text, _ := value.(string)
	isRefused := func(r rune) bool { return r < ' ' && !strings.ContainsRune(allowed, r) }
	return len(utf16.Encode([]rune(text))) <= limit && !strings.ContainsFunc(text, isRefused)
}
