package typed

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"s3-loader/internal/jsonscan"
)

// The limits on the URI of a schema that is looked up.
const (
	maxURIBytes    = 512
	maxVersionPart = 999_999_999
)

// maxCachedURIs bounds a URICache, because senders choose the schemas.
const maxCachedURIs = 4096

// JSONSchemaFormat is the only format that a repository has schemas in.
const JSONSchemaFormat = "jsonschema"

// The ways in which ParseURI refuses a text.
var (
	ErrInvalidURI     = errors.New("not an Iglu URI")
	ErrInvalidVersion = errors.New("not a version of an Iglu schema")
)

// Key names one version of an Iglu schema.
type Key struct {
	Vendor, Name, Format      string
	Model, Revision, Addition int
}

var igluURI = regexp.MustCompile(`^iglu:([\w.-]+)/([\w-]+)/([\w-]+)/(\d*)-(\d*)-(\d*)$`)

// ParseURI reads a URI such as iglu:com.acme/click/jsonschema/1-0-2. The key's String is the same text.
// Each part of the version is a 32-bit number with no leading zero, and the model is not 0.
func ParseURI(uri string) (Key, error) {
	parts := igluURI.FindStringSubmatch(uri)
	if parts == nil {
		return Key{}, ErrInvalidURI
	}
	var version [3]int
	for i, digits := range parts[4:] {
		n, err := strconv.ParseInt(digits, 10, 32)
		if err != nil || digits[0] == '0' && (len(digits) > 1 || i == 0) {
			return Key{}, ErrInvalidVersion
		}
		version[i] = int(n)
	}
	return Key{parts[1], parts[2], parts[3], version[0], version[1], version[2]}, nil
}

// ParseKey is ParseURI for a schema that will be looked up. The key is short, and its parts are safe in a path.
func ParseKey(uri string) (Key, bool) {
	if len(uri) > maxURIBytes {
		return Key{}, false
	}
	key, err := ParseURI(uri)
	if err != nil || strings.Trim(key.Vendor, ".") == "" || max(key.Model, key.Revision, key.Addition) > maxVersionPart {
		return Key{}, false
	}
	return key, true
}

// URICache caches a value for each JSON text of a "schema" member. The zero value is ready. It is for one goroutine.
type URICache[T any] struct{ byMember map[string]T }

// Get calls read for a member that it does not have.
func (c *URICache[T]) Get(member []byte, read func(member []byte) T) T {
	result, cached := c.byMember[string(member)]
	if cached {
		return result
	}
	if c.byMember == nil || len(c.byMember) == maxCachedURIs {
		c.byMember = map[string]T{}
	}
	result = read(member)
	if len(member) <= maxURIBytes {
		c.byMember[string(member)] = result
	}
	return result
}

// Version is such as 1-0-2.
func (k Key) Version() string { return fmt.Sprintf("%d-%d-%d", k.Model, k.Revision, k.Addition) }

// String is the URI.
func (k Key) String() string {
	return "iglu:" + k.Vendor + "/" + k.Name + "/" + k.Format + "/" + k.Version()
}

// SplitDocument finds the last schema and the last data of a self-describing JSON object.
// It appends the other members to others, for jsonscan.CloseObject to make an object of.
func SplitDocument(object jsonscan.Node, others []byte) (schema, data jsonscan.Node, moreOthers []byte) {
	for name, value := range object.Members() {
		switch string(name.Unquoted()) {
		case "schema":
			schema, value = value, schema
		case "data":
			data, value = value, data
		}
		if value.Kind() != 0 {
			others = jsonscan.AppendMember(others, name, value)
		}
	}
	return schema, data, others
}
