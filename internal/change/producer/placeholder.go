package producer

import (
	"crypto/md5"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"

	"github.com/google/uuid"

	"s3-loader/internal/jsonscan"
)

// unavailable is the default of Debezium's unavailable.value.placeholder. It stands for a large value that a change left as it was.
const unavailable = "__debezium_unavailable_value"

// maxPlaceholderBytes allows for the longest form with each element on an indented line.
const maxPlaceholderBytes = 1024

// The forms that the placeholder takes in columns of other types: what strings stand for, and the compact JSON of lists and maps.
var placeholderStrings, placeholderValues = placeholderForms()

func placeholderForms() (texts, values map[string]bool) {
	asJSON := func(value any) string {
		text, _ := json.Marshal(value) // strings and numbers always marshal
		return string(text)
	}
	inBase64 := base64.StdEncoding.EncodeToString([]byte(unavailable))
	hstore := asJSON(map[string]string{unavailable: unavailable})
	texts = map[string]bool{unavailable: true, inBase64: true, hex.EncodeToString([]byte(unavailable)): true, hstore: true}

	// This is Java's UUID.nameUUIDFromBytes.
	id := uuid.UUID(md5.Sum([]byte(unavailable)))
	id[6] = id[6]&0x0f | 0x30
	id[8] = id[8]&0x3f | 0x80

	values = map[string]bool{hstore: true, asJSON([]rune(unavailable)): true}
	for _, element := range []string{unavailable, inBase64, id.String()} {
		values[asJSON([]string{element})] = true
	}
	return texts, values
}

func isPlaceholder(value jsonscan.Node) bool {
	text := value.Text()
	switch {
	case len(text) < len(unavailable) || len(text) > maxPlaceholderBytes:
		return false
	case value.Kind() == '"':
		// Each form begins with one of these, which spares nearly every string the lookup.
		first := text[1]
		return (first == '_' || first == 'X' || first == '5' || first == '{') && placeholderStrings[string(value.Unquoted())]
	}
	var room [maxPlaceholderBytes]byte
	return placeholderValues[string(jsonscan.AppendCompact(room[:0], text))]
}
