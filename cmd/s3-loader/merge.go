package main

import (
	"context"
	"errors"
	"fmt"

	"s3-loader/sink/iceberg/mirror"
)

// mergeOnce brings the mirrors up to the log, and gives a line for each. Its error names every one that is stuck.
func mergeOnce(ctx context.Context, mirrors *mirror.Mirrors) (lines string, _ error) {
	reports, err := mirrors.Merge(ctx)
	if ctx.Err() != nil {
		return "", errors.New("stopped before the mirrors were merged; running it again merges them")
	}
	if err != nil {
		return "", fmt.Errorf("merge the mirrors: %w; running it again merges them", err)
	}
	var stuck []error
	for _, r := range reports {
		if r.Problem != nil {
			stuck = append(stuck, fmt.Errorf("the mirror of %q is stuck: %w", r.Source, r.Problem))
		} else {
			lines += fmt.Sprintf("mirror:   %s took %d inserts, %d updates and %d deletes, and gave %d bad rows\n",
				r.Table, r.Inserts, r.Updates, r.Deletes, r.BadRows)
		}
	}
	return lines, errors.Join(stuck...)
}
