package label

import (
	"io"

	"s3-loader/internal/envelope"
)

// fieldID names the label's part of an object's header. It follows the note.
const fieldID = "SR"

// HeadBytes is how much of an object is worth fetching at first, to read its label. Few labels are longer.
const HeadBytes = 16 << 10

// Field is the label as a part of a header that has the given note. It is empty if the label does not fit.
func (l *Label) Field(note string) string {
	stored := l.Encode(envelope.RoomAfter(note))
	if stored == nil {
		return ""
	}
	return envelope.ExtraField(fieldID, string(stored))
}

// Read takes the label from the start of a file. It gives nil, and no error, for a file that has none.
func Read(file io.Reader) (*Label, error) {
	stored, found, err := envelope.ReadExtraField(file, fieldID)
	if !found {
		return nil, err
	}
	return Decode([]byte(stored))
}
