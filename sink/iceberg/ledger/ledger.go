// Package ledger keeps track of which records a table has been given, whether it stored or rejected them.
// The ledger lives in the table's properties. It never claims a record that the table lacks, and where
// it cannot tell, it says so.
//
// Format 1 is what the first release stored. Operators may go back to that release, so it must still understand the positions.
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
	// upgradedProperty is the load_tstamp of the first commit in this format to a table that was in format 1.
	upgradedProperty = "s3-loader.upgraded"
)

// Stretches has ranges of records, by shard.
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

// Ledger is what one version of a table says that it has been given, with any changes made since it was read.
type Ledger struct {
	stored    map[string]string
	positions map[Key]position
	// streams gives the stream's ARN for each hash whose origin is known.
	streams map[string]string
	doubts  map[string]Doubt
	// joinings is by Key.withoutShard.
	joinings map[Key]joining
	// notes caches, by property name, the compressed ranges that have been unpacked so far.
	notes        map[string]Stretches
	changedNotes map[string]bool
	hasReleased  bool
	// refusals is nil until it has been unpacked. If it cannot be, the table may have refused any record.
	refusals        map[Key]provenance.Refusals
	refusalsDamaged bool
	// past has the name of each property that starts with pastPrefix, and the sequence number that ends the name.
	past map[string]int64
	// identified is zero unless the last load was of records with known stream positions.
	identified identifiedLoad
	// head is the last commit by any loader, or nil.
	head *Commit
	// onlyFormat1 says that the table has a stream's positions, and that format 1 wrote them all.
	onlyFormat1 bool
}

type position struct {
	Updated time.Time  `json:"updated"`
	Loaded  stream.Set `json:"loaded"`
	// Joined is the stored copy of joining.earliest. Other code should ask Ledger.joinings.
	Joined time.Time `json:"joined,omitzero"`
}

// Read takes the ledger from a table's properties. Trust it only after Audit.
func Read(properties map[string]string) *Ledger {
	l := &Ledger{
		stored: properties, positions: map[Key]position{}, streams: map[string]string{}, doubts: map[string]Doubt{},
		notes: map[string]Stretches{}, changedNotes: map[string]bool{}, past: map[string]int64{}, joinings: map[Key]joining{},
	}
	_ = json.Unmarshal([]byte(properties[identifiedProperty]), &l.identified) // if it is missing, no load counts as identified
	for name, value := range properties {
		var p position
		if key, ours := strings.CutPrefix(name, positionPrefix); ours && json.Unmarshal([]byte(value), &p) == nil {
			p.Loaded = stream.Set{}.Plus(p.Loaded...)
			l.positions[Key(key)] = p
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
	l.readJoinings()
	l.head = LastCommit(properties)
	for key := range l.positions {
		l.onlyFormat1 = l.onlyFormat1 || len(l.streams) == 0 && !key.IsTickets()
	}
	return l
}

// Upgraded is when the table left format 1, or now if it is still in it. It is zero if the table never had format 1.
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

// Given returns, by shard, the records of a stream that the table has been given. It includes those in doubt and those reserved.
func (l *Ledger) Given(source stream.Identity) map[string]stream.Set {
	shards := map[string]stream.Set{}
	for _, key := range l.everyKey() {
		if of, _ := l.reservedFor(key); isSameStream(of, source) {
			shards[key.Shard()] = shards[key.Shard()].Plus(l.everLoaded(key)...).Plus(l.Doubtful(key)...)
		}
	}
	return shards
}

// isSameStream compares creation times as keys have them.
func isSameStream(a, b stream.Identity) bool {
	return a.ARN == b.ARN && a.Created.UnixMilli() == b.Created.UnixMilli()
}

// ReservedOf has the unfinished reservations of a stream, by shard.
func (l *Ledger) ReservedOf(source stream.Identity) map[string]stream.Set {
	shards := map[string]stream.Set{}
	for key, open := range l.Reservations() {
		if isSameStream(l.Source(key), source) {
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
	// Format 1 reads only the key of its own appName, and knows nothing of verdicts. So the key of every
	// appName gets all the shard's ranges, including those of doubts that were answered with Keep.
	added := Stretches{}
	for _, key := range keys {
		loaded := l.Loaded(key).Plus(stretches[key]...)
		for _, alias := range l.aliases(key) {
			if fresh := loaded.Minus(l.positions[alias].Loaded); len(fresh) > 0 {
				added[alias] = added[alias].Plus(fresh...)
				l.positions[alias] = position{Updated: stamp.UTC(), Loaded: loaded}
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
			p.Joined = l.joinings[key.withoutShard()].earliest
			wanted[positionPrefix+string(key)] = string(encode(p))
		}
	}
	for key, j := range l.joinings {
		if !j.latest.IsZero() {
			wanted[joinedPrefix+string(key)] = j.latest.Format(time.RFC3339Nano)
		}
	}
	for hash, arn := range l.streams {
		wanted[streamPrefix+hash] = arn
	}
	for id, doubt := range l.doubts {
		verdict := l.verdict(id)
		if verdict == Forget && !doubt.isAboutGaps() {
			continue // its records count as not loaded, so the doubt can be removed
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
		if _, kept := wanted[name]; !kept && isRemovable(name) {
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

// isRemovable reports whether a property is removed once the ledger no longer needs it.
func isRemovable(property string) bool {
	return strings.HasPrefix(property, positionPrefix) ||
		strings.HasPrefix(property, pastPrefix) ||
		strings.HasPrefix(property, doubtPrefix) ||
		strings.HasPrefix(property, verdictPrefix)
}

func encode(value any) []byte {
	text, _ := json.Marshal(value) // strings, numbers and present-day times always marshal
	return text
}
