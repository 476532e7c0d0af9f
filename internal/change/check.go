package change

import (
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// maxTextBytes bounds each name of a Source, a Version and an ID.
const maxTextBytes = 255

// Check says why the parts do not make a change. It does not look inside the JSON, and quotes nothing.
func (c *Change) Check() error {
	isOfTable := c.Op == Truncate || c.Op == Reload || c.Op == Define
	switch {
	case !c.Op.HasRow() && !isOfTable:
		return errors.New("its operation is unknown")
	case !isName(c.Source.Schema) || !isName(c.Source.Table) || c.Source.Database != "" && !isName(c.Source.Database):
		return fmt.Errorf("the name of its database, schema or table is missing, is not UTF-8, "+
			"has a control character, or is longer than %d bytes", maxTextBytes)
	case !c.hasFitVersion():
		return errors.New("its version is missing, too long, or unfit for its operation")
	case !isShortASCII(c.ID):
		return fmt.Errorf("its id is not up to %d characters of ASCII", maxTextBytes)
	case !isUsable(c.Time) || !isUsable(c.Sent):
		return errors.New("its time is missing, or outside the years 1 to 9999")
	case c.Op.HasRow() && c.Row == nil:
		return errors.New("it has no row")
	case isOfTable && (c.Row != nil || c.Before != nil || c.Unchanged != nil):
		return errors.New("it has a row, but its operation concerns the whole table")
	}
	return nil
}

func (c *Change) hasFitVersion() bool {
	prefix := ChangePrefix
	switch c.Op {
	case Reload, Define:
		return c.Version == ""
	case Load:
		prefix = LoadPrefix
	}
	return strings.HasPrefix(c.Version, prefix) && isShortASCII(c.Version)
}

func isName(name string) bool {
	return name != "" && len(name) <= maxTextBytes && utf8.ValidString(name) && !strings.ContainsFunc(name, unicode.IsControl)
}

func isShortASCII(text string) bool {
	for i := range len(text) {
		if text[i] < ' ' || text[i] > '~' {
			return false
		}
	}
	return len(text) <= maxTextBytes
}

func isUsable(t time.Time) bool {
	year := t.UTC().Year()
	return !t.IsZero() && year >= 1 && year <= 9999
}
