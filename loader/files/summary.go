package files

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"s3-loader/internal/badrow"
	"s3-loader/internal/format"
	"s3-loader/internal/typed"
	"s3-loader/loader/decode"
)

// Summary counts what has been stored. In a replay, its records are bad rows.
type Summary struct {
	// Files is how many there were at the start, skipped ones aside.
	Files int64
	// Known files and records were in the table already.
	LoadedFiles, KnownFiles, FailedFiles, SkippedFiles int64
	Loaded, Known                                      int64
	// LateFiles are objects that were stored after the run began. They are left to a later one.
	LateFiles int64
	// Unlabelled counts the loaded files that have no label, if the table has records from a stream too.
	Unlabelled int64
	// UnfinishedShards counts those in which the run has left ranges reserved.
	UnfinishedShards int64
	// Unnamed counts the replayed bad rows that do not name their records.
	Unnamed int64
	// Skipped counts control messages, which hold no record.
	Skipped int64
	// Untimed counts the records that have no usable time, and whyUntimed is the reason for one of them.
	Untimed    int64
	whyUntimed typed.Problem
	// WithoutTable counts the records of begun ranges that got no table, and so no new bad row.
	WithoutTable int64
	// Rejected counts records by cause.
	Rejected map[badrow.Cause]int64

	hiddenFolders folderList
}

func (s *Summary) skip(file File) {
	s.SkippedFiles++
	s.hiddenFolders.add(file.hiddenFolder)
}

// LeftOut reports whether any file or record that the paths hold was neither loaded nor made a bad row.
func (s Summary) LeftOut() bool { return s.FailedFiles+s.WithoutTable > 0 || len(s.hiddenFolders) > 0 }

const maxNamedFolders = 10

// folderList has the first folders that were skipped for their names, and one more to show that it is cut short.
type folderList []string

func (l *folderList) add(folder string) {
	if folder != "" && len(*l) <= maxNamedFolders && !slices.Contains(*l, folder) {
		*l = append(*l, folder)
	}
}

func (l folderList) String() string {
	var quoted []string
	for _, folder := range l[:min(len(l), maxNamedFolders)] {
		quoted = append(quoted, strconv.Quote(folder))
	}
	text := strings.Join(quoted, ", ")
	if len(l) > maxNamedFolders {
		text += " and more"
	}
	return text + "; to load such a folder, give it as a PATH"
}

// Summary may be called at any time.
func (j *Job) Summary() Summary {
	j.mu.Lock()
	defer j.mu.Unlock()
	summary := j.stored
	// These have nothing to wait for.
	summary.Files = j.counted.Files
	summary.FailedFiles = j.counted.FailedFiles
	return summary
}

func (j *Job) count(change func(*Summary)) {
	j.mu.Lock()
	defer j.mu.Unlock()
	change(&j.counted)
}

func (s *Summary) add(output *decode.Output) {
	s.Skipped += int64(output.Skipped)
	for i := range output.Outcomes {
		switch outcome := &output.Outcomes[i]; {
		case outcome.Cause == "" && len(outcome.Items) == 0:
			s.Known++
		case outcome.Cause == "":
			s.Loaded++
		case getsNoTable(outcome) && len(outcome.Items) == 0:
			s.WithoutTable++
		default:
			s.reject(outcome.Cause)
		}
	}
}

// noteUntimed counts and reports a buffered output's records that have no usable time.
func (j *Job) noteUntimed(output *decode.Output) {
	records, why := output.Untimed()
	if records == 0 {
		return
	}
	j.count(func(s *Summary) {
		s.Untimed += int64(records)
		s.whyUntimed = why
	})
	if j.opts.Untimed != nil {
		j.opts.Untimed(records, why)
	}
}

func (s *Summary) reject(cause badrow.Cause) {
	if s.Rejected == nil {
		s.Rejected = map[badrow.Cause]int64{}
	}
	s.Rejected[cause]++
}

// RejectedTotal is the sum of Rejected.
func (s Summary) RejectedTotal() (total int64) {
	for _, n := range s.Rejected {
		total += n
	}
	return total
}

func (s Summary) doneFiles() int64 { return s.LoadedFiles + s.KnownFiles + s.FailedFiles }

// OfLoad is the summary of Load, for people.
func (s Summary) OfLoad() string {
	return fmt.Sprintf("files:    %d loaded, %d already loaded, %s\nrecords:  %d loaded, %d already loaded, %d rejected%s\n",
		s.LoadedFiles, s.KnownFiles, s.otherFiles(), s.Loaded, s.Known, s.RejectedTotal(), s.causes()) +
		s.withoutTable() + s.unfinished() + s.unlabelled() + s.untimed() + s.skipped()
}

// OfReplay is the summary of a replay, for people.
func (s Summary) OfReplay() (text string) {
	if s.Files > 0 {
		text = fmt.Sprintf("files:    %d read, %s\n", s.LoadedFiles, s.otherFiles())
	}
	return text + fmt.Sprintf("bad rows: %d replayed, %d already replayed, %d still failing%s\n", s.Loaded, s.Known, s.RejectedTotal(), s.causes()) +
		s.unnamed() + s.untimed() + s.skipped()
}

func (s Summary) unnamed() string {
	if s.Unnamed == 0 {
		return ""
	}
	return fmt.Sprintf("no name:  %d of those replayed do not say which record they stand for; to replay another copy of them would double it\n", s.Unnamed)
}

func (s Summary) withoutTable() string {
	if s.WithoutTable == 0 {
		return ""
	}
	return fmt.Sprintf("no table: %d records that an earlier run has read too; once their tables are allowed, run load again and then --replay\n", s.WithoutTable)
}

func (s Summary) unfinished() string {
	if s.UnfinishedShards == 0 {
		return ""
	}
	return fmt.Sprintf("reserved: ranges of %d shards are unfinished, as some of their objects were not loaded; "+
		"a loader that reads them again waits until you load the whole archive\n", s.UnfinishedShards)
}

func (s Summary) unlabelled() string {
	if s.Unlabelled == 0 {
		return ""
	}
	return fmt.Sprintf("no label: %d files do not say where in a stream their records were; the table has a second copy of any that it also has from the stream\n", s.Unlabelled)
}

func (s Summary) untimed() string {
	if s.Untimed == 0 {
		return ""
	}
	return fmt.Sprintf("no time:  %d records; in the last, %s\n", s.Untimed, format.WhyNoTime(s.whyUntimed))
}

func (s Summary) skipped() (text string) {
	if s.Skipped > 0 {
		text = fmt.Sprintf("skipped:  %d control messages\n", s.Skipped)
	}
	if s.LateFiles > 0 {
		text += fmt.Sprintf("skipped:  %d objects that were stored after the start\n", s.LateFiles)
	}
	if len(s.hiddenFolders) > 0 {
		text += fmt.Sprintf("skipped:  %s\n", s.hiddenFolders)
	}
	return text
}

func (s Summary) otherFiles() string {
	text := fmt.Sprintf("%d failed, %d skipped", s.FailedFiles, s.SkippedFiles)
	if left := s.Files - s.doneFiles(); left > 0 {
		text += fmt.Sprintf(", %d unfinished", left)
	}
	return text
}

func (s Summary) causes() string {
	var parts []string
	for _, cause := range slices.Sorted(maps.Keys(s.Rejected)) {
		parts = append(parts, fmt.Sprintf("%s %d", cause, s.Rejected[cause]))
	}
	if len(parts) == 0 {
		return ""
	}
	return " (" + strings.Join(parts, ", ") + ")"
}
