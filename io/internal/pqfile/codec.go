package pqfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// Codec is a compression method and, for zstd, its level.
type Codec struct {
	Method    compress.Compression
	ZstdLevel int
	// Hasty makes Snappy faster than arrow-go has it, and its pages larger.
	Hasty bool
}

// hadoopBlock fits the 256 KiB buffer of Hadoop's LZ4 decompressor.
const hadoopBlock = 128 << 10

var errPageSize = errors.New("the page does not have the size that its header gives")

// zstdDecoders never write past the buffer that they are given, which
// arrow-go's decoder would.
var zstdDecoders = sync.Pool{New: func() any {
	// NewReader fails only on invalid options.
	d, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecodeAllCapLimit(true))
	return d
}}

// zstdSlack lets the zstd decoder copy in whole words near the end of a page.
const zstdSlack = 64

// compress returns src compressed, in dst if it fits.
func (c Codec) compress(dst, src []byte) ([]byte, error) {
	switch c.Method {
	case compress.Codecs.Uncompressed:
		return append(dst[:0], src...), nil
	case compress.Codecs.Zstd:
		return compressZstd(dst[:0], src, zstd.EncoderLevelFromZstd(c.ZstdLevel))
	case compress.Codecs.Lz4:
		return compressHadoopLZ4(dst[:0], src)
	case compress.Codecs.Snappy:
		if c.Hasty {
			return s2.EncodeSnappy(dst[:cap(dst)], src), nil
		}
	}
	codec, err := compress.GetCodec(c.Method)
	if err != nil {
		return nil, err
	}
	bound := int(codec.CompressBound(int64(len(src))))
	return codec.Encode(slices.Grow(dst[:0], bound)[:bound], src), nil
}

// zstdEncoders, by level, have a window the size of a page. arrow-go's take
// 16 MiB each, and add a checksum that the page's own makes needless.
var zstdEncoders [zstd.SpeedBestCompression + 1]sync.Pool

func compressZstd(dst, src []byte, level zstd.EncoderLevel) (_ []byte, err error) {
	encoder, ok := zstdEncoders[level].Get().(*zstd.Encoder)
	if !ok {
		encoder, err = zstd.NewWriter(nil, zstd.WithEncoderLevel(level), zstd.WithEncoderConcurrency(1),
			zstd.WithWindowSize(1<<20), zstd.WithEncoderCRC(false), zstd.WithZeroFrames(true), zstd.WithAllLitEntropyCompression(true))
		if err != nil {
			return nil, err
		}
	}
	defer zstdEncoders[level].Put(encoder)
	return encoder.EncodeAll(src, dst), nil
}

// decompress fills dst exactly. It needs zstdSlack spare bytes of capacity.
func decompress(method compress.Compression, dst, src []byte) error {
	n, err := decompressInto(method, dst, src)
	if err == nil && n != len(dst) {
		err = errPageSize
	}
	if err != nil && !errors.Is(err, ErrUnsupported) {
		return Damaged("decompress a page: %w", err)
	}
	return err
}

func decompressInto(method compress.Compression, dst, src []byte) (int, error) {
	switch method {
	case compress.Codecs.Uncompressed:
		copy(dst, src)
		return len(src), nil
	case compress.Codecs.Zstd:
		decoder := zstdDecoders.Get().(*zstd.Decoder)
		defer zstdDecoders.Put(decoder)
		out, err := decoder.DecodeAll(src, dst[:0])
		return len(out), err
	case compress.Codecs.Snappy:
		if n, err := s2.DecodedLen(src); err != nil || n != len(dst) {
			return n, err
		}
		out, err := s2.Decode(dst, src)
		return len(out), err
	case compress.Codecs.Gzip:
		r, err := gzip.NewReader(bytes.NewReader(src))
		if err != nil {
			return 0, err
		}
		return readAll(dst, r)
	case compress.Codecs.Brotli:
		codec, err := compress.GetCodec(method)
		if streaming, ok := codec.(compress.StreamingCodec); ok && err == nil {
			return readAll(dst, streaming.NewReader(bytes.NewReader(src)))
		}
	case compress.Codecs.Lz4Raw:
		return lz4.UncompressBlock(src, dst)
	case compress.Codecs.Lz4:
		// Writers that are not Java have put a bare block under this name.
		if n, err := decompressHadoopLZ4(dst, src); err == nil && n == len(dst) {
			return n, nil
		}
		return lz4.UncompressBlock(src, dst)
	}
	return 0, Unsupported("pages are compressed with %s", method)
}

func readAll(dst []byte, r io.Reader) (int, error) {
	// Asking for one byte more reaches the end, where gzip has its checksum.
	n, err := io.ReadFull(r, dst[:len(dst)+1])
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) {
		err = nil
	}
	return n, err
}

// compressHadoopLZ4 writes what Java means by "lz4": blocks that each start
// with their plain and their compressed length.
func compressHadoopLZ4(dst, src []byte) ([]byte, error) {
	for block := range slices.Chunk(src, hadoopBlock) {
		at := len(dst) + 8
		dst = slices.Grow(dst, 8+lz4.CompressBlockBound(len(block)))
		n, err := lz4.CompressBlock(block, dst[at:cap(dst)], nil)
		if err != nil {
			return nil, err
		}
		dst = binary.BigEndian.AppendUint32(dst, uint32(len(block)))
		dst = binary.BigEndian.AppendUint32(dst, uint32(n))[:at+n]
	}
	return dst, nil
}

// decompressHadoopLZ4 also reads blocks that Hadoop cut into several pieces,
// each with a compressed length of its own.
func decompressHadoopLZ4(dst, src []byte) (int, error) {
	done, blockEnd := 0, 0
	for len(src) >= 4 {
		length := int(binary.BigEndian.Uint32(src))
		src = src[4:]
		if done >= blockEnd {
			blockEnd = done + length
			continue
		}
		if length > len(src) {
			return 0, errPageSize
		}
		n, err := lz4.UncompressBlock(src[:length], dst[done:])
		if err != nil {
			return 0, err
		}
		done, src = done+n, src[length:]
	}
	return done, nil
}
