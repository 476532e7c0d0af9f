package files

import (
	"slices"

	"s3-loader/internal/provenance"
	"s3-loader/loader"
	"s3-loader/loader/decode"
)

// Whether a bad row still stands, or its table has got the record in some other way.

// standing is what has become of a row's refusal.
type standing int

const (
	stands standing = iota
	// superseded says that the table has been given the record again. It took it, or made another bad row.
	superseded
	// awaited says that a load from the archive is to give it the record again.
	awaited
	// unloaded says that the record is a line of an object which the table has not been given.
	unloaded
	// uncertain says that the stream has given it the record again, and there is no telling what it did.
	uncertain
)

// standingIn judges a row by the table that its record goes to now.
func (row *badRow) standingIn(table provenance.Account, list *provenance.List) standing {
	switch {
	case row.place != row.source && list.ViaObjects(row.content).Whole.Contains(row.number):
		return superseded // by the object that an earlier replay wrote
	case row.isOfKnownFile():
		return row.standingInFile(table, list)
	case row.isOfStream():
		return row.standingInStream(table)
	}
	return stands
}

func (row *badRow) standingInFile(table provenance.Account, list *provenance.List) standing {
	file, number := row.source.content, row.source.number
	// A record of a batch that gave no row at all is replayed at its own place, and the caller has looked there already.
	isAtOwnPlace := row.place == row.source
	isGiven := !isAtOwnPlace && list.Given(file).Contains(number)
	if isGiven && !list.Given(provenance.RefusedContent(file)).Contains(number) {
		return superseded
	}
	switch inOtherForm := row.standingInOtherForm(list, isGiven); {
	case inOtherForm != stands && list.IsOfOtherRule:
		return uncertain // or each of the record's two bad rows could be skipped for the other
	case inOtherForm != stands:
		return inOtherForm
	case row.Within == nil:
		return stands
	}
	if ofLine := row.standingOfLine(table); ofLine != stands || isGiven || isAtOwnPlace {
		return ofLine
	}
	return unloaded
}

// standingInOtherForm goes by the objects that were made of the row's file, and by the file that its object was made of.
func (row *badRow) standingInOtherForm(list *provenance.List, isGiven bool) standing {
	file, number := row.source.content, row.source.number
	switch via := list.ViaObjects(file); {
	case !row.TableOnly, list.Loaded(file).Contains(number): // a table that has the file leaves out its objects
	case via.Whole.Contains(number) && !isGiven:
		return superseded
	case via.InPart.Contains(number):
		return unloaded
	}
	switch in := row.Within; {
	case !row.isOfOriginal():
	case list.Loaded(in.Shard).Covers(originalRecords(in.Records)):
		return superseded
	case hasFromOriginal(list, in.Shard, in.Records):
		return uncertain
	}
	return stands
}

// standingOfLine is for a line of an object, whose record the table may have from the stream.
func (row *badRow) standingOfLine(table provenance.Account) standing {
	in := row.Within
	hasFromStream := func(h provenance.Holding) bool { return h.FromStream().Meets(in.Records) }
	switch h := table.Holding(laneOf(in)); {
	case h.FromStream().Covers(in.Records) && !h.Refusing.Meets(in.Records) && !table.HadFormat1:
		return superseded
	case hasFromStream(h), slices.ContainsFunc(h.OtherRules, hasFromStream):
		return uncertain
	}
	return stands
}

func (row *badRow) standingInStream(table provenance.Account) standing {
	h, at := table.Holding(row.lane()), row.Origin.Position
	// Another rule may have sent the record to another table. So what it did is certain only if it made this very row.
	var mayHaveTaken bool
	for _, other := range h.OtherRules {
		if other.FromStream().Contains(at) && other.Refusing.Contains(at) {
			return row.standingOnceGiven(table, other)
		}
		mayHaveTaken = mayHaveTaken || other.FromStream().Contains(at) || row.standingInArchive(other) != stands
	}
	switch {
	case row.standingInArchive(h) != stands:
		return row.standingInArchive(h)
	case h.Unsure.Contains(at):
		return uncertain
	case h.FromStream().Contains(at) && !h.Refusing.Contains(at) && !table.HadFormat1:
		return superseded
	case mayHaveTaken:
		return uncertain
	case h.FromStream().Contains(at):
		return row.standingOnceGiven(table, h)
	}
	return stands
}

// standingOnceGiven is for a record that the stream has given the table, in a range where the table may have refused some.
func (row *badRow) standingOnceGiven(table provenance.Account, h provenance.Holding) standing {
	at := row.Origin.Position
	byAnother := row.TableUUID != "" && row.TableUUID != table.UUID
	hadNoTable := row.TableOnly && row.Table == ""
	sameJudge, anyJudge := h.Refusals.JudgedBy(row.Judge, at)
	wasGivenAgain := byAnother || h.Reread.Contains(at)
	switch {
	case hadNoTable, !sameJudge && !anyJudge:
		return uncertain
	case sameJudge && provenance.IsSteady(row.Judge), !wasGivenAgain:
		return stands
	}
	return uncertain
}

// standingInArchive is for a row of the stream. A load of the archive judges its line again, and makes a bad row of its own.
func (row *badRow) standingInArchive(h provenance.Holding) standing {
	switch at := row.Origin.Position; {
	case !h.Reserved.Contains(at), !row.TableOnly && !row.MayBeArchived:
		return stands
	case !row.TableOnly:
		return uncertain // the archive may or may not have its line
	case h.Whole.Contains(at):
		return superseded
	}
	return awaited
}

// isStillWanted counts a row whose record has reached its table in another way, or may have.
func (p *replay) isStillWanted(row badRow, output *decode.Output) bool {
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

func (p *replay) standingOf(row badRow, table provenance.Account) standing {
	own := row.standingIn(table, p.list)
	if own != stands || !row.isOfStream() || table.Holding(row.lane()).Whole.Contains(row.Origin.Position) {
		return own
	}
	// A table that did not exist when its rule was given the archive has no reservation of its own.
	rule := p.accounts.All.Holding(row.lane())
	if p.accounts.IsOfRule && row.TableOnly && rule.Reread.Contains(row.Origin.Position) {
		return unloaded
	}
	return row.standingInArchive(rule)
}
