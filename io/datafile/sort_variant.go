package datafile

import (
	"context"
	"errors"
	"io"
	"math"
	"slices"

	"github.com/lakedredge/dredge/internal/fileindex"
	"github.com/lakedredge/dredge/internal/scratch"
	"github.com/lakedredge/dredge/io/datafile/internal/column"
	"github.com/lakedredge/dredge/io/internal/pqfile"
	"github.com/lakedredge/dredge/io/store"
)

// reshreddedBytes is about the size of a row group of a reshredded file, and how much of it stays in memory.
const reshreddedBytes = 4 << 20

func (m *mapping) reshreds() bool {
	return slices.ContainsFunc(m.columns, func(c column.Mapping) bool { return c.Reshredded != nil })
}

// readReshredded reads an input that shreds a VARIANT otherwise than the outputs do, which no
// cursor can. So a merge first rewrites its live rows to scratch space.
func (r *rowReader) readReshredded(ctx context.Context, in *sortInput) error {
	temporary, st := *r.format, &scratchStore{files: map[string]*scratchFile{}}
	defer st.close()
	temporary.targetBytes, temporary.blockBytes, temporary.indexes = math.MaxInt64, reshreddedBytes, fileindex.Indexes{}
	temporary.columns = slices.Clone(temporary.columns)
	for i := range temporary.columns {
		temporary.columns[i].Codec = pqfile.Codec{Method: codecs["snappy"], Hasty: true}
	}
	m := &merger{format: &temporary, mapper: r.mapper, out: newOutputs(st, &temporary, &r.job.Job, r.bufferLimit), bufferLimit: r.bufferLimit}
	if err := m.run(ctx, r.st, []Input{*in.Input}); err != nil {
		return err
	}
	var written []Input
	for _, file := range m.out.files {
		written = append(written, Input{Path: store.Join(m.out.dir, file.FileName), File: file, Schema: r.job.Schema})
	}
	err := eachInput(ctx, st, r.mapper, written, sortReads, r.bufferLimit, r.readFile)
	if fault, ok := errors.AsType[*InputError](err); ok && errors.Is(err, ErrUnsupported) {
		return inputError(in.Path, fault.Err)
	} else if IsInputFault(err) {
		return errors.New("read a scratch file back: " + err.Error()) // The table is not to blame.
	}
	return err
}

// scratchStore has what a merge needs of a store, for files that last until it is closed.
type scratchStore struct {
	store.Store
	files map[string]*scratchFile
}

type scratchFile struct{ scratch.Buffer }

func (f *scratchFile) Commit() error { return f.Err() }
func (f *scratchFile) Abort()        {}

func (s *scratchStore) Create(_ context.Context, path string) (store.Writer, error) {
	s.files[path] = &scratchFile{scratch.Buffer{Memory: reshreddedBytes}}
	return s.files[path], nil
}

func (s *scratchStore) ReadAt(_ context.Context, path string, buf []byte, offset int64) (int, error) {
	return io.ReadFull(s.files[path].Section(offset, offset+int64(len(buf))), buf)
}

func (s *scratchStore) close() {
	for _, f := range s.files {
		f.Reset()
	}
}
