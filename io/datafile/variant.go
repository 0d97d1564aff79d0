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

// configuredShredding returns the fields with each VARIANT shredded as the options say.
func configuredShredding(fields []paimon.Field, options paimon.Options) ([]paimon.Field, error) {
	text, set := shreddingSchema(options)
	if !set || !layout.HasPlainVariant(fields) {
		return fields, nil
	}
	shapes, err := variant.ParseShapes(text)
	fields = slices.Clone(fields)
	for i := 0; i < len(fields) && err == nil; i++ {
		if shape, named := shapes[fields[i].Name]; named && fields[i].Type.Kind == paimon.TypeVariant {
			fields[i].Type = layout.Shredded(fields[i].Type, shape)
			err = layout.CheckShredding(fields[i].Type)
		}
	}
	if err != nil {
		return nil, pqfile.Unsupported("its option %s cannot be followed: %w", shreddingOption, err)
	}
	return fields, nil
}

// shreddedAsInputs returns f, unless the table's writers infer a shredding for each file.
// Then each VARIANT takes that of the first input to have one, among the few with the
// newest schema and the most rows.
func (f *format) shreddedAsInputs(ctx context.Context, st store.Store, job *Job, bufferLimit pqfile.BufferLimit) (*format, error) {
	const candidates = 8
	options, s := job.Options, *job.Schema
	if options == nil {
		options = s.Options
	}
	if _, configured := shreddingSchema(options); configured || !layout.HasPlainVariant(s.Fields) {
		return f, nil
	} else if infers, err := options.Bool("variant.inferShreddingSchema", false); err != nil || !infers {
		return f, err
	}
	inputs := slices.SortedStableFunc(slices.Values(job.Inputs), func(a, b Input) int {
		return cmp.Or(cmp.Compare(b.File.SchemaID, a.File.SchemaID), cmp.Compare(b.File.RowCount, a.File.RowCount))
	})
	schemas := mapper{schemas: job.Schemas}
	for i := 0; i < min(len(inputs), candidates) && layout.HasPlainVariant(s.Fields); i++ {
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
		s.Fields = layout.ShreddedAs(footer.Schema.Root(), old.Fields, s.Fields)
	}
	shredded, err := newFormat(&s, options)
	// The memory for the work was chosen by the plain columns.
	if errors.Is(err, ErrUnsupported) || err == nil && len(shredded.columns) > wideColumns {
		return f, nil
	}
	return shredded, err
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
