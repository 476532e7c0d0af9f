package files

import (
	"errors"
	"hash/maphash"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"s3-loader/internal/label"
	"s3-loader/internal/provenance"
	"s3-loader/internal/retry"
)

// Before it loads a table, a run reads the label of every object, and settles which of their lines the table is to get.

const (
	// A worker commits a batch to its table just after it has stored the objects. A load waits so long for that.
	// It waits less for a table that no stream has fed yet.
	fedPatience, unfedPatience = time.Minute, 5 * time.Second
	awaitedPoll                = time.Second
)

// archive is the objects with labels among a run's files.
type archive struct {
	inventory *label.Inventory
	// hashes has two for each one, in order: of its name and of its content. newest is when the last of them was stored.
	hashes []uint64
	seed   maphash.Seed
	newest time.Time

	*plan

	mu sync.Mutex // guards hashes and newest while the labels are read, and then met and the plan's leftOut
	// met counts those whose labels have been read again, to be loaded.
	met int
	// judgedAgain is finished ranges in which the run tries rejected lines again. They may go to a table that is new.
	judgedAgain provenance.Ranges
	// unpacked has, for each file with no label that an object was taken to be, that object's content.
	unpacked map[string]string
}

func newArchive() *archive {
	return &archive{inventory: label.NewInventory(), seed: maphash.MakeSeed(), judgedAgain: provenance.Ranges{}, unpacked: map[string]string{}}
}

// claimAgain adds a finished stretch to an object's claim.
func (a *archive) claimAgain(o *object, s label.Stretch) {
	if o.claim == &a.claim {
		o.claim = &provenance.Claim{Reserved: maps.Clone(a.claim.Reserved), Contested: a.claim.Contested}
	}
	o.claim.Reserved[s.Lane] = o.claim.Reserved[s.Lane].Plus(withRoomBefore(s))
	a.judgedAgain[s.Lane] = a.judgedAgain[s.Lane].Plus(withRoomBefore(s))
}

func (a *archive) count() int { return len(a.hashes) / 2 }

// has reports whether one of the objects has the given name or content.
func (a *archive) has(nameOrContent string) bool {
	_, found := slices.BinarySearch(a.hashes, maphash.String(a.seed, nameOrContent))
	return found
}

// readLabel gives nil for a file that has none, or none that tells its lines apart.
func (r *run) readLabel(file File) (*label.Label, error) {
	body, err := file.openStart(r.reading)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	l, err := label.Read(body)
	if l == nil || len(l.Order) == 0 || slices.ContainsFunc(l.Stretches, func(s label.Stretch) bool { return s.Partial }) {
		return nil, err
	}
	return l, nil
}

// takeStock measures the source, and reads the labels if there is a table.
func (r *run) takeStock(source *Source) (count, size int64, _ error) {
	if r.opts.Table == nil || r.replays {
		return source.measure(r.reading, func(File) {})
	}
	a := r.archive
	var reads errgroup.Group
	reads.SetLimit(fetchers)
	count, size, err := source.measure(r.reading, func(file File) {
		reads.Go(func() error {
			l, _ := r.readLabel(file) // a file that cannot be read is reported in its turn
			if l == nil {
				return nil
			}
			a.addLabel(file, l)
			return a.inventory.Add(file.Name, l)
		})
	})
	err = errors.Join(reads.Wait(), err)
	slices.Sort(a.hashes)
	return count, size, err
}

func (a *archive) addLabel(file File, l *label.Label) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.hashes = append(a.hashes, maphash.String(a.seed, file.Name), maphash.String(a.seed, provenance.ObjectContent(l)))
	if file.Modified.After(a.newest) {
		a.newest = file.Modified
	}
}

// reserve makes the plan, and commits its claim. From then on, no other source changes what the table has of those ranges.
func (r *run) reserve(source *Source) error {
	a := r.archive
	if a.count() == 0 {
		return nil
	}
	for {
		p, err := r.planAfterStream(source)
		if err != nil {
			return err
		}
		err = r.opts.Table.Note(r.reading, &p.claim, p.stillFits)
		if errors.Is(err, provenance.ErrOvertaken) {
			continue
		}
		if err != nil {
			return err
		}
		// A replay may have added records until just now.
		if p.reserved, err = r.opts.Table.Accounts(r.reading); err != nil {
			return err
		}
		a.plan = p
		return r.compareRepeats(source)
	}
}

// planAfterStream waits for a running loader to give the table the newest objects' records. It would stall at a reservation.
func (r *run) planAfterStream(source *Source) (*plan, error) {
	var lastAwaited int
	var moved time.Time
	for {
		accounts, err := r.opts.Table.Accounts(r.reading)
		if err != nil {
			return nil, err
		}
		p := newPlan(accounts, r.opts.Overlap)
		p.isSubfolder = source.isSubfolder
		if err := p.make(r.archive.inventory); err != nil {
			return nil, err
		}
		if p.awaited != lastAwaited {
			moved = time.Now()
		}
		patience := fedPatience
		if accounts.All.Fed.IsZero() {
			patience = unfedPatience
		}
		isActive := time.Since(accounts.All.Fed) < patience || time.Since(r.archive.newest) < patience
		if p.awaited == 0 || !isActive || time.Since(moved) >= patience {
			return p, nil
		}
		if lastAwaited == 0 {
			r.opts.Log.Info("waiting to see whether a running loader gives the table the newest objects' records", zap.Duration("patience", patience))
		}
		lastAwaited = p.awaited
		if err := retry.Sleep(r.reading, awaitedPoll); err != nil {
			return nil, err
		}
	}
}

var errObjectsGone = errors.New("some objects could not be read again after the start")

// finish adds to the table's positions the ranges that it now has every line of.
func (r *run) finish(source *Source) error {
	a := r.archive
	switch {
	case a.plan == nil:
		return nil
	case a.met < a.count():
		return errObjectsGone
	}
	finished := provenance.Ranges{}
	for _, whole := range []provenance.Ranges{a.whole, a.judgedAgain} {
		for lane, ranges := range whole {
			finished[lane] = finished[lane].Plus(ranges.Minus(a.leftOut[lane])...)
		}
	}
	released, err := r.releasable(source)
	if err != nil {
		return err
	}
	if err := r.opts.Table.Note(r.reading, &provenance.Claim{Finished: finished, Released: released}, nil); err != nil {
		return err
	}
	for lane, reserved := range a.claim.Reserved {
		if len(reserved.Minus(finished[lane])) > 0 {
			r.count(func(s *Summary) { s.UnfinishedShards++ })
		}
	}
	return nil
}

// leaveOut keeps some stretches from being counted as whole.
func (a *archive) leaveOut(stretches ...label.Stretch) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, s := range stretches {
		a.leftOut[s.Lane] = a.leftOut[s.Lane].Plus(s.Interval)
	}
}
