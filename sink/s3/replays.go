package s3

import (
	"context"

	"s3-loader/internal/awsclient"
)

// replayedFolder has an empty object for each group of bad rows that a replay has loaded into a path with no table beside it.
const replayedFolder = "_replayed/"

// NoteReplay notes that some of a group's bad rows are about to be loaded, and reports whether that is the first time.
// It needs no right to read.
func (s *Sink) NoteReplay(ctx context.Context, group string) (isFirst bool, _ error) {
	key := s.opts.Layout.Location().Key(replayedFolder + group)
	err := s.objectAt(key, s.opts.Observer.Failed).Put(awsclient.Probing(ctx, isPermanent), s.fence, ifAbsent)
	if isTaken(err) {
		return false, nil
	}
	// A store that refuses the condition cannot tell. Any other refusal will stop the records' own upload too.
	return true, ignoreRefusal(err)
}

// WasReplayed reports whether NoteReplay has had a group. It is false if the role may not look.
func (s *Sink) WasReplayed(ctx context.Context, group string) (bool, error) {
	_, err := stat(awsclient.Probing(ctx, isPermanent), s.testObject(replayedFolder+group))
	return err == nil, ignoreRefusal(err)
}
