package files

import (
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

var (
	errBeyondLabel = errors.New("it has more lines than its label says, as when objects are joined; load them one by one")
	errContested   = errors.New("another load has found objects that repeat some of these, and goes on with them")
)

// object is a file with a label.
type object struct {
	*label.Label
	// records has the numbers of each stretch's records.
	records []provenance.Numbers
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
	if isOfFile(s.Lane) || p.extent(s) == provenance.All || !slices.ContainsFunc(p.reserved.Holdings(s.Lane), wasAhead) {
		return nil
	}
	return provenance.ReplayContents(s.Lane, s.Earliest, s.Latest)
}

// originals are the files that an object's lines were loaded from, if a load or a replay wrote it.
func (o *object) originals() (contents []string) {
	for _, s := range o.Stretches {
		if isOfFile(s.Lane) {
			contents = append(contents, s.Shard)
		}
	}
	return contents
}

// originalRecords are a stretch's first and last record in the file that it came from.
func originalRecords(s label.Stretch) (first, last int64) {
	return provenance.RecordAt(s.After) + 1, provenance.RecordAt(s.Last)
}

// sortStretches adds to the records that an object must not load. The error names those that are left out for doubt.
func (r *run) sortStretches(file *surveyed, listed history) (doubt error) {
	p, o := r.archive.plan, file.object
	var skipped, doubtful provenance.Numbers
	var inDoubt []label.Stretch
	for i, s := range o.Stretches {
		fate, extent := p.fates[o.id(i)], p.extent(s)
		if isOfFile(s.Lane) && fate != repeat {
			switch original := listed[s.Shard].Loaded; {
			case original.Covers(originalRecords(s)):
				fate, extent = 0, provenance.All
			case original.Meets(originalRecords(s)) && r.opts.Overlap != OverlapLoad:
				fate = unresolved
			}
		}
		switch {
		case fate == unresolved && r.opts.Overlap != OverlapSkip && len(o.records[i].Minus(file.known)) > 0:
			doubtful = append(doubtful, o.records[i]...)
			inDoubt = append(inDoubt, s)
		case fate == unresolved, fate == repeat:
			skipped = append(skipped, o.records[i]...)
		case extent == provenance.All:
			skipped = append(skipped, o.records[i].Minus(file.rejected)...)
		}
	}
	file.known = file.known.Plus(skipped...).Plus(p.repeatedLines[file.content]...)
	file.doubtful = doubtful.Plus().Minus(file.known)
	if len(inDoubt) == 0 {
		return nil
	}
	r.archive.leaveOut(inDoubt...)
	return overlapError(inDoubt)
}

func overlapError(stretches []label.Stretch) error {
	var lines int64
	for _, s := range stretches {
		lines += s.Lines
	}
	first := stretches[0]
	where := fmt.Sprintf("in %s from %s to %s", first.Shard, first.Earliest.Format(time.RFC3339), first.Latest.Format(time.RFC3339))
	if isOfFile(first.Lane) {
		where = "of the file that they were loaded from"
	}
	return fmt.Errorf("the table, or another object, may have some of %d of its lines, and nothing tells which; the first are %s. "+
		"Load the whole archive, or have s3-loader rewind fill that minute, or give --overlap=load or --overlap=skip", lines, where)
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
				if replay.Line != "" && (stream.Set{s.Interval}).Contains(replay.Position()) {
					owed[line{i, replay.Line}]++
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
func (p *plan) inTable(file *surveyed, table provenance.Account, loaded func(string) provenance.Numbers) (has provenance.Numbers, _ error) {
	o := file.object
	for i, s := range o.Stretches {
		fate := p.fates[o.id(i)]
		if isOfFile(s.Lane) {
			if loaded(s.Shard).Covers(originalRecords(s)) {
				has = append(has, o.records[i].Minus(file.rejected)...)
			}
			continue
		}
		switch h := table.Holding(s.Lane); {
		case fate == repeat || fate == unresolved:
		case h.Of(s.Records()) == provenance.All:
			has = append(has, o.records[i].Minus(file.rejected)...)
		case h.Of(s.Records()) == provenance.Some && fate != forced:
			return nil, provenance.ErrOvertaken
		case p.isContested(s, h):
			return nil, errContested
		}
	}
	return has.Plus(), nil
}

// originalAliases note that the files which an object was made from are loaded, once the last line of a stretch is.
func (o *object) originalAliases(records provenance.Numbers) (aliases []provenance.Alias) {
	for i, s := range o.Stretches {
		if own := o.records[i]; isOfFile(s.Lane) && s.Lines == s.Total && len(own) > 0 && records.Contains(own[len(own)-1][1]) {
			first, last := originalRecords(s)
			aliases = append(aliases, provenance.Alias{Content: s.Shard, Records: provenance.Numbers{{first, last}}})
		}
	}
	return aliases
}

// hasBadRowFromStream reports whether the stream has given a rejected line to the same table, and so has made any bad row of it.
// Only a rule has such lines read again, for the sake of its other tables.
func (p *plan) hasBadRowFromStream(o *object, number int64, outcome *decode.Outcome) bool {
	i := slices.IndexFunc(o.records, func(records provenance.Numbers) bool { return records.Contains(number) })
	if i < 0 || isOfFile(o.Stretches[i].Lane) || !outcome.Cause.TableOnly() {
		return false
	}
	account := p.accounts.All
	if outcome.RefusedBy != "" {
		account = p.accounts.Named(outcome.RefusedBy)
	}
	s := o.Stretches[i]
	return account.Holding(s.Lane).FromStream().Covers(s.Records())
}
