package envelope

import (
	"bufio"
	"bytes"
	"strings"
)

// noteID names the first field of each of the loader's objects.
const noteID = "SL"

// Note is what one of the loader's own objects says of itself. That it has one means that its content is lines.
type Note struct {
	// Unwrapped is the service whose messages its records were taken out of, if any.
	Unwrapped Service
	// Scrubbed is the mark of what was dropped and hashed, if anything.
	Scrubbed string
}

// GzipExtra is the note as a field.
func (n Note) GzipExtra() string {
	text := string(n.Unwrapped)
	if n.Scrubbed != "" {
		text += "\n" + n.Scrubbed
	}
	return ExtraField(noteID, text)
}

// parseNote wants the note first among the fields.
func parseNote(fields []byte) (_ Note, found bool) {
	id, text, _, _ := cutField(string(fields))
	if id != noteID {
		return Note{}, false
	}
	unwrapped, scrubbed, _ := strings.Cut(text, "\n")
	return Note{Unwrapped: Service(unwrapped), Scrubbed: scrubbed}, true
}

// peekZstdNote finds the note at the start of a zstd file.
func peekZstdNote(file *bufio.Reader) (_ Note, found bool) {
	head, _ := file.Peek(lookahead)
	fields, _ := readZstdExtra(bufio.NewReader(bytes.NewReader(head)), head) // later fields may go on beyond the head
	return parseNote([]byte(fields))
}
