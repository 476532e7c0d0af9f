package files

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"

	"s3-loader/batching"
	"s3-loader/internal/envelope"
	"s3-loader/internal/stream"
)

const (
	// sampledFiles is how many files a sample is spread over.
	sampledFiles = 20
	// maxSampleBytes is for all of them together.
	maxSampleBytes = 64 << 20
)

var errEnough = errors.New("the sample has enough of the file")

// Sample hands take the first records of the first few files, up to a limit in all. It asks no table, and stores nothing.
// The records last until take returns.
func (j *Job) Sample(ctx context.Context, source *Source, limit int, take func(batching.Lane, []stream.Record) error) error {
	r := &run{Job: j, reading: ctx}
	r.readers.New = func() any { return envelope.NewFileReader(r.pipeline.Decoder.Unwrapping()) }
	source.hasExports = r.readsExports()
	for _, root := range source.roots {
		if p, isPipe := root.(*pipe); isPipe {
			p.isReadOnce = true
		}
	}
	var files []File
	for file, err := range source.files(ctx) {
		if err != nil {
			return fmt.Errorf("%s: %w", file.Name, err)
		}
		if !file.skipped {
			files = append(files, file)
		}
		if len(files) == min(sampledFiles, limit) {
			break
		}
	}
	for i, file := range files {
		taken, err := r.sampleFile(file, limit/(len(files)-i), maxSampleBytes/len(files), take)
		if err != nil {
			return fmt.Errorf("%s: %w", file.Name, err)
		}
		limit -= taken
	}
	return ctx.Err()
}

func (r *run) sampleFile(file File, maxRecords, maxBytes int, take func(batching.Lane, []stream.Record) error) (taken int, _ error) {
	var first chunk
	search := r.newHashSearch()
	result, err := r.read(file, false, 0, func(record envelope.FileRecord) error {
		if len(first.records) >= maxRecords || len(first.text) >= maxBytes {
			return errEnough
		}
		if len(first.records) == 0 && isFirehoseError(record.Data) {
			return errFirehoseErrors
		}
		search.look(record)
		first.add(record, int64(len(first.records)+1), file.Modified)
		return nil
	})
	if err != nil && !errors.Is(err, errEnough) {
		return 0, err
	}
	rules, err := r.rulesForFile(result, search)
	if err != nil || len(first.records) == 0 {
		return 0, err
	}
	content := fmt.Sprintf("%x", sha256.Sum256([]byte(file.Name)))
	return len(first.records), take(&fileRange{content, file.Name, rules}, first.records)
}
