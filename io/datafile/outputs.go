package datafile

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/lakedredge/dredge/io/internal/pqfile"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/paimon"
)

// discardTimeout limits the clean-up after a failure or an interrupt.
const discardTimeout = 10 * time.Second

// outputs is the files of one attempt.
type outputs struct {
	*format
	st          store.Store
	dir         string
	attempt     string
	minSequence int64
	zone        *time.Location
	bufferLimit pqfile.BufferLimit

	names   []string // of every file begun
	removed []string // of those that are known to be gone again
	files   []paimon.DataFile
	// The open file, or nil.
	stream  store.Writer
	current *pqfile.Writer
	// amend, if set, completes the description of each file.
	amend func(*paimon.DataFile, *pqfile.Writer) error
}

func newOutputs(st store.Store, f *format, job *Job, bufferLimit pqfile.BufferLimit) *outputs {
	return &outputs{format: f, st: st, dir: job.Dir, attempt: uuid.NewString(), minSequence: job.Inputs[0].File.MinSequenceNumber, zone: cmp.Or(job.Zone, time.Local), bufferLimit: bufferLimit}
}

// writer returns the open file, and begins one if there is none.
func (o *outputs) writer(ctx context.Context) (*pqfile.Writer, error) {
	if o.current != nil {
		return o.current, nil
	}
	name := fmt.Sprintf("%s%s-%d%s", o.prefix, o.attempt, len(o.names), o.suffix)
	stream, err := o.st.Create(ctx, store.Join(o.dir, name))
	if err != nil {
		return nil, err
	}
	o.names, o.stream, o.current = append(o.names, name), stream, pqfile.NewWriter(stream, o.parquet, o.bufferLimit)
	return o.current, nil
}

// size returns the size of the open file so far.
func (o *outputs) size() int64 {
	if o.current == nil {
		return 0
	}
	return o.current.Size()
}

// endGroup finishes a row group, and the file if that is full.
func (o *outputs) endGroup() error {
	if err := o.current.EndGroup(); err != nil {
		return err
	}
	if o.current.Size() >= o.targetBytes || o.current.Full() {
		return o.finish()
	}
	return nil
}

// finish publishes the open file, if there is one.
func (o *outputs) finish() error {
	if o.current == nil {
		return nil
	}
	if err := o.current.Close(); err != nil {
		return err
	}
	file, err := o.describe(o.names[len(o.names)-1], o.current)
	if err == nil && o.tracks {
		o.describeTracking(&file, o.current)
	}
	if err == nil && o.amend != nil {
		err = o.amend(&file, o.current)
	}
	if err != nil {
		return err
	}
	if err := o.stream.Commit(); err != nil {
		return err
	}
	o.files, o.stream, o.current = append(o.files, file), nil, nil
	return nil
}

func (o *outputs) describe(name string, w *pqfile.Writer) (paimon.DataFile, error) {
	stats, columns, err := o.valueStats(w)
	if err != nil {
		return paimon.DataFile{}, fmt.Errorf("encode the statistics of %q: %w", name, err)
	}
	// Paimon records the local wall clock as though it were UTC.
	now := time.Now().In(o.zone)
	_, zoneSeconds := now.Zone()
	return paimon.DataFile{
		FileName:           name,
		FileSize:           w.Size(),
		RowCount:           w.Rows(),
		MinKey:             paimon.EmptyRow(),
		MaxKey:             paimon.EmptyRow(),
		KeyStats:           paimon.EmptyStats(),
		ValueStats:         stats,
		ValueStatsCols:     columns,
		MinSequenceNumber:  o.minSequence,
		MaxSequenceNumber:  o.minSequence + w.Rows() - 1,
		SchemaID:           o.schema.ID,
		ExtraFiles:         []string{},
		CreationTimeMillis: new(now.UnixMilli() + int64(zoneSeconds)*1000),
		DeleteRowCount:     new(int64(0)),
		FileSource:         new(paimon.SourceCompact),
	}, nil
}

// discard removes the attempt's files, even if ctx has ended. Nobody else knows
// their names, so nothing can refer to them. A commit that failed may have
// taken effect, so its file is removed too.
func (o *outputs) discard(ctx context.Context) {
	if o.stream != nil {
		o.stream.Abort()
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), discardTimeout)
	defer cancel()
	for _, name := range o.names {
		// A file that stays is an orphan, and the merge's own error says more.
		if !slices.Contains(o.removed, name) {
			_ = store.Remove(ctx, o.st, store.Join(o.dir, name))
		}
	}
}
