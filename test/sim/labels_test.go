package sim_test

import (
	"bytes"
	"context"
	"slices"
	"strings"

	"s3-loader/checkpoint"
	"s3-loader/internal/awsclient"
	"s3-loader/internal/label"
	"s3-loader/internal/stream"
	"s3-loader/test/fakeaws"
)

// The folders of the two paths.
const (
	goodFolder = "good"
	badFolder  = "bad"
)

// labelled is an object's label, with the lines of each of its stretches.
type labelled struct {
	key   string
	label *label.Label
	lines [][]storedLine
}

func (l *ledger) positionOf(id lineID) stream.Position {
	return stream.Position{Sequence: l.shards[id.shard].entries[id.index].sequence, Sub: int64(id.part)}
}

// judgeLabel holds each of an object's lines against the stretch that its label gives it.
func (l *ledger) judgeLabel(object fakeaws.Object, lines []storedLine) {
	own, err := label.Read(bytes.NewReader(object.Body))
	if own == nil || own.Lines() != int64(len(lines)) {
		l.broken(labelsTrue, "", "%s has %d lines and the label %+v: %v", object.Key, len(lines), own, err)
		return
	}
	if len(lines) == 0 {
		l.tallies["fences"]++
		return
	}
	entry := labelled{key: object.Key, label: own, lines: make([][]storedLine, len(own.Stretches))}
	for _, span := range own.Order {
		stretch := own.Stretches[span.Stretch]
		for _, line := range lines[:span.Lines] {
			if line.shard != stretch.Shard || !(stream.Set{stretch.Records()}).Contains(l.positionOf(line.lineID)) {
				l.broken(labelsTrue, line.shard, "%s is not in its stretch %+v of %s", line.lineID, stretch, object.Key)
			}
			if line.tableOnly && !stretch.Partial {
				l.countRejection(line.lineID, object.Caller)
			}
		}
		entry.lines[span.Stretch] = append(entry.lines[span.Stretch], lines[:span.Lines]...)
		lines = lines[span.Lines:]
	}
	if slices.ContainsFunc(own.Stretches, func(s label.Stretch) bool { return s.Total > s.InBatch }) {
		l.tallies["objects that complete another's stretch"]++
	}
	l.labelled = append(l.labelled, entry)
}

// auditLabels holds what the labels say together against the lines themselves, and against the lease rows.
func (w *world) auditLabels() {
	table := checkpoint.NewTable(awsclient.DynamoDB(w.cloud.Config("audit"), awsclient.Tuning{Attempts: 1}), w.app)
	w.cloud.Intercept(nil)
	rows, _ := table.Scan(context.Background()) // a run may end before the table is made
	w.ledger.locked(func() {
		for _, folder := range []string{goodFolder, badFolder} {
			w.ledger.auditPath(folder, rows)
		}
	})
	if w.Tables && !w.Operator && !w.ChangesRule {
		w.auditPositions(rows)
	}
}

func (l *ledger) auditPath(folder string, rows []checkpoint.Row) {
	inventory := label.NewInventory()
	defer inventory.Close()
	byKey := map[string]labelled{}
	for _, object := range l.labelled {
		if strings.HasPrefix(object.key, folder+"/") {
			byKey[object.key] = object
			must(0, inventory.Add(object.key, object.label))
		}
	}
	// A worker with the tables has more bad rows than one without.
	steady := folder == goodFolder || !l.Operator
	last := map[string]stream.Interval{}
	must(0, inventory.Each(func(cluster label.Cluster) error {
		distinct := map[storedLine]bool{}
		for _, piece := range cluster {
			for _, line := range byKey[piece.Name].lines[piece.Index] {
				distinct[line] = true
			}
		}
		l.judgeCluster(cluster, int64(len(distinct)), steady)
		shard := cluster[0].Shard
		previous := cluster[0].Previous
		l.judgeLink(shard, previous, !previous.IsZero(), last[shard], steady)
		last[shard] = cluster.Span()
		return nil
	}))
	for _, row := range rows {
		position, known := row.EmptyAfter("s3://" + bucketName + "/" + folder)
		l.judgeLink(row.Shard, position, known, last[row.Shard], steady)
	}
}

func (l *ledger) judgeCluster(cluster label.Cluster, distinct int64, steady bool) {
	shard := cluster[0].Shard
	if !cluster.RepeatsNothing() {
		if l.isExactlyOnce() && !l.shard(shard).hadUnawareOwner {
			l.broken(labelsAddUp, shard, "has stretches that may repeat each other: %+v", cluster)
		}
		return
	}
	expected, known := cluster.Expected()
	if cluster.Lines() != distinct || !known || expected > distinct || steady && expected != distinct {
		l.broken(labelsAddUp, shard, "has %d different lines where %d are expected (known: %t): %+v", distinct, expected, known, cluster)
	}
}

// judgeLink holds a stretch's Previous, or a row's EmptyAfter, against the cluster before it, which is zero if there is none.
func (l *ledger) judgeLink(shard string, previous stream.Position, known bool, before stream.Interval, steady bool) {
	isFirst := previous.IsZero() || previous.Sub < 0
	switch {
	case !known && l.shard(shard).hadUnawareOwner:
	case !known:
		l.broken(stretchesChain, shard, "has lost track after %v", before)
	case !isFirst && previous.Compare(before.Last) > 0:
		l.broken(stretchesChain, shard, "names a stretch that ends at %v, though the last is %v", previous, before)
	case steady && !before.Last.IsZero() && (isFirst || previous.Compare(before.After) <= 0):
		l.broken(stretchesChain, shard, "is said to have no lines after %v, though it has %v", previous, before)
	}
}

// auditPositions wants no hole in the good table's positions, up to the last record that gave it a row.
func (w *world) auditPositions(rows []checkpoint.Row) {
	table := w.processes[len(w.processes)-1].goodTable
	if len(rows) == 0 || table.Coverage == nil {
		return
	}
	coverage := must(table.Coverage(context.Background(), rows[0].Stream))
	for _, row := range rows {
		loaded := coverage.Shards[row.Shard]
		lastRow, known := row.EmptyAfter(table.Name)
		hasRows := !lastRow.IsZero() && lastRow.Sub >= 0
		if !known || w.hasHole(row.Shard, loaded) || hasRows && !loaded.Contains(lastRow) {
			w.ledger.report(positionsWhole, row.Shard, "has the positions %v, and its last row at %v (known: %t)", loaded, lastRow, known)
		}
	}
}

// hasHole reports whether a shard's positions are in pieces. Commands may leave them so, with no record between the pieces.
func (w *world) hasHole(shard string, loaded stream.Set) bool {
	if !w.Commands {
		return len(loaded) > 1
	}
	holes := loaded.Span().Minus(loaded)
	return slices.ContainsFunc(w.ledger.shards[shard].entries, func(e *entry) bool {
		return holes.Contains(stream.Position{Sequence: e.sequence})
	})
}
