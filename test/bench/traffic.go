package main

import (
	"iter"
	"slices"
	"strings"
)

// traffic is the lines that one run sends. It goes round its corpus as often as it must, and each round has new ids.
type traffic struct {
	corpus
	count int
}

const (
	hexDigits = "0123456789abcdef"
	uuidBytes = 36
)

// appendLine adds the round's number to the first two digits of the line's id, which allows for 256 rounds.
func (t traffic) appendLine(to []byte, index int) []byte {
	round, line := index/len(t.lines), index%len(t.lines)
	start := len(to)
	to = append(to, t.lines[line]...)
	if round == 0 {
		return to
	}
	id := to[start+t.idAt[line]:]
	for place, step := range []int{round % 16, round / 16} {
		id[place] = hexDigits[(strings.IndexByte(hexDigits, id[place])+step)%16]
	}
	return to
}

// all yields each line with its index in the corpus. A line is valid until the next.
func (t traffic) all() iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		var line []byte
		for i := range t.count {
			line = t.appendLine(line[:0], i)
			if !yield(i%len(t.lines), line) {
				return
			}
		}
	}
}

func (t traffic) collect() (lines [][]byte) {
	for _, line := range t.all() {
		lines = append(lines, slices.Clone(line))
	}
	return lines
}

// tally is of what stored makes of each line.
func (t traffic) tally(stored func(line []byte) []byte) (sent tally) {
	for _, line := range t.all() {
		sent.add(stored(line))
	}
	return sent
}

func unchanged(line []byte) []byte { return line }

// megabytes counts each line's newline too.
func (t traffic) megabytes() float64 {
	size := t.count
	for i := range t.count {
		size += len(t.lines[i%len(t.lines)])
	}
	return float64(size) / 1e6
}
