package mirror

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"s3-loader/sink/iceberg/catalog"
)

// TrimmedThrough is when the newest change that has left the log was sent, or zero. The mirrors can no longer
// tell whether an older change is new to them.
func (m *Mirrors) TrimmedThrough(ctx context.Context) (newest time.Time, _ error) {
	log, err := m.catalog.LoadTable(ctx, m.opts.Log)
	if errors.Is(err, catalog.ErrNoSuchTable) {
		return newest, nil
	}
	if err != nil {
		return newest, fmt.Errorf("read the change log: %w", err)
	}
	for name := range log.Properties() {
		if !strings.HasPrefix(name, trimmedPrefix) {
			continue
		}
		gone, err := trimmedNote(log, name)
		if err != nil {
			return newest, err
		}
		newest = later(newest, gone.Sent)
	}
	return newest, nil
}
