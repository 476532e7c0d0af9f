package verify

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"s3-loader/internal/awsclient"
	"s3-loader/internal/fault"
	"s3-loader/internal/label"
	"s3-loader/internal/objectstore"
	"s3-loader/internal/terminal"
)

// pathCheck is the verification of one path.
type pathCheck struct {
	job *Job
	objectReader
	out       *Destination
	inventory *label.Inventory
	// isListed says that the inventory has every object of the window that could be read.
	isListed bool
	// hasOlder says that the path has objects from before the window.
	hasOlder bool
	// shards are those that it has records of in the window.
	shards []string
	// claims are what a deep run compares with the stream, by shard.
	claims map[string][]*claim

	mu sync.Mutex // guards the fields below, while the objects are read
	// These are the latest uploads among the objects that could not be read, and among those with no label.
	lastUnread, lastUnlabelled time.Time
	// began is the arrival of the path's first record, or zero if it has none.
	began time.Time
	// sawFirstRead says that the path has a stretch with which the fleet began to read the stream.
	sawFirstRead bool
	// oldest is the first stretch that lies wholly in the window.
	oldest label.Stretch
}

func (j *Job) newPathCheck(path *Path) *pathCheck {
	p := &pathCheck{job: j, inventory: label.NewInventory(), claims: map[string][]*claim{}}
	p.Path = path
	p.out = j.report.addDestination(path.Setting, path.Location.String())
	return p
}

func (p *pathCheck) run(ctx context.Context) (err error) {
	j := p.job
	progress := j.begin("reading "+p.Setting, "object", 0)
	atOnce, fingerprint := parallelLabels, fingerprinter(nil)
	if j.Deep {
		atOnce, fingerprint = parallelContents, fingerprinterOf(p.Part)
	}
	// An object is uploaded after its records arrive, so an older one holds nothing of the window.
	p.hasOlder, err = p.eachObject(ctx, j.Since.Add(-clockSkew), time.Time{}, atOnce, func(info objectstore.Info) error {
		defer progress.done.Add(1)
		found, err := p.read(ctx, info, fingerprint)
		if err != nil {
			p.noteUnread(info, err)
			return nil
		}
		return p.add(info, found)
	})
	p.out.Files = progress.done.Load()
	if unlisted, is := errors.AsType[*listError](err); is {
		p.unchecked(NotReadable, "nothing was checked: "+unlisted.Error())
		return nil
	}
	if err != nil {
		return err
	}
	p.isListed = true
	p.correctHorizon(ctx)
	return p.judge(ctx)
}

func (p *pathCheck) unchecked(reason Reason, detail string) {
	p.job.report.unchecked(p.out, reason, detail)
}

func (p *pathCheck) noteUnread(info objectstore.Info, err error) {
	at, name := uploaded(info), terminal.ShellWord(p.uri(info.Key))
	p.mu.Lock()
	p.lastUnread = later(p.lastUnread, at)
	p.mu.Unlock()
	switch {
	case at.Before(p.job.Since):
	case errors.Is(err, label.ErrDamaged):
		p.noteDamage(info, err)
	case errors.Is(err, label.ErrLaterVersion):
		p.unchecked(NoLabel, fmt.Sprintf("%s cannot be read, as %v; verify it with that release", name, err))
	case awsclient.HasCode(err, "InvalidObjectState"):
		p.unchecked(Archived, name+" is in an archival storage class, so its label cannot be read; restore it, or give a later --since")
	case awsclient.HasCode(err, "NoSuchKey"):
		p.unchecked(NotReadable, name+" was listed, and then was not there; verify again")
	case fault.IsMistake(err):
		p.unchecked(NotReadable, err.Error())
	default:
		p.unchecked(NotReadable, name+" cannot be read: "+fault.Brief(err))
	}
}

func (p *pathCheck) noteDamage(info objectstore.Info, damage error) {
	p.job.report.found(p.out, Finding{
		Kind: Damage, To: uploaded(info), Problem: "an object is damaged: " + damage.Error(), Files: []string{p.uri(info.Key)},
		Mend: replaceMend,
	})
}

// add enters an object's stretches.
func (p *pathCheck) add(info objectstore.Info, found readObject) error {
	at, name := uploaded(info), terminal.ShellWord(p.uri(info.Key))
	// An uploader's slow clock can date an object before its own records.
	isRecent := func(s label.Stretch) bool { return !s.Latest.Before(p.job.Since) }
	isInWindow := !at.Before(p.job.Since) || found.label != nil && slices.ContainsFunc(found.label.Stretches, isRecent)
	if found.damage != nil && isInWindow {
		p.noteDamage(info, found.damage)
	}
	if found.label == nil {
		if found.isEmpty {
			return nil
		}
		p.mu.Lock()
		p.lastUnlabelled = later(p.lastUnlabelled, at)
		p.mu.Unlock()
		if isInWindow {
			p.unchecked(NoLabel, name+" has no label to say which records it holds; another loader, or an earlier release, wrote it")
		}
		return nil
	}

	file := pieceFile{key: info.Key, pieceFacts: pieceFacts{
		IsDamaged: found.damage != nil, Shortness: ^uint64(info.Size), Modified: info.Modified.UnixMilli(),
		Stretches: int32(len(found.label.Stretches)), HasSum: found.sums != nil,
	}}
	ours := label.LaneOf(p.job.shards.stream.Identity, "").Stream
	var otherLines string
	for i, s := range found.label.Stretches {
		switch {
		case s.Partial:
			otherLines = "bad rows that were written apart from the reading of their shards, by a table's catch-up or by a mirror"
			continue
		case s.Stream != ours:
			otherLines = "lines that are not from this stream: load wrote them, or the loader of another stream or of an earlier one"
			continue
		}
		p.noteStretch(s)
		if file.HasSum {
			file.Sum = found.sums[i]
		}
		piece := label.Piece{Stretch: s, Batch: found.label.Batch, Object: found.label.Object, Index: i, Name: file.name()}
		if err := p.inventory.AddPiece(piece); err != nil {
			return fmt.Errorf("keep the labels in TMPDIR: %w", err)
		}
	}
	if otherLines != "" && isInWindow {
		p.unchecked(NotFromStream, name+" has "+otherLines)
	}
	return nil
}

func (p *pathCheck) noteStretch(s label.Stretch) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.began.IsZero() || s.Earliest.Before(p.began) {
		p.began = s.Earliest
	}
	p.sawFirstRead = p.sawFirstRead || p.job.shards.isFirstRead(s.Shard, s.Previous)
	if !s.Earliest.Before(p.job.Since) && (p.oldest.Shard == "" || s.Earliest.Before(p.oldest.Earliest)) {
		p.oldest = s
	}
}

// correctHorizon stops trusting the stream's retention if the window's oldest stored record is no longer in the stream.
// That happens after the retention has been raised.
func (p *pathCheck) correctHorizon(ctx context.Context) {
	j := p.job
	if p.oldest.Shard == "" || !j.streamHoldsWindow() {
		return
	}
	if first, err := j.Stream.FirstFrom(ctx, p.oldest.Shard, p.oldest.First); err == nil && first != p.oldest.First {
		j.horizon = j.shards.stream.At
	}
}

// owedFrom is the time from which the path should have every record, even of a shard that it has nothing of.
func (p *pathCheck) owedFrom() time.Time {
	for shard, row := range p.job.shards.rows {
		if last, known := row.EmptyAfter(p.Name); known && p.job.shards.isFirstRead(shard, last) {
			return time.Time{}
		}
	}
	switch {
	case p.hasOlder || p.sawFirstRead:
		return time.Time{}
	case p.began.IsZero():
		return p.job.shards.stream.At.Add(time.Second)
	}
	return p.began.Add(time.Second) // labels give whole seconds
}

// mayBeAmong reports whether any object uploaded up to lastUpload can hold a record that arrived at the given time.
func mayBeAmong(lastUpload, arrival time.Time) bool {
	return !lastUpload.IsZero() && !lastUpload.Add(clockSkew).Before(arrival)
}
