package mirror

import (
	"context"
	"maps"
	"slices"
	"time"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"s3-loader/internal/change"
	"s3-loader/internal/typed"
	"s3-loader/sink/iceberg/ledger"
	"s3-loader/sink/iceberg/scan"
)

// history is one source table's changes in the log, divided into those that its mirror has merged and the fresh ones.
type history struct {
	log    *changeLog
	source string
	// cursor is the sequence number of the log up to which the mirror has merged.
	cursor int64
	// stamps has the load_tstamp of each commit after the cursor, in milliseconds. They tell the fresh changes in a
	// compacted file from the rest. stamps is nil if the snapshots no longer say, and all of such a file then counts as fresh.
	stamps map[int64]bool
}

func (l *changeLog) historyOf(source string, cursor int64) *history {
	return &history{log: l, source: source, cursor: cursor, stamps: l.stampsAfter(cursor)}
}

func (l *changeLog) stampsAfter(cursor int64) map[int64]bool {
	stamps := map[int64]bool{}
	for _, snapshot := range l.lineage {
		if snapshot.SequenceNumber <= cursor {
			return stamps
		}
		summary := summaryOf(snapshot)
		stamp, isLoad := ledger.StampIn(summary.Properties)
		switch {
		case isLoad:
			stamps[stamp.UnixMilli()] = true
		case summary.Operation != table.OpReplace && summary.Operation != table.OpDelete:
			return nil // another engine may have added rows
		}
		if snapshot.SequenceNumber == cursor+1 {
			return stamps
		}
	}
	return nil
}

// wasEdited reports whether the snapshots show that the log was rolled back, or that another writer has deleted from it.
func (l *changeLog) wasEdited() bool {
	expected := l.table.Metadata().LastSequenceNumber()
	for _, snapshot := range l.lineage {
		summary := summaryOf(snapshot)
		keepsRows := summary.Operation == table.OpAppend || summary.Operation == table.OpReplace
		if snapshot.SequenceNumber != expected || !keepsRows && summary.Properties[trimKey] == "" {
			return true
		}
		expected--
	}
	return false
}

// stillMerged lowers a cursor if the log has been rolled back or restored since. The snapshots that it now has may never have been merged.
func (l *changeLog) stillMerged(cursor, snapshotID int64) int64 {
	inLineage := func(id int64) bool {
		return slices.ContainsFunc(l.lineage, func(s table.Snapshot) bool { return s.SnapshotID == id })
	}
	if inLineage(snapshotID) {
		return cursor
	}
	// A log that is restored from an earlier metadata file gives its sequence numbers again.
	isReused := slices.ContainsFunc(l.lineage, func(s table.Snapshot) bool { return s.SequenceNumber == cursor })
	if isReused || l.table.Metadata().LastSequenceNumber() < cursor {
		return 0
	}
	for _, ancestor := range ancestorsOf(l.table, snapshotID) {
		if inLineage(ancestor.SnapshotID) {
			return ancestor.SequenceNumber
		}
	}
	return cursor
}

func (h *history) files() []*scan.File { return h.log.files[h.source] }

// hasNewFiles is also true if compaction has only moved merged changes into one.
func (h *history) hasNewFiles() bool {
	return slices.ContainsFunc(h.files(), func(file *scan.File) bool { return file.Sequence > h.cursor })
}

// stampsIn gives the range of a file's load_tstamp, in milliseconds.
func (h *history) stampsIn(file *scan.File) (first, last int64, known bool) {
	lower, upper, known := file.Bounds(h.log.fields[loadTimePart])
	if !known {
		return 0, 0, false
	}
	return lower.Int() / 1000, upper.Int() / 1000, true
}

// mayHold reports which kinds of change a file may have.
func (h *history) mayHold(file *scan.File) (freshOnes, mergedOnes bool) {
	first, last, known := h.stampsIn(file)
	switch {
	case file.Sequence <= h.cursor:
		return false, true
	case h.stamps == nil:
		return true, false
	case !known:
		return len(h.stamps) > 0, true
	case first == last:
		return h.stamps[first], !h.stamps[first]
	}
	for stamp := range h.stamps {
		if first <= stamp && stamp <= last {
			return true, true
		}
	}
	return false, true
}

// backlog gives the size of the files with fresh changes, and when the oldest of those reached the log. That is zero if there are none.
func (h *history) backlog() (bytes int64, since time.Time) {
	var earliest int64
	if len(h.stamps) > 0 {
		earliest = slices.Min(slices.Collect(maps.Keys(h.stamps)))
	}
	for _, file := range h.files() {
		if freshOnes, _ := h.mayHold(file); !freshOnes {
			continue
		}
		bytes += file.FileSizeBytes()
		first, _, known := h.stampsIn(file)
		if !known {
			first = h.log.head().TimestampMs
		}
		if arrived := time.UnixMilli(max(first, earliest)); since.IsZero() || arrived.Before(since) {
			since = arrived
		}
	}
	return bytes, since
}

// mayHaveLoadSince reports whether some row of an initial load may have been sent at that time or later.
func (h *history) mayHaveLoadSince(since time.Time) bool {
	return slices.ContainsFunc(h.files(), func(file *scan.File) bool {
		_, last, known := file.Bounds(h.log.fields[sentPart])
		return h.log.mayHaveLoad(file) && (!known || last.Int() >= since.UnixMicro())
	})
}

func (l *changeLog) mayHaveLoad(file *scan.File) bool {
	lowest, _, known := file.Bounds(l.fields[versionPart])
	return known && string(lowest) < change.ChangePrefix
}

// floors say which changes are void.
type floors struct {
	// Reloaded voids the changes that were sent before it.
	Reloaded time.Time `json:"reloaded,omitzero"`
	// Truncated voids the changes up to this version. TruncateTime and TruncateSent are that truncate's times.
	Truncated    string    `json:"truncated,omitempty"`
	TruncateTime time.Time `json:"truncateTime,omitzero"`
	TruncateSent time.Time `json:"truncateSent,omitzero"`
}

func (f floors) truncates(e *event) bool {
	return f.Truncated != "" && string(e.version()) <= f.Truncated
}

// cover reports whether every change that has left the log is void, so that the log can rebuild the mirror.
func (f floors) cover(gone trimmed) bool {
	return gone.Sequence == 0 || gone.Sent.Before(f.Reloaded) || f.Truncated != "" && gone.Version <= f.Truncated
}

// selection picks some of a history's changes.
type selection struct {
	fresh, merged bool
	// Changes that were sent before sentFrom are left out, and so are those below versionFrom.
	sentFrom    time.Time
	versionFrom string
	// parts are read beside the operation, the version and the time of sending.
	parts []part
}

// each visits changes in no order. The event lasts until visit returns.
func (h *history) each(ctx context.Context, pick selection, visit func(*event) error) error {
	parts := append([]part{opPart, versionPart, sentPart, sourcePart, loadTimePart}, pick.parts...)
	fields := make([]ice.NestedField, len(parts))
	for i, p := range parts {
		fields[i] = h.log.fields[p]
	}
	sentFrom := pick.sentFrom.UnixMicro()
	admits := func(bounds bounded) bool {
		if _, last, known := bounds(h.log.fields[sentPart]); known && last.Int() < sentFrom {
			return false
		}
		_, highest, known := bounds(h.log.fields[versionPart])
		return !known || string(highest) >= pick.versionFrom
	}

	var e event
	for _, file := range h.files() {
		freshOnes, mergedOnes := h.mayHold(file)
		if isWanted := pick.fresh && freshOnes || pick.merged && mergedOnes; !isWanted {
			continue
		}
		err := eachRow(ctx, h.log.table, file, fields, admits, func(_ int64, row []typed.Value) error {
			for i, p := range parts {
				e.parts[p] = row[i]
			}
			isFresh := freshOnes && (!mergedOnes || h.stamps[e.number(loadTimePart)/1000])
			switch {
			case isFresh && !pick.fresh, !isFresh && !pick.merged:
			case string(e.parts[sourcePart]) != h.source:
			case e.number(sentPart) < sentFrom, string(e.version()) < pick.versionFrom:
			case isFresh:
				e.flags = fresh | judged
				return visit(&e)
			default:
				e.flags = 0
				return visit(&e)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
