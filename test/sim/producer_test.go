package sim_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"s3-loader/config"
	"s3-loader/internal/change"
)

// message is a Kinesis record that is yet to be sent. Its data tells when that was.
type message struct {
	partitionKey string
	data         func(sent time.Time) []byte
	due          time.Time
}

// producer sends a database's changes late, out of order and more than once. It is for one goroutine at a time.
type producer struct {
	*database
	envelope config.Envelope
	waiting  []message
	resent   int
	// loadedRows are what the initial load read, by table and key.
	loadedRows map[string]sourceChange
	// doubtfulNotes are those that DMS may have sent in its load after their key had gone to another row.
	doubtfulNotes map[any]bool
}

// longestHold is how long a message can be held back.
const longestHold = 40 * time.Second

func newProducer(d dice, envelope config.Envelope) *producer {
	p := &producer{database: newDatabase(d, envelope == config.Debezium && d.chance(0.7)), envelope: envelope}
	p.loadedRows, p.doubtfulNotes = map[string]sourceChange{}, map[any]bool{}
	if envelope == config.DMS {
		for _, t := range p.tables() {
			p.queue(dmsOpening(t)...)
		}
	}
	return p
}

// next changes the database, and gives the messages whose time has come.
func (p *producer) next() []message {
	p.queueChanges(p.step())
	if p.chance(0.03) {
		p.queue(message{partitionKey: "noise", data: func(time.Time) []byte { return []byte("not JSON") }})
	}
	isDue := func(m message) bool { return !m.due.After(time.Now()) }
	due := slices.DeleteFunc(slices.Clone(p.waiting), func(m message) bool { return !isDue(m) })
	p.waiting = slices.DeleteFunc(p.waiting, isDue)
	return p.shuffled(due)
}

// rest gives all that is still to be sent.
func (p *producer) rest() []message {
	p.queueChanges(p.load())
	rest := p.waiting
	p.waiting = nil
	return p.shuffled(rest)
}

func (p *producer) shuffled(messages []message) []message {
	p.Shuffle(len(messages), func(i, j int) { messages[i], messages[j] = messages[j], messages[i] })
	return messages
}

func (p *producer) queueChanges(changes []sourceChange) {
	for _, c := range changes {
		if p.envelope == config.DMS {
			p.noteReusedKey(c)
			p.queue(dmsMessage(c))
		} else {
			p.queue(debeziumMessages(c)...)
		}
	}
}

func (p *producer) noteReusedKey(c sourceChange) {
	key := fmt.Sprint(c.table.name, c.row["id"], c.row["line"])
	if c.op == change.Load {
		p.loadedRows[key] = c
	}
	loaded, wasLoaded := p.loadedRows[key]
	isNewRow := c.op == change.Insert || c.oldKey != nil
	if wasLoaded && isNewRow && c.at.Sub(loaded.at) < longestHold+5*time.Second {
		p.doubtfulNotes[loaded.row["note"]] = true
	}
}

// queue holds some messages back for several merges.
func (p *producer) queue(messages ...message) {
	for _, m := range messages {
		for {
			m.due = time.Now().Add(p.between(0, oneOf(p.dice, 0, 0, 2*time.Second, longestHold)))
			p.waiting = append(p.waiting, m)
			if !p.chance(0.15) {
				break
			}
			p.resent++
		}
	}
}

type object = map[string]any

const toastPlaceholder = "__debezium_unavailable_value"

// debeziumMessages are PostgreSQL's, without schemas. A change of key is a delete and an insert at one position.
func debeziumMessages(c sourceChange) []message {
	build := func(op string, before, after sourceRow) message {
		key := object{}
		for _, column := range c.table.key {
			key[column] = before[column]
			if after != nil {
				key[column] = after[column]
			}
		}
		m := message{partitionKey: string(must(json.Marshal(key)))}
		if len(key) == 0 || op == "t" {
			m.partitionKey = "default"
		}
		source := object{
			"connector": "postgresql", "db": "app", "schema": sourceSchema, "table": c.table.name,
			"lsn": 5000 + 8*c.position, "ts_ms": c.at.UnixMilli(), "snapshot": fmt.Sprint(op == "r"),
		}
		// Without provide.transaction.metadata, a table with no key could not tell a resent change from another.
		transaction := object{"id": fmt.Sprint(c.position), "total_order": 1}
		m.data = func(sent time.Time) []byte {
			return must(json.Marshal(object{
				"op": op, "before": before, "after": after, "source": source, "ts_ms": sent.UnixMilli(), "transaction": transaction,
			}))
		}
		return m
	}
	row := maps.Clone(c.row)
	if c.keepsNote {
		row["note"] = toastPlaceholder
	}
	switch {
	case c.op == change.Delete:
		return []message{build("d", row, nil)}
	case c.oldKey != nil:
		return []message{build("d", c.oldKey, nil), build("c", nil, row)}
	}
	op := map[change.Op]string{change.Load: "r", change.Insert: "c", change.Update: "u", change.Truncate: "t"}[c.op]
	return []message{build(op, nil, row)}
}

func dmsTime(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000000Z") }

func dmsMetadata(t *sourceTable, recordType, operation string, sent time.Time) object {
	return object{"timestamp": dmsTime(sent), "record-type": recordType, "operation": operation, "schema-name": sourceSchema, "table-name": t.name}
}

// dmsOpening is what begins a task's full load. It was built before any change, however late it arrives.
func dmsOpening(t *sourceTable) (messages []message) {
	columns := object{"id": object{"type": "INT64"}, "qty": object{"type": "INT32"}, "note": object{"type": "STRING", "nullable": true}}
	if slices.Contains(t.key, "line") {
		columns["line"] = object{"type": "STRING"}
	}
	built := time.Now().Add(-time.Second)
	for _, record := range []object{
		{"control": object{}, "metadata": dmsMetadata(t, "control", "drop-table", built.Add(-time.Second))},
		{"control": object{"table-def": object{"columns": columns, "primary-key": t.key}}, "metadata": dmsMetadata(t, "control", "create-table", built)},
	} {
		messages = append(messages, message{partitionKey: "task." + t.name, data: func(time.Time) []byte { return must(json.Marshal(record)) }})
	}
	return messages
}

// dmsMessage has a partial image. A change of key is one update, with the old key as its before-image.
func dmsMessage(c sourceChange) message {
	row := maps.Clone(c.row)
	if c.keepsNote {
		delete(row, "note")
	}
	return message{partitionKey: fmt.Sprint(c.table.name, c.row["id"]), data: func(sent time.Time) []byte {
		metadata := dmsMetadata(c.table, "data", string(c.op), sent)
		if c.op != change.Load {
			metadata["commit-timestamp"] = dmsTime(c.at)
			metadata["transaction-id"] = c.position
			metadata["transaction-record-id"] = 1
			metadata["stream-position"] = fmt.Sprintf("00000004/%08X.1.00000004/%08[1]X", 8*c.position)
		}
		record := object{"data": row, "metadata": metadata}
		if c.oldKey != nil {
			record["before-image"] = c.oldKey
		}
		return must(json.Marshal(record))
	}}
}
