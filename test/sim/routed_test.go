package sim_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"strings"
	"testing"
	"time"

	"s3-loader/internal/stream"
	"s3-loader/loader"
	"s3-loader/test/tablerows"
)

// The two rules make tables of the same names, from different fields.
const (
	routedPrefix = "of_"
	ruleByType   = namespace + "." + routedPrefix + "{.type}"
	ruleByKind   = namespace + "." + routedPrefix + "{.kind}"
)

// rerouted has the second rule in place of the first.
const rerouted version = "another rule"

// routedRecord follows from its id, so that any row can be held against it.
type routedRecord struct {
	Data  string  `json:"data"`
	Type  string  `json:"type"`
	Kind  string  `json:"kind"`
	Noise string  `json:"noise"`
	Price float64 `json:"price"`
	// Mixed has another type from one record to the next. Rare has one of several members, so replicas meet those in different orders.
	Mixed any               `json:"mixed"`
	Rare  map[string]string `json:"rare"`
}

func routedRecordOf(id lineID) routedRecord {
	hash := fnv.New64()
	fmt.Fprint(hash, id)
	d := newDice(hash.Sum64(), 0)
	return routedRecord{
		Data: id.String(), Type: oneOf(d, "a", "a", "a", "b", "b", "c"), Kind: oneOf(d, "a", "b", "d"), Noise: fmt.Sprintf("%x", d.Uint64()),
		Price: oneOf[float64](d, 10, 10, 7, 7, 10.5),
		Mixed: oneOf[any](d, nil, []any{}, "mixed-value", []any{"mixed-value"}, map[string]any{"inner": "mixed-value"}),
		Rare:  map[string]string{oneOf(d, "north", "south", "east", "west"): "rare-value"},
	}
}

// changeRule replaces only some workers, so both rules run side by side.
func (p *planner) changeRule() {
	if p.version == usual {
		p.reconfigure(rerouted)
	} else {
		p.reconfigure(usual)
	}
	if !p.clean && p.chance(0.5) {
		p.crash()
	}
	p.deploy()
}

// belongsIn reports whether one of the run's rules sends a record to a good table.
func (s settings) belongsIn(table string, id lineID) bool {
	if !s.Routed {
		return true
	}
	record := routedRecordOf(id)
	return table == routedPrefix+record.Type || s.ChangesRule && table == routedPrefix+record.Kind
}

// judgeFolder holds an object's key against its records.
func (l *ledger) judgeFolder(key string, ids []lineID) {
	for _, id := range ids {
		if l.Routed && strings.HasPrefix(key, "good/") && !strings.HasPrefix(key, "good/type="+routedRecordOf(id).Type+"/") {
			l.broken(routedByValue, id.shard, "%s is in %s", id, key)
		}
	}
}

// judgeValues looks for each of a record's values in its row of an inferred table.
func (l *ledger) judgeValues(id lineID, row tablerows.Row) {
	record := routedRecordOf(id)
	sent, stored := must(json.Marshal(record)), must(json.Marshal(row))
	isKept := func(value string) bool { return bytes.Count(stored, []byte(value)) == bytes.Count(sent, []byte(value)) }
	if row["price"] != record.Price || row["noise"] != record.Noise || !isKept("mixed-value") || !isKept("rare-value") {
		l.report(valuesKept, id.shard, "%s has the row %s", sent, stored)
	}
}

// Each worker is killed one write later than the last, and the next has the other rule.
func TestAChangeOfRuleAfterACrashAtAnyWrite(t *testing.T) {
	s := plainSettings(2)
	s.Tables, s.Routed, s.ChangesRule, s.Aggregates = true, true, true, true
	s.MaxDelay, s.PutEvery, s.Latency = 4*time.Second, 500*time.Millisecond, 50*time.Millisecond
	o := simulate(t, schedule{settings: s}, sabotage{}, func(w *world) {
		for i, writes := range []int{24, 39, 15, 18, 21, 27} {
			w.version = []version{usual, rerouted}[i%2]
			p := w.start("a", 0)
			p.link.severAfter(writes)
			time.Sleep(3 * w.Lease)
			w.kill(p)
		}
		w.start("a", 0)
	})
	if len(o.violations) > 0 || o.counts["table rows skipped"] == 0 || o.counts["good tables"] != 4 {
		t.Errorf("want a sound run that replays rows into 4 tables, got %v\n%s", o.counts, o.explain())
	}
}

func TestRoutingSabotageIsCaught(t *testing.T) {
	s := schedule{clean: true, settings: plainSettings(2), events: []event{
		{do: start, name: "a"}, {do: start, process: 1, name: "b"}, {at: 20 * time.Second, do: split},
	}}
	s.Tables, s.Routed, s.BadRecords, s.MaxDelay, s.PutEvery = true, true, true, 5*time.Second, 300*time.Millisecond

	replacing := func(from, to string) sabotage {
		return sabotage{source: func(s loader.Stream) loader.Stream {
			return meddlingSource{s, func(records []stream.Record) []stream.Record {
				for i := range records {
					records[i].Data = bytes.Replace(records[i].Data, []byte(from), []byte(to), 1)
				}
				return records
			}}
		}}
	}
	for name, c := range map[string]struct {
		sabotage
		want rule
	}{
		"none":            {},
		"another's table": {replacing(`"type":"b"`, `"type":"a"`), routedByValue},
		"a rounded price": {replacing(`"price":10.5`, `"price":10`), valuesKept},
		"a lost value":    {replacing(`{"inner":"mixed-value"}`, "null"), valuesKept},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := s.run(t, c.sabotage)
			if c.want != "" {
				o.wantBroken(t, c.want)
			} else if len(o.violations) > 0 || o.counts["good tables"] != 3 {
				t.Errorf("want a sound run with 3 tables, got %v\n%s", o.counts, o.explain())
			}
		})
	}
}
