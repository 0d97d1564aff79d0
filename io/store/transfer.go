package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/google/uuid"
)

// Copy copies a file, on the server where it can and otherwise through this
// process, between any two stores. It never overwrites: if to holds other bytes
// it gives ErrExists, and if it holds the same it succeeds, so a copy can be
// repeated. If from has a Version, any other gives ErrChanged.
func Copy(ctx context.Context, st Store, from Target, to string) error {
	// A hard link is no copy: a write to either name would change both.
	return transfer(ctx, st, from, to, !TraitsOf(to).Directories)
}

// Move is [Copy] and then a delete of the version that was copied. Within one
// file system it links and unlinks, or renames, which keeps the file's time and Version. An
// interrupted move leaves the file under one name or both, and can be repeated;
// once the file has gone from its old name, that gives ErrNotFound.
func Move(ctx context.Context, st Store, from Target, to string) error {
	if isSameName(from.Path, to) {
		return failure("move", from.Path, errors.New("the destination is the file itself"))
	}
	if from.Version == "" {
		entry, err := st.Stat(ctx, from.Path)
		if err != nil {
			return err
		}
		from.Version = entry.Version
	}
	if err := transfer(context.WithValue(ctx, moving{}, true), st, from, to, true); err != nil {
		return err
	}
	return st.Delete(ctx, []Target{from})[0]
}

// moving marks the context of a Clone whose source is to be deleted. A file system with
// no hard links may rename it.
type moving struct{}

// isSameName guards against a move that would find its source at the destination,
// take it for an earlier copy, and delete it. It errs towards true.
func isSameName(from, to string) bool {
	if a, b := objectOf(from), objectOf(to); !IsLocal(from) && !IsLocal(to) {
		// One server can go by several host names, and under both s3: and oss:.
		sameRoot := a.bucket == b.bucket || TraitsOf(from).Directories && TraitsOf(to).Directories
		return a.key == b.key && sameRoot && (schemeOf(from) == schemeGCS) == (schemeOf(to) == schemeGCS)
	} else if !IsLocal(from) || !IsLocal(to) {
		return false
	}
	fromDir, fromName := Split(from)
	toDir, toName := Split(to)
	fromInfo, fromErr := os.Stat(fromDir)
	toInfo, toErr := os.Stat(toDir)
	if fromErr != nil || toErr != nil || !os.SameFile(fromInfo, toInfo) || !sameFile(from, to) {
		return false
	}
	// These are two links, or two spellings on a disk that ignores case.
	entries, _ := os.ReadDir(fromDir)
	return len(slices.DeleteFunc(entries, func(e os.DirEntry) bool { return e.Name() != fromName && e.Name() != toName })) < 2
}

// maxUploads is how often a copy sends a whole file that the server then drops.
const maxUploads = 3

func transfer(ctx context.Context, st Store, from Target, to string, mayClone bool) error {
	err := errors.ErrUnsupported
	if mayClone {
		err = st.Clone(ctx, from, to)
	}
	if errors.Is(err, errors.ErrUnsupported) {
		err = stream(ctx, st, from, to)
		for uploads := 1; uploads < maxUploads && errors.Is(err, errUploadVoid); uploads++ {
			err = stream(ctx, st, from, to)
		}
	}
	if !errors.Is(err, ErrExists) {
		return err
	}
	if same, compareErr := SameBytes(ctx, st, from, to); compareErr != nil || same {
		return compareErr
	}
	return err
}

// statVersion describes a regular file that is at the version named.
func statVersion(ctx context.Context, st Store, file Target) (Entry, error) {
	entry, err := st.Stat(ctx, file.Path)
	switch {
	case err != nil:
		return Entry{}, err
	case file.Version != "" && entry.Version != file.Version:
		return Entry{}, failure("copy", file.Path, ErrChanged)
	case entry.Kind != File:
		return Entry{}, failure("copy", file.Path, errNotRegular)
	}
	return entry, nil
}

// eachPart reads a file in parts, and then checks that they are of one version.
func eachPart(ctx context.Context, st Store, path string, entry Entry, use func(part []byte, offset int64) error) error {
	buf := make([]byte, min(entry.Size, partSize))
	for offset := int64(0); offset < entry.Size; offset += partSize {
		part := buf[:min(entry.Size-offset, partSize)]
		if n, err := st.ReadAt(ctx, path, part, offset); n < len(part) {
			if errors.Is(err, io.EOF) {
				return failure("copy", path, ErrChanged)
			}
			return err
		}
		if err := use(part, offset); err != nil {
			return err
		}
	}
	_, err := statVersion(ctx, st, Target{path, entry.Version})
	return err
}

func stream(ctx context.Context, st Store, from Target, to string) error {
	entry, err := statVersion(ctx, st, from)
	if err != nil {
		return err
	}
	w, err := st.Create(ctx, to)
	if err != nil {
		return err
	}
	defer w.Abort()
	err = eachPart(ctx, st, from.Path, entry, func(part []byte, _ int64) error {
		_, err := w.Write(part)
		return err
	})
	if err != nil {
		return err
	}
	return w.Commit()
}

// SameBytes reports whether the file at to is a copy of from.
func SameBytes(ctx context.Context, st Store, from Target, to string) (bool, error) {
	source, err := statVersion(ctx, st, from)
	if err != nil {
		return false, err
	}
	// A symbolic link at the destination is no copy, whatever it leads to.
	dest, err := st.Stat(ctx, to)
	if err != nil || dest.Kind != File || dest.Size != source.Size {
		return false, err
	}
	errDiffers, other := errors.New("the files differ"), make([]byte, min(source.Size, partSize))
	err = eachPart(ctx, st, from.Path, source, func(part []byte, offset int64) error {
		n, err := st.ReadAt(ctx, to, other[:len(part)], offset)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if !bytes.Equal(part, other[:n]) {
			return errDiffers
		}
		return nil
	})
	if errors.Is(err, errDiffers) {
		return false, nil
	}
	return err == nil, err
}

const probePrefix = ".dredge-probe."

// ProbeCreate checks that the store under dir really refuses a second IfAbsent
// write, which some S3-compatible servers accept. Call it once before the first
// commit. It writes a small temporary file in dir and removes it. If the store
// fails the check, the error is errors.ErrUnsupported.
func ProbeCreate(ctx context.Context, st Store, dir string) (err error) {
	const first, second = "first", "second"
	path := Join(dir, probePrefix+uuid.NewString()+".tmp")
	defer func() {
		_ = Remove(ctx, st, path) // A leftover is named so that orphan removal takes it.
		err = failure("probe create-if-absent in", dir, err)
	}()
	// The name is new, so ErrExists here is the echo of a retry.
	if err := st.WriteFile(ctx, path, []byte(first), IfAbsent); err != nil && !errors.Is(err, ErrExists) {
		return err
	}
	secondErr := st.WriteFile(ctx, path, []byte(second), IfAbsent)
	if secondErr != nil && !errors.Is(secondErr, ErrExists) {
		return secondErr
	}
	data, err := st.ReadFile(ctx, path, int64(len(second)))
	if err != nil {
		return err
	}
	if secondErr == nil || string(data) != first {
		advice := "use a server that honours If-None-Match"
		if schemeOf(dir) == schemeOSS {
			advice = "OSS does so in a bucket whose versioning is enabled or suspended, where only a REST catalog can commit safely"
		}
		return fmt.Errorf("the server let a write replace an existing file, so a commit could destroy another writer's snapshot; %s: %w", advice, errors.ErrUnsupported)
	}
	return nil
}
