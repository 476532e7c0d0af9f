package files

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"s3-loader/internal/badrow"
	"s3-loader/internal/envelope"
	"s3-loader/internal/format"
	"s3-loader/internal/provenance"
	"s3-loader/internal/scrub"
	"s3-loader/internal/stream"
	"s3-loader/loader"
	"s3-loader/loader/decode"
)

const (
	// A window of bad rows ends at either limit.
	windowRows         = 25_000
	windowPayloadBytes = 16 << 20
)

// Why a bad row is not replayed, other than that its record is rejected again.
const (
	causeUnreadable     badrow.Cause = "unreadable_bad_row"
	causePartlyLoaded   badrow.Cause = "partly_loaded"
	causeLoadFile       badrow.Cause = "load_its_file_again"
	causeNoTable        badrow.Cause = "no_good_table"
	causeNoPayload      badrow.Cause = "no_payload"
	causeOtherKey       badrow.Cause = "other_hash_key"
	causeHashesUntold   badrow.Cause = "other_hashed_paths"
	causeLoadUnfinished badrow.Cause = "load_unfinished"
	causeMayBeLoaded    badrow.Cause = "may_be_loaded"
)

// BadTable is a table of bad rows.
type BadTable interface {
	// EachBadRow gives each row with its record's stream, shard and position. The rows of one record are neighbours.
	EachBadRow(ctx context.Context, visit func(streamName string, from stream.Origin, row []byte) error) error
}

// replay is a window of bad rows. To the table each is a file of one record, so a row that still
// fails leaves no trace there, and a later replay tries it again.
type replay struct {
	*run
	rows     []*badRow
	bytes    int
	reported int
	// accounts are the good table's, as they were when the window was full.
	accounts provenance.Accounts
	// list is the good table's, as far as it is about the window.
	list *provenance.List
	// newGroups says, for a job with no table, which groups no earlier replay has loaded from.
	newGroups map[string]bool
	// file is the content of the file that is being read, or empty.
	file string
	// last is the latest row's scrubbing, which its neighbours are likely to share.
	last rowScrubbing
}

// Replay loads the payloads of the bad rows in files, into the destinations that rejected them. A row
// that still fails is reported and counted, and no new bad row is stored.
func (j *Job) Replay(ctx context.Context, source *Source) error {
	return j.run(ctx, func(r *run) error {
		r.replays = true
		p := &replay{run: r}
		// A row is a line, and holds its payload in base64.
		rows := r.pipeline.Decoder.Unwrapping()
		rows.Purpose = format.Text
		rows.Service = ""
		rows.MaxInnerBytes *= 2
		if err := r.begin(source, rows); err != nil {
			return err
		}
		return r.eachWindow(source, func(files []*surveyed) error {
			for _, file := range files {
				var failure error
				var number int64
				p.file = file.content
				_, err := r.read(file.File, false, loadWork, func(line envelope.FileRecord) error {
					number++
					failure = p.add(fmt.Sprintf("%s %d", file.content, number), fmt.Sprintf("%s, row %d", file.Name, number), place{}, line.Data)
					return failure
				})
				switch {
				case failure != nil:
					return failure
				case err != nil:
					r.fail(file.File, err)
				default:
					r.count(func(s *Summary) { s.LoadedFiles++ })
				}
			}
			return p.flush()
		})
	})
}

// ReplayTable is Replay for the rows of a table.
func (j *Job) ReplayTable(ctx context.Context, table BadTable) error {
	return j.run(ctx, func(r *run) error {
		p := &replay{run: r}
		// One compressed record can give several equal rows.
		var last string
		copies := map[[sha256.Size]byte]int{}
		err := table.EachBadRow(r.reading, func(streamName string, from stream.Origin, row []byte) error {
			origin := originText(streamName, from)
			if read, err := badrow.Read(row); err == nil && read.FromMirror {
				return p.add(mirrorText(origin, read), origin, place{}, row)
			}
			// A file's record has several rows if it was rejected under different scrubbing. They share its place.
			var source place
			// A real stream may have that name too, but no shard's id is as long as a file's hash.
			if streamName == provenance.FileStream && len(from.Shard) == 2*sha256.Size && from.Sub == 0 {
				source.content = from.Shard
				source.number, _ = strconv.ParseInt(from.Sequence, 10, 64)
			}
			if origin != last {
				clear(copies)
			}
			last = origin
			digest := sha256.Sum256(row)
			copies[digest]++
			return p.add(fmt.Sprintf("%s %x %d", origin, digest, copies[digest]), origin, source, row)
		})
		return errors.Join(err, p.flush())
	})
}

// add takes what the row is known by, and its source, unless it names its record itself.
func (p *replay) add(identity, name string, source place, line []byte) error {
	row, err := badrow.Read(line)
	if err != nil {
		p.reject(&badRow{name: name}, causeUnreadable, "")
		return nil //nolint:nilerr // it is reported, and the other rows go on
	}
	if row.FromMirror && p.reviews() {
		p.review(&badRow{Row: row, name: name}, OfMirror, "")
		return nil
	}
	if row.Settled {
		p.count(func(s *Summary) { s.Known++ })
		return nil
	}
	// The objects have a mirror's change already.
	row.TableOnly = row.TableOnly || row.FromMirror
	added := &badRow{Row: row, name: name, place: placeByText(identity), source: source, storedIn: p.file}
	added.placeByOrigin()
	added.findRelated()
	p.rows = append(p.rows, added)
	if p.bytes += len(row.Payload); len(p.rows) < windowRows && p.bytes < windowPayloadBytes {
		return nil
	}
	return p.flush()
}

// lookUp asks the table about a window's rows. A row gets its record's own place if another load of the file would try that record again.
// Whichever comes first then loads it.
func (p *replay) lookUp(rows []*badRow) (earlier history, err error) {
	contents := map[string]bool{}
	for _, row := range rows {
		for _, content := range append([]string{row.content, row.former.content, row.source.content}, row.related...) {
			contents[content] = true
		}
	}
	if delete(contents, ""); p.opts.Table == nil || len(contents) == 0 {
		return nil, p.reading.Err()
	}
	if earlier, err = p.historyOf(slices.Collect(maps.Keys(contents))); err != nil {
		return nil, err
	}
	for _, row := range rows {
		if earlier[row.source.content].Rejected.Contains(row.source.number) && !earlier.has(row.place) {
			row.place = row.source
			row.findRelated()
		}
	}
	p.accounts, err = p.opts.Table.Accounts(p.reading)
	return earlier, err
}

func (h history) has(at place) bool { return h[at.content].Loaded.Contains(at.number) }

func (p *replay) flush() error {
	rows := p.rows
	p.rows, p.bytes = nil, 0
	earlier, err := p.lookUp(rows)
	if err != nil {
		return err
	}
	p.list = earlier.list()
	seen, received := map[place]bool{}, time.Now()
	// A record with bad rows of both kinds is in the objects already, so the table's row goes first.
	for _, tableOnly := range []bool{true, false} {
		for _, row := range rows {
			switch {
			case row.TableOnly != tableOnly:
				continue
			case p.opts.Table == nil && tableOnly:
				p.reject(row, causeNoTable, "")
			case (p.opts.Table != nil || row.Origin != nil) && (seen[row.place] || earlier.has(row.place) || earlier.has(row.former)):
				p.skipLoaded(row)
			case row.Withheld:
				p.reject(row, causeNoPayload, "")
			default:
				if seen[row.place], err = p.retry(row, earlier, received); err != nil {
					return err
				}
			}
		}
	}
	return p.storeAll()
}

// retry buffers all that a row's payload lacks, or none of it.
func (p *replay) retry(row *badRow, earlier history, received time.Time) (buffered bool, err error) {
	scrubbing := p.scrubbingOf(row.Row)
	if scrubbing.refusal != "" {
		p.reject(row, scrubbing.refusal, "")
		return false, nil
	}
	payload := []stream.Record{{Sequence: position(row.number).Sequence, Arrival: time.Now(), Data: row.Payload}}
	if row.TableOnly || row.Unwrapped {
		payload[0].Form = stream.Refused
	}
	lane := &replayedRange{fileRange: fileRange{row.content, row.name, scrubbing.rules}, row: row, overlap: p.opts.Overlap}
	err = p.pipeline.Decoder.Decode(p.reading, lane, received, position(row.number-1), payload, func(output *decode.Output) error {
		isMissing, cause := missingRecords(row.Row, output.Outcomes)
		if row.place == row.source && p.holdsOtherRecords(row.Payload, output) {
			// Another load of the file gives these records places of their own, and would not know of this replay.
			cause = causeLoadFile
		}
		if cause != "" {
			p.reject(row, cause, reasonFor(cause, output.Outcomes))
			return nil
		}
		if !p.isStillWanted(row, output) {
			return nil
		}
		if isNew, err := p.isNewToObjects(row); !isNew {
			return err
		}
		if p.reviews() {
			p.review(row, Loadable, "")
			return nil
		}
		lane.note = noteOf(row, output.Outcomes, isMissing)
		output.Keep(func(outcome *decode.Outcome, part int) bool {
			// The objects already have what only the table rejected.
			return isMissing(outcome) && (part == loader.TablePart || !row.TableOnly)
		})
		dropRepeats(output, earlier[row.content].Begun)
		if err := p.pipeline.Buffer.Append(p.storing, lane, output.Units); err != nil {
			return err
		}
		p.count(func(s *Summary) {
			s.Loaded++
			if row.Origin == nil {
				s.Unnamed++
			}
		})
		p.noteUntimed(output)
		buffered = true
		return nil
	})
	return buffered, err
}

// holdsOtherRecords reports whether a payload gave anything but itself: several values, an array's elements, or log events.
func (p *replay) holdsOtherRecords(payload []byte, output *decode.Output) bool {
	if len(output.Outcomes) != 1 || output.Messages > 0 {
		return true
	}
	purpose := p.pipeline.Decoder.Unwrapping().Purpose
	isArray := (purpose == format.JSON || purpose == format.Changes) && bytes.HasPrefix(bytes.TrimSpace(payload), []byte("["))
	return isArray && output.Outcomes[0].Cause == ""
}

// missingRecords tells which of its payload's records a bad row stood for, or says why they cannot be loaded.
func missingRecords(row badrow.Row, outcomes []decode.Outcome) (isMissing func(*decode.Outcome) bool, cause badrow.Cause) {
	isLarge := func(o *decode.Outcome) bool { return int(o.Cut.Size) > row.InnerLimit }
	// One large line or value may give several records, as a message of CloudWatch Logs does.
	var large int
	largeAreSound := true
	for i := range outcomes {
		outcome := &outcomes[i]
		cause = cmp.Or(cause, outcome.Cause)
		if isLarge(outcome) {
			largeAreSound = largeAreSound && outcome.Cause == ""
			if i == 0 || outcomes[i-1].Cut != outcome.Cut {
				large++
			}
		}
	}
	switch {
	case row.InnerLimit == 0 && row.Partial && cause == "":
		return nil, causePartlyLoaded
	case row.InnerLimit == 0, row.Oversized > 0 && !row.Partial:
		return func(*decode.Outcome) bool { return true }, cause
	// From here on, the smaller records were loaded, or have bad rows of their own.
	case row.Oversized > 0 && large == row.Oversized && largeAreSound:
		return isLarge, ""
	case row.Oversized == 0 && large > 0 && cause == "":
		return isLarge, "" // Snowplow's rows give no count to check
	}
	return nil, cmp.Or(cause, causePartlyLoaded)
}

// rowScrubbing is what the payloads of some bad rows still need.
type rowScrubbing struct {
	// The rows have these in common.
	mark      string
	tableOnly bool

	rules *scrub.Rules
	// refusal is empty unless the rows cannot be replayed.
	refusal badrow.Cause
}

func (p *replay) scrubbingOf(row badrow.Row) rowScrubbing {
	if p.last.rules != nil && p.last.mark == row.Scrubbed && p.last.tableOnly == row.TableOnly {
		return p.last
	}
	rules, err := p.rulesAfter(row.Scrubbed, !row.TableOnly)
	p.last = rowScrubbing{mark: row.Scrubbed, tableOnly: row.TableOnly, rules: rules}
	switch {
	case errors.Is(err, scrub.ErrOtherKey):
		p.last.refusal = causeOtherKey
	case errors.Is(err, errHashesUntold), errors.Is(err, scrub.ErrHashedAsSent):
		p.last.refusal = causeHashesUntold
	case err != nil:
		p.last.refusal = causeUnreadable
	}
	return p.last
}
