package iceberg

import (
	"testing"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/klauspost/compress/zstd"
)

// pageCodec is the Parquet library's zstd with one lasting encoder, whose window is a page. The
// library's own encoders keep 16 MiB of history each, and are made anew after garbage collections.
type pageCodec struct {
	libraryCodec
	encoder *zstd.Encoder
}

type libraryCodec interface {
	compress.ErrorCodec
	compress.StreamingCodec
}

func (c pageCodec) EncodeLevel(dst, src []byte, level int) []byte {
	if level != compress.DefaultCompressionLevel {
		return c.libraryCodec.EncodeLevel(dst, src, level)
	}
	return c.encoder.EncodeAll(src, dst[:0])
}

func init() {
	// These fail only for an unknown codec and invalid options.
	library, _ := compress.GetCodec(compress.Codecs.Zstd)
	encoder, _ := zstd.NewWriter(nil, zstd.WithZeroFrames(true), zstd.WithAllLitEntropyCompression(true),
		zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(int(parquet.DefaultDataPageSize)))
	codec := pageCodec{library.(libraryCodec), encoder}
	// Both directions make a channel on first use, which must not belong to a synctest bubble.
	// They also take 2 MiB, which a loader with no table should not.
	if testing.Testing() {
		codec.Decode(nil, codec.EncodeLevel(nil, []byte{0}, compress.DefaultCompressionLevel))
	}
	compress.RegisterCodec(compress.Codecs.Zstd, codec)
}
