package journal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"

	"github.com/lakedredge/dredge/internal/par"
	"github.com/lakedredge/dredge/io/store"
)

const (
	maxPartBytes = 256 << 20
	readBytes    = 1 << 20
	partsAtOnce  = 16
)

// Read returns the journal's header, and calls visit with the action and the
// text of each later record. The text is valid only during the call.
//
// What is torn is passed over with a warning, and listed in the header. Its write
// failed, so nothing was done that it announces. If the store fails, visit has had
// the records before that, and those that this process holds.
func (j *Journal) Read(ctx context.Context, visit func(action string, line []byte) error) (Header, error) {
	var refused error
	r := lineReader{visit: func(action string, line []byte) error {
		refused = visit(action, line)
		return refused
	}}
	var err error
	if !j.inMemory() {
		_ = j.restart(ctx) // if it fails, so does the read
		err = j.readLines(ctx, &r)
		r.started = r.started || err != nil
	}
	if err == nil || refused == nil {
		for _, lines := range j.heldWrites() {
			err = cmp.Or(err, r.scanBytes(lines))
		}
	}
	if err == nil && !r.started {
		err = errNotJournal
	}
	if err != nil {
		return r.header, fmt.Errorf("read the log %q: %w", j.path, err)
	}
	j.warnOf(r.header.TornLines)
	return r.header, nil
}

func (j *Journal) warnOf(torn []int) {
	const shown = 10
	if n := int64(len(torn)); n > 0 && j.warnedOf.Swap(n) != n {
		slog.Warn("passed over the torn part of some lines of the log, as a full disk or a crash leaves; every whole record was read",
			"log", j.path, "count", len(torn), "lines", torn[:min(len(torn), shown)])
	}
}

// retryOnce repeats a read even after a failure that the store does not retry. The
// whole run's result depends on it.
func retryOnce[T any](read func() (T, error)) (T, error) {
	value, err := read()
	if err == nil || errors.Is(err, store.ErrNotFound) || errors.Is(err, io.EOF) {
		return value, err
	}
	return read()
}

type readerAt func(buf []byte, offset int64) (int, error)

func (r readerAt) ReadAt(buf []byte, offset int64) (int, error) {
	return retryOnce(func() (int, error) { return r(buf, offset) })
}

func (j *Journal) readLines(ctx context.Context, r *lineReader) error {
	file, statErr := retryOnce(func() (store.Entry, error) { return j.store.Stat(ctx, j.path) })
	joined := statErr == nil
	if joined {
		if file.Kind != store.File {
			file.Size = 1 << 62 // a link's size is not its target's
		}
		if err := r.scan(io.NewSectionReader(readerAt(store.ReaderAt(ctx, j.store, j.path).ReadAt), 0, file.Size), int(min(file.Size+1, readBytes))); err != nil {
			return err
		}
	}
	if j.appends() || !joined && !errors.Is(statErr, store.ErrNotFound) {
		return statErr
	}
	parts, err := j.parts(ctx)
	if err != nil || len(parts) == 0 {
		return cmp.Or(err, statErr)
	}
	if joined && parts[0] == store.Join(j.partsDir(), firstPart) {
		parts = parts[1:] // Other lines may repeat, but not the header.
	}
	return j.readParts(ctx, parts, joined, r.scanBytes)
}

func (j *Journal) parts(ctx context.Context) ([]string, error) {
	entries, err := retryOnce(func() ([]store.Entry, error) {
		return store.ListAll(ctx, j.store, store.ListRequest{Dir: j.partsDir(), NamesOnly: true})
	})
	var paths []string
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name, ".jsonl") { // A file system also lists parts that are being written.
			paths = append(paths, store.Join(j.partsDir(), entry.Name))
		}
	}
	slices.Sort(paths)
	return paths, err
}

// readParts fetches several parts at once, and hands them over in order. Once the
// journal is joined, a part that has vanished is one that the file holds.
func (j *Journal) readParts(ctx context.Context, parts []string, joined bool, use func([]byte) error) error {
	for group := range slices.Chunk(parts, partsAtOnce) {
		contents := make([][]byte, len(group))
		err := par.Each(ctx, partsAtOnce, len(group), func(ctx context.Context, i int) (err error) {
			contents[i], err = retryOnce(func() ([]byte, error) { return j.store.ReadFile(ctx, group[i], maxPartBytes) })
			if joined && errors.Is(err, store.ErrNotFound) {
				return nil
			}
			return err
		})
		if err != nil {
			return err
		}
		for _, data := range contents {
			if err := use(data); err != nil {
				return err
			}
		}
	}
	return nil
}

func (j *Journal) removeParts(ctx context.Context, parts []string) error {
	if j.store.Traits(j.path).Directories {
		defer func() { _ = j.store.RemoveDir(ctx, j.partsDir()) }() // It stays if a later part is in it.
	}
	return par.Each(ctx, partsAtOnce, len(parts), func(ctx context.Context, i int) error {
		return store.Remove(ctx, j.store, parts[i])
	})
}
