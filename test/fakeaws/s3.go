package fakeaws

import (
	"bufio"
	"bytes"
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/base64"
	"encoding/xml"
	"hash"
	"hash/crc32"
	"hash/crc64"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/textproto"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
)

// Object is an S3 request, or the object that one stored. Leave its Body and Header unchanged.
type Object struct {
	Caller, Bucket, Key string
	// Prefix is a listing's.
	Prefix string
	Body   []byte
	// Header is the request's. An object sent in parts has that of the request that began it.
	Header http.Header
}

type s3Service struct {
	backend *s3mem.Backend
	server  http.Handler

	// ordered is held across a request and its hook, so that the hook sees objects in order.
	ordered           sync.Mutex
	onObject          func(Object) // guarded by ordered
	ignoresConditions bool         // guarded by ordered
	// begun has the header that began each multipart upload, by bucket and key.
	begun map[string]http.Header // guarded by ordered

	mu      sync.Mutex                   // guards objects; taken after ordered
	objects map[string]map[string]Object // by bucket and key
}

func newS3Service() *s3Service {
	backend := s3mem.New()
	server := gofakes3.New(backend, gofakes3.WithTimeSkewLimit(0), gofakes3.WithoutVersioning()).Server()
	return &s3Service{backend: backend, server: server, begun: map[string]http.Header{}, objects: map[string]map[string]Object{}}
}

// CreateBucket makes an empty bucket.
func (c *Cloud) CreateBucket(name string) { check(c.s3.backend.CreateBucket(name)) }

// Objects returns a bucket's objects in key order.
func (c *Cloud) Objects(bucket string) []Object {
	c.s3.mu.Lock()
	defer c.s3.mu.Unlock()
	return slices.SortedFunc(maps.Values(c.s3.objects[bucket]), func(a, b Object) int { return strings.Compare(a.Key, b.Key) })
}

// OnObject tells hook of each object stored, overwrites included, in order and before the reply.
// The hook may use the cloud's direct methods, but must not wait.
func (c *Cloud) OnObject(hook func(Object)) {
	c.s3.ordered.Lock()
	defer c.s3.ordered.Unlock()
	c.s3.onObject = hook
}

// IgnoreConditions makes S3 a store that takes no notice of If-None-Match.
func (c *Cloud) IgnoreConditions() {
	c.s3.ordered.Lock()
	defer c.s3.ordered.Unlock()
	c.s3.ignoresConditions = true
}

// joinChunks undoes the encoding in which the SDK uploads over TLS. It moves the checksum that ends the body to the header.
func joinChunks(header http.Header, body []byte) ([]byte, error) {
	chunks := bufio.NewReader(bytes.NewReader(body))
	joined := bytes.NewBuffer(make([]byte, 0, len(body)+bytes.MinRead))
	_, err := joined.ReadFrom(httputil.NewChunkedReader(chunks))
	trailer, trailerErr := textproto.NewReader(chunks).ReadMIMEHeader()
	if err != nil || trailerErr != nil || header.Get("X-Amz-Decoded-Content-Length") != strconv.Itoa(joined.Len()) {
		return nil, refuse("IncompleteBody", "The request body terminated unexpectedly")
	}
	maps.Copy(header, http.Header(trailer))
	header.Set("X-Amz-Content-Sha256", "UNSIGNED-PAYLOAD")
	header.Del("Content-Encoding")
	return joined.Bytes(), nil
}

func (s *s3Service) prepare(call *Call, r *http.Request, body []byte) (err error) {
	if r.Header.Get("X-Amz-Content-Sha256") == "STREAMING-UNSIGNED-PAYLOAD-TRAILER" {
		r = r.Clone(r.Context())
		if body, err = joinChunks(r.Header, body); err != nil {
			return err
		}
	}
	bucket, key, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	object := Object{Caller: call.Caller, Bucket: bucket, Key: key, Prefix: r.URL.Query().Get("prefix"), Body: body, Header: r.Header.Clone()}
	call.Action = s3Action(r.Method, key)
	call.Resource = bucket
	call.Key = key
	call.S3 = &object
	query := r.URL.Query()
	multipart := query.Has("uploads") || query.Has("uploadId")
	if multipart && r.Method == http.MethodDelete {
		call.Action = "AbortMultipartUpload"
	}
	if multipart && key == "" {
		call.Action = "ListBucketMultipartUploads"
	}

	call.apply = func() (*reply, error) {
		if r.Method == http.MethodPost && !multipart || strings.HasPrefix(r.Header.Get("X-Amz-Content-Sha256"), "STREAMING-") {
			return nil, &Error{Status: http.StatusNotImplemented, Code: "NotImplemented", Message: "the fake has no form uploads or signed chunks"}
		}
		// A missing bucket is reported before a wrong checksum.
		if exists, _ := s.backend.BucketExists(bucket); exists && call.Action == "PutObject" {
			if err := verifyChecksums(object); err != nil {
				return nil, err
			}
		}
		forwarded := r.Clone(r.Context())
		forwarded.Body = io.NopCloser(bytes.NewReader(body))
		forwarded.ContentLength = int64(len(body))
		forwarded.Header.Set("Content-Length", strconv.Itoa(len(body)))
		recorder := httptest.NewRecorder()

		s.ordered.Lock()
		defer s.ordered.Unlock()
		if s.ignoresConditions {
			forwarded.Header.Del("If-None-Match")
		}
		s.server.ServeHTTP(recorder, forwarded)
		if recorder.Code >= http.StatusBadRequest {
			refusal := &Error{Status: recorder.Code}
			_ = xml.Unmarshal(recorder.Body.Bytes(), refusal) // the reply to a HEAD has no body
			return nil, refusal
		}
		stored := !multipart
		switch {
		case query.Has("uploads") && r.Method == http.MethodPost:
			s.begun[bucket+"/"+key] = object.Header
		case multipart && r.Method == http.MethodPost:
			whole := must(s.backend.GetObject(bucket, key, nil))
			object.Body = must(io.ReadAll(whole.Contents))
			object.Header = s.begun[bucket+"/"+key]
			stored = true
		}
		if stored {
			s.remember(call.Action, object)
		}
		if call.Action == "PutObject" {
			for name := range checksums {
				if sum := r.Header.Get(name); sum != "" && name != "Content-Md5" {
					recorder.Header().Set(name, sum)
				}
			}
			if stored && s.onObject != nil {
				s.onObject(object)
			}
		}
		return &reply{status: recorder.Code, header: recorder.Header(), body: recorder.Body.Bytes()}, nil
	}
	return nil
}

func (s *s3Service) remember(action string, object Object) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch action {
	case "PutObject":
		if s.objects[object.Bucket] == nil {
			s.objects[object.Bucket] = map[string]Object{}
		}
		s.objects[object.Bucket][object.Key] = object
	case "DeleteObject":
		delete(s.objects[object.Bucket], object.Key)
	}
}

func s3Action(method, key string) string {
	onBucket, onObject := "ListBucket", "GetObject"
	switch method {
	case http.MethodPut, http.MethodPost:
		onBucket, onObject = "CreateBucket", "PutObject"
	case http.MethodDelete:
		onBucket, onObject = "DeleteBucket", "DeleteObject"
	}
	if key == "" {
		return onBucket
	}
	return onObject
}

const crc64NVME = 0x9a6c9329ac4bc9b5

var checksums = map[string]func() hash.Hash{
	"Content-Md5":              md5.New,
	"X-Amz-Checksum-Crc32":     func() hash.Hash { return crc32.NewIEEE() },
	"X-Amz-Checksum-Crc32c":    func() hash.Hash { return crc32.New(crc32.MakeTable(crc32.Castagnoli)) },
	"X-Amz-Checksum-Crc64nvme": func() hash.Hash { return crc64.New(crc64.MakeTable(crc64NVME)) },
	"X-Amz-Checksum-Sha1":      sha1.New,
	"X-Amz-Checksum-Sha256":    sha256.New,
}

func verifyChecksums(object Object) error {
	for name, newHash := range checksums {
		text := object.Header.Get(name)
		if text == "" {
			continue
		}
		digest := newHash()
		claimed, err := base64.StdEncoding.DecodeString(text)
		if err != nil || len(claimed) != digest.Size() {
			if name == "Content-Md5" {
				return refuse("InvalidDigest", "The Content-MD5 you specified was invalid.")
			}
			return refuse("InvalidRequest", "Value for %s header is invalid.", strings.ToLower(name))
		}
		digest.Write(object.Body)
		if !bytes.Equal(claimed, digest.Sum(nil)) {
			return refuse("BadDigest", "The %s you specified did not match the calculated checksum.", name)
		}
	}
	return nil
}
