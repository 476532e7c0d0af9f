package layout

import (
	"strings"
	"time"

	"github.com/google/uuid"
)

// UploadTime reads the time in the name of one of the loader's objects. It reports false for any other name.
func UploadTime(key string) (time.Time, bool) {
	stem := strings.TrimSuffix(strings.TrimSuffix(key, GzipExtension), ZstdExtension)
	if len(stem) < nameBytes {
		return time.Time{}, false
	}
	name := stem[len(stem)-nameBytes:]
	at, err := time.Parse(nameTime, name[:len(nameTime)])
	return at, err == nil && uuid.Validate(name[len(nameTime)+1:]) == nil
}

// IsOwnFile reports whether a key is one that the loader puts beside a path's records: a test object, or an oversized bad row.
func (l Location) IsOwnFile(key string) bool {
	_, hasRecords := UploadTime(key)
	return strings.HasPrefix(key, l.Key("_check")) && !hasRecords || strings.HasPrefix(key, l.Key(oversizedFolder))
}
