package files

import (
	"encoding/json"
	"errors"
	"slices"

	"s3-loader/internal/label"
	"s3-loader/internal/provenance"
)

// A load or a replay can write objects too. Their labels name the files and bad rows that they were made from, their originals.
// A table gets either an original or the objects. Once it has rejected lines of the objects, those lines stand for the original's records.

// originals are the contents of those that an object has lines of.
func (o *object) originals() (contents []string) {
	for _, s := range o.Stretches {
		if provenance.IsOfFile(s.Lane) {
			contents = append(contents, s.Shard)
		}
	}
	return contents
}

// isOfFiles reports whether any of its lines is from a file, and not from a stream or a replay.
func (o *object) isOfFiles() bool {
	return slices.ContainsFunc(o.Stretches, func(s label.Stretch) bool { return s.Stream.ARN == provenance.FileStream })
}

// originalRecords are a stretch's first and last record in its original.
func originalRecords(s label.Stretch) (first, last int64) {
	return provenance.RecordAt(s.After) + 1, provenance.RecordAt(s.Last)
}

// extentOfOriginal is how much of a stretch the table has, or is about to get, from its original.
func (r *run) extentOfOriginal(s label.Stretch, listed history) provenance.Extent {
	loaded := listed[s.Shard].Loaded
	switch {
	case loaded.Covers(originalRecords(s)), r.archive.has(s.Shard), r.archive.hasTakenReplayed(s):
		return provenance.All
	case loaded.Meets(originalRecords(s)):
		return provenance.Some
	}
	return provenance.None
}

// hasTakenReplayed reports whether a stretch is a replayed record that every table has since taken from the stream.
func (p *plan) hasTakenReplayed(s label.Stretch) bool {
	lane, at, isReplay := provenance.ReplayedRecord(s.Stream)
	if !isReplay || len(p.accounts.ByName) == 0 {
		return false
	}
	for _, table := range p.accounts.ByName {
		if h := table.Holding(lane); table.HadFormat1 || !h.FromStream().Contains(at) || h.Refusing.Contains(at) {
			return false
		}
	}
	return true
}

// objectShare is one object's lines of a stretch of an original. Lists keep it as JSON.
type objectShare struct {
	// Object tells it from the other shares.
	Object string `json:"object"`
	First  int64  `json:"first"`
	Last   int64  `json:"last"`
	Lines  int64  `json:"lines"`
	Total  int64  `json:"total"`
}

// originalAliases note that a stretch was tried with any of its lines, and the object's share of it with the last.
func (o *object) originalAliases(records provenance.Numbers) (aliases []provenance.Alias) {
	for i, s := range o.Stretches {
		own := o.records[i]
		if !provenance.IsOfFile(s.Lane) || len(own.Within(records)) == 0 {
			continue
		}
		share := objectShare{Object: provenance.ObjectContent(o.Label)[:16], Lines: s.Lines, Total: s.Total}
		share.First, share.Last = originalRecords(s)
		inOriginal := provenance.Numbers{{share.First, share.Last}}
		aliases = append(aliases, provenance.Alias{Content: provenance.TriedViaObjectsContent(s.Shard), Records: inOriginal, AlwaysCounts: true})
		if records.Contains(own[len(own)-1][1]) {
			note, _ := json.Marshal(share) // strings and numbers always marshal
			aliases = append(aliases, provenance.Alias{Content: provenance.ViaObjectsContent(s.Shard), Records: inOriginal, Note: string(note)})
		}
	}
	return aliases
}

// skipViaObjects adds to a file's known records those that the table has from the objects that were made of it.
func (r *run) skipViaObjects(file *surveyed, listed history) {
	via := listed[provenance.ViaObjectsContent(file.content)]
	lines := map[[2]int64]int64{}
	var whole provenance.Numbers
	for _, note := range slices.Compact(slices.Sorted(slices.Values(via.Notes))) {
		var share objectShare
		if json.Unmarshal([]byte(note), &share) != nil {
			continue
		}
		records := [2]int64{share.First, share.Last}
		lines[records] += share.Lines
		if lines[records] >= share.Total {
			whole = append(whole, records)
		}
	}
	file.known = file.known.Plus(whole...)
	given := via.everGiven().Plus(listed.rejectedViaObjects(file.content)...)
	switch inPart := given.Minus(file.known); {
	case len(inPart) == 0, r.opts.Overlap == OverlapLoad:
	case r.opts.Overlap == OverlapSkip:
		file.known = file.known.Plus(inPart...)
	default:
		file.doubtful = inPart
		file.doubt = errors.New("the table has been given some of its records in the objects that a load made of it; load all of those, or " + overlapRemedy)
	}
}

func (h history) rejectedViaObjects(content string) provenance.Numbers {
	return h[provenance.TriedViaObjectsContent(content)].Rejected
}
