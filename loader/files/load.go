package files

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"s3-loader/internal/envelope"
)

const (
	// A window ends at either limit. Each costs a look at the table's list of files, and ends a batch.
	windowFiles = 1000
	windowBytes = 2 << 30
	// readers is how many files are open at once. They mostly wait, for S3 or for the decoder.
	readers = 8
)

// Load loads what the table lacks of each file or, with no table, all of it. A file that cannot be
// loaded is reported and counted, and is no reason for an error.
func (j *Job) Load(ctx context.Context, source *Source) error {
	return j.run(ctx, func(r *run) error { return r.eachWindow(source, r.pipeline.Decoder.Unwrapping(), r.loadWindow) })
}

// eachWindow hands over the sound files of each window, and then sees their records stored.
func (r *run) eachWindow(source *Source, unwrapping envelope.Options, visit func([]surveyed) error) error {
	r.readers.New = func() any { return envelope.NewFileReader(unwrapping) }
	source.hasExports = r.readsExports()
	count, totalBytes, err := source.measure(r.reading)
	if err != nil {
		return err
	}
	r.count(func(s *Summary) { s.Files = count })
	r.work.Store((surveyWork + loadWork) * totalBytes)

	var window []File
	var size int64
	finish := func() error {
		sound := r.survey(window)
		window, size = window[:0], 0
		if err := visit(sound); err != nil {
			return err
		}
		return r.storeAll()
	}
	for file, err := range source.files(r.reading) {
		switch {
		case r.reading.Err() != nil:
			return r.reading.Err()
		case err != nil:
			r.fail(file, err)
		case file.skipped:
			r.count(func(s *Summary) { s.SkippedFiles++; s.hiddenFolders.add(file.hiddenFolder) })
		default:
			window, size = append(window, file), size+file.Size
		}
		if len(window) == windowFiles || size >= windowBytes {
			if err := finish(); err != nil {
				return err
			}
		}
	}
	return finish()
}

func (r *run) loadWindow(files []surveyed) error {
	if err := r.keepKnownLines(files); err != nil {
		return err
	}
	var contents []string
	for _, file := range files {
		contents = append(contents, file.content)
	}
	earlier, err := r.historyOf(contents)
	if err != nil {
		return err
	}
	var wanted []surveyed
	seen := map[string]bool{}
	for _, file := range files {
		if file.records == 0 || r.opts.Table == nil || !file.isWholeIn(earlier.loaded) && !seen[file.content] {
			wanted, seen[file.content] = append(wanted, file), true
			continue
		}
		r.count(func(s *Summary) { s.KnownFiles++; s.Known += file.records })
		r.done.Add(loadWork * file.Size)
	}
	received := time.Now()
	inParallel(len(wanted), func(i int) {
		if err := r.loadFile(wanted[i], earlier, received); err != nil {
			r.fail(wanted[i].File, err)
		} else {
			r.count(func(s *Summary) { s.LoadedFiles++; s.Skipped += wanted[i].skippedMessages })
		}
	})
	return r.reading.Err()
}

// fail leaves out a file that was only interrupted.
func (r *run) fail(file File, err error) {
	if r.reading.Err() == nil {
		r.count(func(s *Summary) { s.FailedFiles++ })
		r.opts.Report(file.Name, err)
	}
}

func inParallel(count int, do func(i int)) {
	var group errgroup.Group
	group.SetLimit(readers)
	for i := range count {
		group.Go(func() error {
			do(i)
			return nil
		})
	}
	_ = group.Wait() // none fails
}
