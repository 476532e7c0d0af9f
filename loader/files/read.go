package files

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"path"
	"slices"
	"strings"

	"s3-loader/internal/envelope"
	"s3-loader/internal/layout"
)

var errChanged = errors.New("it changed while it was being loaded")

// read hands visit a file's records or, if byLines, its whole lines. work is that of each of the file's bytes.
func (r *run) read(file File, byLines bool, work int64, visit envelope.Visit) (result envelope.FileResult, err error) {
	counted := &countingReader{run: r, work: work}
	defer func() { r.done.Add(work * (file.Size - counted.bytes)) }()
	if err := cmp.Or(r.reading.Err(), refusalByName(file)); err != nil {
		return result, err
	}
	body, err := file.open(r.reading)
	if err != nil {
		return result, err
	}
	defer body.Close()
	counted.from = body
	reader := r.readers.Get().(*envelope.FileReader)
	defer r.readers.Put(reader)
	switch {
	case byLines:
		err = reader.ReadLines(counted, visit)
	case r.readsExports():
		result, err = r.readOfDynamoDB(reader, file, counted, visit)
	default:
		result, err = reader.Read(counted, visit)
	}
	return result, cmp.Or(err, checkNotCutShort(file, counted.bytes))
}

// checkNotCutShort refuses a file that is too short to show the compression that its name promises.
func checkNotCutShort(file File, size int64) error {
	switch extension := strings.ToLower(path.Ext(file.Name)); {
	case extension == layout.GzipExtension && size < 2:
		return errors.New("its gzip is corrupt or cut short; load a sound copy")
	case extension == layout.ZstdExtension && size < 4:
		return errors.New("its zstd is corrupt or cut short; load a sound copy")
	}
	return nil
}

// refusalByName knows the files whose first bytes do not give them away.
func refusalByName(file File) error {
	endsWith := func(suffixes ...string) bool {
		return slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(strings.ToLower(file.Name), suffix) })
	}
	switch {
	case endsWith(".lzo", ".lzo.index"):
		return envelope.ErrLZO
	case endsWith(".tar.gz", ".tgz", ".tar.zst"):
		return envelope.ErrNotText
	}
	return nil
}

// countingReader reports progress, and ends with a stop. It repeats its first error.
type countingReader struct {
	run  *run
	from io.Reader
	// work is that of each byte.
	work, bytes int64
	err         error
}

func (c *countingReader) Read(p []byte) (n int, err error) {
	if err := cmp.Or(c.err, c.run.reading.Err()); err != nil {
		return 0, err
	}
	n, c.err = c.from.Read(p)
	c.bytes += int64(n)
	c.run.done.Add(c.work * int64(n))
	return n, c.err
}

// errFirehoseErrors keeps Firehose's wrappers from passing for records. Scrubbing could not see into their base64.
var errFirehoseErrors = errors.New("it is Firehose's error output, which has each record in base64; " +
	"unwrap it first: gzip -dcf FILE | jq -r .rawData | base64 -d | s3-loader load --config CONFIG -")

func isFirehoseError(record []byte) bool {
	var wrapper struct{ RawData, ErrorCode, AttemptsMade json.RawMessage }
	return bytes.Contains(record, []byte(`"rawData"`)) && json.Unmarshal(record, &wrapper) == nil &&
		wrapper.RawData != nil && wrapper.ErrorCode != nil && wrapper.AttemptsMade != nil
}
