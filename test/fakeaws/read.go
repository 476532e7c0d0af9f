package fakeaws

import (
	"math"
	"sort"
	"time"
)

const (
	maxReadRecords = 10_000
	maxReadBytes   = 10 << 20
)

// batch is a GetRecords reply or a subscription's event.
type batch struct {
	Records                    []sentRecord
	MillisBehindLatest         *int64   `json:",omitempty"`
	NextShardIterator          string   `json:",omitempty"`
	ContinuationSequenceNumber string   `json:",omitempty"`
	ChildShards                []fields `json:",omitempty"`

	cursor int64 // the least counter not yet read
	ended  bool
}

type sentRecord struct {
	SequenceNumber              string
	ApproximateArrivalTimestamp float64
	PartitionKey                string
	Data                        []byte
}

// seek returns the least counter that a reader starting at the position is given.
func (s *Stream) seek(sh *shard, at StartingPosition) (int64, error) {
	switch at.Type {
	case "TRIM_HORIZON":
		return sh.start, nil
	case "LATEST":
		return s.counter + 1, nil
	case "AT_TIMESTAMP":
		since, now := int64(math.Round(at.Timestamp*1000)), time.Now().UnixMilli()
		if since > now {
			return 0, refuse("InvalidArgumentException", "The timestampInMillis parameter cannot be greater than the "+
				"currentTimestampInMillis. timestampInMillis: %d, currentTimestampInMillis: %d", since, now)
		}
		i := sort.Search(len(sh.records), func(i int) bool { return sh.records[i].Arrival.UnixMilli() >= since })
		if i == len(sh.records) {
			return s.counter + 1, nil
		}
		return sh.records[i].counter, nil
	case "AT_SEQUENCE_NUMBER", "AFTER_SEQUENCE_NUMBER":
		counter, ok := s.counterOf(sh, at.SequenceNumber)
		if !ok {
			return 0, refuse("InvalidArgumentException", "StartingSequenceNumber %s used in GetShardIterator on shard %s in stream %s "+
				"under account %s is invalid because it did not come from this stream.", at.SequenceNumber, sh.id, s.Name, Account)
		}
		if at.Type == "AFTER_SEQUENCE_NUMBER" {
			counter++
		}
		return counter, nil
	}
	return 0, refuse("ValidationException", "%q is not a shard iterator type", at.Type)
}

// read takes up to limit retained records from the cursor on.
func (s *Stream) read(sh *shard, cursor int64, limit int) batch {
	cursor = max(cursor, s.trimmed+1)
	horizon := time.Now().Add(-s.retention)
	rest := sh.records[sort.Search(len(sh.records), func(i int) bool {
		return sh.records[i].counter >= cursor && !sh.records[i].Arrival.Before(horizon)
	}):]

	out := batch{Records: []sentRecord{}, MillisBehindLatest: new(int64)}
	size := 0
	for i, record := range rest {
		size += len(record.Data)
		if i == limit || i > 0 && size > maxReadBytes {
			out.cursor = rest[i-1].counter + 1
			*out.MillisBehindLatest = max(1, time.Since(record.Arrival).Milliseconds())
			return out
		}
		if record.Data == nil {
			record.Data = []byte{}
		}
		out.Records = append(out.Records, sentRecord{record.Sequence, epochSeconds(record.Arrival), record.PartitionKey, record.Data})
	}
	out.cursor = s.counter + 1
	out.ended = sh.end != 0
	for _, child := range sh.children {
		out.ChildShards = append(out.ChildShards, fields{
			"ShardId": child.id, "ParentShards": shardIDs(child.parents), "HashKeyRange": child.hashRange(),
		})
	}
	return out
}

func (s *Stream) getShardIterator(call *Call) (any, error) {
	in := call.Kinesis
	sh, err := s.shard(in.ShardID)
	if err != nil {
		return nil, err
	}
	cursor, err := s.seek(sh, StartingPosition{in.ShardIteratorType, in.StartingSequenceNumber, in.Timestamp})
	if err != nil {
		return nil, err
	}
	return fields{"ShardIterator": s.newToken(sh, cursor)}, nil
}

func (s *Stream) getRecords(call *Call) (any, error) {
	in := call.Kinesis
	if in.Limit < 0 || in.Limit > maxReadRecords {
		return nil, refuse("ValidationException", "Value at 'limit' must be from 1 to %d", maxReadRecords)
	}
	t, err := s.checkToken(in.ShardIterator, "ExpiredIteratorException")
	if err != nil {
		return nil, err
	}
	sh, err := s.shard(call.Key)
	if err != nil {
		return nil, err
	}
	out := s.read(sh, t.cursor, smallest(maxReadRecords, in.Limit, call.pageSize))
	if !out.ended {
		out.NextShardIterator = s.newToken(sh, out.cursor)
	}
	if call.OmitNext {
		out.NextShardIterator, out.ChildShards = "", nil
	}
	if call.OmitBehind {
		out.MillisBehindLatest = nil
	}
	return out, nil
}
