package iceberg

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"s3-loader/batching"
	"s3-loader/internal/fault"
	"s3-loader/internal/provenance"
	"s3-loader/internal/stream"
	"s3-loader/sink/iceberg/commit"
	"s3-loader/sink/iceberg/filelog"
	"s3-loader/sink/iceberg/ledger"
)

// The tables of a rule share one list of files, and one ticket for each batch. The batch's ranges are listed for the rule
// as a whole, and for each table that has rows in them. Each table then commits the ticket with its rows.
// A range is done with once all those tables have it, so a load that ended between their commits is taken up again.
// A range that is read again gives rows only to the tables that it was listed for. Its other records have bad rows.

// Listed says what the list has of some files. A record counts as loaded once all the allowed tables are done with it,
// and as begun once it has had a ticket. A batch gets that after its objects and bad rows are stored.
func (r *Router) Listed(ctx context.Context, contents []string) (map[string]provenance.Listed, error) {
	var files ruleFiles
	err := r.retry(ctx, fault.IsMistake, func(ctx context.Context) (err error) {
		files, err = r.listedAndLoaded(ctx, contents)
		return err
	})
	listed := map[string]provenance.Listed{}
	for content, file := range files {
		ofFile := listedOf(file.File)
		ofFile.Begun = provenance.NumbersAt(file.Listed)
		listed[content] = ofFile
	}
	return listed, err
}

// ruleFiles is what the list says of some files, by their content.
type ruleFiles = map[string]filelog.RuleFile

// listedOnly asks no table what it has, so Loaded means nothing in its answer.
func (r *Router) listedOnly(ctx context.Context, contents []string) (ruleFiles, error) {
	list, err := r.openList(ctx)
	if err != nil {
		return nil, err
	}
	return r.list.ReadRule(ctx, list, nil, contents)
}

// listedAndLoaded fails if any of the files is in doubt.
func (r *Router) listedAndLoaded(ctx context.Context, contents []string) (ruleFiles, error) {
	files, err := r.listedOnly(ctx, contents)
	isListed := func(content string) bool { return len(files[content].Listed) > 0 }
	if err != nil || !slices.ContainsFunc(contents, isListed) {
		return files, err
	}

	var mu sync.Mutex // guards accounts and doubt
	var doubt error
	accounts := map[string]filelog.Account{}
	err = sideBySide(ctx, r.members(isAllowed), func(ctx context.Context, m *member) error {
		return m.inTurn(ctx, func() error {
			now, err := m.inspect(ctx)
			if now == nil {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			accounts[m.name] = filelog.Account{UUID: now.uuid(), Ledger: now.ledger}
			if len(now.ledger.Causes()) > 0 {
				doubt = m.doubtAbout(filesOnceGiven, now.ledger)
			}
			return nil
		})
	})
	if err != nil {
		return nil, err
	}
	// Only a list that is newer than the ledgers has the entries of all their tickets.
	list, err := r.openList(ctx)
	if err != nil {
		return nil, err
	}
	// A table that is absent, or that another load has just added, is taken to have nothing.
	for _, m := range r.members(isAllowed) {
		if _, known := accounts[m.name]; !known {
			accounts[m.name] = filelog.Account{}
		}
	}
	files, err = r.list.ReadRule(ctx, list, accounts, contents)
	for _, file := range files {
		if file.InDoubt {
			return nil, doubt
		}
	}
	return files, err
}

// listBatch gives a batch its ticket, which the tables with rows are to commit.
func (r *Router) listBatch(ctx context.Context, part *batching.Part, withRows, without []tablePart) error {
	// An entry names its table by UUID, so each must exist by now.
	err := sideBySide(ctx, withRows, func(ctx context.Context, t tablePart) error {
		return t.inTurn(ctx, func() error { return fileListOf(t).awaitStaged(ctx, t.part) })
	})
	if err != nil {
		return err
	}
	goodRecords, err := recordsWithRows(ctx, r.opts.Shape, part)
	if err != nil {
		return err
	}
	// If a reply is lost, the ranges are listed twice. No table commits the first ticket, which is then void.
	var ticket ledger.Stretches
	err = r.retry(ctx, fault.IsMistake, func(ctx context.Context) (err error) {
		ticket, err = r.tryListing(ctx, part.Marks, goodRecords, withRows)
		return err
	})
	for _, t := range slices.Concat(withRows, without) {
		fileListOf(t).tickets.Add(ticket)
	}
	return err
}

// tryListing first lists the ranges that gave only bad rows, if there are any, and then asks to be called again.
func (r *Router) tryListing(ctx context.Context, marks []batching.Mark, goodRecords map[int]stream.Set, withRows []tablePart) (ledger.Stretches, error) {
	list, err := r.openList(ctx)
	if err != nil {
		return nil, err
	}
	files, err := r.list.ReadRule(ctx, list, nil, contentsOf(marks))
	if err != nil {
		return nil, err
	}
	loaded, rejected := splitRanges(marks, goodRecords, files)
	if unlisted := rejectedRanges(marks, rejected); len(unlisted) > 0 {
		_, err := r.list.Add(ctx, list, filelog.Rejected, map[string][]filelog.Range{filelog.WholeRule: unlisted}, r.opts.Now())
		return nil, cmp.Or(err, commit.ErrReload)
	}

	ranges := map[string][]filelog.Range{
		filelog.WholeRule: withAliases(loadedRanges(marks, loaded, goodRecords), marks, loaded),
		filelog.StillOwed: r.stillOwed(marks, loaded, files),
	}
	for _, t := range withRows {
		own := fileListOf(t)
		own.listed = make([]stream.Set, len(marks))
		for i, hasRows := range t.part.HasItemsOf() {
			if file := files[marks[i].Lane.Shard()]; hasRows {
				own.listed[i] = loaded[i].Minus(file.Listed.Minus(file.ListedFor[t.name]))
			}
		}
		ranges[own.tableUUID] = filelog.ForTable(t.name, loadedRanges(marks, own.listed, goodRecords))
	}
	return r.list.Add(ctx, list, filelog.Ticketed, ranges, r.opts.Now())
}

// stillOwed lists again what was once listed for tables that this load may have refused rows.
// Such a record gets no bad row in a range that is read again, so the new ticket must not close the matter.
func (r *Router) stillOwed(marks []batching.Mark, loaded []stream.Set, files ruleFiles) (ranges []filelog.Range) {
	for _, m := range r.members(func(m *member) bool { return !m.opened || m.hasRefused }) {
		owed := make([]stream.Set, len(marks))
		for i, mark := range marks {
			owed[i] = loaded[i].Within(files[mark.Lane.Shard()].ListedFor[m.name])
		}
		ranges = append(ranges, filelog.ForTable(m.name, fileRanges(marks, owed))...)
	}
	return ranges
}

// splitRanges says which part of each mark's range is to be listed as loaded, and which as rejected, as exactFileList does.
// goodRecords is what recordsWithRows gave.
func splitRanges(marks []batching.Mark, goodRecords map[int]stream.Set, files ruleFiles) (loaded, rejected []stream.Set) {
	loaded = make([]stream.Set, len(marks))
	rejected = make([]stream.Set, len(marks))
	for i, mark := range marks {
		file := files[mark.Lane.Shard()]
		loaded[i] = rangeOf(mark)
		switch records, hadRejects := goodRecords[i]; {
		case len(records) > 0:
			loaded[i] = loaded[i].Minus(file.Rejected.Minus(records))
		case hadRejects:
			// A replay that goes by the file would skip a record that has had a ticket. So such a record stays as loaded.
			loaded[i] = loaded[i].Within(file.Listed)
			rejected[i] = rangeOf(mark).Minus(file.Listed).Minus(file.Rejected)
		}
	}
	return loaded, rejected
}
