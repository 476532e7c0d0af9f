package files

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"s3-loader/internal/envelope"
	"s3-loader/internal/provenance"
)

const (
	// A window ends at either limit. Each costs a look at the table's list of files, and ends a batch.
	windowFiles = 5000
	windowBytes = 2 << 30
)

// Load loads what the table lacks of each file or, with no table, all of it. A file that cannot be
// loaded is reported and counted, and is no reason for an error.
func (j *Job) Load(ctx context.Context, source *Source) error {
	return j.run(ctx, func(r *run) error {
		r.archive = newArchive()
		defer r.archive.inventory.Close()
		if err := r.begin(source, r.pipeline.Decoder.Unwrapping()); err != nil {
			return err
		}
		if err := r.reserve(source); err != nil {
			return err
		}
		if err := r.eachWindow(source, r.loadWindow); err != nil {
			return err
		}
		return r.finish(source)
	})
}

// begin goes through the source once, before anything is loaded.
func (r *run) begin(source *Source, unwrapping envelope.Options) error {
	r.readers.New = func() any { return envelope.NewFileReader(unwrapping) }
	source.hasExports = r.readsExports()
	count, totalBytes, err := r.takeStock(source)
	if err != nil {
		return err
	}
	r.count(func(s *Summary) { s.Files = count })
	r.work.Store((surveyWork + loadWork) * totalBytes)
	return nil
}

// eachWindow hands over the sound files of each window, and then sees their records stored.
func (r *run) eachWindow(source *Source, visit func([]*surveyed) error) error {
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
			r.count(func(s *Summary) { s.skip(file) })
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

// loadWindow takes the objects with labels last, since they may have been made from the other files.
func (r *run) loadWindow(files []*surveyed) error {
	isObject := func(file *surveyed) bool { return file.object != nil }
	others := slices.DeleteFunc(slices.Clone(files), isObject)
	objects := slices.DeleteFunc(files, func(file *surveyed) bool { return !isObject(file) })
	if err := r.keepKnownLines(others); err != nil {
		return err
	}
	if err := r.loadFiles(others); err != nil || len(objects) == 0 {
		return err
	}
	if err := r.storeAll(); err != nil {
		return err
	}
	return r.loadFiles(objects)
}

func (r *run) loadFiles(files []*surveyed) error {
	if err := r.findKnown(files); err != nil {
		return err
	}
	var wanted []*surveyed
	seen := map[string]bool{}
	for _, file := range files {
		if file.records == 0 || r.opts.Table == nil || !file.isKnown() && !seen[file.content] {
			wanted, seen[file.content] = append(wanted, file), true
			continue
		}
		r.count(func(s *Summary) { s.KnownFiles++; s.Known += file.records })
		r.done.Add(loadWork * file.Size)
	}
	if err := r.noteUnlabelled(wanted); err != nil {
		return err
	}
	received := time.Now()
	r.readEach(wanted, func(file *surveyed) {
		err := r.loadFile(file, received)
		if err != nil && file.object != nil {
			r.archive.leaveOut(file.object.Stretches...)
		}
		if err = cmp.Or(err, file.doubt); err != nil {
			r.fail(file.File, err)
		} else {
			r.count(func(s *Summary) { s.LoadedFiles++; s.Skipped += file.skippedMessages })
		}
	})
	return r.reading.Err()
}

// contents are all that the list of files is asked about, for one file.
func (s *surveyed) contents(p *plan) []string {
	contents := []string{s.content, s.replayed()}
	if s.object == nil {
		return append(contents, s.opening, provenance.CopyContent(s.content), provenance.ViaObjectsContent(s.content))
	}
	for _, stretch := range s.object.Stretches {
		contents = append(contents, p.replayContents(stretch)...)
	}
	return slices.Concat(contents, s.object.originals(), []string{s.text})
}

// findKnown works out which of each file's records the table has, from this file or from any other source.
func (r *run) findKnown(files []*surveyed) error {
	var contents []string
	for _, file := range files {
		contents = append(contents, file.contents(r.archive.plan)...)
	}
	earlier, err := r.historyOf(contents)
	if err != nil || r.opts.Table == nil {
		return err
	}
	for _, file := range files {
		own := earlier[file.content]
		file.begun = own.Begun
		file.rejected = own.Rejected
		file.known = own.Loaded.Plus(earlier[file.replayed()].Loaded...)
		if file.object == nil {
			file.known = file.known.Plus(earlier[provenance.CopyContent(file.content)].Loaded...)
			r.skipViaObjects(file, earlier.list())
			continue
		}
		file.doubt = r.skipByLabel(file, earlier)
		r.skipUnpacked(file, earlier)
		file.refusal = cmp.Or(file.refusal, r.skipReplayed(file, earlier))
	}
	return r.skipEarlierVersions(files, earlier)
}

// doubt is for records that the table may have. They are left out and reported, unless the operator has said what to do.
func (r *run) doubt(file *surveyed, records provenance.Numbers, why string) {
	switch records = records.Minus(file.known); {
	case len(records) == 0, r.opts.Overlap == OverlapLoad:
	case r.opts.Overlap == OverlapSkip:
		file.known = file.known.Plus(records...)
	default:
		file.doubtful = file.doubtful.Plus(records...)
		file.doubt = cmp.Or(file.doubt, errors.New(why+"; "+overlapRemedy))
		if file.object != nil {
			r.archive.leaveOut(file.object.Stretches...)
		}
	}
}

// noteUnlabelled counts the files that may hold records which the table has from a stream.
func (r *run) noteUnlabelled(files []*surveyed) error {
	var count int64
	for _, file := range files {
		if file.records > 0 && (file.object == nil || file.object.isOfFiles()) {
			count++
		}
	}
	if r.opts.Table == nil || count == 0 {
		return nil
	}
	accounts, err := r.opts.Table.Accounts(r.reading)
	if err == nil && !accounts.All.Fed.IsZero() {
		r.count(func(s *Summary) { s.Unlabelled += count })
	}
	return err
}

// fail leaves out a file that was only interrupted.
func (r *run) fail(file File, err error) {
	if r.reading.Err() == nil {
		r.count(func(s *Summary) { s.FailedFiles++ })
		r.opts.Report(file.Name, err)
	}
}
