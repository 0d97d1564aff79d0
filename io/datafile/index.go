package datafile

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/apache/arrow-go/v18/parquet"

	"github.com/lakedredge/dredge/internal/fileindex"
	"github.com/lakedredge/dredge/io/datafile/internal/column"
	"github.com/lakedredge/dredge/io/datafile/internal/indexing"
	"github.com/lakedredge/dredge/io/internal/pqfile"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/paimon"
)

const indexSuffix = ".index"

// checkIndexed makes each indexed column of an input be decoded, and so never copied. A
// value that is damaged or too long is then blamed on its file, and not met in an output.
func checkIndexed(columns []column.Mapping, fields []paimon.Field, indexes []fileindex.Index) {
	decode := func(v column.Vector) (column.Vector, error) { return v, nil }
	for i := range indexes {
		index := &indexes[i]
		at := indexing.Column(fields, index)
		if index.OfKey {
			columns[at-1].Cast, columns[at].Cast = columns[at-1].Cast.Then(decode), columns[at].Cast.Then(decode)
			continue
		}
		limit := index.MaxValueBytes()
		columns[at].Cast = columns[at].Cast.Then(func(v column.Vector) (column.Vector, error) {
			values, _ := v.(column.Values[parquet.ByteArray])
			for _, value := range values {
				if len(value) > limit {
					return nil, indexing.TooLong(index, len(value))
				}
			}
			return v, nil
		})
	}
}

// index gives each finished file the table's file indexes, for which it reads the indexed
// columns back. It is called last, when little else is in memory.
func (o *outputs) index(ctx context.Context) error {
	for i := 0; i < len(o.files) && len(o.indexes.All) > 0; i++ {
		if err := o.indexFile(ctx, &o.files[i]); err != nil {
			return fmt.Errorf("index a new file in %q: %w", o.dir, err)
		}
	}
	return nil
}

func (o *outputs) indexFile(ctx context.Context, file *paimon.DataFile) error {
	tail := pqfile.NewWindow(outputReader{ctx, o.st, store.Join(o.dir, file.FileName)}, file.FileSize, o.bufferLimit)
	n := min(file.FileSize, tailBytes)
	if err := tail.Load(file.FileSize-n, n); err != nil {
		return err
	}
	footer, err := pqfile.ReadFooter(tail)
	if err != nil {
		return err
	}
	written := &indexing.File{File: column.NewFile(tail, footer.Groups), Schema: footer.Schema, Fields: o.schema.Fields, BufferLimit: o.bufferLimit}
	container, err := indexing.Build(ctx, written, o.indexes.All)
	if err != nil {
		return err
	}
	defer container.Close()
	if container.Size() > o.indexes.EmbeddedBytes {
		file.ExtraFiles = []string{file.FileName + indexSuffix}
		return o.writeSidecar(ctx, file.ExtraFiles[0], container)
	}
	var embedded bytes.Buffer
	_, err = container.WriteTo(&embedded)
	file.EmbeddedIndex = embedded.Bytes()
	return err
}

func (o *outputs) writeSidecar(ctx context.Context, name string, container *indexing.Container) (err error) {
	if o.stream, err = o.st.Create(ctx, store.Join(o.dir, name)); err != nil {
		o.stream = nil
		return err
	}
	o.names = append(o.names, name)
	if _, err := container.WriteTo(o.stream); err != nil {
		return err
	}
	if err := o.stream.Commit(); err != nil {
		return err
	}
	o.stream = nil
	return nil
}

// outputReader differs from an inputReader in that a failure says nothing about the table.
type outputReader inputReader

func (r outputReader) ReadAt(buf []byte, offset int64) (int, error) {
	n, err := r.st.ReadAt(r.ctx, r.path, buf, offset)
	if errors.Is(err, store.ErrNotFound) {
		err = errors.New("it was removed before its commit, perhaps as an orphan; run again")
	}
	return n, err
}
