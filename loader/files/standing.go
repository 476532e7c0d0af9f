package files

import (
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
func (row *badRow) standingIn(table provenance.Account, loaded func(string) provenance.Numbers) standing {
	switch {
	case row.place != row.source && loaded(provenance.ViaObjectsContent(row.content)).Contains(row.number):
		return superseded // by the object that an earlier replay wrote
	case row.isOfKnownFile():
		return row.standingInFile(table, loaded)
	case row.isOfStream():
		return row.standingInStream(table)
	}
	return stands
}

func (row *badRow) standingInFile(table provenance.Account, loaded func(string) provenance.Numbers) standing {
	has := func(content string) bool { return loaded(content).Contains(row.source.number) }
	file := row.source.content
	if has(file) && !has(provenance.RefusedContent(file)) || row.TableOnly && has(provenance.ViaObjectsContent(file)) {
		return superseded
	}
	if row.Within == nil {
		return stands
	}
	// The file is an object, whose records the table may have from the stream or from a repeat.
	in := row.Within
	h := table.Holding(laneOf(in))
	switch {
	case h.FromStream().Covers(in.Records) && !h.Refusing.Meets(in.Records) && !table.HadFormat1:
		return superseded
	case h.FromStream().Meets(in.Records):
		return uncertain
	case has(file) || row.place == row.source:
		return stands
	}
	return unloaded
}

func (row *badRow) standingInStream(table provenance.Account) standing {
	h, at := table.Holding(row.lane()), row.Origin.Position
	byAnother := row.TableUUID != "" && row.TableUUID != table.UUID
	hadNoTable := row.TableOnly && row.Table == ""
	switch {
	case h.RefusingByOtherRules.Contains(at) && !byAnother && !hadNoTable:
		return stands
	case row.standingInArchive(h) != stands:
		return row.standingInArchive(h)
	case h.Unsure.Contains(at):
		return uncertain
	case !h.FromStream().Contains(at):
		return stands
	case !h.Refusing.Contains(at) && !table.HadFormat1:
		return superseded
	}
	// The table has refused some record around this one, or may have.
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
	case !row.TableOnly || !h.Reserved.Contains(at):
		return stands
	case h.Whole.Contains(at):
		return superseded
	}
	return awaited
}

// isStillWanted counts a row whose record has reached its table in another way, or may have.
func (p *replay) isStillWanted(row badRow, output *decode.Output, earlier history) bool {
	// A record that was listed for its table gets there when the load is run again.
	given := func(content string) provenance.Numbers {
		if p.given[content] == nil {
			p.given[content] = earlier[content].Loaded.Plus(earlier[content].Begun...)
		}
		return p.given[content]
	}
	worst := stands
	for _, unit := range output.Units {
		for _, item := range unit.Items {
			if item.Part == loader.TablePart {
				worst = max(worst, p.standingOf(row, p.accounts.Named(p.opts.Table.TableOf(item)), given))
			}
		}
	}
	switch {
	case worst == stands, worst >= unloaded && p.opts.Overlap == OverlapLoad:
		return true
	case worst == superseded, worst >= unloaded && p.opts.Overlap == OverlapSkip:
		p.count(func(s *Summary) { s.Known++ })
	case worst == awaited:
		p.refuse(row.name, causeLoadUnfinished, "a load of the archive is to give the table its record; let that finish, or run it again")
	case worst == unloaded:
		p.refuse(row.name, causeLoadFile, "its record is a line of an object that the table has not been given; load the archive, or "+overlapRemedy)
	default:
		p.refuse(row.name, causeMayBeLoaded, "the table has been given its record again since, and may have taken it; "+overlapRemedy)
	}
	return false
}

func (p *replay) standingOf(row badRow, table provenance.Account, given func(string) provenance.Numbers) standing {
	own := row.standingIn(table, given)
	// A table that did not exist when its rule was given the archive has no reservation of its own.
	if own == stands && row.isOfStream() && !table.Holding(row.lane()).Whole.Contains(row.Origin.Position) {
		return row.standingInArchive(p.accounts.All.Holding(row.lane()))
	}
	return own
}
