package datafile

import (
	"context"
	"errors"

	"github.com/lakedredge/dredge/io/store"
)

// Vet rewrites each input of a job by itself, and keeps nothing. It returns, for
// each, nil or the error with which it would stop a merge: an [*InputError], or one
// that matches [ErrUnreadable]. It costs as much as a merge.
func Vet(ctx context.Context, st store.Store, job Job) (faults []error, err error) {
	err = withMerger(ctx, st, discardStore{}, &job, func(m *merger) error {
		faults = faults[:0]
		for in := range prefetch(ctx, st, job.Inputs, appendReads, m.bufferLimit) {
			err := m.add(ctx, in)
			if err == nil {
				err = m.flush(ctx)
			}
			if err != nil && !IsInputFault(err) {
				return err
			}
			faults = append(faults, err)
			m.out, m.pending = newOutputs(discardStore{}, m.format, &job, m.bufferLimit), pending{}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return faults, nil
}

// IsInputFault reports whether a merge failed because of one input, so that
// it could succeed with the others.
func IsInputFault(err error) bool {
	_, ofInput := errors.AsType[*InputError](err)
	return ofInput || errors.Is(err, ErrUnreadable)
}

// discardStore takes new files, and drops their bytes.
type discardStore struct{ store.Store }

func (discardStore) Create(context.Context, string) (store.Writer, error) { return discardStore{}, nil }
func (discardStore) Write(p []byte) (int, error)                          { return len(p), nil }
func (discardStore) Commit() error                                        { return nil }
func (discardStore) Abort()                                               {}
