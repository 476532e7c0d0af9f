package main

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"path"
	"runtime"
	"strings"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/errgroup"

	"s3-loader/test/fakeaws"
)

// archive is the objects under goodPath. It is for one goroutine.
type archive struct {
	cloud *fakeaws.Cloud
	// stored is what a line must look like there.
	stored func(line []byte) []byte
	// counted has the objects that have been read, by key.
	counted map[string]*object
}

type object struct {
	size  int64
	lines tally
}

func newArchive(cloud *fakeaws.Cloud) *archive {
	return &archive{cloud: cloud, stored: unchanged, counted: map[string]*object{}}
}

func (a *archive) audit(_ context.Context, sent traffic) (int64, error) {
	stored, size, err := a.unpack()
	if err != nil {
		return 0, err
	}
	return size, stored.compare(sent.tally(a.stored))
}

// unpack counts the objects that are new, and sums up all of them.
func (a *archive) unpack() (lines tally, size int64, _ error) {
	var readers errgroup.Group
	readers.SetLimit(runtime.GOMAXPROCS(0))
	for _, stored := range a.cloud.Objects(objectBucket) {
		isProbe := strings.HasPrefix(path.Base(stored.Key), "_check")
		if !strings.HasPrefix(stored.Key, "good/") || isProbe || a.counted[stored.Key] != nil {
			continue
		}
		o := &object{size: int64(len(stored.Body))}
		a.counted[stored.Key] = o
		readers.Go(func() error {
			if err := o.count(stored); err != nil {
				return fmt.Errorf("read the object %s: %w", stored.Key, err)
			}
			return nil
		})
	}
	err := readers.Wait()
	for _, o := range a.counted {
		lines.merge(o.lines)
		size += o.size
	}
	return lines, size, err
}

// byFolder sums up the objects that unpack has counted.
func (a *archive) byFolder() tallies {
	folders := tallies{}
	for key, o := range a.counted {
		folders.of(path.Dir(key)).merge(o.lines)
	}
	return folders
}

func (o *object) count(stored fakeaws.Object) error {
	text, err := open(stored)
	if err != nil {
		return err
	}
	defer text.Close()
	lines := bufio.NewScanner(text)
	for lines.Scan() {
		o.lines.add(lines.Bytes())
	}
	return lines.Err()
}

// open uses the standard library's gzip, which shares no code with the loader's.
func open(stored fakeaws.Object) (io.ReadCloser, error) {
	packed := bytes.NewReader(stored.Body)
	if path.Ext(stored.Key) != ".zst" {
		return gzip.NewReader(packed)
	}
	text, err := zstd.NewReader(packed)
	if err != nil {
		return nil, err
	}
	return text.IOReadCloser(), nil
}
