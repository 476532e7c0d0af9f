package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/big"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/segmentio/asm/base64"

	"s3-loader/internal/retry"
	"s3-loader/test/fakeaws"
)

const (
	streamARN       = "arn:aws:kinesis:us-east-1:000000000000:stream/bench"
	maxReplyRecords = 10_000
	// maxReplyBytes is Kinesis's 10 MiB, in base64.
	maxReplyBytes = 10 << 20 / 3 * 4
	// A subscription gets 2 MiB a second, in five events.
	eventInterval = 200 * time.Millisecond
	eventBytes    = 2 << 20 / 5 / 3 * 4
	// sequencePrefix makes sequence numbers as long as Kinesis's.
	sequencePrefix = "49000000000000000000000000000000000000000000"
	firstSequence  = 100_000_000_000
)

// records are a stream's Kinesis records.
type records struct {
	count  int
	append func(to []byte, index int) []byte
}

// stream is a Kinesis that never throttles. It serves each shard one stretch of the records.
type stream struct {
	records
	// arrival is every record's, in JSON.
	arrival string
	shards  []shard
	// began is when the first record was served, or nil.
	began   atomic.Pointer[time.Time]
	buffers sync.Pool
}

// shard says how far a reader has got.
type shard struct {
	// read is set once a record has been served, finished once the last has, and polled once it is read again after that.
	read, finished, polled atomic.Bool
}

func newStream(all records, shards int) *stream {
	s := &stream{records: all, arrival: fmt.Sprint(time.Now().Unix()-1, ".5"), shards: make([]shard, shards)}
	s.buffers.New = func() any { return new([]byte) }
	return s
}

// allRead reports whether every shard has given a record.
func (s *stream) allRead() bool { return s.every(func(sh *shard) bool { return sh.read.Load() }) }

// drained reports whether every shard has been read to its end.
func (s *stream) drained() bool { return s.every(func(sh *shard) bool { return sh.finished.Load() }) }

// buffered reports whether the loader has come back for more of every drained shard, and so has taken in all its records.
func (s *stream) buffered() bool { return s.every(func(sh *shard) bool { return sh.polled.Load() }) }

func (s *stream) every(holds func(*shard) bool) bool {
	for i := range s.shards {
		if !holds(&s.shards[i]) {
			return false
		}
	}
	return true
}

// cursor is the index of a shard's next record.
type cursor struct{ shard, at int }

func (c cursor) String() string { return fmt.Sprintf("%d/%d", c.shard, c.at) }

func (s *stream) start(shard int) int { return s.count * shard / len(s.shards) }

func appendSequence(to []byte, index int) []byte {
	return strconv.AppendInt(append(to, sequencePrefix...), firstSequence+int64(index), 10)
}

// seek takes any position but a sequence number for the shard's start.
func (s *stream) seek(shardID, kind, sequence string) cursor {
	shard, _ := strconv.Atoi(strings.TrimPrefix(shardID, "shardId-"))
	c := cursor{shard, s.start(shard)}
	if n, err := strconv.Atoi(strings.TrimPrefix(sequence, sequencePrefix)); err == nil {
		c.at = n - firstSequence
	}
	if kind == "AFTER_SEQUENCE_NUMBER" {
		c.at++
	}
	return c
}

func (s *stream) describeShards() (list []any) {
	edge := func(i int, plus int64) string {
		key := new(big.Int).Lsh(big.NewInt(int64(i)), 128)
		return key.Div(key, big.NewInt(int64(len(s.shards)))).Add(key, big.NewInt(plus)).String()
	}
	for i := range s.shards {
		list = append(list, map[string]any{
			"ShardId":             fmt.Sprintf("shardId-%012d", i),
			"HashKeyRange":        map[string]string{"StartingHashKey": edge(i, 0), "EndingHashKey": edge(i+1, -1)},
			"SequenceNumberRange": map[string]string{"StartingSequenceNumber": string(appendSequence(nil, s.start(i)))},
		})
	}
	return list
}

func (s *stream) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var in struct {
		ShardId, ShardIterator, ShardIteratorType, StartingSequenceNumber string
		StartingPosition                                                  struct{ Type, SequenceNumber string }
		Limit                                                             int
	}
	if err := json.NewDecoder(r.Body).Decode(&in); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "application/x-amz-json-1.1")
	reply := func(key string, value any) { _ = json.NewEncoder(w).Encode(map[string]any{key: value}) }
	about := map[string]any{
		"StreamName": "bench", "StreamARN": streamARN, "StreamStatus": "ACTIVE", "RetentionPeriodHours": 24,
		"OpenShardCount": len(s.shards), "StreamCreationTimestamp": 1772409480, "HasMoreShards": false,
	}

	switch _, action, _ := strings.Cut(r.Header.Get("X-Amz-Target"), "."); action {
	case "ListShards":
		reply("Shards", s.describeShards())
	case "DescribeStream":
		about["Shards"] = s.describeShards()
		reply("StreamDescription", about)
	case "DescribeStreamSummary":
		reply("StreamDescriptionSummary", about)
	case "DescribeStreamConsumer":
		reply("ConsumerDescription", map[string]string{"ConsumerARN": streamARN + "/consumer/bench:1", "ConsumerStatus": "ACTIVE"})
	case "GetShardIterator":
		reply("ShardIterator", s.seek(in.ShardId, in.ShardIteratorType, in.StartingSequenceNumber).String())
	case "GetRecords":
		s.getRecords(w, in.ShardIterator, cmp.Or(in.Limit, maxReplyRecords))
	case "SubscribeToShard":
		s.subscribe(w, r, s.seek(in.ShardId, in.StartingPosition.Type, in.StartingPosition.SequenceNumber))
	default:
		w.WriteHeader(http.StatusBadRequest)
		reply("__type", "UnknownOperationException")
	}
}

func (s *stream) getRecords(w http.ResponseWriter, iterator string, limit int) {
	var c cursor
	_, _ = fmt.Sscanf(iterator, "%d/%d", &c.shard, &c.at)
	s.shards[c.shard].polled.Store(s.shards[c.shard].finished.Load())
	buffer := s.buffers.Get().(*[]byte)
	defer s.buffers.Put(buffer)

	body := s.beginReply((*buffer)[:0], &c, limit, maxReplyBytes)
	*buffer = fmt.Appendf(body, `,"NextShardIterator":"%s"}`, c)
	w.Header().Set("Content-Length", strconv.Itoa(len(*buffer)))
	_, _ = w.Write(*buffer)
	s.noteServed(c)
}

// subscribe sends events until the reader goes.
func (s *stream) subscribe(w http.ResponseWriter, r *http.Request, c cursor) {
	w.Header().Set("Content-Type", "application/vnd.amazon.eventstream")
	send := func(name string, payload []byte) {
		_, _ = w.Write(fakeaws.Frame("event", name, payload))
		_ = http.NewResponseController(w).Flush()
	}
	send("initial-response", []byte("{}"))
	var event []byte
	for wait := time.Duration(0); retry.Sleep(r.Context(), wait) == nil; {
		event = s.beginReply(event[:0], &c, maxReplyRecords, eventBytes)
		event = fmt.Appendf(event, `,"ContinuationSequenceNumber":"%s"}`, appendSequence(nil, c.at))
		send("SubscribeToShardEvent", event)
		s.noteServed(c)
		if wait = eventInterval; s.shards[c.shard].finished.Load() {
			wait = 5 * time.Second
		}
	}
}

// beginReply appends the next records and the lag, and moves the cursor past them. It leaves the JSON object open.
func (s *stream) beginReply(body []byte, c *cursor, limit, maxBytes int) []byte {
	end := s.start(c.shard + 1)
	body = append(body, `{"Records":[`...)
	var data []byte
	for n := 0; n < limit && c.at < end && len(body) < maxBytes; n, c.at = n+1, c.at+1 {
		if n > 0 {
			body = append(body, ',')
		}
		data = s.append(data[:0], c.at)
		body = append(append(body, `{"ApproximateArrivalTimestamp":`...), s.arrival...)
		body = appendBase64(append(body, `,"Data":"`...), data)
		body = strconv.AppendInt(append(body, `","PartitionKey":"`...), int64(c.at), 10)
		body = appendSequence(append(body, `","SequenceNumber":"`...), c.at)
		body = append(body, `"}`...)
	}
	return fmt.Appendf(body, `],"MillisBehindLatest":%d`, min(end-c.at, 1)*3_600_000)
}

func (s *stream) noteServed(c cursor) {
	if c.at > s.start(c.shard) {
		s.began.CompareAndSwap(nil, new(time.Now()))
		s.shards[c.shard].read.Store(true)
	}
	if c.at == s.start(c.shard+1) {
		s.shards[c.shard].finished.Store(true)
	}
}

// appendBase64 is several times as fast as the standard library's, which leaves the cores to the loader.
func appendBase64(to, data []byte) []byte {
	start, size := len(to), base64.StdEncoding.EncodedLen(len(data))
	to = slices.Grow(to, size)[:start+size]
	base64.StdEncoding.Encode(to[start:], data)
	return to
}
