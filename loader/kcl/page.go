package kcl

import (
	"bytes"
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/segmentio/asm/base64"

	"s3-loader/internal/jsonscan"
	"s3-loader/internal/stream"
)

// page is the memory of one reply or event. Its records are decoded where they lie, since the SDK
// would copy them several times, at more cost than gzip's.
type page struct {
	body    bytes.Buffer
	records []stream.Record
	// class is the pool that it goes back to.
	class int
}

// A page's size is 4 to 7 times a power of two, so at most a fifth of it is spare.
func pageSize(class int) int64 { return int64(4+class%4) * minReplyBytes / 4 << (class / 4) }

var (
	pages     = make([]sync.Pool, 4*bits.Len(maxReplyBytes/minReplyBytes))
	scratches = sync.Pool{New: func() any { return new([]byte) }}
)

// newPage has room for a body of that size, and grows for one past maxReplyBytes.
func newPage(size int64) *page {
	class := 0
	for pageSize(class) < min(size, maxReplyBytes)+bytes.MinRead {
		class++
	}
	if p, reused := pages[class].Get().(*page); reused {
		return p
	}
	return &page{body: *bytes.NewBuffer(make([]byte, 0, pageSize(class))), class: class}
}

// free is for when nothing refers to the records any more.
func (p *page) free() {
	clear(p.records)
	p.body.Reset()
	if p.records = p.records[:0]; int64(p.body.Cap()) == pageSize(p.class) {
		pages[p.class].Put(p)
	}
}

// takeRecords decodes a reply's records, which overwrites them, and returns the rest of it for the SDK.
func (p *page) takeRecords(reply []byte) (rest []byte, err error) {
	scratch := scratches.Get().(*[]byte)
	defer scratches.Put(scratch)

	c := jsonscan.New(reply, jsonscan.StandardDepth)
	for name := range c.Members() {
		if string(name) != "Records" {
			c.Value()
			continue
		}
		if rest != nil {
			return nil, errors.New("decode a reply from Kinesis: it has two lists of records")
		}
		start := c.Offset()
		for range c.Elements() {
			record, err := readRecord(&c, scratch)
			if err != nil {
				return nil, fmt.Errorf("decode record %d of a reply from Kinesis: %w", len(p.records), err)
			}
			p.records = append(p.records, record)
		}
		rest = slices.Concat(reply[:start], []byte("[]"), reply[c.Offset():])
	}
	if err := c.End(); err != nil {
		return nil, fmt.Errorf("decode a reply from Kinesis: %w", err)
	}
	if rest == nil {
		return nil, errIncomplete
	}
	return rest, nil
}

func readRecord(c *jsonscan.Cursor, scratch *[]byte) (record stream.Record, _ error) {
	for name := range c.Members() {
		if c.Next() == 'n' {
			name = nil // a null is as good as absent
		}
		switch string(name) {
		case "Data":
			text := c.Unquoted()
			*scratch = slices.Grow((*scratch)[:0], len(text))[:len(text)]
			size, err := base64.StdEncoding.Decode(*scratch, text)
			if err != nil {
				return record, err
			}
			record.Data = slices.Clip(text[:copy(text, (*scratch)[:size])])
		case "SequenceNumber":
			record.Sequence = string(c.Unquoted())
		case "ApproximateArrivalTimestamp":
			seconds, err := strconv.ParseFloat(string(c.Value()), 64)
			if err != nil {
				return record, errors.New("its arrival time is not a number")
			}
			record.Arrival = time.UnixMilli(int64(seconds * 1000)).UTC()
		default:
			c.Value()
		}
	}
	// It would otherwise pass for a record already delivered, or for an empty one.
	if record.Sequence == "" || record.Data == nil {
		return record, errIncomplete
	}
	return record, nil
}
