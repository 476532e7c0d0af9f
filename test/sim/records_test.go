package sim_test

import (
	"bytes"
	"crypto/md5"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"unicode/utf8"

	"github.com/klauspost/compress/gzip"
	"google.golang.org/protobuf/encoding/protowire"

	"s3-loader/internal/badrow"
	"s3-loader/test/fakeaws"
)

// lineID names one user record: its shard, its Kinesis record's place there, and its place in that.
type lineID struct {
	shard       string
	index, part int
}

func (id lineID) String() string { return fmt.Sprintf("%s/%d.%d", id.shard, id.index, id.part) }

// drawRecord makes a Kinesis record whose user records each carry their id, and counts those.
func drawRecord(d dice, s settings, shard string, index int) (data []byte, parts int) {
	line := func(part int) []byte {
		id := lineID{shard, index, part}
		if s.BadRecords && d.chance(0.05) {
			return fmt.Appendf(nil, "not JSON: %s", id)
		}
		text := fmt.Appendf(nil, `{"schema":"iglu:com.example/event_%d/jsonschema/1-0-0","data":{"id":"%s","noise":"%x%x"}}`,
			d.IntN(s.Schemas), id, d.Uint64(), d.Uint64())
		if s.Typed {
			text = fmt.Appendf(nil, `{"data":"%s","noise":"%x","sizes":[%d,%d]}`, id, d.Uint64(), index, part)
		}
		if s.isRefused(id) {
			text = bytes.Replace(text, []byte("sizes"), []byte("other"), 1)
		}
		if s.Routed {
			text = must(json.Marshal(routedRecordOf(id)))
		}
		if s.Tables && s.BadRecords && d.chance(0.05) {
			// An object keeps invalid UTF-8, which only a table rejects.
			return bytes.Replace(text, []byte("noise"), []byte("\xff"), 1)
		}
		return text
	}
	if !s.Aggregates || d.chance(0.6) {
		return line(0), 1
	}

	field := func(message []byte, number protowire.Number, value []byte) []byte {
		return protowire.AppendBytes(protowire.AppendTag(message, number, protowire.BytesType), value)
	}
	parts = oneOf(d, 1, 2, 3, 12)
	body := field(nil, 1, []byte("key"))
	for part := range parts {
		keyIndex := protowire.AppendVarint(protowire.AppendTag(nil, 1, protowire.VarintType), 0)
		body = field(body, 3, field(keyIndex, 3, line(part)))
	}
	sum := md5.Sum(body)
	return bytes.Join([][]byte{[]byte("\xf3\x89\x9a\xc2"), body, sum[:]}, nil), parts
}

var idPattern = regexp.MustCompile(`shardId-(\d+)/(\d+)\.(\d+)`)

func findID(text []byte) (id lineID, found bool) {
	groups := idPattern.FindSubmatch(text)
	if groups == nil {
		return id, false
	}
	number := func(group int) int { n, _ := strconv.Atoi(string(groups[group])); return n }
	return lineID{fakeaws.ShardID(number(1)), number(2), number(3)}, true
}

// storedLine is a good record or a bad row in an object.
type storedLine struct {
	lineID
	// tableOnly is for the bad row of a record that only a table rejects. A good object has that record too.
	tableOnly bool
	// unfit is for a good object's line that no table takes.
	unfit bool
}

func readLines(unzip *gzip.Reader, object io.Reader) (lines []storedLine, _ error) {
	if err := unzip.Reset(object); err != nil {
		return nil, err
	}
	text, err := io.ReadAll(unzip)
	if err != nil {
		return nil, err
	}
	for line := range bytes.Lines(text) {
		id, found := findID(line)
		if !found {
			id, found = findID(badRowPayload(line))
		}
		if !found {
			return nil, fmt.Errorf("nobody put the line %q", line)
		}
		var row badrow.Row
		if bytes.Contains(line, []byte(".badrows/")) {
			row = must(badrow.Read(line))
		}
		lines = append(lines, storedLine{id, row.TableOnly, !utf8.Valid(line)})
	}
	return lines, nil
}

// recordsIn has each record once, whether it is good or bad.
func recordsIn(lines []storedLine) (ids []lineID) {
	for _, line := range lines {
		if !line.tableOnly {
			ids = append(ids, line.lineID)
		}
	}
	return ids
}

// badRowPayload is nil unless the line is a bad row.
func badRowPayload(line []byte) []byte {
	var row struct{ Data struct{ Payload string } }
	_ = json.Unmarshal(line, &row)
	payload, _ := base64.StdEncoding.DecodeString(row.Data.Payload)
	return payload
}
