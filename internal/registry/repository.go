package registry

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"s3-loader/internal/fault"
	"s3-loader/internal/typed"
)

const (
	apiKeyHeader  = "apikey"
	maxRedirects  = 5
	schemasFolder = "schemas"
)

// repository is an Iglu Server, a static host or a folder.
type repository struct {
	name           string
	priority       int64
	vendorPrefixes []string
	// folder is empty for a repository on the web. The other fields are only for those.
	folder   string
	base     *url.URL
	apiKey   string
	client   *http.Client
	canaries canaries
	limiter  missLimiter
	lists    *cache[struct{}, schemaList]
	// keyChecked is when apiKey was last found good.
	keyChecked atomic.Pointer[time.Time]
}

func (r *repository) String() string { return fmt.Sprintf("Iglu repository %q", r.name) }

// read returns a schema's text, or errAbsent if it was missing at some time at or after since.
// It reads at most one byte more than a schema may have, so that the caller can tell that it is too large.
func (r *repository) read(ctx context.Context, key typed.Key, since time.Time) ([]byte, error) {
	name := path.Join(schemasFolder, key.Vendor, key.Name, key.Format, key.Version())
	if r.folder != "" {
		text, err := r.readFile(name)
		return text, r.explain(err)
	}
	text, err := r.getRateLimited(ctx, name, since)
	if errors.Is(err, errAbsent) {
		err = cmp.Or(r.confirmKey(ctx), err)
	}
	return text, r.explain(err)
}

// check asks for a well-known schema. "Not there" is as good an answer as the schema.
func (r *repository) check(ctx context.Context) error {
	trial := typed.Key{Vendor: "com.snowplowanalytics.snowplow", Name: "contexts", Format: typed.JSONSchemaFormat, Model: 1}
	_, err := r.read(ctx, trial, time.Time{})
	if err != nil && !errors.Is(err, errAbsent) {
		return err
	}
	if r.apiKey == "" {
		return nil
	}
	return r.explain(r.checkKeyAtStart(ctx))
}

// explain names the repository, and takes out the schema's path, which is a record's text.
func (r *repository) explain(err error) error {
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err
	} else if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err
	}
	if err != nil && !errors.Is(err, errAbsent) {
		err = fmt.Errorf("%s: %w", r, err)
	}
	return err
}

func (r *repository) readFile(name string) ([]byte, error) {
	file, err := os.Open(filepath.Join(r.folder, filepath.FromSlash(name)))
	switch {
	case err == nil:
		defer file.Close()
		return io.ReadAll(io.LimitReader(file, typed.MaxSchemaBytes+1))
	case errors.Is(err, fs.ErrPermission):
		return nil, &fault.Mistake{Problem: "a file in " + r.folder + " may not be read", Remedy: "let the loader's user read the whole folder"}
	case !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) && !errors.Is(err, syscall.ENAMETOOLONG):
		return nil, err
	}
	// A volume that is not mounted says nothing of any schema.
	if info, err := os.Stat(filepath.Join(r.folder, schemasFolder)); err != nil || !info.IsDir() {
		return nil, &fault.Mistake{
			Problem: r.folder + " has no folder named schemas", Remedy: "name the folder that holds schemas/VENDOR/NAME/jsonschema/VERSION",
		}
	}
	return nil, errAbsent
}

// request reads at most limit+1 bytes of the reply.
func (r *repository) request(ctx context.Context, name, apiKey string, limit int64) (status int, body []byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, r.base.JoinPath(name).String(), nil)
	if err != nil {
		return 0, nil, err
	}
	if apiKey != "" {
		request.Header.Set(apiKeyHeader, apiKey)
	}
	reply, err := r.client.Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer reply.Body.Close()
	body, err = io.ReadAll(io.LimitReader(reply.Body, limit+1))
	return reply.StatusCode, body, err
}

func describeStatus(status int) string {
	return strings.TrimSpace(fmt.Sprintf("it answers %d %s", status, http.StatusText(status)))
}

// ambiguous is an answer that some hosts give for a missing schema, and others for every request.
type ambiguous struct{ error }

func (a ambiguous) Unwrap() error { return a.error }

func mayBeAbsent(err error) bool {
	_, isAmbiguous := errors.AsType[ambiguous](err)
	return isAmbiguous || errors.Is(err, errAbsent)
}

// ErrUnproven is a 403 from a host with no key. A bucket gives it for a missing schema, and also if it may not be read.
var ErrUnproven = errors.New("it answers 403 Forbidden, which counts as an outage unless it serves another schema; " +
	"if it is a bucket, let it allow listing, so that it answers 404 for a missing one")

func (r *repository) get(ctx context.Context, name string) ([]byte, error) {
	status, text, err := r.request(ctx, name, r.apiKey, typed.MaxSchemaBytes)
	if err != nil {
		return nil, err
	}
	if status != http.StatusOK {
		return nil, r.judgeStatus(status)
	}
	if !bytes.HasPrefix(bytes.TrimLeft(text, "\ufeff \t\r\n"), []byte("{")) {
		return nil, ambiguous{errors.New("its reply is not JSON; the uri of an Iglu Server ends in /api")}
	}
	r.canaries.served(name)
	return text, nil
}

func (r *repository) judgeStatus(status int) error {
	answer := describeStatus(status)
	switch status {
	case http.StatusNotFound, http.StatusGone, http.StatusRequestURITooLong:
		return errAbsent
	case http.StatusUnauthorized:
		return &fault.Mistake{Problem: answer, Remedy: "check its apikey"}
	case http.StatusForbidden:
		if r.apiKey == "" {
			return ambiguous{ErrUnproven}
		}
		return ambiguous{&fault.Mistake{Problem: answer, Remedy: "check its apikey, or remove it if the host needs none"}}
	case http.StatusBadRequest:
		if r.apiKey == "" {
			return ambiguous{errors.New(answer)}
		}
		return ambiguous{&fault.Mistake{Problem: answer, Remedy: "check its apikey, which for an Iglu Server is a UUID"}}
	}
	return errors.New(answer)
}

// guardRedirect keeps the API key from any other host or port, and from plain HTTP. net/http does that only for the headers that it knows.
func guardRedirect(next *http.Request, earlier []*http.Request) error {
	if len(earlier) > maxRedirects {
		return fmt.Errorf("it redirects more than %d times", maxRedirects)
	}
	from, to := earlier[len(earlier)-1].URL, next.URL
	secured := from.Scheme == "http" && to.Scheme == "https"
	// Going on without the key is no way out: a server then hides its private schemas, which would make bad rows.
	if next.Header.Get(apiKeyHeader) != "" && (to.Host != from.Host || to.Scheme != from.Scheme && !secured) {
		return &fault.Mistake{
			Problem: fmt.Sprintf("it redirects to %s://%s, where its apikey is not sent", to.Scheme, to.Host), Remedy: "put the final address in its uri",
		}
	}
	return nil
}

// Iglu Server treats a key that it does not know as no key, and answers 404 for each private schema.
// So a miss counts only if the key was found good within keyCheckTTL.
const keyCheckTTL = time.Minute

const keyRemedy = "correct the apikey, or remove it if all the schemas are public"

// checkKey returns a Mistake if the server says that the key gives no permission. answered is false if it does not say.
func (r *repository) checkKey(ctx context.Context) (answered bool, err error) {
	status, text, err := r.request(ctx, "meta/server", r.apiKey, typed.MaxSchemaBytes)
	if err != nil {
		return false, err
	}
	if status >= http.StatusInternalServerError || status == http.StatusTooManyRequests {
		return false, fmt.Errorf("asked about its apikey, %s", describeStatus(status))
	}
	var info struct {
		AuthInfo *struct {
			Schema string
			Key    []string
		}
	}
	answered = status == http.StatusOK && json.Unmarshal(text, &info) == nil && info.AuthInfo != nil
	if answered && info.AuthInfo.Schema == "" && len(info.AuthInfo.Key) == 0 {
		return true, &fault.Mistake{Problem: "the server does not know its apikey, and so hides every private schema", Remedy: keyRemedy}
	}
	return answered, nil
}

// confirmKey is checkKey, unless that passed a short while ago.
func (r *repository) confirmKey(ctx context.Context) error {
	last := r.keyChecked.Load()
	if r.apiKey == "" || last != nil && time.Since(*last) < keyCheckTTL {
		return nil
	}
	if _, err := r.checkKey(ctx); err != nil {
		return err
	}
	r.keyChecked.Store(new(time.Now()))
	return nil
}

// checkKeyAtStart is checkKey with a fallback for a server that does not describe keys:
// it must list other schemas with the key than without.
func (r *repository) checkKeyAtStart(ctx context.Context) error {
	answered, err := r.checkKey(ctx)
	isServer := path.Base(r.base.Path) == "api"
	if answered || err != nil || !isServer {
		return err
	}
	withKey, withoutKey := r.listFor(ctx, r.apiKey), r.listFor(ctx, "")
	if withKey != nil && withoutKey != nil && maps.Equal(withKey, withoutKey) {
		const problem = "the server lists the same schemas with its apikey as without, as it does for a key that it does not know"
		return &fault.Mistake{Problem: problem, Remedy: keyRemedy}
	}
	return nil
}

// listFor is nil if the host gives no list.
func (r *repository) listFor(ctx context.Context, apiKey string) schemaList {
	text, _ := r.fetchList(ctx, apiKey)
	list, _ := parseList(text)
	return list
}
