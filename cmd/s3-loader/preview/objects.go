package preview

import (
	"context"
	"errors"
	"sync"

	"s3-loader/batching"
	"s3-loader/internal/terminal"
	"s3-loader/sink/s3"
)

// objects is the good path, with a Store that only takes notes.
type objects struct {
	*s3.Sink

	mu      sync.Mutex // guards the fields below
	folders []*folder
	byGroup map[any]*folder
	// timeless has the folders without their periods.
	timeless map[any]bool
	lines    int
	// examples are the first lines.
	examples []string
}

// folder is where some of the sample's lines would go. key is one that an object there could have.
type folder struct {
	key   string
	lines int
}

var errEnough = errors.New("enough has been read")

// Store fulfils sink.Destination.
func (o *objects) Store(_ context.Context, part *batching.Part) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, object := range part.Objects {
		if o.byGroup[object.Group] == nil {
			o.byGroup[object.Group] = &folder{key: o.ExampleURI(object.Group)}
			o.folders = append(o.folders, o.byGroup[object.Group])
		}
		o.byGroup[object.Group].lines += object.Items
		o.timeless[s3.WithoutPeriod(object.Group)] = true
		o.lines += object.Items
		err := object.Each(func(_ int, line []byte) error {
			if len(o.examples) == shownRows {
				return errEnough
			}
			o.examples = append(o.examples, terminal.Shorten(string(line), maxRowLength))
			return nil
		})
		if err != nil && !errors.Is(err, errEnough) {
			return err
		}
	}
	return nil
}
