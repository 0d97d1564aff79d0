package store

import (
	"context"
	"errors"
	"path"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/lakedredge/dredge/io/internal/hdfs"
)

// hdfsCleanupTimeout bounds the removal of a temporary file. Orphan removal takes one that stays.
const hdfsCleanupTimeout = 5 * time.Second

// hdfsWriter writes under a temporary name, closes the file, and has the name node rename
// it. The first bytes are held back, so that a small file can be written again from the start.
type hdfsWriter struct {
	ctx     context.Context
	cluster *hdfs.Cluster
	// path is canonical, and name what the cluster calls it.
	path, name string
	mode       WriteMode
	session    session

	held []byte
	// temporary is the name of the file while there may be one.
	temporary string
	stream    *hdfs.Writer
	// closed says that only the rename is left.
	closed, committed bool
	err               error // Set once nothing more can be done.
}

func (s hdfsStore) newWriter(ctx context.Context, path string, mode WriteMode) (*hdfsWriter, error) {
	cluster, name, err := s.find(path)
	return &hdfsWriter{ctx: ctx, cluster: cluster, path: path, name: name, mode: mode, session: s.session}, err
}

func (s hdfsStore) WriteFile(ctx context.Context, path string, data []byte, mode WriteMode) error {
	w, err := s.newWriter(ctx, path, mode)
	if err != nil {
		return err
	}
	defer w.Abort()
	w.held = data
	return w.Commit()
}

func (s hdfsStore) Create(ctx context.Context, path string) (Writer, error) {
	return s.newWriter(ctx, path, IfAbsent)
}

func (w *hdfsWriter) Write(data []byte) (n int, err error) {
	switch {
	case w.err != nil:
		return 0, w.err
	case w.closed:
		return 0, errWriterClosed
	case w.stream == nil && len(w.held)+len(data) <= partSize:
		w.held = append(w.held, data...)
		return len(data), nil
	case w.stream == nil:
		err = w.session.send(w.ctx, "write", w.path, w.start)
		w.held = nil
	}
	if err == nil {
		n, err = w.stream.Write(data)
	}
	return n, w.giveUp(hdfsError(err))
}

// start creates the temporary file, with the bytes that are held.
func (w *hdfsWriter) start() (err error) {
	const longest = 200 // A name may have 255 bytes.
	dir, base := path.Split(w.name)
	w.temporary = dir + "." + strings.ToValidUTF8(base[:min(len(base), longest)], "") + "." + uuid.NewString() + ".tmp"
	if w.stream, err = w.cluster.Create(w.ctx, w.temporary); err == nil {
		_, err = w.stream.Write(w.held)
	}
	if err != nil {
		w.discard()
	}
	return hdfsError(err)
}

// giveUp ends a file whose bytes are no longer held.
func (w *hdfsWriter) giveUp(err error) error {
	if err == nil {
		return nil
	} else if errors.Is(err, ErrUnavailable) {
		err = lastAttempt{classified(errUploadVoid, "%s", err)}
	}
	w.discard()
	w.err = err
	return err
}

func (w *hdfsWriter) Commit() error {
	if w.committed || w.err != nil {
		return w.err
	} else if !w.closed {
		if err := w.close(); err != nil {
			return err
		}
	}
	err := hdfsError(w.cluster.Rename(w.ctx, w.stream.ID, w.temporary, w.name, w.mode == Overwrite))
	if errors.Is(err, ErrNotFound) {
		// The rename may have worked, and the file been replaced or deleted since.
		return w.giveUp(classified(ErrUnavailable, "its temporary file has vanished"))
	} else if err == nil {
		w.committed, w.temporary, w.held = true, "", nil
	}
	return err
}

func (w *hdfsWriter) close() error {
	streaming := w.stream != nil
	if !streaming {
		if err := w.start(); err != nil {
			return err
		}
	}
	err := hdfsError(w.stream.Close())
	if w.closed = err == nil; streaming {
		return w.giveUp(err)
	} else if err != nil {
		w.discard()
	}
	return err
}

func (w *hdfsWriter) Abort() {
	if !w.committed {
		w.discard()
		w.err, w.held = errWriterClosed, nil
	}
}

// discard is safe beside a rename that is still under way: whichever comes second finds no file.
func (w *hdfsWriter) discard() {
	if w.stream != nil {
		w.stream.Abandon()
	}
	if w.temporary != "" {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(w.ctx), hdfsCleanupTimeout)
		defer cancel()
		_ = w.cluster.Remove(ctx, w.temporary)
	}
	w.stream, w.temporary = nil, ""
}

// Clone renames a file that is being moved, since HDFS has neither links nor a copy of its own.
func (s hdfsStore) Clone(ctx context.Context, from Target, to string) error {
	cluster, source, err := s.find(from.Path)
	other, dest, otherErr := s.find(to)
	if err := errors.Join(err, otherErr); err != nil {
		return err
	} else if cluster != other || ctx.Value(moving{}) == nil {
		return errors.ErrUnsupported
	}
	status, err := cluster.Stat(ctx, source)
	switch entry := hdfsEntry(status, true); {
	case err != nil:
		return hdfsError(err)
	case from.Version != "" && entry.Version != from.Version:
		return ErrChanged
	case entry.Kind != File:
		return errNotRegular
	}
	if err = cluster.Rename(ctx, status.ID, source, dest, false); errors.Is(err, ErrNotFound) {
		if err = cluster.MakeDirs(ctx, path.Dir(dest)); err == nil {
			err = cluster.Rename(ctx, status.ID, source, dest, false)
		}
	}
	return hdfsError(err)
}
