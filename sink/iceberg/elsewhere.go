package iceberg

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"s3-loader/batching"
	"s3-loader/internal/fault"
	"s3-loader/internal/label"
	"s3-loader/internal/provenance"
	"s3-loader/internal/stream"
	"s3-loader/sink/iceberg/filelog"
	"s3-loader/sink/iceberg/ledger"
	"s3-loader/sink/iceberg/rows"
)

// Which rows of a batch a good table has from a source of another kind.

// coveredOfFiles is the part of each mark's range that the table has: by its list of files, or from elsewhere.
func (s *Sink) coveredOfFiles(given share, part *batching.Part, now *state, files map[string]filelog.File) ([]stream.Set, error) {
	under := now.account(func(lane label.Lane) provenance.Holding { return holdingOf(now.ledger, given, lane) })
	whole := s.wholeAccount(now)
	list := provenance.NewList(func(content string) provenance.Listed { return listedOf(files[content]) })
	list.IsOfOtherRule = given.id != s.share.id
	covered := make([]stream.Set, len(part.Marks))
	hasRows := part.HasItemsOf()
	for i, mark := range part.Marks {
		covered[i] = rangeOf(mark).Within(files[mark.Lane.Shard()].Loaded)
		if list.IsOfOtherRule && hasRows[i] {
			// This rule's list is about to say that the table took all that gives a row. So it must get what it has refused so far.
			covered[i] = covered[i].Minus(list.Refused(mark.Lane.Shard()).Positions())
		}
		if lane, knows := mark.Lane.(provenance.Lane); knows && s.takesClaims && hasRows[i] {
			more, err := lane.Elsewhere(whole, under, list)
			if err != nil {
				return nil, &fault.Mistake{Problem: fmt.Sprintf("cannot go on loading table %s", s.name), Cause: err, Remedy: "run load again"}
			}
			covered[i] = covered[i].Plus(rangeOf(mark).Within(more.Positions())...)
		}
	}
	return covered, nil
}

func listedOf(file filelog.File) provenance.Listed {
	return provenance.Listed{
		Loaded: provenance.NumbersAt(file.Loaded), Rejected: provenance.NumbersAt(file.Rejected),
		ByRule: provenance.NumbersAt(file.ByRule), Notes: file.Notes,
	}
}

// aliasRanges are the further entries that the lanes want for a part of each mark's range, as far as keep picks them.
func aliasRanges(marks []batching.Mark, parts []stream.Set, keep func(provenance.Alias) bool) (ranges []filelog.Range) {
	for i, mark := range marks {
		lane, knows := mark.Lane.(provenance.Lane)
		if !knows || len(parts[i]) == 0 {
			continue
		}
		for _, alias := range lane.Aliases(provenance.NumbersAt(parts[i])) {
			if keep(alias) {
				ranges = append(ranges, filelog.Ranges(alias.Content, cmp.Or(alias.Note, fmt.Sprint(lane)), alias.Records.Positions())...)
			}
		}
	}
	return ranges
}

// rejectedRanges are all the entries for a part of each mark's range that gave only bad rows.
func rejectedRanges(marks []batching.Mark, parts []stream.Set) []filelog.Range {
	return append(fileRanges(marks, parts), aliasRanges(marks, parts, func(alias provenance.Alias) bool { return alias.EvenIfRejected })...)
}

// loadedRanges are all the entries for a part of each mark's range that is being loaded. withRows is what recordsWithRows gave.
// They leave out the aliases that always count.
func loadedRanges(marks []batching.Mark, parts []stream.Set, withRows map[int]stream.Set) []filelog.Range {
	ranges := slices.Concat(fileRanges(marks, parts), aliasRanges(marks, parts, func(alias provenance.Alias) bool { return !alias.AlwaysCounts }))
	for i, records := range withRows {
		content := provenance.RefusedContent(marks[i].Lane.Shard())
		ranges = append(ranges, filelog.Ranges(content, fmt.Sprint(marks[i].Lane), parts[i].Minus(records))...)
	}
	return ranges
}

// withAliases are the entries for a part of each mark's range, with the aliases that always count.
func withAliases(ranges []filelog.Range, marks []batching.Mark, parts []stream.Set) []filelog.Range {
	return append(ranges, aliasRanges(marks, parts, func(alias provenance.Alias) bool { return alias.AlwaysCounts })...)
}

// checkNotReserved fails while a load from objects may have given the table some of a range's records, and not all.
func (s *Sink) checkNotReserved(account *ledger.Ledger, key ledger.Key, records stream.Set) error {
	if len(records.Within(account.Unfinished(key))) == 0 {
		return nil
	}
	return &fault.Mistake{
		Problem: fmt.Sprintf("load has begun to give table %s some records of %s from the archive", s.name, key.Shard()),
		Remedy:  "let it finish, or run it again on the whole archive",
	}
}

// replayedRecords are those that a table got from bad rows, by their marks and their sequence numbers.
type replayedRecords map[replayedKey][]provenance.Replay

type replayedKey struct {
	mark     int
	sequence string
}

func (r replayedRecords) has(row rows.Entry) bool {
	includes := func(replay provenance.Replay) bool { return replay.Includes(row.Position.Sub, row.Inner) }
	return len(r) > 0 && slices.ContainsFunc(r[replayedKey{row.Mark, row.Position.Sequence}], includes)
}

func (r replayedRecords) equal(other replayedRecords) bool {
	return maps.EqualFunc(r, other, func(a, b []provenance.Replay) bool { return len(a) == len(b) })
}

// findReplayed looks in the list of files, but only for the ranges of a stream in which a replay has been ahead of the positions.
func (s *Sink) findReplayed(ctx context.Context, marks []batching.Mark, covered []stream.Set, now *state) (replayedRecords, error) {
	found := replayedRecords{}
	for _, given := range slices.Concat([]share{s.share}, s.sharesBesideOwn()) {
		contents := map[int][]string{}
		for i, mark := range marks {
			if ahead := rangeOf(mark).Within(now.ledger.Replayed(s.keyFor(given, mark))); len(ahead.Minus(covered[i])) > 0 {
				contents[i] = provenance.ReplayContents(label.LaneOf(mark.Lane.Stream(), mark.Lane.Shard()), mark.Earliest, mark.Latest)
			}
		}
		if len(contents) == 0 {
			continue
		}
		files, err := s.readListOf(ctx, given, slices.Concat(slices.Collect(maps.Values(contents))...), now)
		if err != nil {
			return nil, fmt.Errorf("look for records that load --replay has given table %s: %w", s.name, err)
		}
		for i, ofMark := range contents {
			for _, content := range ofMark {
				for _, replay := range provenance.ReplaysIn(files[content].Notes) {
					key := replayedKey{i, replay.Sequence}
					found[key] = append(found[key], replay)
				}
			}
		}
	}
	return found, nil
}

// sharesBesideOwn are the other shares under which the table may have some of the sink's records.
func (s *Sink) sharesBesideOwn() []share {
	if s.share.isAll() {
		return s.otherShares()
	}
	return slices.Concat(s.otherShares(), []share{allRecords})
}
