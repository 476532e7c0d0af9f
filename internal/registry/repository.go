package registry

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"s3-loader/internal/awsclient"
	"s3-loader/internal/typed"
)

const (
	apiKeyHeader = "apikey"
	maxRedirects = 5
)

// repository is an Iglu Server, a static host or a folder.
type repository struct {
	name           string
	priority       int64
	vendorPrefixes []string
	// folder is empty for a repository on the web, which has the rest.
	folder    string
	base      *url.URL
	apiKey    string
	client    *http.Client
	witnesses witnesses
}

func (r *repository) String() string { return fmt.Sprintf("Iglu repository %q", r.name) }

// read gives up to one byte more than a schema may have, or errAbsent. No error names key, which is a record's text.
func (r *repository) read(ctx context.Context, key typed.Key) (text []byte, err error) {
	name := path.Join("schemas", key.Vendor, key.Name, key.Format, key.Version())
	if r.folder != "" {
		text, err = r.readFile(name)
	} else {
		text, err = r.getWitnessed(ctx, name)
	}
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err
	} else if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err
	}
	if err != nil && !errors.Is(err, errAbsent) {
		err = fmt.Errorf("%s: %w", r, err)
	}
	return text, err
}

func (r *repository) readFile(name string) ([]byte, error) {
	file, err := os.Open(filepath.Join(r.folder, filepath.FromSlash(name)))
	switch {
	case err == nil:
		defer file.Close()
		return io.ReadAll(io.LimitReader(file, typed.MaxSchemaBytes+1))
	case errors.Is(err, fs.ErrPermission):
		return nil, &awsclient.Mistake{Problem: "a file in " + r.folder + " may not be read", Remedy: "let the loader's user read the whole folder"}
	case !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) && !errors.Is(err, syscall.ENAMETOOLONG):
		return nil, err
	}
	// A volume that is not mounted says nothing of any schema.
	if info, err := os.Stat(filepath.Join(r.folder, "schemas")); err != nil || !info.IsDir() {
		return nil, &awsclient.Mistake{
			Problem: r.folder + " has no folder named schemas", Remedy: "name the folder that holds schemas/VENDOR/NAME/jsonschema/VERSION",
		}
	}
	return nil, errAbsent
}

func (r *repository) get(ctx context.Context, name string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, r.base.JoinPath(name).String(), nil)
	if err != nil {
		return nil, err
	}
	if r.apiKey != "" {
		request.Header.Set(apiKeyHeader, r.apiKey)
	}
	reply, err := r.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	text, err := io.ReadAll(io.LimitReader(reply.Body, typed.MaxSchemaBytes+1))
	answer := strings.TrimSpace(fmt.Sprintf("it answers %d %s", reply.StatusCode, http.StatusText(reply.StatusCode)))
	switch reply.StatusCode {
	case http.StatusNotFound, http.StatusGone, http.StatusRequestURITooLong:
		return nil, errAbsent
	case http.StatusUnauthorized, http.StatusForbidden:
		return nil, &awsclient.Mistake{Problem: answer, Remedy: "check its apikey; a bucket must allow listing, or it gives 403 for a missing schema"}
	case http.StatusOK:
		// A proxy's page says nothing of the schema.
		if err == nil && !bytes.HasPrefix(bytes.TrimLeft(text, "\ufeff \t\r\n"), []byte("{")) {
			err = errors.New("its reply is not JSON; the uri of an Iglu Server ends in /api")
		}
		if err == nil {
			r.witnesses.served(name)
		}
		return text, err
	}
	return nil, errors.New(answer)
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
		return &awsclient.Mistake{
			Problem: fmt.Sprintf("it redirects to %s://%s, where its apikey is not sent", to.Scheme, to.Host), Remedy: "put the final address in its uri",
		}
	}
	return nil
}
