package batching

import (
	"sync"

	"github.com/klauspost/compress/zstd"
)

// A zstd object has a frame for each run. Readers join the frames' text.

// zstdWindowBytes is how far back a frame may refer, which each compressor and each reader must hold.
const zstdWindowBytes = 512 << 10

// emptyZstdFrame is the magic number, a header with a window of 1 KiB and a size of 0, and a last block with nothing in it.
// The compressor would give it no window, and some readers would then refuse the note's blocks as too long.
const emptyZstdFrame = "\x28\xb5\x2f\xfd" + "\x80\x00\x00\x00\x00\x00" + "\x01\x00\x00"

// zstdDecoder reads runs back. It is safe for concurrent use.
var zstdDecoder = sync.OnceValue(func() *zstd.Decoder {
	decoder, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1)) // the option is valid
	return decoder
})

// zstdFile puts the note after the first frame's header.
func (o *Object) zstdFile(note string) (file joined) {
	for i, r := range o.runs {
		frame := r.packed
		if i == 0 {
			var header zstd.Header
			_ = header.Decode(frame) // the compressor made it
			file.add(frame[:header.HeaderSize])
			file.add(zstdNote(note))
			frame = frame[header.HeaderSize:]
		}
		file.add(frame)
	}
	return file
}

// zstdNote has a block for each byte of the note, which repeats that byte no times and so adds no text.
// A skippable frame would be the usual place, but the Java decoder that Trino uses refuses those.
func zstdNote(note string) (blocks []byte) {
	const repeatsOneByte = 1 << 1
	for _, c := range []byte(note) {
		blocks = append(blocks, repeatsOneByte, 0, 0, c)
	}
	return blocks
}

// zstdSpeed maps levels 1 to 9 to three speeds. The default level gets the fastest, which still packs events tighter than gzip.
func zstdSpeed(level int) zstd.EncoderLevel {
	switch {
	case level <= 5:
		return zstd.SpeedFastest
	case level <= 7:
		return zstd.SpeedDefault
	}
	return zstd.SpeedBetterCompression
}

func (c *compressor) zstdFrame(r *run) []byte {
	level := zstdSpeed(r.part.options.ZstdLevel)
	if c.zstdEncoders[level] == nil {
		// The options are valid. With a concurrency of 1 the encoder starts no goroutine.
		c.zstdEncoders[level], _ = zstd.NewWriter(nil,
			zstd.WithEncoderLevel(level), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(zstdWindowBytes))
	}
	writer := c.zstdEncoders[level]
	writer.ResetContentSize(&c.output, r.rawBytes)
	// Writes to a bytes.Buffer cannot fail.
	r.eachPiece(func(text []byte) { _, _ = writer.Write(text) })
	_ = writer.Close()
	return c.output.Bytes()
}
