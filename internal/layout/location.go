package layout

import (
	"errors"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Location is a folder in S3.
type Location struct {
	Bucket string
	// Prefix has no slash at either end, and is empty for the bucket's root.
	Prefix string
}

// Old buckets, and other stores, allow capitals and underscores.
var bucketName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,254}$`)

// ParseLocation reads s3://bucket[/prefix]. Its errors leave the caller to name the setting and its value.
func ParseLocation(uri string) (Location, error) {
	scheme, rest, found := strings.Cut(strings.TrimSpace(uri), "://")
	if !found || !slices.Contains([]string{"s3", "s3a", "s3n"}, strings.ToLower(scheme)) {
		return Location{}, errors.New("not an S3 path; write s3://bucket or s3://bucket/prefix")
	}
	bucket, prefix, _ := strings.Cut(rest, "/")
	switch {
	case !bucketName.MatchString(bucket):
		return Location{}, errors.New("no bucket name follows s3://; a name has only letters, digits, dots, hyphens and underscores")
	case strings.ContainsAny(prefix, "{}"):
		return Location{}, errTokensIn("a path", prefix)
	case strings.ContainsAny(prefix, "?#"):
		return Location{}, errors.New("? and # end the path of a URI; remove them, or write %3F and %23")
	}
	prefix, err := unescape(prefix)
	if err != nil {
		return Location{}, err
	}
	prefix, inside := resolve(prefix)
	if !inside {
		return Location{}, errors.New(`".." climbs out of the bucket; remove it`)
	}
	loc := Location{Bucket: bucket, Prefix: prefix}
	if over := len(loc.Key(oversizedFolder)) + nameBytes + len(GzipExtension) - maxKeyBytes; over > 0 {
		return Location{}, errTooLong(over)
	}
	return loc, nil
}

// Key is the key of the named object in the folder.
func (l Location) Key(name string) string {
	if l.Prefix == "" {
		return name
	}
	return l.Prefix + "/" + name
}

// Below is the folder's path relative to one that holds it. It is empty if both are the same.
func (l Location) Below(outer Location) (relative string, isInside bool) {
	relative, isInside = strings.CutPrefix(l.String()+"/", outer.String()+"/")
	return strings.TrimSuffix(relative, "/"), isInside
}

func (l Location) String() string {
	return strings.TrimSuffix("s3://"+l.Bucket+"/"+l.Prefix, "/")
}

// unescape decodes %20 and its like, because Snowplow reads the whole key as a URI.
func unescape(text string) (string, error) {
	text, err := url.PathUnescape(text)
	if err != nil {
		return "", errors.New("% starts an escape such as %20; write %25 for a percent sign")
	}
	if !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl) {
		return "", errors.New("a key cannot hold control characters or invalid UTF-8; remove them")
	}
	return text, nil
}

// resolve drops empty and dot segments, and reports whether the path stays below where it starts.
func resolve(dir string) (resolved string, inside bool) {
	dir = path.Clean("./" + dir)
	if dir == "." {
		return "", true
	}
	return dir, dir != ".." && !strings.HasPrefix(dir, "../")
}

func errTooLong(over int) error {
	return fmt.Errorf("object keys would pass S3's limit of %d bytes; shorten it by %d", maxKeyBytes, over)
}
