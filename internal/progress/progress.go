// Package progress shows how far a command has got.
package progress

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"s3-loader/internal/retry"
)

const (
	barWidth     = 20
	barInterval  = 200 * time.Millisecond
	lineInterval = 10 * time.Second
	// eraseLine returns to the start of the line, and clears it.
	eraseLine = "\r\x1b[K"
)

// Display shows progress: on a terminal as a bar, and elsewhere as a line now and then. It is safe for concurrent use.
type Display struct {
	Out      io.Writer
	Terminal bool

	mu  sync.Mutex // guards bar and Out
	bar string
}

// Write puts whole lines above the bar.
func (d *Display) Write(lines []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.bar != "" {
		fmt.Fprint(d.Out, eraseLine)
		defer fmt.Fprint(d.Out, d.bar)
	}
	return d.Out.Write(lines)
}

// During shows progress while work runs. The bar is gone when it returns.
func (d *Display) During(ctx context.Context, describe func() (share float64, text string), work func()) {
	ctx, stop := context.WithCancel(ctx)
	var showing sync.WaitGroup
	showing.Go(func() { d.Run(ctx, describe) })
	defer showing.Wait()
	defer stop()
	work()
}

// Run shows progress until ctx ends, and then removes the bar.
// describe gives the share of the work that is done, from 0 to 1, and says so in words.
func (d *Display) Run(ctx context.Context, describe func() (share float64, text string)) {
	began, interval := time.Now(), lineInterval
	if d.Terminal {
		interval = barInterval
		defer d.draw("")
	}
	for retry.Sleep(ctx, interval) == nil {
		share, text := describe()
		if share > 0 && share < 1 {
			secondsLeft := time.Since(began).Seconds() * (1 - share) / share
			text += fmt.Sprintf(", %s left", time.Duration(secondsLeft)*time.Second)
		}
		if d.Terminal {
			filled := int(share * barWidth)
			d.draw("[" + strings.Repeat("#", filled) + strings.Repeat(".", barWidth-filled) + "] " + text)
		} else {
			fmt.Fprintln(d, "progress:", text)
		}
	}
}

func (d *Display) draw(bar string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.bar = bar
	fmt.Fprint(d.Out, eraseLine, bar)
}
