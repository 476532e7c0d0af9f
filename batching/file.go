package batching

import (
	"io"
	"sort"
)

// Open returns a new reader of a gzip or zstd object's file, which copies nothing.
func (o *Object) Open() *io.SectionReader { return o.OpenWith("") }

// OpenWith is Open for a file that has more fields after the part's Note.
func (o *Object) OpenWith(fields string) *io.SectionReader {
	note := o.part.options.Note + fields
	var file joined
	switch {
	case o.part.isGzip():
		file = o.gzipFile(note)
	case o.part.isZstd():
		file = o.zstdFile(note)
	default:
		panic("batching: a spool is no file")
	}
	return io.NewSectionReader(file, 0, file.size)
}

// EmptyFile is what OpenWith would give for an object with no items.
func EmptyFile(options PartOptions, fields string) *io.SectionReader {
	part := NewPart(options)
	empty := &Object{part: part}
	if part.isZstd() {
		empty.runs = []*run{{packed: []byte(emptyZstdFrame)}}
	}
	return empty.OpenWith(fields)
}

// wrapperBytes is what each of the part's files has beside its runs.
func (p *Part) wrapperBytes() int64 {
	switch {
	case p.isGzip():
		return int64(len(gzipHeader(p.options.Note)) + gzipEndBytes)
	case p.isZstd():
		return int64(len(zstdNote(p.options.Note)))
	}
	return 0
}

// joined reads several slices as one.
type joined struct {
	parts [][]byte
	ends  []int64
	size  int64
}

func (j *joined) add(part []byte) {
	j.size += int64(len(part))
	j.ends = append(j.ends, j.size)
	j.parts = append(j.parts, part)
}

func (j joined) ReadAt(p []byte, offset int64) (n int, err error) {
	for i := sort.Search(len(j.ends), func(i int) bool { return j.ends[i] > offset }); n < len(p); i++ {
		if i == len(j.parts) {
			return n, io.EOF
		}
		start := j.ends[i] - int64(len(j.parts[i]))
		n += copy(p[n:], j.parts[i][offset+int64(n)-start:])
	}
	return n, nil
}
