package fakeaws

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/big"
	"net/http"
	"strings"
	"sync"
	"time"
	"unicode/utf8"
)

const (
	maxListedShards = 1000
	maxPutRecords   = 500
	maxPutBytes     = 10 << 20
	maxKeyLength    = 256
)

// KinesisInput has the request fields of every Kinesis action.
type KinesisInput struct {
	StreamName, StreamARN string
	ShardID               string `json:"ShardId"`

	NextToken   string
	MaxResults  int
	ShardFilter struct{ Type string }

	ShardIteratorType      string
	StartingSequenceNumber string
	Timestamp              float64
	ShardIterator          string
	Limit                  int

	Records []PutEntry

	ConsumerName, ConsumerARN string
	StartingPosition          StartingPosition
}

// PutEntry is one record of a PutRecords request.
type PutEntry struct {
	Data                          []byte
	PartitionKey, ExplicitHashKey string
}

// StartingPosition says where an iterator or a subscription begins.
type StartingPosition struct {
	Type, SequenceNumber string
	// Timestamp is in seconds since the epoch.
	Timestamp float64
}

type kinesisService struct {
	mu      sync.Mutex // guards the fields below, and every stream
	streams map[string]*Stream
	serial  int
}

var kinesisActions = map[string]func(*Stream, *Call) (any, error){
	"DescribeStreamSummary":  (*Stream).describe,
	"ListShards":             (*Stream).listShards,
	"GetShardIterator":       (*Stream).getShardIterator,
	"GetRecords":             (*Stream).getRecords,
	"PutRecords":             (*Stream).putRecords,
	"RegisterStreamConsumer": (*Stream).registerConsumer,
	"DescribeStreamConsumer": (*Stream).describeConsumer,
	"SubscribeToShard":       (*Stream).subscribe,
}

func (k *kinesisService) prepare(ctx context.Context, call *Call, body []byte) error {
	action := kinesisActions[call.Action]
	if action == nil {
		return refuse("UnknownOperationException", "the fake has no %s", call.IAMAction())
	}
	in := &KinesisInput{}
	if err := decodeInput(body, in); err != nil {
		return err
	}
	_, path, _ := strings.Cut(cmp.Or(in.StreamARN, in.ConsumerARN), ":stream/")
	nameInARN, _, _ := strings.Cut(path, "/")
	call.Kinesis = in
	call.Resource = cmp.Or(in.StreamName, nameInARN)
	call.Key = in.ShardID
	if text := cmp.Or(in.ShardIterator, in.NextToken); text != "" {
		t, err := parseToken(text)
		if err != nil {
			return err
		}
		call.Resource = t.stream
		if in.ShardIterator != "" {
			call.Key = ShardID(t.shard)
		}
	}

	apply := func() (any, error) {
		k.mu.Lock()
		defer k.mu.Unlock()
		s := k.streams[call.Resource]
		if s == nil || in.StreamARN != "" && in.StreamARN != s.ARN {
			return nil, streamNotFound(call.Resource)
		}
		if err := s.checkAccess(call); err != nil {
			return nil, err
		}
		return action(s, call)
	}
	call.apply = func() (*reply, error) {
		output, err := apply()
		if err != nil {
			return nil, err
		}
		if sub, ok := output.(*subscription); ok {
			return sub.reply(ctx), nil
		}
		return jsonReply(Kinesis, http.StatusOK, output), nil
	}
	return nil
}

func streamNotFound(name string) error {
	return refuse("ResourceNotFoundException", "Stream %s under account %s not found.", name, Account)
}

func (s *Stream) describe(*Call) (any, error) {
	return fields{"StreamDescriptionSummary": fields{
		"StreamName": s.Name, "StreamARN": s.ARN, "StreamStatus": "ACTIVE",
		"StreamCreationTimestamp": epochSeconds(s.Created),
		"RetentionPeriodHours":    int(math.Ceil(s.retention.Hours())),
		"OpenShardCount":          len(s.open), "ConsumerCount": len(s.consumers),
		"EnhancedMonitoring": []any{},
	}}, nil
}

type hashRange struct{ StartingHashKey, EndingHashKey string }

func (sh *shard) hashRange() hashRange { return hashRange{sh.low.String(), sh.high.String()} }

type listedShard struct {
	ID                  string `json:"ShardId"`
	Parent              string `json:"ParentShardId,omitempty"`
	AdjacentParent      string `json:"AdjacentParentShardId,omitempty"`
	HashKeyRange        hashRange
	SequenceNumberRange struct {
		StartingSequenceNumber string
		EndingSequenceNumber   string `json:",omitempty"`
	}
}

func (s *Stream) listShards(call *Call) (any, error) {
	in := call.Kinesis
	first := 0
	if in.NextToken != "" {
		if in.StreamName != "" {
			return nil, refuse("InvalidArgumentException", "NextToken and StreamName cannot be provided together.")
		}
		if in.StreamARN != "" {
			return nil, refuse("InvalidArgumentException", "NextToken and StreamARN cannot be provided together.")
		}
		t, err := s.checkToken(in.NextToken, "ExpiredNextTokenException")
		if err != nil {
			return nil, err
		}
		first = t.shard
	}
	wanted := s.shardFilter(in.ShardFilter.Type)
	if wanted == nil {
		return nil, refuse("InvalidArgumentException", "the fake has no ShardFilter %s", in.ShardFilter.Type)
	}
	size := smallest(maxListedShards, in.MaxResults, call.pageSize)
	page := []listedShard{}
	for _, sh := range s.shards[first:] {
		if s.expired(sh) || !wanted(sh) {
			continue
		}
		if len(page) == size {
			return fields{"Shards": page, "NextToken": s.newToken(sh, 0)}, nil
		}
		listed := listedShard{ID: sh.id, HashKeyRange: sh.hashRange()}
		parents := append(shardIDs(sh.parents), "", "")
		listed.Parent, listed.AdjacentParent = parents[0], parents[1]
		listed.SequenceNumberRange.StartingSequenceNumber = s.sequence(sh, sh.start)
		if sh.end != 0 {
			listed.SequenceNumberRange.EndingSequenceNumber = s.sequence(sh, sh.end)
		}
		page = append(page, listed)
	}
	return fields{"Shards": page}, nil
}

// shardFilter knows the filters that the Java KCL sends. A token does not carry one to the next page.
func (s *Stream) shardFilter(kind string) func(*shard) bool {
	switch kind {
	case "", "FROM_TRIM_HORIZON":
		return func(*shard) bool { return true }
	case "AT_LATEST":
		return func(sh *shard) bool { return sh.end == 0 }
	case "AT_TRIM_HORIZON":
		return func(sh *shard) bool { return len(sh.parents) == 0 || s.expired(sh.parents[0]) }
	}
	return nil
}

func (s *Stream) putRecords(call *Call) (any, error) {
	entries := call.Kinesis.Records
	if len(entries) == 0 || len(entries) > maxPutRecords {
		return nil, refuse("ValidationException", "Value at 'records' must have a length from 1 to %d", maxPutRecords)
	}
	size := 0
	keys := make([]*big.Int, len(entries))
	for i, entry := range entries {
		if n := utf8.RuneCountInString(entry.PartitionKey); n == 0 || n > maxKeyLength {
			return nil, refuse("ValidationException", "Value at 'records.%d.member.partitionKey' must have a length from 1 to %d", i+1, maxKeyLength)
		}
		if len(entry.Data)+len(entry.PartitionKey) > s.maxRecordBytes {
			return nil, refuse("ValidationException", "Value at 'records.%d.member.data' must have length less than or equal to %d", i+1, s.maxRecordBytes)
		}
		size += len(entry.Data) + len(entry.PartitionKey)
		keys[i] = hashKey(entry.PartitionKey)
		if entry.ExplicitHashKey != "" {
			if _, ok := keys[i].SetString(entry.ExplicitHashKey, 10); !ok || keys[i].Sign() < 0 || keys[i].BitLen() > 128 {
				return nil, refuse("InvalidArgumentException", "Invalid ExplicitHashKey.")
			}
		}
	}
	if size > maxPutBytes {
		return nil, refuse("InvalidArgumentException", "Records size exceeds 10 MB limit")
	}

	failed := 0
	results := make([]fields, len(entries))
	for i, entry := range entries {
		if call.FailEntry != nil {
			if code := call.FailEntry(i); code != "" {
				failed++
				results[i] = fields{"ErrorCode": code, "ErrorMessage": "injected fault"}
				continue
			}
		}
		record := s.append(s.route(keys[i]), entry.PartitionKey, entry.Data)
		results[i] = fields{"ShardId": record.Shard, "SequenceNumber": record.Sequence}
	}
	return fields{"FailedRecordCount": failed, "Records": results}, nil
}

// tokenLife is how long an iterator or a listing's token lasts.
const tokenLife = 5 * time.Minute

// token is an iterator or a listing's place. It holds all its state, so the fake keeps none.
type token struct {
	stream         string
	serial, shard  int
	cursor, issued int64
}

const tokenFormat = "%d/%d/%d/%d/%s"

func (s *Stream) newToken(sh *shard, cursor int64) string {
	return fmt.Sprintf(tokenFormat, s.serial, sh.index, cursor, time.Now().UnixMilli(), s.Name)
}

func parseToken(text string) (token, error) {
	var t token
	if _, err := fmt.Sscanf(text, tokenFormat, &t.serial, &t.shard, &t.cursor, &t.issued, &t.stream); err != nil {
		return t, refuse("InvalidArgumentException", "Invalid ShardIterator or NextToken.")
	}
	return t, nil
}

func (s *Stream) checkToken(text, expiredCode string) (token, error) {
	t, err := parseToken(text)
	switch {
	case err != nil:
		return t, err
	case t.serial != s.serial:
		return t, streamNotFound(s.Name)
	case time.Since(time.UnixMilli(t.issued)) > tokenLife:
		return t, refuse(expiredCode, "The token was issued more than %d milliseconds ago.", tokenLife.Milliseconds())
	}
	return t, nil
}
