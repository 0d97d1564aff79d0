package datafile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lakedredge/dredge/io/datafile/internal/layout"
	"github.com/lakedredge/dredge/io/datafile/internal/variant"
	"github.com/lakedredge/dredge/io/internal/pqfile"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/paimon"
)

const shreddingOption = "variant.shreddingSchema"

// shreddingSchema returns the option under its name or its older one.
func shreddingSchema(options paimon.Options) (text string, set bool) {
	if text, set = options[shreddingOption]; !set {
		text, set = options["parquet."+shreddingOption]
	}
	return text, set
}

// configuredShredding returns the fields with each plain VARIANT shredded as the options say,
// and if portable only as far as Paimon 1.4 can read.
func configuredShredding(fields []paimon.Field, options paimon.Options, portable bool) ([]paimon.Field, error) {
	text, set := shreddingSchema(options)
	if !set || !layout.HasPlainVariant(fields) {
		return fields, nil
	}
	shapes, err := variant.ParseShapes(text)
	fields = slices.Clone(fields)
	for i := 0; i < len(fields) && err == nil; i++ {
		if shape, named := shapes[fields[i].Name]; named && fields[i].Type.Kind == paimon.TypeVariant && fields[i].Type.Fields == nil {
			if portable {
				shape = variant.Portable(shape)
			}
			fields[i].Type = layout.Shredded(fields[i].Type, shape)
			err = layout.CheckShredding(fields[i].Type)
		}
	}
	if err != nil {
		return nil, pqfile.Unsupported("its option %s cannot be followed: %w", shreddingOption, err)
	}
	return fields, nil
}

// shreddedAsInputs returns f, unless the inputs have a say in how variants are shredded.
//
// If the table's writers infer a shredding for each file, each VARIANT takes that of the
// first input to have one. A configured shredding is followed in full once an input shows
// that the writers do so. Paimon 1.4 ignores that option, and could not read the result.
func (f *format) shreddedAsInputs(ctx context.Context, st store.Store, job *Job, bufferLimit pqfile.BufferLimit) (*format, error) {
	options, s := job.Options, *job.Schema
	if options == nil {
		options = s.Options
	}
	if !layout.HasPlainVariant(s.Fields) {
		return f, nil
	}
	_, configured := shreddingSchema(options)
	infers, inferErr := options.Bool("variant.inferShreddingSchema", false)
	full, err := configuredShredding(s.Fields, options, false)
	if err = cmp.Or(err, inferErr); err != nil || configured && variant.IsPortable(full) || !configured && !infers {
		return f, err
	}
	if s.Fields, err = inputShredding(ctx, st, job, bufferLimit); err != nil || configured && variant.IsPortable(s.Fields) {
		return f, err
	} else if configured {
		s.Fields = full
	}
	shredded, err := newFormat(&s, options)
	// The memory for the work was chosen by the columns of f.
	if errors.Is(err, ErrUnsupported) || err == nil && len(shredded.columns) > wideColumns {
		return f, nil
	}
	return shredded, err
}

// inputShredding returns the table's fields with each VARIANT shredded as in the first input
// that shreds it, among the few with the newest schema and the most rows.
func inputShredding(ctx context.Context, st store.Store, job *Job, bufferLimit pqfile.BufferLimit) ([]paimon.Field, error) {
	const candidates = 8
	inputs := slices.SortedStableFunc(slices.Values(job.Inputs), func(a, b Input) int {
		return cmp.Or(cmp.Compare(b.File.SchemaID, a.File.SchemaID), cmp.Compare(b.File.RowCount, a.File.RowCount))
	})
	schemas, fields := mapper{schemas: job.Schemas}, job.Schema.Fields
	for i := 0; i < min(len(inputs), candidates) && layout.HasPlainVariant(fields); i++ {
		footer, err := readFooter(newFetched(ctx, st, &inputs[i], footerReads, bufferLimit))
		if errors.Is(err, ErrDamaged) || errors.Is(err, ErrUnsupported) || errors.Is(err, ErrUnreadable) {
			continue // The merge names the file when it comes to it.
		} else if err != nil {
			return nil, err
		}
		old, err := schemas.schemaOf(ctx, &inputs[i])
		if err != nil {
			return nil, err
		}
		fields = layout.ShreddedAs(footer.Schema.Root(), old.Fields, fields)
	}
	return fields, nil
}

// reshred converts a VARIANT for the pieces that shred it otherwise than the output does, if
// it has column i and that is the first to be converted.
func (m *merger) reshred(ctx context.Context, i int, pieces []piece) error {
	started := false
	for _, p := range pieces {
		how := p.mapping.columns[i].Reshredded
		if how == nil {
			continue
		} else if i > 0 && p.mapping.columns[i-1].Reshredded == how {
			return nil
		}
		if !started {
			m.reshredder.Start(len(how.To.Leaves), m.bufferLimit)
			started = true
		}
		if err := m.reshredder.Convert(ctx, &m.reader, how, p.Rows); err != nil {
			name := how.From.Leaves[how.From.Metadata].Node.Parent().Path()
			return inputError(p.path, fmt.Errorf("column %q: %w", name, err))
		}
	}
	return nil
}
