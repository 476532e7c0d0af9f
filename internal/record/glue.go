package record

import (
	"errors"
	"fmt"
	"io"

	"github.com/google/uuid"
)

// Glue Schema Registry's serializers put a format byte, a compression byte and a version's UUID before the data.
const (
	glueFormat      = 3
	gluePlain       = 0
	glueZlib        = 5
	glueHeaderBytes = 2 + len(VersionID{})
)

// glueHeader is zero for a record that has none.
type glueHeader struct {
	version VersionID
	// record is the whole user record, which a bad row keeps so that a replay finds the same version.
	record []byte
}

func (h glueHeader) subject() string {
	if h.record == nil {
		return "output.good.schema"
	}
	return fmt.Sprintf("schema version %s", uuid.UUID(h.version))
}

// hasGlueHeader cannot mistake JSON, which never starts with a control character.
func (w *worker) hasGlueHeader(data []byte) bool {
	return w.glue != nil && len(data) >= glueHeaderBytes && data[0] == glueFormat && (data[1] == gluePlain || data[1] == glueZlib)
}

func (w *worker) isCompressed(data []byte) bool {
	return compressionOf(data) != "" || w.hasGlueHeader(data) && data[1] == glueZlib
}

// unwrap adds the line of a user record that has a header.
func (w *worker) unwrap(data []byte) {
	w.header = glueHeader{VersionID(data[2:glueHeaderBytes]), data}
	if data[1] == glueZlib {
		w.decompress(zlibFormat, data)
	} else {
		w.judge(data[glueHeaderBytes:], borrowed)
	}
	w.header = glueHeader{}
}

// blameVersion says why data is no JSON, if that is because its schema is in another format or unknown.
func (w *worker) blameVersion(rejected rejection) rejection {
	if rejected.cause == "" {
		return rejected
	}
	if err := w.recordSchema(optional).err; err != nil {
		rejected.message = fmt.Sprintf("%s; %s: %v", rejected.message, w.header.subject(), err)
	}
	return rejected
}

// readWhole reads compressed content that is one record.
func (w *worker) readWhole(seen *tally) error {
	var inner innerRecord
	for {
		piece, err := w.text.Peek(readBytes)
		ended := errors.Is(err, io.EOF)
		if err != nil && !ended {
			w.out.charge(inner.size)
			return err
		}
		_, _ = w.text.Discard(len(piece))
		if err := w.gather(&inner, piece, ended); err != nil {
			return err
		}
		if ended {
			return w.finish(inner, seen)
		}
	}
}
