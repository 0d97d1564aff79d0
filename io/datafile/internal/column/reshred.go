package column

import (
	"cmp"
	"context"
	"encoding/binary"
	"math"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/lakedredge/dredge/io/datafile/internal/variant"
	"github.com/lakedredge/dredge/io/internal/pqfile"
)

// Reshredding is a VARIANT that an input stores in other columns than the output does.
type Reshredding struct {
	variant.Conversion
	// Inputs read the input's leaves as they are.
	Inputs []Mapping
}

// Reshredder converts one VARIANT for all inputs of a row group, and then hands out the
// result a column at a time. It must be closed.
type Reshredder struct {
	in, out   spool
	converter variant.Converter
	blocks    converter
}

// Start drops what was converted before. The output stores the variant in so many leaves.
func (s *Reshredder) Start(leaves int, bufferLimit pqfile.BufferLimit) {
	s.out.reset(leaves)
	s.converter.BufferLimit = bufferLimit
}

// Close gives up the memory and the scratch files.
func (s *Reshredder) Close() {
	s.in.reset(0)
	s.out.reset(0)
	*s = Reshredder{}
}

// Convert converts the selected rows of an input, which r decodes.
func (s *Reshredder) Convert(ctx context.Context, r *Reader, how *Reshredding, rows Rows) error {
	s.in.reset(len(how.Inputs))
	for leaf := range how.Inputs {
		from := how.Inputs[leaf].From
		err := r.decode(ctx, &how.Inputs[leaf], rows, func(b batch) error {
			block := s.blocks.block(b, from.PhysicalType(), from.MaxDefinitionLevel())
			s.in.putBatch(leaf, &block, from.PhysicalType(), from.MaxDefinitionLevel())
			return s.in.failure()
		})
		if err != nil {
			return err
		}
	}
	clear(s.blocks.bytes[:cap(s.blocks.bytes)]) // They keep pages alive.
	for {
		more, err := s.converter.Next(&how.Conversion, &s.in, &s.out)
		if err = cmp.Or(s.in.failure(), s.out.failure(), err, ctx.Err()); err != nil || !more {
			return err
		}
	}
}

// Transfer appends the next rows of a converted leaf to w.
func (s *Reshredder) Transfer(ctx context.Context, w *Encoder, leaf int, rows int64) error {
	to := w.out.Column()
	var b batch
	var values [][]byte
	for size := 0; ; {
		def, rep := s.out.Peek(leaf)
		done := def < 0 || rep == 0 && rows == 0
		if done || len(b.defs) == batchLevels || size > spoolBytes/4 {
			b.values = vectorOf(to, values)
			if err := cmp.Or(s.out.failure(), ctx.Err()); err != nil {
				return err
			} else if err := w.write(b); err != nil || done {
				return err
			}
			b.defs, b.reps, values, size = b.defs[:0], b.reps[:0], values[:0], 0
		}
		if b.defs, b.reps = append(b.defs, def), append(b.reps, rep); rep == 0 {
			rows--
		}
		if value := s.out.Take(leaf); def == w.maxDef {
			values, size = append(values, value), size+len(value)
		}
	}
}

// vectorOf is given values in Parquet's plain encoding, of a type that a variant can have.
func vectorOf(to *schema.Column, values [][]byte) Vector {
	le := binary.LittleEndian
	switch to.PhysicalType() {
	case parquet.Types.Boolean:
		return parsed(values, func(v []byte) bool { return v[0] != 0 })
	case parquet.Types.Int32:
		return parsed(values, func(v []byte) int32 { return int32(le.Uint32(v)) })
	case parquet.Types.Int64:
		return parsed(values, func(v []byte) int64 { return int64(le.Uint64(v)) })
	case parquet.Types.Float:
		return parsed(values, func(v []byte) float32 { return math.Float32frombits(le.Uint32(v)) })
	case parquet.Types.Double:
		return parsed(values, func(v []byte) float64 { return math.Float64frombits(le.Uint64(v)) })
	case parquet.Types.FixedLenByteArray:
		return Values[parquet.FixedLenByteArray](reinterpret[parquet.FixedLenByteArray](values))
	}
	return Values[parquet.ByteArray](reinterpret[parquet.ByteArray](values))
}

func parsed[T any](values [][]byte, parse func([]byte) T) Vector {
	out := make(Values[T], len(values))
	for i, v := range values {
		out[i] = parse(v)
	}
	return out
}
