package fakeaws

import (
	"bytes"
	"crypto/md5"
	"fmt"
	"math/big"
	"slices"
	"sort"
	"strconv"
	"strings"
	"time"
)

// Stream is one Kinesis stream. One that is deleted and created again under its name is another Stream.
type Stream struct {
	Name, ARN string
	Created   time.Time

	service *kinesisService // its lock guards the fields below
	serial  int             // tells incarnations apart
	deleted bool
	home    *home    // nil for the cloud's own account and region
	shards  []*shard // by index, expired ones included
	open    []*shard // by hash key
	// counter orders all that happens in the stream. It steps by 2, which leaves the odd
	// numbers for continuation numbers, which lie between records.
	counter   int64
	trimmed   int64 // everything up to this counter has left retention
	retention time.Duration
	consumers map[string]*consumer

	maxRecordBytes int
}

// Record is a stored Kinesis record.
type Record struct {
	Shard, Sequence string
	PartitionKey    string
	Arrival         time.Time
	Data            []byte

	counter int64
}

type shard struct {
	id         string
	index      int
	parents    []*shard
	children   []*shard
	low, high  *big.Int // hash keys, inclusive
	start, end int64    // counters; end is 0 while the shard is open
	closedAt   time.Time
	records    []Record
	changed    chan struct{} // made by a waiting subscription; closed by wake
}

// CreateStream makes an active stream whose shards divide the hash range evenly.
// It keeps records for 24 hours.
func (c *Cloud) CreateStream(name string, shards int) *Stream {
	k := c.kinesis
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.streams[name] != nil {
		check(fmt.Errorf("stream %s exists", name))
	}
	k.serial++
	s := &Stream{
		Name: name, ARN: fmt.Sprintf("arn:aws:kinesis:%s:%s:stream/%s", Region, Account, name),
		Created: time.Now().Truncate(time.Second),
		service: k, serial: k.serial, retention: 24 * time.Hour, consumers: map[string]*consumer{},
		maxRecordBytes: 1 << 20,
	}
	boundary := func(i int) *big.Int {
		key := new(big.Int).Lsh(big.NewInt(int64(i)), 128)
		return key.Div(key, big.NewInt(int64(shards)))
	}
	for i := range shards {
		s.addShard(boundary(i), plus(boundary(i+1), -1))
	}
	k.streams[name] = s
	return s
}

// Delete removes the stream with its consumers, and frees its name.
func (s *Stream) Delete() {
	s.service.mu.Lock()
	defer s.service.mu.Unlock()
	if s.deleted {
		return
	}
	s.deleted = true
	delete(s.service.streams, s.Name)
	for _, sh := range s.open {
		sh.wake()
	}
}

// Put stores data in the open shard that the partition key hashes to.
func (s *Stream) Put(partitionKey string, data []byte) Record {
	s.service.mu.Lock()
	defer s.service.mu.Unlock()
	return s.append(s.route(hashKey(partitionKey)), partitionKey, bytes.Clone(data))
}

// PutTo stores data in the given open shard.
func (s *Stream) PutTo(shardID string, data []byte) Record {
	s.service.mu.Lock()
	defer s.service.mu.Unlock()
	return s.append(s.openShard(shardID), shardID, bytes.Clone(data))
}

// Split closes an open shard and returns the two that halve its range.
func (s *Stream) Split(shardID string) (lower, upper string) {
	s.service.mu.Lock()
	defer s.service.mu.Unlock()
	parent := s.openShard(shardID)
	middle := new(big.Int).Add(parent.low, parent.high)
	middle.Rsh(middle, 1)
	s.closeShard(parent)
	return s.addShard(parent.low, middle, parent).id, s.addShard(plus(middle, 1), parent.high, parent).id
}

// Merge closes two neighbours in OpenShards and returns their child.
func (s *Stream) Merge(shardID, adjacentID string) string {
	s.service.mu.Lock()
	defer s.service.mu.Unlock()
	parent, adjacent := s.openShard(shardID), s.openShard(adjacentID)
	lower, upper := parent, adjacent
	if lower.low.Cmp(upper.low) > 0 {
		lower, upper = upper, lower
	}
	if plus(lower.high, 1).Cmp(upper.low) != 0 {
		check(fmt.Errorf("%s and %s are not adjacent", shardID, adjacentID))
	}
	s.closeShard(parent)
	s.closeShard(adjacent)
	return s.addShard(lower.low, upper.high, parent, adjacent).id
}

// OpenShards lists the open shards in hash key order, so neighbours can be merged.
func (s *Stream) OpenShards() []string {
	s.service.mu.Lock()
	defer s.service.mu.Unlock()
	return shardIDs(s.open)
}

// Parents gives the shards that a shard was split or merged from.
func (s *Stream) Parents(shardID string) []string {
	s.service.mu.Lock()
	defer s.service.mu.Unlock()
	return shardIDs(s.shards[shardIndex(shardID)].parents)
}

// Records returns all that was ever put, trimmed or not, in order of arrival. Leave their Data unchanged.
func (s *Stream) Records() []Record {
	s.service.mu.Lock()
	defer s.service.mu.Unlock()
	var all []Record
	for _, sh := range s.shards {
		all = append(all, sh.records...)
	}
	slices.SortFunc(all, func(a, b Record) int { return int(a.counter - b.counter) })
	return all
}

// Trim makes every record put so far, and every closed shard, leave retention now.
func (s *Stream) Trim() {
	s.service.mu.Lock()
	defer s.service.mu.Unlock()
	s.trimmed = s.counter
}

// SetRetention sets how long records and closed shards last.
func (s *Stream) SetRetention(retention time.Duration) {
	s.service.mu.Lock()
	defer s.service.mu.Unlock()
	s.retention = retention
}

// SetMaxRecordSize raises PutRecords's limit on one record from 1 MiB. Put and PutTo have none.
func (s *Stream) SetMaxRecordSize(size int) {
	s.service.mu.Lock()
	defer s.service.mu.Unlock()
	s.maxRecordBytes = size
}

func (s *Stream) tick() int64 {
	s.counter += 2
	return s.counter
}

func (s *Stream) addShard(low, high *big.Int, parents ...*shard) *shard {
	index := len(s.shards)
	sh := &shard{id: ShardID(index), index: index, parents: parents, low: low, high: high, start: s.tick()}
	for _, parent := range parents {
		parent.children = append(parent.children, sh)
	}
	s.shards = append(s.shards, sh)
	s.open = slices.Insert(s.open, s.openIndex(low), sh)
	return sh
}

func (s *Stream) closeShard(sh *shard) {
	sh.end = s.tick()
	sh.closedAt = time.Now()
	at := s.openIndex(sh.low)
	s.open = slices.Delete(s.open, at, at+1)
	sh.wake()
}

func (s *Stream) openIndex(hashKey *big.Int) int {
	return sort.Search(len(s.open), func(i int) bool { return s.open[i].high.Cmp(hashKey) >= 0 })
}

func (s *Stream) route(hashKey *big.Int) *shard { return s.open[s.openIndex(hashKey)] }

func (s *Stream) append(sh *shard, partitionKey string, data []byte) Record {
	counter := s.tick()
	record := Record{
		Shard: sh.id, Sequence: s.sequence(sh, counter), PartitionKey: partitionKey,
		Arrival: time.Now().Truncate(time.Millisecond), Data: data, counter: counter,
	}
	sh.records = append(sh.records, record)
	sh.wake()
	return record
}

func (s *Stream) openShard(id string) *shard {
	sh := must(s.shard(id))
	if sh.end != 0 {
		check(fmt.Errorf("%s is closed", id))
	}
	return sh
}

func (s *Stream) shard(id string) (*shard, error) {
	if s.deleted {
		return nil, streamNotFound(s.Name)
	}
	if i := shardIndex(id); i >= 0 && i < len(s.shards) && s.shards[i].id == id && !s.expired(s.shards[i]) {
		return s.shards[i], nil
	}
	return nil, refuse("ResourceNotFoundException", "Shard %s in stream %s under account %s does not exist", id, s.Name, Account)
}

func (s *Stream) expired(sh *shard) bool {
	return sh.end != 0 && (sh.end <= s.trimmed || time.Since(sh.closedAt) > s.retention)
}

// sequence spells a counter in 56 digits that also name the incarnation and the shard.
func (s *Stream) sequence(sh *shard, counter int64) string {
	return fmt.Sprintf("4965%08d%018d%012d53102948571906", s.serial, counter, sh.index)
}

// counterOf reverses sequence, and refuses a number that this shard cannot have given out.
func (s *Stream) counterOf(sh *shard, sequence string) (int64, bool) {
	if len(sequence) != 56 {
		return 0, false
	}
	counter, err := strconv.ParseInt(sequence[12:30], 10, 64)
	return counter, err == nil && sequence == s.sequence(sh, counter) && counter >= sh.start && counter <= s.counter+1
}

func (sh *shard) wake() {
	if sh.changed != nil {
		close(sh.changed)
		sh.changed = nil
	}
}

// ShardID names a stream's shard by its place in the order of creation, counted from 0.
func ShardID(index int) string { return fmt.Sprintf("shardId-%012d", index) }

func shardIndex(id string) int {
	index, err := strconv.Atoi(strings.TrimPrefix(id, "shardId-"))
	if err != nil {
		return -1
	}
	return index
}

func shardIDs(shards []*shard) []string {
	var ids []string
	for _, sh := range shards {
		ids = append(ids, sh.id)
	}
	return ids
}

func hashKey(partitionKey string) *big.Int {
	sum := md5.Sum([]byte(partitionKey))
	return new(big.Int).SetBytes(sum[:])
}

func plus(n *big.Int, delta int64) *big.Int { return new(big.Int).Add(n, big.NewInt(delta)) }
