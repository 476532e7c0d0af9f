package main

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"path"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"s3-loader/internal/retry"
)

// bucket is an S3 that takes whole and multipart uploads.
type bucket struct {
	// stallEnd starts the stall, at its first call.
	stallEnd func() time.Time

	mu      sync.Mutex // guards both maps
	parts   map[string]map[int][]byte
	objects map[string]*object
}

// object is packed until it has been counted. Only the one caller of unpack touches it.
type object struct {
	packed []byte
	size   int64
	lines  tally
}

func newBucket(stall time.Duration) *bucket {
	return &bucket{
		stallEnd: sync.OnceValue(func() time.Time { return time.Now().Add(stall) }),
		parts:    map[string]map[int][]byte{}, objects: map[string]*object{},
	}
}

func (b *bucket) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("ETag", `"0"`)
	key := r.URL.Path
	if strings.HasPrefix(path.Base(key), "_check") {
		answerCheck(w, r)
		return
	}
	if retry.Sleep(r.Context(), time.Until(b.stallEnd())) != nil {
		return
	}
	body := make([]byte, max(r.ContentLength, 0))
	if _, err := io.ReadFull(r.Body, body); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	switch query := r.URL.Query(); {
	case query.Has("uploads"):
		b.parts[key] = map[int][]byte{}
		fmt.Fprint(w, "<InitiateMultipartUploadResult><UploadId>1</UploadId></InitiateMultipartUploadResult>")
	case query.Has("partNumber"):
		n, _ := strconv.Atoi(query.Get("partNumber"))
		b.parts[key][n] = body
	case r.Method == http.MethodPost:
		var whole []byte
		for n := range len(b.parts[key]) {
			whole = append(whole, b.parts[key][n+1]...)
		}
		delete(b.parts, key)
		b.objects[key] = &object{packed: whole, size: int64(len(whole))}
		fmt.Fprint(w, "<CompleteMultipartUploadResult/>")
	case r.Method == http.MethodPut:
		b.objects[key] = &object{packed: body, size: int64(len(body))}
	}
}

// answerCheck has the loader find a store that can be read and that honours conditions, so that it is measured exactly once.
func answerCheck(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.Method == http.MethodHead:
		w.Header().Set("Content-Length", "1")
	case r.Header.Get("If-None-Match") != "":
		w.WriteHeader(http.StatusPreconditionFailed)
		fmt.Fprint(w, "<Error><Code>PreconditionFailed</Code></Error>")
	}
}

func (b *bucket) records(context.Context) (int, error) {
	lines, _, err := b.unpack()
	return lines.count, err
}

func (b *bucket) audit(_ context.Context, lines [][]byte, repeats int) (int64, error) {
	stored, size, err := b.unpack()
	if err != nil {
		return 0, err
	}
	var sent tally
	for _, line := range lines {
		sent.add(line)
	}
	return size, stored.compare(sent, repeats)
}

// unpack counts the objects that are new, and sums up all of them.
func (b *bucket) unpack() (lines tally, size int64, _ error) {
	b.mu.Lock()
	objects := maps.Clone(b.objects)
	b.mu.Unlock()

	var readers errgroup.Group
	readers.SetLimit(runtime.GOMAXPROCS(0))
	for key, o := range objects {
		readers.Go(func() error {
			if err := o.count(); err != nil {
				return fmt.Errorf("read the object %s: %w", key, err)
			}
			return nil
		})
	}
	err := readers.Wait()
	for _, o := range objects {
		lines.merge(o.lines)
		size += o.size
	}
	return lines, size, err
}

func (b *bucket) count() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.objects)
}

// byFolder sums up the objects that unpack has counted.
func (b *bucket) byFolder() tallies {
	b.mu.Lock()
	defer b.mu.Unlock()
	folders := tallies{}
	for key, o := range b.objects {
		folders.of(path.Dir(key)).merge(o.lines)
	}
	return folders
}

// count uses the standard library's gzip, which shares no code with the loader's.
func (o *object) count() error {
	if o.packed == nil {
		return nil
	}
	text, err := gzip.NewReader(bytes.NewReader(o.packed))
	if err != nil {
		return err
	}
	lines := bufio.NewScanner(text)
	for lines.Scan() {
		o.lines.add(lines.Bytes())
	}
	o.packed = nil
	return lines.Err()
}
