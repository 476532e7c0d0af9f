package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"regexp"
	"time"
)

// routing is how a case spreads orders by their fields.
type routing struct {
	// folders are by tenant, type and day.
	folders bool
	// tables are one for each type, with inferred columns.
	tables bool
}

// crowdedTenants is how many each type has, in a corpus with a number of types.
const crowdedTenants = 10

// orderTablePrefix begins the name of each type's table.
const orderTablePrefix = "bench."

// routingSettings come after the others, since they replace the corpus's schema and the warehouse's table.
func (c benchCase) routingSettings() (settings string) {
	if c.routing == nil {
		return ""
	}
	if c.routing.folders || c.toTable() {
		settings += "records.timeField = at\n"
	}
	if c.routing.folders {
		settings += `output.good { partitionFormat = "tenant={.tenant}/type={.type}/dt={yyyy}-{MM}-{dd}", partitionTime = record }` + "\n"
	}
	switch {
	case c.routing.tables:
		settings += fmt.Sprintf("output.good { table = %q, schema = infer }\n", orderTablePrefix+"{.type}")
	case !c.toTable():
		settings += "output.good.schema = null\n"
	}
	return settings
}

var (
	typeMember   = regexp.MustCompile(`"type":"\w+"`)
	tenantMember = regexp.MustCompile(`"tenant":"\w+"`)
)

// crowd gives each order a random type and tenant, and moves all to one day. The lines are changed in place.
func crowd(orders [][]byte, types, seed int) {
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	for i, line := range orders {
		line = typeMember.ReplaceAll(line, fmt.Appendf(nil, `"type":"event_%d"`, random.IntN(types)))
		line = tenantMember.ReplaceAll(line, fmt.Appendf(nil, `"tenant":"t%d"`, random.IntN(crowdedTenants)))
		orders[i] = bytes.Replace(line, []byte(`"at":"2026-03-02`), []byte(`"at":"2026-03-01`), 1)
	}
}

// order is what the audits need of a line, as the standard library reads it.
type order struct {
	ID, Type, Tenant string
	At               time.Time
	User             struct {
		ID    int64
		Email string
	}
}

func parseOrders(lines [][]byte) ([]order, error) {
	orders := make([]order, len(lines))
	for i, line := range lines {
		if err := json.Unmarshal(line, &orders[i]); err != nil {
			return nil, fmt.Errorf("read the generator's order: %w", err)
		}
	}
	return orders, nil
}

// eachOrder visits each line that was sent, and its order.
func (t traffic) eachOrder(visit func(line []byte, o order)) error {
	orders, err := t.orders()
	if err != nil {
		return err
	}
	for i, line := range t.all() {
		o := orders[i]
		o.ID = string(line[t.idAt[i]:][:uuidBytes])
		visit(line, o)
	}
	return nil
}

// orderFolders is an archive in which each order must be in its own folder.
type orderFolders struct {
	*archive
	// fullBatches says that only its size may seal a batch, so that one batch has all the folders.
	fullBatches bool
}

func (f orderFolders) audit(_ context.Context, traffic traffic) (int64, error) {
	_, size, err := f.unpack()
	if err != nil {
		return 0, err
	}
	sent := tallies{}
	err = traffic.eachOrder(func(line []byte, o order) {
		sent.of(fmt.Sprintf("good/tenant=%s/type=%s/dt=%s", o.Tenant, o.Type, o.At.Format(time.DateOnly))).add(line)
	})
	if err != nil {
		return 0, err
	}
	// A full batch holds more than maxBytes of the input, since it is compressed.
	batches := 1 + int(traffic.megabytes()*1e6)/maxBytes
	if f.fullBatches && len(f.counted) > batches*len(sent) {
		return 0, fmt.Errorf("%d folders have %d objects, so batches were sealed early", len(sent), len(f.counted))
	}
	return size, f.byFolder().compare(sent)
}

// orderTables are the typed tables of a catalog.
type orderTables struct {
	warehouse warehouse
	// isRouted says that each type has a table.
	isRouted bool
}

// orderRow tells a typed value from its text, since a time is written as a number and text is quoted.
func orderRow(id, at, userID, email, unmapped any) []byte {
	if instant, ok := at.(time.Time); ok {
		at = instant.UnixMicro()
	}
	// A schema gives a whole number a long, and inference a double.
	if whole, ok := userID.(int64); ok {
		userID = float64(whole)
	}
	return fmt.Appendf(nil, "%#v %#v %#v %#v %#v", id, at, userID, email, unmapped)
}

// audit compares some columns of every row, and wants _unmapped empty, so that every other value has a column too.
func (t orderTables) audit(ctx context.Context, traffic traffic) (size int64, _ error) {
	sent, stored := tallies{}, tallies{}
	err := traffic.eachOrder(func(_ []byte, o order) {
		name := t.warehouse.table
		if t.isRouted {
			name = orderTablePrefix + o.Type
		}
		sent.of(name).add(orderRow(o.ID, o.At, o.User.ID, o.User.Email, nil))
	})
	if err != nil {
		return 0, err
	}
	for name := range sent {
		table := warehouse{t.warehouse.catalog, name}
		err := table.eachRow(ctx, []string{"id", "at", "user", "_unmapped"}, func(row map[string]any) error {
			user, _ := row["user"].(map[string]any)
			stored.of(name).add(orderRow(row["id"], row["at"], user["id"], user["email"], row["_unmapped"]))
			return nil
		})
		if err != nil {
			return 0, err
		}
		_, more, err := table.dataFiles(ctx)
		if err != nil {
			return 0, err
		}
		size += more
	}
	return size, stored.compare(sent)
}
