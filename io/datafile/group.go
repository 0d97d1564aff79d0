package datafile

import (
	"context"
	"fmt"

	"github.com/lakedredge/dredge/io/internal/pqfile"
)

// writeGroup writes pieces as one row group, a column at a time, so that memory
// does not grow with their number. Given the tail of a lone piece's file, it
// copies each column that it can.
func (m *merger) writeGroup(ctx context.Context, pieces []piece, tail *pqfile.Window) error {
	w, err := m.out.writer(ctx)
	if err != nil {
		return err
	}
	var rows int64
	for _, p := range pieces {
		rows += p.Count()
	}
	w.StartGroup(rows)
	defer m.reshredder.Close()
	for i, settings := range m.columns {
		p := pieces[0]
		if chunk := p.mapping.columns[i].CopySource(p.Group, settings.Codec); chunk != nil && tail != nil {
			err = p.inputError(i, w.CopyChunk(ctx, p.Data, tail, chunk))
		} else {
			err = m.encodeColumn(ctx, w, i, pieces, rows)
		}
		// A failed write is no fault of the input at hand.
		if w.Err() != nil {
			return w.Err()
		}
		if err != nil {
			return err
		}
	}
	return m.out.endGroup()
}

func (m *merger) encodeColumn(ctx context.Context, out *pqfile.Writer, i int, pieces []piece, rows int64) error {
	err := m.reshred(ctx, i, pieces)
	if err != nil {
		return err
	}
	w := &m.encoder
	w.Start(out, m.columns[i], &m.pages, false)
	for _, p := range pieces {
		if err := m.transfer(ctx, i, p); err != nil {
			return p.inputError(i, err)
		}
	}
	if _, err := w.Close(rows); err != nil {
		return fmt.Errorf("write column %q: %w", m.parquet.Column(i).Path(), err)
	}
	return nil
}

// transfer adds a piece's rows of an output column to the encoder.
func (m *merger) transfer(ctx context.Context, i int, p piece) error {
	from := &p.mapping.columns[i]
	if from.Reshredded != nil {
		return m.reshredder.Transfer(ctx, &m.encoder, from.Index, p.Count())
	}
	if copied, err := p.copyPages(&m.encoder, from, m.columns[i]); copied || err != nil {
		return err
	}
	return m.reader.Transfer(ctx, &m.encoder, from, p.Rows)
}

// inputError names the file and, as the file has it, the source of an output column.
func (p piece) inputError(i int, err error) error {
	if from := p.mapping.columns[i].From; err != nil && from != nil {
		err = fmt.Errorf("column %q: %w", from.Path(), err)
	}
	return inputError(p.path, err)
}
