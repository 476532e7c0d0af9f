package config

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/url"
	"time"

	"github.com/knadh/koanf/maps"
)

// MaskedJSON renders every setting as indented JSON that ends in a line break and loads as a config.
// The Sentry key, passwords in URLs, the Iglu resolver, and catalog properties that may be secret are masked.
func (c *Config) MaskedJSON() ([]byte, error) {
	flat := map[string]any{}
	for _, s := range settingsOf(c) {
		flat[s.key] = s.printable()
	}
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(maps.Unflatten(flat, ".")); err != nil {
		return nil, fmt.Errorf("render the settings: %w", err)
	}
	return out.Bytes(), nil
}

func (s setting) printable() any {
	switch value := s.field.Interface().(type) {
	case time.Duration:
		return formatDuration(value)
	case time.Time:
		if value.IsZero() {
			return nil
		}
	case []ColumnType:
		return append([]ColumnType{}, value...)
	case []string:
		if s.key == retiredKey {
			return printableRetired(value)
		}
		return append([]string{}, value...)
	case map[string]string:
		if s.key == propertiesKey {
			return maskProperties(value)
		}
		if value == nil {
			return map[string]string{}
		}
	case string:
		if s.key == resolverKey && value != "" {
			return mask
		}
		if form := s.tag.Get("as"); form == "url" || form == "dsn" {
			u, err := url.Parse(value)
			if err != nil {
				return mask
			}
			if form == "dsn" && u.User != nil {
				u.User = url.User(mask)
			}
			return u.Redacted()
		}
	}
	return s.field.Interface()
}
