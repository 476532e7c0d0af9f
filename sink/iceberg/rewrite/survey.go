package rewrite

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"math"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"

	"s3-loader/sink/iceberg/commit"
	"s3-loader/sink/iceberg/scan"
)

// edit is what a Swap takes out of one snapshot.
type edit struct {
	// removals counts entries by path, since a file that someone has listed twice gives its rows twice.
	removals map[string]int
	// replaced has the paths of the manifests that hold them.
	replaced map[string]bool
}

func (e edit) remove(file *scan.File) {
	e.removals[file.FilePath()]++
	e.replaced[file.Manifest.FilePath()] = true
}

func (e edit) replaces(manifest iceberg.ManifestFile) bool { return e.replaced[manifest.FilePath()] }

func (e edit) equals(other edit) bool {
	return maps.Equal(e.removals, other.removals) && maps.Equal(e.replaced, other.replaced)
}

// survey finds a Swap's files in a snapshot, and checks that they are as they were read. It remembers
// each manifest, so that another try reads only new ones, and has a good chance beside a busy writer.
type survey struct {
	// read has the removed and amended files by path, each with the deletes that it was last found to have.
	read    map[string]*scan.File
	removed map[string]int
	amended map[string]bool
	// listedIn has the manifests in which they were read, and oldest is the sequence number of the first snapshot that was read.
	listedIn map[string]bool
	oldest   int64

	lister scan.Lister
	// firstDeletes are those of the first try. Only they can be found to apply to no file.
	firstDeletes *scan.DeleteIndex
	seen         map[string]*contents
}

// contents is what matters in one data manifest.
type contents struct {
	// read are the removed and amended files that it lists.
	read []*scan.File
	// needed has the paths of those firstDeletes that apply to its other files.
	needed map[string]bool
}

func newSurvey(removed, amended []*scan.File) *survey {
	s := &survey{
		read: map[string]*scan.File{}, removed: map[string]int{}, amended: map[string]bool{},
		listedIn: map[string]bool{}, oldest: math.MaxInt64, seen: map[string]*contents{},
	}
	for _, file := range removed {
		s.removed[file.FilePath()]++
	}
	for _, file := range amended {
		s.amended[file.FilePath()] = true
	}
	for _, file := range slices.Concat(removed, amended) {
		s.read[file.FilePath()] = file
		s.listedIn[file.Manifest.FilePath()] = true
		s.oldest = min(s.oldest, file.AsOf)
	}
	return s
}

// plan takes the live manifests of the table's current snapshot.
func (s *survey) plan(ctx context.Context, storage io.IO, tbl *table.Table, manifests []iceberg.ManifestFile) (edit, error) {
	deletes, err := s.lister.Deletes(storage, tbl, manifests)
	if err != nil {
		return edit{}, err
	}
	if s.firstDeletes == nil {
		s.firstDeletes = deletes
	}
	found, err := s.search(storage, manifests)
	if err != nil {
		return edit{}, err
	}
	planned := edit{removals: map[string]int{}, replaced: map[string]bool{}}
	live, spent := map[string]bool{}, map[string]bool{}
	var cache scan.Cache
	for _, file := range found.read {
		name, now := file.FilePath(), deletes.Apply(*file)
		if err := s.checkRows(ctx, tbl, &cache, now); err != nil {
			return edit{}, err
		}
		live[name] = true
		isRemoved := planned.removals[name] < s.removed[name]
		if isRemoved {
			planned.remove(file)
		}
		for _, d := range now.Deletes {
			if d.Target != "" && s.amended[name] {
				spent[d.FilePath()] = true
			} else if !isRemoved {
				found.needed[d.FilePath()] = true
			}
		}
	}
	if len(live) < len(s.read) || !maps.Equal(planned.removals, s.removed) {
		return edit{}, ErrOvertaken
	}
	for _, d := range s.firstDeletes.All() {
		spent[d.FilePath()] = spent[d.FilePath()] || !found.needed[d.FilePath()]
	}
	schema := tbl.Schema()
	for _, d := range deletes.All() {
		if spent[d.FilePath()] && commit.Writable(tbl.Metadata().PartitionSpecByID(int(d.SpecID())), schema) {
			planned.remove(d.File)
		}
	}
	return planned, nil
}

// search adds up the contents of the data manifests. In a table without deletes it reads only those that can hold the files.
func (s *survey) search(storage io.IO, manifests []iceberg.ManifestFile) (contents, error) {
	unmoved := 0
	for _, manifest := range manifests {
		if s.listedIn[manifest.FilePath()] {
			unmoved++
		}
	}
	all := contents{needed: map[string]bool{}}
	for _, manifest := range manifests {
		// An append may have merged a file's manifest into a newer one.
		mayHold := s.listedIn[manifest.FilePath()] || unmoved < len(s.listedIn) && manifest.SequenceNum() > s.oldest
		if manifest.ManifestContent() != iceberg.ManifestContentData || !mayHold && len(s.firstDeletes.All()) == 0 {
			continue
		}
		found, err := s.contentsOf(storage, manifest)
		if err != nil {
			return contents{}, err
		}
		all.read = append(all.read, found.read...)
		maps.Copy(all.needed, found.needed)
	}
	return all, nil
}

func (s *survey) contentsOf(storage io.IO, manifest iceberg.ManifestFile) (*contents, error) {
	if known := s.seen[manifest.FilePath()]; known != nil {
		return known, nil
	}
	found := &contents{needed: map[string]bool{}}
	err := scan.EachFile(storage, manifest, s.firstDeletes, func(file *scan.File) {
		if s.read[file.FilePath()] != nil {
			found.read = append(found.read, file)
			return
		}
		for _, d := range file.Deletes {
			found.needed[d.FilePath()] = true
		}
	})
	if err != nil {
		return nil, err
	}
	s.seen[manifest.FilePath()] = found
	return found, nil
}

// checkRows returns ErrOvertaken if a file has other deleted rows now than when it was read. A delete file
// for a whole partition applies to many files of which it deletes nothing, so the positions are compared.
func (s *survey) checkRows(ctx context.Context, tbl *table.Table, cache *scan.Cache, now *scan.File) error {
	then := s.read[now.FilePath()]
	if slices.EqualFunc(then.Deletes, now.Deletes, func(a, b scan.DeleteFile) bool { return a.FilePath() == b.FilePath() }) {
		return nil
	}
	before, err := deletedFrom(ctx, tbl, cache, then)
	if errors.Is(err, fs.ErrNotExist) {
		return ErrOvertaken // its delete files have been replaced, and have expired
	}
	if err != nil {
		return err
	}
	after, err := deletedFrom(ctx, tbl, cache, now)
	if err != nil {
		return err
	}
	if !before.Equals(after) {
		return ErrOvertaken
	}
	s.read[now.FilePath()] = now
	return nil
}

func deletedFrom(ctx context.Context, tbl *table.Table, cache *scan.Cache, file *scan.File) (*roaring64.Bitmap, error) {
	if len(file.Deletes) == 0 {
		return roaring64.New(), nil
	}
	reader, err := cache.Open(ctx, tbl, file)
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	return reader.Deleted(ctx)
}
