package checkpoint

import (
	"fmt"
	"strings"
	"time"

	"s3-loader/internal/fault"
	"s3-loader/internal/stream"
)

// initialPosition is input.initialPosition as the rows keep it.
func (o *Options) initialPosition() string {
	if o.InitialPosition == AtTimestamp {
		return positionAt(o.InitialTimestamp)
	}
	return o.InitialPosition
}

// positionAt is a start at a given time, as the rows keep it.
func positionAt(start time.Time) string {
	return AtTimestamp + " " + start.UTC().Format(time.RFC3339Nano)
}

// pinnedInitialPosition is input.initialPosition as a new lease table keeps it. LATEST gets the time that it stood for.
func (o *Options) pinnedInitialPosition(now time.Time) string {
	if o.InitialPosition == Latest {
		return Latest + " " + now.UTC().Format(time.RFC3339Nano)
	}
	return o.initialPosition()
}

// ReadingBegan is the time before which the workers have read no record, as far as the rows show. It may be zero.
func ReadingBegan(rows []Row, tableCreated time.Time) time.Time {
	return readingBegan(firstPosition(rows), tableCreated)
}

// readingBegan is the time before which the workers have read no record, given a row's InitialPosition.
// It is zero for TRIM_HORIZON. Other loaders write no InitialPosition, so the lease table's creation time stands in.
func readingBegan(initialPosition string, tableCreated time.Time) time.Time {
	if initialPosition == TrimHorizon {
		return time.Time{}
	}
	_, text, _ := strings.Cut(initialPosition, " ")
	if began, err := time.Parse(time.RFC3339Nano, text); err == nil {
		return began
	}
	return tableCreated
}

// firstPosition is the input.initialPosition that the lease table was started with, or "" if the rows do not show it.
func firstPosition(rows []Row) (first string) {
	// Workers that start together may each note another moment for LATEST.
	for _, row := range rows {
		if row.InitialPosition != "" && (first == "" || row.InitialPosition < first) {
			first = row.InitialPosition
		}
	}
	if first != "" {
		return first
	}
	// Other loaders do not note it, but their rows show it until the first checkpoint.
	for _, row := range rows {
		switch {
		case row.Checkpoint == AtTimestamp && !row.Floor.IsZero():
			return positionAt(row.Floor)
		case row.Checkpoint == Latest:
			return Latest
		}
	}
	return ""
}

// CheckInitialPosition returns a warning if the rows make this worker's input.initialPosition of no effect,
// and a Mistake if they would keep it from reading anything. now is on Kinesis's clock.
func (c *Coordinator) CheckInitialPosition(rows []Row, now time.Time) (warning string, err error) {
	for _, row := range rows {
		if row.unstarted() && row.Floor.After(now.Add(stream.MaxStartAhead)) {
			return "", &fault.Mistake{
				Problem: fmt.Sprintf("lease table %q was started at %s, so %s would skip every record until then, whatever input.initialPosition says",
					c.table.name, row.Floor.UTC().Format(time.RFC3339), row.Shard),
				Remedy: "stop the loaders and delete the lease table, or use a new input.appName",
			}
		}
	}
	first := firstPosition(rows)
	configured := c.options.initialPosition()
	if strings.HasPrefix(first, Latest) {
		first = Latest
	}
	switch {
	case len(rows) == 0 || first == configured:
	case first != "":
		warning = fmt.Sprintf("input.initialPosition is %s, but has no effect: lease table %q was used with %s before, and decides where reading goes on",
			configured, c.table.name, first)
	case c.options.InitialPosition == AtTimestamp:
		warning = fmt.Sprintf("input.initialPosition is %s, but has no effect: lease table %q exists, and decides where reading goes on",
			configured, c.table.name)
	}
	if warning != "" {
		warning += "; to give the tables earlier records, run s3-loader rewind, and to fill a new path from there, use a new input.appName"
	}
	return warning, nil
}
