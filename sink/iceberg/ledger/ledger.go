// Package ledger is a table's account of which records it has been given. The account lives in
// the table's properties. It never claims a record that the table lacks, and where it cannot tell,
// it says so.
//
// Format 1 is what the first release stored. That release can be rolled back to, so it must understand the positions.
package ledger

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"s3-loader/internal/provenance"
	"s3-loader/internal/stream"
)

const (
	positionPrefix = "s3-loader.position."
	headProperty   = "s3-loader.last-commit"
	// upgradedProperty is the load_tstamp of the first later commit to a table that format 1 has loaded.
	upgradedProperty = "s3-loader.upgraded"
)

// Stretches is a set of records for each of some shards.
type Stretches map[Key]stream.Set

// Add joins more into s.
func (s Stretches) Add(more Stretches) {
	for key, set := range more {
		s[key] = s[key].Plus(set...)
	}
}

// Commit is a snapshot that moved positions.
type Commit struct {
	Snapshot int64 `json:"snapshot-id"`
	Sequence int64 `json:"sequence-number"`
	// Stamp is the load_tstamp of its rows, which no other commit's rows have.
	Stamp time.Time `json:"load-tstamp"`
}

// Ledger is the account in one version of a table, and any changes made to it since.
type Ledger struct {
	stored    map[string]string
	positions map[Key]position
	// streams gives the stream's ARN for each hash whose origin is known.
	streams map[string]string
	doubts  map[string]Doubt
	// notes has the properties that hold packed ranges, as far as they have been unpacked.
	notes        map[string]Stretches
	changedNotes map[string]bool
	hasReleased  bool
	// refusals is nil until it has been unpacked. If it cannot be, the table may have refused any record.
	refusals        map[Key]provenance.Refusals
	refusalsDamaged bool
	// past has the names of some of those, each with the sequence number in it.
	past map[string]int64
	// identified is the zero value unless the last load was of records whose places in a stream are known.
	identified identifiedLoad
	// head is the last commit by any loader, or nil.
	head *Commit
	// onlyFormat1 says that the table has a stream's positions, and that format 1 wrote them all.
	onlyFormat1 bool
}

type position struct {
	Updated time.Time  `json:"updated"`
	Loaded  stream.Set `json:"loaded"`
}

// Read takes the account from a table's properties. It is to be trusted only after Audit.
func Read(properties map[string]string) *Ledger {
	l := &Ledger{
		stored: properties, positions: map[Key]position{}, streams: map[string]string{}, doubts: map[string]Doubt{},
		notes: map[string]Stretches{}, changedNotes: map[string]bool{}, past: map[string]int64{},
	}
	_ = json.Unmarshal([]byte(properties[identifiedProperty]), &l.identified) // without it, every load counts as one of any records
	for name, value := range properties {
		var p position
		if key, ours := strings.CutPrefix(name, positionPrefix); ours && json.Unmarshal([]byte(value), &p) == nil {
			l.positions[Key(key)] = position{p.Updated, stream.Set{}.Plus(p.Loaded...)}
		}
		if hash, ours := strings.CutPrefix(name, streamPrefix); ours {
			l.streams[hash] = value
		}
		if digits, ours := strings.CutPrefix(name, pastPrefix); ours {
			l.past[name], _ = strconv.ParseInt(digits, 10, 64)
		}
		var d Doubt
		if id, ours := strings.CutPrefix(name, doubtPrefix); ours && json.Unmarshal([]byte(value), &d) == nil {
			l.doubts[id] = d
		}
	}
	l.head = LastCommit(properties)
	for key := range l.positions {
		l.onlyFormat1 = l.onlyFormat1 || len(l.streams) == 0 && !key.IsTickets()
	}
	return l
}

// Upgraded is when the table was taken over from format 1, which may be now. It is zero if that never loaded it.
func (l *Ledger) Upgraded(now time.Time) time.Time {
	if l.onlyFormat1 {
		return now
	}
	at, _ := time.Parse(time.RFC3339Nano, l.stored[upgradedProperty])
	return at
}

// LastCommit reads the last commit by any loader from a table's properties. It is nil if there has been none.
func LastCommit(properties map[string]string) *Commit {
	var commit *Commit
	if json.Unmarshal([]byte(properties[headProperty]), &commit) != nil {
		return nil
	}
	return commit
}

// Loaded is the records of a shard that the table has been given, under any appName.
func (l *Ledger) Loaded(key Key) stream.Set {
	loaded := l.inDoubts(key, Keep)
	for _, alias := range l.aliases(key) {
		loaded = loaded.Plus(l.positions[alias].Loaded...)
	}
	return loaded
}

// Given is the records of a stream that the table has been given, by shard. Those in doubt, and reserved ones, are among them.
func (l *Ledger) Given(source stream.Identity) map[string]stream.Set {
	shards := map[string]stream.Set{}
	for _, key := range l.everyKey() {
		if of, _ := l.reservedFor(key); of.ARN == source.ARN && of.Created.UnixMilli() == source.Created.UnixMilli() {
			shards[key.Shard()] = shards[key.Shard()].Plus(l.ever(key)...).Plus(l.Doubtful(key)...)
		}
	}
	return shards
}

// ReservedOf has the unfinished reservations of a stream, by shard.
func (l *Ledger) ReservedOf(source stream.Identity) map[string]stream.Set {
	shards := map[string]stream.Set{}
	for key, open := range l.Reservations() {
		if of := l.Source(key); of.ARN == source.ARN && of.Created.UnixMilli() == source.Created.UnixMilli() {
			shards[key.Shard()] = open
		}
	}
	return shards
}

// positionsAndDoubts is every position, and every doubt that is not forgotten, under the key that it was stored with.
func (l *Ledger) positionsAndDoubts() Stretches {
	all := l.positionsByKey()
	for id, doubt := range l.doubts {
		if l.verdict(id) != Forget {
			all.Add(doubt.Ranges)
		}
	}
	return all
}

// positionsByKey is every position, under the key that it was stored with.
func (l *Ledger) positionsByKey() Stretches {
	all := make(Stretches, len(l.positions))
	for key, p := range l.positions {
		if len(p.Loaded) > 0 {
			all[key] = p.Loaded
		}
	}
	return all
}

// Add enters the records of a commit whose rows have the given load_tstamp. It returns the summary
// that the commit's snapshot must carry.
func (l *Ledger) Add(stretches Stretches, stamp time.Time) map[string]string {
	keys := slices.AppendSeq(l.Keys(), maps.Keys(stretches))
	// Format 1 reads only the key of its own appName, and knows of no verdict. So each name's key
	// gets all that the shard has, the records of kept doubts too.
	added := Stretches{}
	for _, key := range keys {
		loaded := l.Loaded(key).Plus(stretches[key]...)
		for _, alias := range l.aliases(key) {
			if fresh := loaded.Minus(l.positions[alias].Loaded); len(fresh) > 0 {
				added[alias] = added[alias].Plus(fresh...)
				l.positions[alias] = position{stamp.UTC(), loaded}
			}
		}
	}
	return summarize(added, l.positionsByKey(), stamp)
}

// Changes returns the properties to set and to remove, in the same transaction as the commit's snapshot.
func (l *Ledger) Changes(commit Commit) (set map[string]string, remove []string) {
	wanted := map[string]string{headProperty: string(encode(commit))}
	for key, p := range l.positions {
		if len(p.Loaded) > 0 {
			wanted[positionPrefix+string(key)] = string(encode(p))
		}
	}
	for hash, arn := range l.streams {
		wanted[streamPrefix+hash] = arn
	}
	for id, doubt := range l.doubts {
		verdict := l.verdict(id)
		if verdict == Forget && !doubt.isAboutGaps() {
			continue // nothing is left of it
		}
		wanted[doubtPrefix+id] = string(encode(doubt))
		if verdict != Open {
			wanted[verdictPrefix+id] = string(verdict)
		}
	}
	for property, ranges := range l.notes {
		if l.changedNotes[property] {
			wanted[property] = pack(ranges)
		}
	}
	if l.changedNotes[refusingProperty] {
		wanted[refusingProperty] = pack(l.refusals)
	}
	for property := range l.past {
		if !l.changedNotes[property] && l.stored[property] != "" {
			wanted[property] = l.stored[property]
		}
	}
	if !l.identified.Stamp.IsZero() {
		wanted[identifiedProperty] = string(encode(l.identified))
	}
	if l.onlyFormat1 && len(l.streams) > 0 {
		wanted[upgradedProperty] = commit.Stamp.UTC().Format(time.RFC3339Nano)
	}

	for name := range l.stored {
		if _, kept := wanted[name]; !kept && isOurs(name) {
			remove = append(remove, name)
		}
	}
	maps.DeleteFunc(wanted, func(name, value string) bool { return l.stored[name] == value })
	return wanted, remove
}

// ChangesWithoutRows is Changes for a commit that adds no snapshot.
func (l *Ledger) ChangesWithoutRows() (set map[string]string, remove []string) {
	set, remove = l.Changes(Commit{})
	delete(set, headProperty)
	return set, remove
}

// isOurs reports whether a property goes when the account no longer needs it.
func isOurs(property string) bool {
	return strings.HasPrefix(property, positionPrefix) ||
		strings.HasPrefix(property, pastPrefix) ||
		strings.HasPrefix(property, doubtPrefix) ||
		strings.HasPrefix(property, verdictPrefix)
}

func encode(value any) []byte {
	text, _ := json.Marshal(value) // strings, numbers and present-day times always marshal
	return text
}
