//go:build e2e

package e2e_test

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"
)

// origin is where in the stream a line was put.
type origin struct {
	shard string
	// rank grows with each line sent.
	rank int
}

// payload is a Kinesis record and the lines that it must become.
type payload struct {
	data  []byte
	lines []string
}

// workload returns the first count events that test/workload/events.py makes.
func workload(count int) []string {
	output := must(exec.Command("python3", filepath.Join(root, "test/workload/events.py"), "enriched", strconv.Itoa(count)).Output())
	return strings.Split(strings.TrimSuffix(string(output), "\n"), "\n")
}

var sampleEvents = sync.OnceValue(func() []string { return workload(2000) })

// events makes enriched events that differ from all others of the site.
func (s *site) events(count int) []string {
	events := make([]string, count)
	for i := range events {
		n := int(s.serial.Add(1))
		_, afterAppID, _ := strings.Cut(sampleEvents()[n%len(sampleEvents())], "\t")
		events[i] = fmt.Sprintf("app-%d\t%s", n, afterAppID)
	}
	return events
}

func plain(lines []string) []payload {
	payloads := make([]payload, len(lines))
	for i, line := range lines {
		payloads[i] = payload{[]byte(line), []string{line}}
	}
	return payloads
}

// putEvents spreads new events over the open shards.
func (s *site) putEvents(count int) {
	s.t.Helper()
	s.put(plain(s.events(count))...)
}

// put sends the payloads, in order, and expects their lines in the archive from now on.
func (s *site) put(payloads ...payload) []types.PutRecordsResultEntry {
	s.t.Helper()
	places, err := s.tryPut(payloads)
	s.ok(err)
	return places
}

func (s *site) tryPut(payloads []payload) ([]types.PutRecordsResultEntry, error) {
	return s.tryPutUnder(payloads, func(int) string { return fmt.Sprint(s.serial.Add(1)) })
}

// tryPutUnder asks for the partition key of each payload, by its index.
func (s *site) tryPutUnder(payloads []payload, partitionKey func(int) string) (places []types.PutRecordsResultEntry, err error) {
	for chunk := range slices.Chunk(payloads, 500) {
		in := &kinesis.PutRecordsInput{StreamName: &s.name}
		for i, p := range chunk {
			in.Records = append(in.Records, types.PutRecordsRequestEntry{Data: p.data, PartitionKey: new(partitionKey(len(places) + i))})
		}
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		out, err := s.kinesis.PutRecords(ctx, in)
		cancel()
		if err != nil {
			return nil, err
		}
		if *out.FailedRecordCount > 0 {
			return nil, fmt.Errorf("%d records were refused", *out.FailedRecordCount)
		}
		for i, result := range out.Records {
			s.expect(*result.ShardId, *result.SequenceNumber, chunk[i].lines...)
		}
		places = append(places, out.Records...)
	}
	return places, nil
}

// expect notes lines that were put by other means than put.
func (s *site) expect(shard, sequence string, lines ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.newest[shard] = sequence
	for _, line := range lines {
		s.expected[line] = origin{shard, int(s.serial.Add(1))}
	}
}

// skip sends events that must never reach the archive.
func (s *site) skip(count int) {
	s.t.Helper()
	payloads := plain(s.events(count))
	for i := range payloads {
		payloads[i].lines = nil
	}
	s.put(payloads...)
}

// feed puts about 100 events a second until stop is called or the test ends.
func (s *site) feed() (stop func()) {
	ctx, cancel := context.WithCancel(s.t.Context())
	var feeder sync.WaitGroup
	feeder.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			if _, err := s.tryPut(plain(s.events(10))); err != nil {
				s.t.Errorf("feed the stream: %v", err)
				return
			}
		}
	})
	stop = func() {
		cancel()
		feeder.Wait()
	}
	s.t.Cleanup(stop)
	return stop
}
