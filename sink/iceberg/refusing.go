package iceberg

import (
	"maps"

	"s3-loader/batching"
	"s3-loader/internal/provenance"
	"s3-loader/internal/stream"
	"s3-loader/sink/iceberg/ledger"
)

// refusalNotes is what waits for a commit, of the ledger's provenance.Refusals.
type refusalNotes struct {
	// passed is the ranges with refusals, among those that gave the table no rows.
	passed refusedRanges
	// readers has each shard's lane in its last commit, and nextReaders in the one being tried.
	readers, nextReaders map[ledger.Key]batching.Lane
}

// refusedRanges are by their judges. That of an earlier owner is unknown, and so empty.
type refusedRanges map[string]ledger.Stretches

func (r refusedRanges) add(judge string, key ledger.Key, ranges stream.Set) {
	if len(ranges) == 0 {
		return
	}
	if r[judge] == nil {
		r[judge] = ledger.Stretches{}
	}
	r[judge].Add(ledger.Stretches{key: ranges})
}

// noteIn must precede the commit that adds the ranges to the positions. Otherwise a replay would take their records to be loaded.
func (r refusedRanges) noteIn(account *ledger.Ledger) {
	for judge, stretches := range r {
		for key, ranges := range stretches {
			ranges = ranges.Minus(account.Loaded(key))
			if judge != "" {
				account.NoteJudged(key, judge, ranges)
			}
			account.NoteRefusals(key, judge, ranges)
		}
	}
}

func newRefusalNotes() refusalNotes {
	return refusalNotes{passed: refusedRanges{}, readers: map[ledger.Key]batching.Lane{}, nextReaders: map[ledger.Key]batching.Lane{}}
}

func (n *refusalNotes) committed() {
	clear(n.passed)
	maps.Copy(n.readers, n.nextReaders)
}

func (p *exactShardRanges) noteRefusals(d *delivery, account *ledger.Ledger) {
	judge := p.sink.opts.Judge.String()
	clear(p.refusals.nextReaders)
	for _, mark := range d.part.Marks {
		key := p.sink.keyOf(mark)
		// A shard's new reader may get other answers from a registry.
		if p.refusals.readers[key] == mark.Lane || provenance.IsSteady(judge) {
			account.CloseRefusals(key, judge)
		} else {
			account.CloseRefusals(key, "")
		}
		p.refusals.nextReaders[key] = mark.Lane
	}
	for i, rest := range d.uncovered() {
		mark := d.part.Marks[i]
		account.NoteJudged(p.sink.keyOf(mark), judge, rest)
		if mark.MayRepeat {
			account.NoteReread(p.sink.keyOf(mark), rest)
		}
	}
	inDelivery := refusedRanges{}
	p.addRefusals(inDelivery, d)
	p.refusals.passed.noteIn(account)
	inDelivery.noteIn(account)
}

// addRefusals adds the ranges of a delivery that are new to the table, and may have records that it refused.
func (p *exactShardRanges) addRefusals(to refusedRanges, d *delivery) {
	for i, rest := range d.uncovered() {
		mark := d.part.Marks[i]
		key := p.sink.keyOf(mark)
		to.add("", key, p.sink.emptyBefore(mark).Minus(p.passed[key]))
		if mark.Refused > 0 {
			to.add(p.sink.opts.Judge.String(), key, rest)
		}
	}
}
