package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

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
	// clicks are JSON of about 100 bytes, and longOrders of about 1 kB.
	clicks     workload.Kind = "clicks"
	longOrders workload.Kind = "long"
	// accountRows are too many for a corpus. A case writes them to a file as it needs them.
	accountRows workload.Kind = "accounts"
)

const wideFields = 1500

// input names a corpus. Its size counts the records, or the elements of a wideList.
type input struct {
	kind workload.Kind
	size int
	// types, if set, gives orders that many types, each with crowdedTenants tenants.
	types int
}

// corpus is the distinct lines that a case has to send.
type corpus struct {
	purpose string
	lines   [][]byte
	// idAt is where each line's first UUID begins, or -1.
	idAt []int
	// schema is the JSON Schema of the lines, or nil.
	schema []byte
	// orders parses the lines at its first call.
	orders func() ([]order, error)
}

func generate(ctx context.Context, in input, seed int) (corpus, error) {
	c, err := generateLines(ctx, in, seed)
	if in.types > 0 {
		crowd(c.lines, in.types, seed)
	}
	return c.indexed(), err
}

var uuidStart = regexp.MustCompile(`-[0-9a-f]{4}-4`)

// indexed fills in what follows from the lines.
func (c corpus) indexed() corpus {
	const firstGroup = 8
	for _, line := range c.lines {
		at := -1
		if found := uuidStart.FindIndex(line); found != nil {
			at = found[0] - firstGroup
		}
		c.idAt = append(c.idAt, at)
	}
	c.orders = sync.OnceValues(func() ([]order, error) { return parseOrders(c.lines) })
	return c
}

func generateLines(ctx context.Context, in input, seed int) (c corpus, err error) {
	c.purpose = "JSON"
	kind := workload.Orders
	switch in.kind {
	case smallRows:
		return generateSmallRows(in.size, seed), nil
	case clicks:
		return generateClicks(in.size, seed), nil
	case longOrders:
		return generateLongOrders(ctx, in.size, seed)
	case wideList:
		return generateWideList(in.size), nil
	case accountRows:
		return corpus{}, nil
	case workload.Enriched:
		c.purpose, kind = "ENRICHED_EVENTS", in.kind
	case workload.SelfDescribing:
		c.purpose, kind = "SELF_DESCRIBING", in.kind
	case workload.Orders:
		if c.schema, err = workload.OrdersSchema(ctx); err != nil {
			return c, err
		}
	}
	c.lines, err = workload.GenerateSeeded(ctx, kind, in.size, seed)
	if in.kind == logEvents {
		for i, line := range c.lines {
			c.lines[i] = logEvent(i, line)
		}
	}
	return c, err
}

var actions = []string{"click", "view", "scroll", "buy"}

func generateClicks(count, seed int) corpus {
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	lines := make([][]byte, count)
	for i := range lines {
		lines[i] = fmt.Appendf(nil, `{"id":%q,"at":%d,"kind":%q,"user":%d,"n":%d}`,
			randomUUID(random), 1772407800000+int64(10*i-random.IntN(900)), actions[random.IntN(len(actions))], random.IntN(50_000), random.IntN(100))
	}
	return corpus{purpose: "JSON", lines: lines}
}

func randomUUID(random *rand.Rand) string {
	return fmt.Sprintf("%08x-%04x-4%03x-8%03x-%012x",
		random.Uint32(), random.IntN(1<<16), random.IntN(1<<12), random.IntN(1<<12), random.Int64N(1<<48))
}

// generateLongOrders gives each order a browser, and an earlier order.
func generateLongOrders(ctx context.Context, count, seed int) (corpus, error) {
	short, err := workload.GenerateSeeded(ctx, workload.Orders, 2*count, seed)
	c := corpus{purpose: "JSON"}
	for pair := range slices.Chunk(short, 2) {
		const browser = "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/%d.0.0.0 Safari/537.36"
		open := bytes.TrimSuffix(pair[1], []byte("}"))
		c.lines = append(c.lines, fmt.Appendf(nil, `%s,"browser":"`+browser+`","previous":%s}`, open, 130+len(open)%16, pair[0]))
	}
	return c, err
}

// generateSmallRows gives each row its index as its id.
func generateSmallRows(count, seed int) corpus {
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	lines := make([][]byte, count)
	for id := range lines {
		lines[id] = smallRow(id, actions[random.IntN(len(actions))], random.IntN(1000))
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
