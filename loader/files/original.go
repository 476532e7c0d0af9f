package files

import (
	"errors"
	"slices"

	"s3-loader/internal/label"
	"s3-loader/internal/provenance"
	"s3-loader/internal/stream"
)

// A load or a replay can write objects too. Their labels name the files and bad rows that they were made from, their originals.
// A table gets either an original or the objects. Once it has rejected lines of the objects, those lines stand for the original's records.

// originals names what the list is asked about each of an object's originals: the file, its replays and its objects.
func (o *object) originals() (contents []string) {
	for _, s := range o.Stretches {
		if provenance.IsOfFile(s.Lane) {
			contents = append(contents, s.Shard, provenance.FileReplayContent(s.Shard), provenance.ViaObjectsContent(s.Shard))
		}
	}
	return contents
}

// isOfFiles reports whether any of its lines is from a file, and not from a stream or a replay.
func (o *object) isOfFiles() bool {
	return slices.ContainsFunc(o.Stretches, func(s label.Stretch) bool { return s.Stream.ARN == provenance.FileStream })
}

// originalRecords are a stretch's first and last record in its original.
func originalRecords(in stream.Interval) (first, last int64) {
	return provenance.RecordAt(in.After) + 1, provenance.RecordAt(in.Last)
}

// extentOfOriginal is how much of a stretch the table has, or is about to get, from its original.
func (r *run) extentOfOriginal(s label.Stretch, listed history) provenance.Extent {
	loaded, replayed := listed[s.Shard].Loaded, listed[provenance.FileReplayContent(s.Shard)].Loaded
	switch {
	case loaded.Covers(originalRecords(s.Interval)), r.archive.has(s.Shard):
		return provenance.All
	case loaded.Meets(originalRecords(s.Interval)), replayed.Meets(originalRecords(s.Interval)):
		return provenance.Some
	}
	return r.archive.extentOfReplayed(s)
}

// extentOfReplayed is for a stretch that a replay wrote. The stream may have given its record to the tables since.
func (p *plan) extentOfReplayed(s label.Stretch) provenance.Extent {
	lane, at, isReplay := provenance.ReplayedRecord(s.Stream)
	if !isReplay {
		return provenance.None
	}
	wasGiven := func(h provenance.Holding) bool { return h.FromStream().Contains(at) }
	var given, taken int
	for _, table := range p.accounts.ByName {
		h := table.Holding(lane)
		if wasGiven(h) || slices.ContainsFunc(h.OtherRules, wasGiven) {
			given++
		}
		if wasGiven(h) && !table.HadFormat1 && !h.Refusing.Contains(at) {
			taken++
		}
	}
	switch {
	case given == 0:
		return provenance.None
	case taken == len(p.accounts.ByName):
		return provenance.All
	}
	return provenance.Some
}

// originalAliases mark a range of the original as offered, with any of the object's lines of it.
// The last of those lines also notes how many the object has.
func (o *object) originalAliases(records provenance.Numbers) (aliases []provenance.Alias) {
	for i, s := range o.Stretches {
		own := o.records[i]
		if !provenance.IsOfFile(s.Lane) || len(own.Within(records)) == 0 {
			continue
		}
		first, last := originalRecords(s.Interval)
		alias := provenance.Alias{Content: provenance.ViaObjectsContent(s.Shard), Records: provenance.Numbers{{first, last}}, EvenIfRejected: true}
		if records.Contains(own[len(own)-1][1]) {
			name := provenance.ObjectContent(o.Label)[:16]
			alias.Note = provenance.ObjectShare{Object: name, First: first, Last: last, Lines: s.Lines, Total: s.Total}.Note()
		}
		aliases = append(aliases, alias)
	}
	return aliases
}

// skipViaObjects adds to a file's known records those that the table has been offered in the objects that were made of it.
func (r *run) skipViaObjects(file *surveyed, list *provenance.List) {
	via := list.ViaObjects(file.content)
	file.known = file.known.Plus(via.Whole...)
	r.doubt(file, via.InPart, "the table has some of its records from the objects that a load made of it, and loading all of those is exact")
}

// hasFromOriginal reports whether a list has any record of a range of an original, by a load or by a replay.
func hasFromOriginal(list *provenance.List, content string, in stream.Interval) bool {
	return list.Given(content).Meets(originalRecords(in)) || list.Given(provenance.FileReplayContent(content)).Meets(originalRecords(in))
}

var errInOtherForm = errors.New("under another output.good.table it may have got these records in another form, as a file or as objects; " +
	"load the same as then, or " + overlapRemedy)

// inOtherForm is the records that a list may have from the objects that were made of a file.
// For an object, it is those from its originals, or from other objects that were made of them.
func (s *surveyed) inOtherForm(list *provenance.List) (records provenance.Numbers) {
	viaObjects := func(content string) provenance.Numbers {
		via := list.ViaObjects(content)
		return via.Whole.Plus(via.InPart...)
	}
	if s.object == nil {
		return viaObjects(s.content)
	}
	isListed := len(list.Loaded(s.content))+len(list.Refused(s.content)) > 0
	for i, stretch := range s.object.Stretches {
		if !provenance.IsOfFile(stretch.Lane) {
			continue
		}
		mayBeRepeat := !isListed && viaObjects(stretch.Shard).Meets(originalRecords(stretch.Interval))
		if mayBeRepeat || hasFromOriginal(list, stretch.Shard, stretch.Interval) {
			records = append(records, s.object.records[i]...)
		}
	}
	return records.Plus()
}
