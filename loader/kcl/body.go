package kcl

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/service/kinesis"
)

// maxUnsizedBytes ends a reply that has no length and is far larger than any that Kinesis sends.
const maxUnsizedBytes = 2 * maxReplyBytes

// bodyGuard leaves a reply's body on the network until there is room for it, and then takes its records out.
type bodyGuard struct {
	kinesis.HTTPClient
	worker *worker
}

func (g bodyGuard) Do(request *http.Request) (*http.Response, error) {
	response, err := g.HTTPClient.Do(request)
	w := g.worker
	// These are the statuses that the SDK takes for a success.
	if err != nil || w.iterator == nil || response.StatusCode/100 != 2 {
		return response, err
	}
	defer response.Body.Close()
	size := response.ContentLength
	if size < 0 {
		size = min(w.expectedBytes, w.source.bodies.size)
	}
	// If the call times out while it waits here, the next one waits before it asks.
	w.expectedBytes = max(w.expectedBytes, size)
	// A failure ends the worker, which gives back all the room that it has taken.
	release, err := w.source.bodies.take(request.Context(), w.ctx, size)
	if err != nil {
		return nil, err
	}

	p := newPage(size)
	releases := []func(){p.free, release}
	if response.ContentLength >= 0 {
		_, err = p.body.ReadFrom(response.Body)
	} else {
		var more []func()
		more, err = w.readUnsized(request.Context(), &p.body, response.Body, size)
		releases = append(releases, more...)
	}
	if err != nil {
		return nil, err
	}
	rest, err := p.takeRecords(p.body.Bytes())
	if err != nil {
		return nil, err
	}
	w.expectedBytes = max(minReplyBytes, int64(p.body.Len()))
	w.polled = reply{records: p.records, release: func() {
		for _, release := range releases {
			release()
		}
	}}
	response.Body = io.NopCloser(bytes.NewReader(rest))
	response.ContentLength = int64(len(rest))
	return response, nil
}

// readUnsized reads a body that has no Content-Length, given a share of the window, and takes more as the body grows.
// Replies that held some room and waited for more would deadlock. So when none is free, one reply at a time may exceed the window.
func (w *worker) readUnsized(ctx context.Context, into *bytes.Buffer, body io.Reader, share int64) (releases []func(), _ error) {
	for {
		// One byte more shows whether the body goes on.
		if _, err := into.ReadFrom(io.LimitReader(body, share+1-int64(into.Len()))); err != nil {
			return nil, err
		}
		if int64(into.Len()) <= share {
			return releases, nil
		}
		if share >= maxUnsizedBytes {
			return nil, fmt.Errorf("a reply from Kinesis is longer than %d bytes", maxUnsizedBytes)
		}

		more := min(share/2+1, maxUnsizedBytes-share)
		w.expectedBytes = min(share+more, maxReplyBytes)
		release, taken := w.source.bodies.tryTake(w.ctx, more)
		if !taken {
			var err error
			release, err = w.source.overdraft.take(ctx, w.ctx, 1)
			if err != nil {
				return nil, err
			}
			more = maxUnsizedBytes - share
		}
		releases = append(releases, release)
		share += more
	}
}
