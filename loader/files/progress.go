package files

import "fmt"

// The work of a byte, when its file is surveyed and when it is loaded.
const (
	surveyWork = 1
	loadWork   = 9
)

// Progress is how far reading has got. Storing follows it.
type Progress struct {
	// Work is in proportion to the bytes. It is 0 until the files are listed.
	Work, Done       int64
	Files, DoneFiles int64
	Records          int64
}

// Progress may be called at any time.
func (j *Job) Progress() Progress {
	j.mu.Lock()
	defer j.mu.Unlock()
	s := j.counted
	return Progress{
		Work: j.work.Load(), Done: j.done.Load(),
		Files: s.Files, DoneFiles: s.doneFiles(), Records: s.Loaded + s.Known + s.RejectedTotal(),
	}
}

// Describe gives the share of the work that is done, and says so in words.
func (p Progress) Describe() (share float64, text string) {
	share = min(1, float64(p.Done)/float64(max(p.Work, 1)))
	text = fmt.Sprintf("%d records", p.Records)
	if p.Files > 0 {
		text = fmt.Sprintf("%d%%, %d/%d files, %s", int(100*share), p.DoneFiles, p.Files, text)
	}
	return share, text
}
