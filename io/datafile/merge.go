package datafile

import (
	"context"
	"errors"
	"fmt"

	"github.com/lakedredge/dredge/io/datafile/internal/column"
	"github.com/lakedredge/dredge/io/internal/pqfile"
	"github.com/lakedredge/dredge/io/store"
)

// Merge writes the live rows of the job's inputs to new files, which roll at
// target-file-size. Every call uses fresh names, so it is safe to repeat. On
// failure it removes what it wrote, where it can; what is left are orphans.
//
// An input that is damaged, missing or unsupported gives an [*InputError].
// [Vet] finds the others like it.
func Merge(ctx context.Context, st store.Store, job Job) (result Result, err error) {
	err = withMerger(ctx, st, st, &job, func(m *merger) error {
		if err := m.run(ctx, st, job.Inputs); err != nil {
			m.out.discard(ctx)
			return err
		}
		result = m.result
		result.Files = m.out.files
		return nil
	})
	return result, err
}

// withMerger runs work on a new merger that writes to out, and on a second if the first
// needed more memory.
func withMerger(ctx context.Context, st, out store.Store, job *Job, work func(*merger) error) error {
	f, err := newFormat(job.Schema, job.Options)
	if err != nil || len(job.Inputs) == 0 {
		return err
	}
	return withMemory(ctx, job, f, func(bufferLimit pqfile.BufferLimit) error {
		f, err := f.shreddedAsInputs(ctx, st, job, bufferLimit)
		if err != nil {
			return err
		}
		mapper, err := f.newMapper(job)
		if err != nil {
			return err
		}
		return work(&merger{format: f, mapper: mapper, keepsOrder: job.KeepOrder, out: newOutputs(out, f, job, bufferLimit), bufferLimit: bufferLimit})
	})
}

// withMemory runs work within MergeBytes if it can, and otherwise again with more.
func withMemory(ctx context.Context, job *Job, f *format, run func(pqfile.BufferLimit) error) error {
	bufferLimit := pqfile.NoLimit
	if len(f.columns) > wideColumns {
		bufferLimit = pqfile.WideLimit
	} else if job.Enlarge != nil {
		if err := run(pqfile.SharedLimit); !errors.Is(err, pqfile.ErrNeedsMemory) {
			return err
		}
	}
	if job.Enlarge != nil {
		if err := job.Enlarge(ctx); err != nil {
			return err
		}
	}
	return run(bufferLimit)
}

// merger sends each row group of the inputs down one of three ways: copied,
// decoded alone because it is too large to hold, or held until there are
// enough others to fill a row group.
type merger struct {
	*format
	mapper      *mapper
	out         *outputs
	reader      column.Reader
	reshredder  column.Reshredder
	encoder     column.Encoder
	pages       pqfile.HeldPages
	pending     pending
	bufferLimit pqfile.BufferLimit
	keepsOrder  bool
	result      Result
}

func (m *merger) run(ctx context.Context, st store.Store, inputs []Input) error {
	var want, got int64
	for in := range prefetch(ctx, st, inputs, appendReads, m.bufferLimit) {
		if err := m.add(ctx, in); err != nil {
			return err
		}
		want += in.File.RowCount - deleted(in.Deleted)
	}
	if err := m.flush(ctx); err != nil {
		return err
	}
	if err := m.out.finish(); err != nil {
		return err
	}
	for _, file := range m.out.files {
		got += file.RowCount
	}
	if got != want {
		return fmt.Errorf("merge into %q: wrote %d rows instead of %d; please report this", m.out.dir, got, want)
	}
	m.reader, m.encoder, m.pages = column.Reader{}, column.Encoder{}, pqfile.HeldPages{} // Their buffers make room for the indexes.
	return m.out.index(ctx)
}

func (m *merger) add(ctx context.Context, in *fetched) error {
	groups, mapping, err := m.mapper.open(ctx, in)
	if err != nil {
		return inputError(in.Path, err)
	}
	var first int64
	for _, group := range groups {
		p := piece{path: in.Path, mapping: mapping, Rows: column.Rows{
			Data: in.data, Group: &group, First: first, From: first, To: first + group.Rows, Deleted: in.Deleted, Origin: originOf(&in.File),
		}}
		first = p.To
		if m.copyable(p) {
			m.result.CopiedGroups++
			err = m.writeAlone(ctx, p, in.tail)
		} else {
			m.result.DecodedGroups++
			err = m.decode(ctx, p)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (m *merger) decode(ctx context.Context, p piece) (err error) {
	if p.Count() == 0 {
		return nil
	}
	p.dropStats()
	held := p.Group.Size <= wholeFileBytes
	if held {
		if p.Data, err = p.Data.Extract(p.Group.Offset, p.Group.Size); err != nil {
			return inputError(p.path, err)
		}
	}
	for _, part := range p.split(m.groupLimit()) {
		if held {
			err = m.hold(ctx, part)
		} else {
			err = m.writeAlone(ctx, part, nil)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// writeAlone makes a row group of one piece. It overtakes those that are held, if it may.
func (m *merger) writeAlone(ctx context.Context, p piece, tail *pqfile.Window) error {
	if m.keepsOrder {
		if err := m.flush(ctx); err != nil {
			return err
		}
	}
	return m.writeGroup(ctx, []piece{p}, tail)
}

func (m *merger) hold(ctx context.Context, p piece) error {
	if m.pending.memoryWith(p) > m.pendingLimit() {
		if err := m.flush(ctx); err != nil {
			return err
		}
	}
	m.pending.add(p)
	// Aim at the end of the file, so that it does not overshoot by a row group.
	wanted := min(m.groupLimit(), max(m.targetBytes-m.out.size(), m.keepBytes()))
	if m.pending.bytes < wanted {
		return nil
	}
	return m.flush(ctx)
}

func (m *merger) flush(ctx context.Context) error {
	pieces := m.pending.pieces
	m.pending = pending{}
	if len(pieces) == 0 {
		return nil
	}
	return m.writeGroup(ctx, pieces, nil)
}
