package files

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"
	"time"

	"s3-loader/internal/layout"
	"s3-loader/internal/objectstore"
	"s3-loader/loader"
)

// File is something to load. It is read twice.
type File struct {
	Name     string
	Size     int64
	Modified time.Time

	open func(context.Context) (io.ReadCloser, error)
	// openHead, if set, is open for a reader that wants only the label.
	openHead func(context.Context) (io.ReadCloser, error)
	// openAbove opens a file in the folder above the one that this file is in. It is nil for a pipe.
	openAbove func(ctx context.Context, name string) (io.ReadCloser, error)
	// skipped marks a file or folder that is passed over.
	skipped bool
	// hiddenFolder, if set, is the folder whose name is the reason, though the file may hold records.
	hiddenFolder string
}

func (f File) openStart(ctx context.Context) (io.ReadCloser, error) {
	if f.openHead != nil {
		return f.openHead(ctx)
	}
	return f.open(ctx)
}

// SourceOptions say what to read, and where the loader's own output lies.
type SourceOptions struct {
	// Paths are files, folders, s3:// objects, folders and prefixes that end in *, or - for Stdin.
	Paths []string
	Stdin io.Reader
	// S3 is needed if a path is in S3.
	S3 *objectstore.Store
	// Retrying hears of each failure of S3 that will be waited out.
	Retrying func(error)
	// Good and Bad are the output paths, or zero.
	Good, Bad layout.Location
	// Warehouse is the folder of the tables' files, local or in S3. It may be empty.
	Warehouse string
	// BadRows says that the files are stored bad rows.
	BadRows bool
}

// Source is the files at some paths. It never holds a list of them.
type Source struct {
	// ReadsArchive says that the paths overlap Good. Writing there would then double it.
	ReadsArchive bool
	// Since may be set, to skip the files that were modified before it.
	Since time.Time
	// MayBeAbsent may be set for a folder in S3 that has had nothing written to it yet.
	MayBeAbsent bool

	roots   []root
	badRows bool
	// isSubfolder says that some path lies inside Good, and is not all of it.
	isSubfolder bool
	// hasExports says that the files may be those of DynamoDB's exports.
	hasExports bool
}

// root is one path.
type root interface {
	fmt.Stringer
	// walk yields an error, with the name of its subject, for each part that it cannot list.
	walk(ctx context.Context, yield func(File, error) bool) bool
}

// InS3 reports whether a path is an S3 URI.
func InS3(path string) bool {
	scheme, _, found := strings.Cut(strings.ToLower(path), "://")
	return found && (scheme == "s3" || scheme == "s3a" || scheme == "s3n")
}

// NewSource refuses paths that would feed the loader its own output. It reads nothing yet.
func NewSource(opts SourceOptions) (*Source, error) {
	s := &Source{badRows: opts.BadRows}
	var outside string
	for _, path := range opts.Paths {
		if !InS3(path) {
			s.roots, outside = append(s.roots, newLocalRoot(path, opts)), path
			continue
		}
		bucket, err := newBucketRoot(path, opts)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		s.roots = append(s.roots, bucket)
		if !opts.BadRows && (bucket.liesIn(opts.Good) || bucket.holds(opts.Good)) {
			s.ReadsArchive = true
			s.isSubfolder = s.isSubfolder || !bucket.holds(opts.Good)
		} else {
			outside = path
		}
	}
	if s.ReadsArchive && outside != "" {
		return nil, fmt.Errorf("%s is to be written to output.good.path, while another path is read from there; load them in two runs", outside)
	}
	return s, nil
}

// Narrow takes out of a plan the destinations that must not get these files' records.
// A replay stores no bad rows, and records that are read from the archive are not put there again.
func (s *Source) Narrow(plan loader.Plan) (loader.Plan, error) {
	if s.badRows {
		plan = loader.Plan{Objects: plan.Objects, Table: plan.Table}
	}
	if !s.ReadsArchive {
		return plan, nil
	}
	if plan.Table == nil {
		return plan, errors.New("the files are read from output.good.path, so loading them would only double it; set output.good.table, or another path")
	}
	plan.Objects = nil
	return plan, nil
}

// HasBadRows reports whether the files are stored bad rows.
func (s *Source) HasBadRows() bool { return s.badRows }

// Close removes any copy of standard input.
func (s *Source) Close() {
	for _, r := range s.roots {
		if p, ok := r.(*pipe); ok && p.copy != nil {
			_ = p.copy.Close() // it has no name, and is only read
		}
	}
}

func (s *Source) files(ctx context.Context) iter.Seq2[File, error] {
	return func(yield func(File, error) bool) {
		for _, r := range s.roots {
			if !s.walk(ctx, r, yield) {
				return
			}
		}
	}
}

func (s *Source) walk(ctx context.Context, r root, yield func(File, error) bool) bool {
	return r.walk(ctx, func(file File, err error) bool {
		if s.MayBeAbsent && errors.Is(err, errNoSuchName) {
			return true
		}
		isOld := !file.Modified.IsZero() && file.Modified.Before(s.Since)
		file.skipped = file.skipped || isOld || s.hasExports && isOtherManifest(file)
		return yield(file, err)
	})
}

// measure counts the files and their bytes, and gives each to visit. A path that gives none is probably mistyped, so nothing is loaded.
func (s *Source) measure(ctx context.Context, visit func(File)) (count, size int64, err error) {
	for _, r := range s.roots {
		before := count
		var problem error
		var passed folderList
		s.walk(ctx, r, func(file File, err error) bool {
			if err != nil {
				problem = err
			} else if !file.skipped {
				count++
				size += file.Size
				visit(file)
			}
			passed.add(file.hiddenFolder)
			return ctx.Err() == nil
		})
		switch {
		case ctx.Err() != nil:
			return 0, 0, ctx.Err()
		case count > before:
		case problem != nil:
			return 0, 0, fmt.Errorf("%s: %w", r, problem)
		case s.MayBeAbsent, !s.Since.IsZero(): // it may well have none, or none so recent
		case len(passed) > 0:
			return 0, 0, fmt.Errorf("%s: it holds no file to load; skipped %s", r, passed)
		default:
			return 0, 0, fmt.Errorf("%s: it holds no file to load; names that start with _ or . are skipped", r)
		}
	}
	return count, size, nil
}
