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
	scratches = sync.Pool{New: func() any { return &scratch{tree: jsonscan.Tree{Bulk: true}} }}
)

// scratch is the room in which a reply is decoded.
type scratch struct {
	tree jsonscan.Tree
	data []byte
}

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
	p.records = p.records[:0]
	if int64(p.body.Cap()) == pageSize(p.class) {
		pages[p.class].Put(p)
	}
}

// takeRecords decodes a reply's records in place, and returns the reply without them for the SDK.
func (p *page) takeRecords(reply []byte) (rest []byte, err error) {
	s := scratches.Get().(*scratch)
	defer scratches.Put(s)
	defer s.tree.Release()

	root, err := s.tree.Parse(reply, jsonscan.StandardDepth)
	if err != nil {
		return nil, fmt.Errorf("decode a reply from Kinesis: %w", err)
	}
	var list jsonscan.Node
	for name, value := range root.Members() {
		switch {
		case string(name.Unquoted()) != "Records":
			rest = jsonscan.AppendMember(rest, name, value)
		case list.Kind() != 0:
			return nil, errors.New("decode a reply from Kinesis: it has two lists of records")
		default:
			list = value
		}
	}
	if list.Kind() != '[' {
		return nil, errIncomplete
	}
	for i, element := range list.Elements() {
		record, err := s.readRecord(element)
		if err != nil {
			return nil, fmt.Errorf("decode record %d of a reply from Kinesis: %w", i, err)
		}
		p.records = append(p.records, record)
	}
	return jsonscan.CloseObject(append(rest, `,"Records":[]`...), 0), nil
}

func (s *scratch) readRecord(object jsonscan.Node) (record stream.Record, _ error) {
	var text []byte
	var key jsonscan.Node
	for name, value := range object.Members() {
		switch string(name.Unquoted()) {
		case "Data":
			text = value.Unquoted()
		case "PartitionKey":
			key = value
		case "SequenceNumber":
			record.Sequence = string(value.Unquoted())
		case "ApproximateArrivalTimestamp":
			if seconds, err := strconv.ParseFloat(string(value.Text()), 64); err == nil {
				record.Arrival = time.UnixMilli(int64(seconds * 1000)).UTC()
			} else if value.Kind() != 'n' {
				return record, errors.New("its arrival time is not a number")
			}
		}
	}
	// It would otherwise pass for a record already delivered, or for an empty one.
	if record.Sequence == "" || text == nil {
		return record, errIncomplete
	}
	s.data = slices.Grow(s.data[:0], len(text))[:len(text)]
	size, err := base64.StdEncoding.Decode(s.data, text)
	if err != nil {
		return record, err
	}
	record.Data = slices.Clip(text[:copy(text, s.data[:size])])
	record.PartitionKey = s.unquoteInPlace(key)
	return record, nil
}

// unquoteInPlace is Node.Unquoted without an allocation. It overwrites the string.
func (s *scratch) unquoteInPlace(value jsonscan.Node) []byte {
	if plain, isPlain := value.Plain(); isPlain || value.Kind() != '"' {
		return slices.Clip(plain)
	}
	text := value.Text()
	s.data, _ = jsonscan.AppendUnquoted(s.data[:0], text)
	return slices.Clip(text[:copy(text, s.data)])
}
