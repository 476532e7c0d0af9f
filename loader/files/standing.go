package files

import (
	"slices"

	"s3-loader/internal/provenance"
	"s3-loader/loader"
	"s3-loader/loader/decode"
)

// Before a replay loads the record of a bad row, it must know that the table still lacks that record. The table may
// have been given it again since: by the stream after a crash or a rewind, or by a load of the archive. A table notes
// ranges and not single records, so the answer is worked out from the ranges, and is sometimes "uncertain".
//
// "Given" means that the record was offered to the table, which either stored it or rejected it.
// provenance.Holding has a table's ranges of a shard, and provenance.List has its ranges of files.

// standing says whether a table still lacks the record of a bad row.
// The order matters: of several tables' answers, isStillWanted takes the greatest.
type standing int

const (
	// stands: the table lacks the record, so the replay loads it.
	stands standing = iota
	// superseded: the table has been given the record again. It stored it, or made a newer bad row.
	superseded
	// awaited: an unfinished load of the archive will give the table the record.
	awaited
	// unloaded: the record is a line of an object that the table has not been given. Loading that object would repeat it.
	unloaded
	// uncertain: the table may have been given the record again, and may have stored it.
	uncertain
)

// standingIn answers for one table, which is the one that the row's record goes to now.
func (row *badRow) standingIn(table provenance.Account, list *provenance.List) standing {
	switch {
	case row.place != row.source && list.ViaObjects(row.content).Whole.Contains(row.number):
		return superseded // an earlier replay wrote the record to an object, and the table has been given that object
	case row.isOfKnownFile():
		return row.standingInFile(table, list)
	case row.isOfStream():
		return row.standingInStream(table)
	}
	return stands
}

// standingInFile is for a record that was rejected while a file was being loaded.
func (row *badRow) standingInFile(table provenance.Account, list *provenance.List) standing {
	file, number := row.source.content, row.source.number
	// If a batch gave the table no row at all, its records are replayed under their own file and number.
	// The caller has already checked the list for those.
	isReplayedAsFile := row.place == row.source
	isGiven := !isReplayedAsFile && list.Given(file).Contains(number)
	if isGiven && !list.Given(provenance.RefusedContent(file)).Contains(number) {
		return superseded // given and not rejected, so stored
	}
	inOtherForm := row.standingInOtherForm(list, isGiven)
	switch {
	case inOtherForm != stands && list.IsOfOtherRule:
		// The record may have a bad row in each form. If each were skipped in favour of the other, it would be lost.
		return uncertain
	case inOtherForm != stands:
		return inOtherForm
	case row.Within == nil: // no label ties the record to a range of a shard
		return stands
	}
	if ofLine := row.standingOfLine(table); ofLine != stands || isGiven || isReplayedAsFile {
		return ofLine
	}
	return unloaded
}

// standingInOtherForm allows for a record that exists twice: in an original file, and in an object that a load made of
// that file. The table may have been given the copy that the row is not about.
func (row *badRow) standingInOtherForm(list *provenance.List, isGiven bool) standing {
	file, number := row.source.content, row.source.number

	// The row may be about the original, and the table has been given objects.
	via := list.ViaObjects(file)
	switch {
	case !row.TableOnly: // no object has the record
	case list.Loaded(file).Contains(number): // a table that has the file skips the objects made of it
	case via.Whole.Contains(number) && !isGiven:
		return superseded
	case via.InPart.Contains(number):
		return unloaded
	}

	// The row may be about an object, and the table has been given the original.
	in := row.Within
	switch {
	case !row.isOfOriginal():
	case list.Loaded(in.Shard).Covers(originalRecords(in.Records)):
		return superseded
	case hasFromOriginal(list, in.Shard, in.Records):
		return uncertain
	}
	return stands
}

// standingOfLine is for a line of an archived object. The table may have got the same record from the stream.
// Only the line's range is known, so it counts as stored only if the table stored that whole range.
func (row *badRow) standingOfLine(table provenance.Account) standing {
	in := row.Within
	hasFromStream := func(h provenance.Holding) bool { return h.FromStream().Meets(in.Records) }
	h := table.Holding(laneOf(in))
	switch {
	case h.FromStream().Covers(in.Records) && !h.Refusing.Meets(in.Records) && !table.HadFormat1:
		return superseded
	case hasFromStream(h), slices.ContainsFunc(h.OtherRules, hasFromStream):
		return uncertain
	}
	return stands
}

// standingInStream is for a record that was rejected as it came from the stream.
func (row *badRow) standingInStream(table provenance.Account) standing {
	h := table.Holding(row.lane())
	at := row.Origin.Position

	// Another routing rule may have sent the record to this table or to a different one.
	// We know that this table did not store it only if that rule made this very bad row.
	var mayHaveStored bool
	for _, other := range h.OtherRules {
		if other.FromStream().Contains(at) && other.Refusing.Contains(at) {
			return row.standingAfterRejections(table, other)
		}
		mayHaveStored = mayHaveStored || other.FromStream().Contains(at) || row.standingInArchive(other) != stands
	}
	switch {
	case row.standingInArchive(h) != stands:
		return row.standingInArchive(h)
	case h.Unsure.Contains(at):
		return uncertain
	case h.FromStream().Contains(at) && !h.Refusing.Contains(at) && !table.HadFormat1:
		return superseded // the table rejected nothing in this range, so it stored the record
	case mayHaveStored:
		return uncertain
	case h.FromStream().Contains(at):
		return row.standingAfterRejections(table, h)
	}
	return stands
}

// standingAfterRejections is for a record that the stream has given the table, in a range where the table may have
// rejected some records. The row stands if it was made by that very reading, or if a second reading must have rejected
// the record too. A judge is a fingerprint of the settings that decide what is rejected.
func (row *badRow) standingAfterRejections(table provenance.Account, h provenance.Holding) standing {
	at := row.Origin.Position
	isOfAnotherTable := row.TableUUID != "" && row.TableUUID != table.UUID
	hadNoTable := row.TableOnly && row.Table == ""
	isSameJudge, isJudgeUnknown := h.Refusals.JudgedBy(row.Judge, at)
	wasGivenAgain := isOfAnotherTable || h.Reread.Contains(at)
	switch {
	case hadNoTable:
		return uncertain
	case !isSameJudge && !isJudgeUnknown:
		return uncertain // the table read the record under other settings, which may have accepted it
	case isSameJudge && provenance.IsSteady(row.Judge):
		return stands // these settings reject the record every time
	case !wasGivenAgain:
		return stands
	}
	return uncertain
}

// standingInArchive says whether a load of the archive covers a record from the stream.
// Such a load judges the record again, and makes a bad row of its own if it rejects it.
func (row *badRow) standingInArchive(h provenance.Holding) standing {
	at := row.Origin.Position
	switch {
	case !h.Reserved.Contains(at):
		return stands // no load covers the record
	case !row.TableOnly && !row.MayBeArchived:
		return stands // the archive lacks the record
	case !row.TableOnly:
		return uncertain // the archive may or may not have its line
	case h.Whole.Contains(at):
		return superseded
	}
	return awaited
}

// isStillWanted reports whether to load a row's record. If not, it counts the row as skipped or as refused.
func (p *replay) isStillWanted(row *badRow, output *decode.Output) bool {
	worst := stands
	for _, unit := range output.Units {
		for _, item := range unit.Items {
			if item.Part == loader.TablePart {
				worst = max(worst, p.standingOf(row, p.accounts.Named(p.opts.Table.TableOf(item))))
			}
		}
	}
	switch {
	case worst == stands, worst >= unloaded && p.opts.Overlap == OverlapLoad:
		return true
	case worst == superseded, worst >= unloaded && p.opts.Overlap == OverlapSkip:
		p.skipLoaded(row)
	case worst == awaited:
		p.refuse(row, causeLoadUnfinished, "a load of the archive is to give the table its record; let that finish, or run it again")
	case worst == unloaded:
		p.refuse(row, causeLoadFile, "its record is a line of an object that the table has not been given; load the archive, or "+overlapRemedy)
	default:
		p.refuse(row, causeMayBeLoaded, "the table has been given its record again since, and may have taken it; "+overlapRemedy)
	}
	return false
}

// standingOf is standingIn, with a further check of the ranges that a routing rule's tables share.
func (p *replay) standingOf(row *badRow, table provenance.Account) standing {
	own := row.standingIn(table, p.list)
	if own != stands || !row.isOfStream() || table.Holding(row.lane()).Whole.Contains(row.Origin.Position) {
		return own
	}
	// A table that did not exist when the archive was loaded has no reservation of its own, so the rule's ranges decide.
	rule := p.accounts.All.Holding(row.lane())
	if p.accounts.IsOfRule && row.TableOnly && rule.Reread.Contains(row.Origin.Position) {
		return unloaded
	}
	return row.standingInArchive(rule)
}
