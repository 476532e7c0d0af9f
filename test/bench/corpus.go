package main

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"

	"s3-loader/test/workload"
)

// The kinds of records that are made here, and not by package workload.
const (
	smallRows workload.Kind = "small"
	// wideList is one record whose list has many empty objects, under a schema with wideFields for each.
	wideList workload.Kind = "wide"
	// untypedOrders have no schema. logEvents are the same as the messages of CloudWatch Logs.
	untypedOrders workload.Kind = "untyped"
	logEvents     workload.Kind = "logs"
	// crowdedOrders have crowdedTypes types, each with crowdedTenants tenants.
	crowdedOrders workload.Kind = "crowded"
	// accountRows are too many for a corpus. A case writes them to a file as it needs them.
	accountRows workload.Kind = "accounts"
)

const wideFields = 1500

// input names a corpus. Its size counts the records, or the elements of a wideList.
type input struct {
	kind workload.Kind
	size int
}

// corpus is what a case sends.
type corpus struct {
	purpose string
	lines   [][]byte
	// schema is the JSON Schema of the lines, or nil.
	schema []byte
}

func generate(ctx context.Context, in input, seed int) (c corpus, err error) {
	switch in.kind {
	case smallRows:
		return generateSmallRows(in.size, seed), nil
	case accountRows:
		return corpus{}, nil
	case wideList:
		return generateWideList(in.size), nil
	case untypedOrders, logEvents:
		c.purpose = "JSON"
		c.lines, err = workload.GenerateSeeded(ctx, workload.Orders, in.size, seed)
		for i, line := range c.lines {
			if in.kind == logEvents {
				c.lines[i] = logEvent(i, line)
			}
		}
		return c, err
	case crowdedOrders:
		c.purpose = "JSON"
		c.lines, err = workload.GenerateSeeded(ctx, workload.Orders, in.size, seed)
		crowd(c.lines, seed)
		return c, err
	case workload.Enriched:
		c.purpose = "ENRICHED_EVENTS"
	case workload.SelfDescribing:
		c.purpose = "SELF_DESCRIBING"
	case workload.Orders:
		c.purpose = "JSON"
		if c.schema, err = workload.OrdersSchema(ctx); err != nil {
			return c, err
		}
	}
	c.lines, err = workload.GenerateSeeded(ctx, in.kind, in.size, seed)
	return c, err
}

// generateSmallRows gives each row its index as its id.
func generateSmallRows(count, seed int) corpus {
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	kinds := []string{"click", "view", "scroll", "buy"}
	lines := make([][]byte, count)
	for id := range lines {
		lines[id] = smallRow(id, kinds[random.IntN(len(kinds))], random.IntN(1000))
	}
	const schema = `{"type":"object","properties":{"id":{"type":"integer"},"kind":{"type":"string"},"value":{"type":"integer"}}}`
	return corpus{purpose: "JSON", lines: lines, schema: []byte(schema)}
}

func smallRow(id, kind, value any) []byte {
	return fmt.Appendf(nil, `{"id":%d,"kind":%q,"value":%d}`, id, kind, value)
}

func generateWideList(elements int) corpus {
	fields := map[string]any{}
	for i := range wideFields {
		fields[fmt.Sprintf("f%04d", i)] = map[string]string{"type": "string"}
	}
	properties, _ := json.Marshal(fields) // maps of strings cannot fail
	const schema = `{"type":"object","properties":{"id":{"type":"integer"},"items":{"type":"array","items":{"type":"object","properties":%s}}}}`
	line := `{"id":1,"items":[{}` + strings.Repeat(",{}", elements-1) + `]}`
	return corpus{purpose: "JSON", lines: [][]byte{[]byte(line)}, schema: fmt.Appendf(nil, schema, properties)}
}

// settings gives the loader's settings for this corpus, and puts the schema that they name in dir.
func (c corpus) settings(dir string) (string, error) {
	settings := fmt.Sprintf("purpose = %s\n", c.purpose)
	if c.schema == nil {
		return settings, nil
	}
	settings += fmt.Sprintf("output.good.schema = %q\n", schemaPath(dir))
	return settings, os.WriteFile(schemaPath(dir), c.schema, 0o600)
}

func schemaPath(dir string) string { return filepath.Join(dir, "schema.json") }
