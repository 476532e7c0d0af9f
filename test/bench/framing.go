package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"slices"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"

	"s3-loader/test/workload"
)

// framing is how a producer puts records into a Kinesis record or a file.
type framing struct {
	// frame makes one Kinesis record or file of some lines. Nil means a record for each line, or a file of lines.
	frame func(lines [][]byte) []byte
	// lines is how many go into one Kinesis record.
	lines int
}

const (
	// usualLines is about what a log shipper puts in one record.
	usualLines = 100
	asText     = "purpose = TEXT\n"
	asLogs     = "records.envelope = cloudwatchLogs\n"
	// logDetails end each record of logEvents.
	logDetails = `,"logGroup":"/app/web","logStream":"a1","owner":"111122223333"}`
)

// records are made as they are served, unless they are framed. Compressing would take CPU from the loader.
func (f framing) records(sent traffic) records {
	if f.frame == nil {
		return records{sent.count, sent.appendLine}
	}
	framed := f.frameAll(sent.collect())
	return records{len(framed), func(to []byte, index int) []byte { return append(to, framed[index]...) }}
}

func (f framing) frameAll(lines [][]byte) (framed [][]byte) {
	for some := range slices.Chunk(lines, f.lines) {
		framed = append(framed, f.frame(some))
	}
	return framed
}

func (f framing) file(lines [][]byte) []byte {
	if f.frame == nil {
		return text(lines)
	}
	return f.frame(lines)
}

// text is the lines as a file has them.
func text(lines [][]byte) []byte { return append(bytes.Join(lines, []byte("\n")), '\n') }

func concatenated(lines [][]byte) []byte { return bytes.Join(lines, nil) }

func aggregate(lines [][]byte) []byte { return workload.Aggregate(lines...) }

func array(lines [][]byte) []byte { return fmt.Appendf(nil, "[%s]", bytes.Join(lines, []byte(","))) }

func pretty(lines [][]byte) []byte {
	var values bytes.Buffer
	for _, line := range lines {
		_ = json.Indent(&values, line, "", "\t") // the corpus is valid
	}
	return values.Bytes()
}

// logEvent is the record that the loader makes of a line which CloudWatch Logs sent.
func logEvent(index int, line []byte) []byte {
	message, _ := json.Marshal(string(line)) // a string always marshals
	return fmt.Appendf(nil, `{"id":"%056d","timestamp":%d,"message":%s%s`, index, 1772618401100+index, message, logDetails)
}

// logMessage is the Kinesis record that gives these results of logEvent.
func logMessage(events [][]byte) []byte {
	var bare [][]byte
	for _, event := range events {
		bare = append(bare, slices.Concat(bytes.TrimSuffix(event, []byte(logDetails)), []byte("}")))
	}
	return inGzip(fmt.Appendf(nil, `{"messageType":"DATA_MESSAGE","logEvents":%s%s`, array(bare), logDetails))
}

// firehoseLogs is Firehose's gzip around the gzip of CloudWatch Logs.
func firehoseLogs(events [][]byte) []byte {
	return inGzip(concatenated(framing{frame: logMessage, lines: usualLines}.frameAll(events)))
}

func gzipLines(lines [][]byte) []byte      { return inGzip(text(lines)) }
func gzipTwiceLines(lines [][]byte) []byte { return inGzip(gzipLines(lines)) }
func zlibLines(lines [][]byte) []byte      { return compress(zlibWriter, text(lines)) }
func zstdLines(lines [][]byte) []byte      { return compress(zstdWriter, text(lines)) }
func inGzip(data []byte) []byte            { return compress(gzipWriter, data) }

var (
	gzipWriter = gzip.NewWriter(nil)
	zlibWriter = zlib.NewWriter(nil)
	// As a producer's would, its frames have no size in the header, so a reader needs the whole window.
	zstdWriter, _ = zstd.NewWriter(nil, zstd.WithWindowSize(8<<20))
)

type compressor interface {
	io.WriteCloser
	Reset(io.Writer)
}

func compress(w compressor, data []byte) []byte {
	// Writing to a buffer cannot fail.
	var packed bytes.Buffer
	w.Reset(&packed)
	_, _ = w.Write(data)
	_ = w.Close()
	return packed.Bytes()
}
