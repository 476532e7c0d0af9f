package files

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"s3-loader/internal/badrow"
	"s3-loader/internal/envelope"
	"s3-loader/internal/label"
	"s3-loader/internal/provenance"
	"s3-loader/internal/stream"
	"s3-loader/loader/decode"
)

const overlapRemedy = "give --overlap=load or --overlap=skip"

var (
	errUnstored = errors.New("it is of a shard's last batch, whose other objects are missing; " +
		"run load again once a loader has stored them, or give --overlap=load")
	errBeyondLabel = errors.New("it has more lines than its label says, as when objects are joined; load them one by one")
	errContested   = errors.New("another load has found objects that repeat some of these, and goes on with them")
)

// object is a file with a label.
type object struct {
	*label.Label
	// records has the numbers of each stretch's records.
	records []provenance.Numbers
	// claim is the run's, unless the object needs more.
	claim *provenance.Claim
}

// lineCursor tells which stretch each line of an object belongs to. The lines must come in order.
type lineCursor struct {
	rest []label.Span
	// before counts the lines before the first of rest.
	before int64
}

func (c *lineCursor) stretchOf(line int64) (int, error) {
	for len(c.rest) > 0 && line > c.before+c.rest[0].Lines {
		c.before += c.rest[0].Lines
		c.rest = c.rest[1:]
	}
	if len(c.rest) == 0 {
		return 0, errBeyondLabel
	}
	return c.rest[0].Stretch, nil
}

// note enters the next records of a stretch.
func (o *object) note(stretch int, first, last int64) {
	numbers := o.records[stretch]
	if end := len(numbers) - 1; end >= 0 && numbers[end][1]+1 == first {
		numbers[end][1] = last
	} else {
		o.records[stretch] = append(numbers, [2]int64{first, last})
	}
}

func (o *object) id(stretch int) pieceID { return pieceID{o.Batch, o.Object, stretch} }

// eachLine reads an object once more, and gives each record's number and stretch with the hash of its line.
func (r *run) eachLine(file File, l *label.Label, visit func(number int64, stretch int, hash string)) error {
	cursor := lineCursor{rest: l.Order}
	var number int64
	_, err := r.read(file, false, 0, func(record envelope.FileRecord) error {
		number += countLines(record.Data)
		stretch, err := cursor.stretchOf(record.Line)
		if err == nil {
			visit(number, stretch, badrow.LineHash(record.Data))
		}
		return err
	})
	return err
}

// isAllFromStream reports whether an object need not be read at all.
func (p *plan) isAllFromStream(l *label.Label) bool {
	return !slices.ContainsFunc(l.Stretches, func(s label.Stretch) bool {
		return p.extent(s) != provenance.All || p.accounts.All.Holding(s.Lane).Reserved.Meets(s.Records())
	})
}

// replayContents are where the list of files has any of a stretch's records that were replayed before the archive came to them.
func (p *plan) replayContents(s label.Stretch) []string {
	wasAhead := func(h provenance.Holding) bool { return h.Replayed.Meets(s.Interval) }
	if provenance.IsOfFile(s.Lane) || p.extent(s) == provenance.All || !slices.ContainsFunc(p.reserved.Holdings(s.Lane), wasAhead) {
		return nil
	}
	return provenance.ReplayContents(s.Lane, s.Earliest, s.Latest)
}

// skipByLabel adds to the records that an object must not load. The error names those that are left out.
func (r *run) skipByLabel(file *surveyed, listed history) error {
	p, o := r.archive.plan, file.object
	var skipped, doubtful provenance.Numbers
	var leftOut []label.Stretch
	var problem error
	for i, s := range o.Stretches {
		fate, extent := p.fates[o.id(i)], p.extent(s)
		if provenance.IsOfFile(s.Lane) && fate != repeat {
			switch extent = r.extentOfOriginal(s, listed); {
			case extent == provenance.All:
				fate = 0
			case extent == provenance.Some && r.opts.Overlap != OverlapLoad:
				fate = unresolved
			}
		}
		isLeftOut := fate == unstored || fate == unresolved && r.opts.Overlap != OverlapSkip
		switch {
		case isLeftOut && len(o.records[i].Minus(file.known)) > 0:
			doubtful = append(doubtful, o.records[i]...)
			leftOut = append(leftOut, s)
			if fate == unstored {
				problem = errUnstored
			}
		case fate == unresolved, fate == repeat, extent == provenance.All && provenance.IsOfFile(s.Lane):
			skipped = append(skipped, o.records[i]...)
		case extent == provenance.All:
			skipped = append(skipped, o.records[i].Minus(file.rejected)...)
			if len(o.records[i].Within(file.rejected).Minus(file.known)) > 0 {
				r.archive.claimAgain(o, s)
			}
		}
	}
	file.known = file.known.Plus(skipped...).Plus(p.repeatedLines[file.content]...)
	file.doubtful = doubtful.Plus().Minus(file.known)
	if len(leftOut) == 0 {
		return nil
	}
	r.archive.leaveOut(leftOut...)
	return cmp.Or(problem, overlapError(leftOut))
}

// skipUnpacked is for an object whose lines the table has from a file with no label. That file was one object at most.
func (r *run) skipUnpacked(file *surveyed, listed history) {
	lines := listed[file.text].Loaded.Minus(file.known)
	if len(lines) == 0 {
		return
	}
	r.archive.unpacked[file.text] = cmp.Or(r.archive.unpacked[file.text], file.content)
	if r.archive.unpacked[file.text] == file.content {
		file.known = file.known.Plus(lines...)
		return
	}
	r.doubt(file, lines, "the table has its lines from an unpacked copy, of this object or of another just like it")
}

func overlapError(stretches []label.Stretch) error {
	var lines int64
	for _, s := range stretches {
		lines += s.Lines
	}
	first := stretches[0]
	where := fmt.Sprintf("in %s from %s to %s", first.Shard, first.Earliest.Format(time.RFC3339), first.Latest.Format(time.RFC3339))
	remedy := "Load the whole archive, or have s3-loader rewind fill that minute"
	if provenance.IsOfFile(first.Lane) {
		where, remedy = "of the file or the bad rows that they were loaded from", "Load or replay those"
	}
	return fmt.Errorf("the table, or another object, may have some of %d of its lines, and nothing tells which; the first are %s. %s, or %s",
		lines, where, remedy, overlapRemedy)
}

// skipReplayed adds to an object's known records the lines that their bad rows have given the table.
func (r *run) skipReplayed(file *surveyed, listed history) error {
	o := file.object
	// owed counts the replayed lines of each stretch, by their hashes.
	type line struct {
		stretch int
		hash    string
	}
	owed := map[line]int{}
	for i, s := range o.Stretches {
		for _, content := range r.archive.replayContents(s) {
			for _, replay := range provenance.ReplaysIn(listed[content].Notes) {
				switch {
				case !(stream.Set{s.Interval}).Contains(replay.Position()):
				case replay.Line != "":
					owed[line{i, replay.Line}]++
				case replay.MayBeArchived:
					r.doubt(file, o.records[i], "a replay has given the table a large record that may be among its lines")
				}
			}
		}
	}
	if len(owed) == 0 {
		return nil
	}
	var replayed provenance.Numbers
	err := r.eachLine(file.File, o.Label, func(number int64, stretch int, hash string) {
		if found := (line{stretch, hash}); owed[found] > 0 && !file.known.Contains(number) {
			owed[found]--
			replayed = append(replayed, [2]int64{number, number})
		}
	})
	file.known = file.known.Plus(replayed...)
	return err
}

// inTable is provenance.Lane's Elsewhere, for an object. The plan has left out what the table had, but a new table or another load may have more.
//
// Lines that a load has rejected are tried again, unless the stream or the object's original has given them to the table since.
func (p *plan) inTable(file *surveyed, table, under provenance.Account, list *provenance.List) (has provenance.Numbers, _ error) {
	o, rejected := file.object, file.rejected
	if list.IsOfOtherRule {
		rejected = list.Refused(file.content)
	}
	for i, s := range o.Stretches {
		lines, records := o.records[i], s.Records()
		if provenance.IsOfFile(s.Lane) {
			if !list.IsOfOtherRule && list.Loaded(s.Shard).Covers(originalRecords(s.Interval)) {
				has = append(has, lines...)
			}
			continue
		}
		switch fate, h := p.fates[o.id(i)], under.Holding(s.Lane); {
		case fate != 0 && fate != forced:
		case h.Of(records) == provenance.All && h.FromStream().Meets(records):
			has = append(has, lines...)
		case h.Of(records) == provenance.All:
			has = append(has, lines.Minus(rejected)...)
		case table.Holding(s.Lane).Of(records) == provenance.Some && fate != forced:
			return nil, provenance.ErrOvertaken
		case p.isContested(s, h):
			return nil, errContested
		}
	}
	return has.Plus(), nil
}

func (o *object) stretchOf(number int64) *label.Stretch {
	i := slices.IndexFunc(o.records, func(records provenance.Numbers) bool { return records.Contains(number) })
	if i < 0 {
		return nil
	}
	return &o.Stretches[i]
}

// hasBadRowFromStream reports whether the stream has given a rejected line to the same table, and so has made any bad row of it.
// Only a rule has such lines read again, for the sake of its other tables.
func (p *plan) hasBadRowFromStream(o *object, number int64, outcome *decode.Outcome) bool {
	s := o.stretchOf(number)
	if s == nil || provenance.IsOfFile(s.Lane) || !outcome.Cause.TableOnly() {
		return false
	}
	account := p.accounts.All
	if outcome.RefusedBy != "" {
		account = p.accounts.Named(outcome.RefusedBy)
	}
	return account.Holding(s.Lane).FromStream().Covers(s.Records())
}
