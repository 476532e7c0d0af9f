package iceberg

import (
	"maps"

	"s3-loader/batching"
	"s3-loader/sink/iceberg/ledger"
)

// A record that is read twice may be judged differently, so that it has both a bad row and a row. The ledger therefore
// notes in which ranges of a stream the table has refused any record. A replay skips the bad rows from all other ranges.

// refusalNotes is what waits for a commit.
type refusalNotes struct {
	// passed is the ranges with refusals, among those that gave the table no rows.
	passed ledger.Stretches
	// readers has each shard's lane in its last commit, and nextReaders in the one being tried.
	readers, nextReaders map[ledger.Key]batching.Lane
}

func newRefusalNotes() refusalNotes {
	return refusalNotes{passed: ledger.Stretches{}, readers: map[ledger.Key]batching.Lane{}, nextReaders: map[ledger.Key]batching.Lane{}}
}

func (n *refusalNotes) committed() {
	clear(n.passed)
	maps.Copy(n.readers, n.nextReaders)
}

func (p *exactShardRanges) noteRefusals(d *delivery, account *ledger.Ledger) {
	clear(p.refusals.nextReaders)
	for _, mark := range d.part.Marks {
		key := p.sink.keyOf(mark)
		if p.refusals.readers[key] != mark.Lane {
			account.CloseRefusals(key)
		}
		p.refusals.nextReaders[key] = mark.Lane
	}
	refused := p.refusalsIn(d)
	refused.Add(p.refusals.passed)
	for key, ranges := range refused {
		account.NoteRefusals(key, ranges)
	}
}

// refusalsIn gives the ranges of a delivery that are new to the table, and may have records that it refused.
func (p *exactShardRanges) refusalsIn(d *delivery) ledger.Stretches {
	ranges := ledger.Stretches{}
	for i, rest := range d.uncovered() {
		mark := d.part.Marks[i]
		if mark.Refused == 0 {
			rest = nil
		}
		ranges.Add(ledger.Stretches{p.sink.keyOf(mark): rest.Plus(p.sink.emptyBefore(mark)...)})
	}
	return ranges
}
