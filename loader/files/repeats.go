package files

import (
	"fmt"
	"slices"

	"s3-loader/internal/label"
	"s3-loader/internal/provenance"
)

// compareRepeats is for a table that may have lines from an object which this run passes over as a repeat.
// An earlier run may have seen only that object. Those lines are found again, by their text, in the objects that this run loads.
func (r *run) compareRepeats(source *Source) error {
	p := r.archive.plan
	listed, err := r.historyOfPieces(p.toCompare)
	if err != nil {
		return err
	}
	hasTrace := func(piece label.Piece) bool {
		return p.fates[idOf(piece)] == repeat && len(listed[contentOf(piece)].everGiven()) > 0
	}
	clusters := slices.DeleteFunc(p.toCompare, func(c label.Cluster) bool { return !slices.ContainsFunc(c, hasTrace) })
	files := r.filesOf(source, clusters)
	for _, c := range clusters {
		if err := r.compare(c, files, listed); err != nil {
			return err
		}
	}
	return r.reading.Err()
}

func (r *run) historyOfPieces(clusters []label.Cluster) (history, error) {
	var contents []string
	for _, piece := range slices.Concat(clusters...) {
		contents = append(contents, contentOf(piece))
	}
	return r.historyOf(contents)
}

// filesOf goes through the source again, to find some pieces' files by their names.
func (r *run) filesOf(source *Source, clusters []label.Cluster) map[string]File {
	files := map[string]File{}
	for _, piece := range slices.Concat(clusters...) {
		files[piece.Name] = File{}
	}
	if len(files) == 0 {
		return nil
	}
	for file, err := range source.files(r.reading) {
		if _, wanted := files[file.Name]; wanted && err == nil {
			files[file.Name] = file
		}
	}
	return files
}

func contentOf(piece label.Piece) string {
	return provenance.ObjectContent(&label.Label{Batch: piece.Batch, Object: piece.Object})
}

func (r *run) compare(c label.Cluster, files map[string]File, listed history) error {
	p := r.archive.plan
	isRepeat := func(piece label.Piece) bool { return p.fates[idOf(piece)] == repeat }
	chosen := slices.DeleteFunc(slices.Clone(c), isRepeat)

	// inTable counts the lines that the table has from the repeats, by their hashes.
	inTable := map[string]int{}
	var unmatched int
	for _, piece := range slices.DeleteFunc(slices.Clone(c), func(piece label.Piece) bool { return !isRepeat(piece) }) {
		earlier := listed[contentOf(piece)]
		everGiven, inSomeTables := earlier.everGiven(), earlier.Begun.Minus(earlier.Loaded)
		err := r.eachLineOf(piece, files, func(number int64, hash string) {
			if everGiven.Contains(number) {
				unmatched++
			}
			if everGiven.Contains(number) && !inSomeTables.Contains(number) {
				inTable[hash]++
			}
		})
		if err != nil {
			return err
		}
	}
	for _, piece := range chosen {
		content := contentOf(piece)
		everGiven := listed[content].everGiven()
		var found provenance.Numbers
		err := r.eachLineOf(piece, files, func(number int64, hash string) {
			if inTable[hash] > 0 && !everGiven.Contains(number) {
				inTable[hash]--
				unmatched--
				found = append(found, [2]int64{number, number})
			}
		})
		if err != nil {
			return err
		}
		p.repeatedLines[content] = p.repeatedLines[content].Plus(found...)
	}
	if unmatched == 0 {
		return nil
	}
	for _, piece := range chosen {
		if p.extent(piece.Stretch) != provenance.All && p.giveUpOn(piece) != forced {
			r.archive.leaveOut(piece.Stretch)
		}
	}
	return nil
}

func (r *run) eachLineOf(piece label.Piece, files map[string]File, visit func(number int64, hash string)) error {
	file := files[piece.Name]
	if file.open == nil {
		return fmt.Errorf("%q: %w", piece.Name, errChanged)
	}
	l, err := r.readLabel(file)
	if l != nil {
		err = r.eachLine(file, l, func(number int64, stretch int, hash string) {
			if stretch == piece.Index {
				visit(number, hash)
			}
		})
	} else if err == nil {
		err = errChanged
	}
	if err != nil {
		return fmt.Errorf("compare %q with the objects that repeat it: %w", piece.Name, err)
	}
	return nil
}
