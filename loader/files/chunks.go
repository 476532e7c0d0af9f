package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"s3-loader/batching"
	"s3-loader/internal/envelope"
	"s3-loader/internal/stream"
	"s3-loader/loader/decode"
)

// A chunk ends at either limit.
const (
	chunkBytes   = 512 << 10
	chunkRecords = 4096
)

// errOutOfTurn makes a chunk let go of the decoder, and begin again once the chunk before it is in the buffer.
var errOutOfTurn = errors.New("the chunk before is not yet in the buffer")

// chunk is some neighbouring records of a file, which one goroutine decodes.
type chunk struct {
	lane *loadedRange
	// after is the number of the line before the first record.
	after   int64
	records []stream.Record
	// The records' Data, Details and Sequence are parts of these.
	text   []byte
	digits strings.Builder
}

// chunks have room for the record that passes chunkBytes, unless it is a long one.
var chunks = sync.Pool{New: func() any { return &chunk{text: make([]byte, 0, chunkBytes*9/8)} }}

func (c *chunk) add(record envelope.FileRecord, number int64, arrival time.Time) {
	var scratch [20]byte
	firstDigit, firstByte := c.digits.Len(), len(c.text)
	c.digits.Write(strconv.AppendInt(scratch[:0], number, 10))
	c.text = append(c.text, record.Data...)
	added := stream.Record{Sequence: c.digits.String()[firstDigit:], Arrival: arrival, Data: c.text[firstByte:], Form: record.Form}
	if len(record.Details) > 0 {
		c.text = append(c.text, record.Details...)
		added.Details = c.text[len(c.text)-len(record.Details):]
	}
	c.records = append(c.records, added)
}

func (c *chunk) full() bool { return len(c.text) >= chunkBytes || len(c.records) == chunkRecords }

func (c *chunk) recycle() {
	clear(c.records)
	*c = chunk{records: c.records[:0], text: c.text[:0]}
	chunks.Put(c)
}

// fileQueue decodes one file's chunks side by side, and appends them in order. One goroutine adds its records.
type fileQueue struct {
	*run
	file     *surveyed
	received time.Time

	decoders *errgroup.Group
	// alive ends with the reading, or with a chunk that fails.
	alive context.Context
	// nextTurn ends once all chunks so far are in the buffer, or else with alive.
	nextTurn context.Context

	// open is being filled, or nil. last is the number of the last line that was added or skipped.
	open *chunk
	lane *loadedRange
	last int64
}

// loadFile buffers the records that are not loaded yet.
func (r *run) loadFile(file *surveyed, received time.Time) error {
	if file.refusal != nil {
		r.done.Add(loadWork * file.Size)
		return file.refusal
	}
	q := &fileQueue{run: r, file: file, received: received}
	q.decoders, q.alive = errgroup.WithContext(r.reading)
	firstTurn, begin := context.WithCancel(q.alive)
	begin()
	q.nextTurn = firstTurn

	var skipped int64
	var number int64
	_, err := r.read(file.File, file.byLines, loadWork, func(record envelope.FileRecord) error {
		number += countLines(record.Data)
		if file.known.Contains(number) {
			skipped++
			return q.skip(number)
		}
		if file.doubtful.Contains(number) {
			return q.skip(number)
		}
		return q.add(record, number)
	})
	r.count(func(s *Summary) { s.Known += skipped })
	if err == nil && q.last != file.lines {
		err = fmt.Errorf("%w, from %d lines to %d", errChanged, file.lines, q.last)
	}
	if err == nil {
		err = q.send()
	}
	return cmp.Or(q.decoders.Wait(), err)
}

// add copies a record.
func (q *fileQueue) add(record envelope.FileRecord, number int64) error {
	if q.lane == nil {
		q.lane = &loadedRange{
			fileRange: fileRange{q.file.content, q.file.Name, q.file.scrubbing}, file: q.file, plan: q.archive.plan, overlap: q.opts.Overlap,
		}
	}
	if q.open == nil {
		q.open = chunks.Get().(*chunk)
		q.open.lane = q.lane
		q.open.after = q.last
	}
	q.open.add(record, number, q.file.Modified)
	q.last = number
	if q.open.full() {
		return q.send()
	}
	return nil
}

// skip ends the lane, which claims all that lies between its records.
func (q *fileQueue) skip(number int64) error {
	q.lane = nil
	q.last = number
	return q.send()
}

// send starts to decode the open chunk. Chunks get their slots in order, and the decoder has a worker for each slot.
// So a chunk that waits for its turn never keeps a worker from the one before it.
func (q *fileQueue) send() error {
	c := q.open
	if c == nil {
		return nil
	}
	if err := q.slots.Acquire(q.alive, 1); err != nil {
		return err
	}
	turn := q.nextTurn
	nextTurn, passTurn := context.WithCancel(q.alive)
	q.open = nil
	q.nextTurn = nextTurn
	q.decoders.Go(func() error {
		defer q.slots.Release(1)
		defer c.recycle()
		err := q.decode(c, turn, passTurn)
		if errors.Is(err, errOutOfTurn) {
			<-turn.Done()
			err = q.decode(c, turn, passTurn)
		}
		if err == nil {
			passTurn()
		}
		return err
	})
	return nil
}

// decode passes the turn as soon as the chunk's last record has its place, so that chunks are compressed side by side.
func (q *fileQueue) decode(c *chunk, turn context.Context, passTurn func()) error {
	last := c.records[len(c.records)-1].Sequence
	return q.pipeline.Decoder.Decode(q.alive, c.lane, q.received, position(c.after), c.records, func(output *decode.Output) error {
		endsChunk := output.Units[len(output.Units)-1].Position.Sequence == last
		// The decoder holds one large output at a time, and the chunk before may have one too.
		if output.Large && turn.Err() == nil {
			return errOutOfTurn
		}
		<-turn.Done()
		if err := q.alive.Err(); err != nil {
			return err
		}
		dropRepeats(output, q.file.begun)
		units := q.withoutKnownBadRows(c.lane, output)
		// Half an Append could not be counted, so a stop lets this one end.
		err := q.pipeline.Buffer.AppendThen(q.storing, c.lane, units, func() {
			if endsChunk {
				passTurn()
			}
		})
		if err == nil {
			q.count(func(s *Summary) { s.add(output) })
			q.noteUntimed(output)
		}
		return err
	})
}

// withoutKnownBadRows leaves out the records that have bad rows from the stream, as if they had not been read.
// They get no second bad row, and a later load can still give them to a table.
func (q *fileQueue) withoutKnownBadRows(lane *loadedRange, output *decode.Output) []batching.Unit {
	isKnown := map[int]bool{}
	for i := range output.Outcomes {
		outcome := &output.Outcomes[i]
		if q.file.object != nil && outcome.Cause != "" && q.archive.hasBadRowFromStream(q.file.object, numberOf(output, outcome), outcome) {
			isKnown[outcome.Unit] = true
			outcome.Cause, outcome.Items = "", nil // so the summary counts it
		}
	}
	if len(isKnown) == 0 && !lane.isBroken {
		return output.Units
	}
	var units []batching.Unit
	for i, unit := range output.Units {
		if !isKnown[i] {
			unit.BeginsMark = lane.isBroken
			units = append(units, unit)
		}
		lane.isBroken = isKnown[i]
	}
	return units
}
