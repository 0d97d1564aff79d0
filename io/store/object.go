package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"
)

const (
	// requestTimeout bounds a request that moves little data.
	requestTimeout  = time.Minute
	transferTimeout = 10 * time.Minute
)

// object is a parsed path on an object store.
type object struct{ bucket, key string }

func objectOf(path string) object {
	_, bucket, key := splitObject(path)
	return object{bucket, key}
}

// driver speaks one object store's protocol. Its errors are classified, and name
// neither action nor path.
type driver interface {
	// list returns entries named by their whole key; a directory's ends in "/".
	list(ctx context.Context, query objectQuery) (Page, error)
	keepsOrder() bool
	stat(ctx context.Context, obj object) (Entry, error)
	// read returns up to length bytes, or all if that is negative, and how many
	// there are. An offset past the end gives io.EOF.
	read(ctx context.Context, obj object, offset, length int64) (io.ReadCloser, int64, error)
	put(ctx context.Context, obj object, data []byte, mode WriteMode) error
	startUpload(ctx context.Context, obj object) (upload, error)
	// delete takes targets whose Path is a key.
	delete(ctx context.Context, bucket string, targets []Target) []error
	recovery(ctx context.Context, bucket string) (Recovery, error)
	restore(ctx context.Context, obj object, version string) error
	copy(ctx context.Context, from object, version string, to object) error
	// closeIdle closes the connections that no request is using.
	closeIdle()
}

// objectStore is all that GCS and S3 have in common.
type objectStore struct {
	driver  driver
	session session
	// answering holds the names of the buckets that are known to exist.
	answering sync.Map
}

var (
	errNoBucket  = errors.New("the bucket does not exist: check its name and the endpoint")
	errNotAFile  = errors.New("the path names a bucket or a folder, not a file")
	errNoVersion = errors.New("no version was recorded")
)

// objectsOf turns the opener of a driver into that of a backend.
func objectsOf(open func(context.Context, session, map[string]string) (driver, error)) func(context.Context, OpenRequest) (Backend, error) {
	return func(ctx context.Context, req OpenRequest) (Backend, error) {
		d, err := open(ctx, req.session, req.Settings)
		return &objectStore{driver: d, session: req.session}, err
	}
}

func (s *objectStore) CloseIdleConnections() { s.driver.closeIdle() }

func (o object) isFile() bool { return o.key != "" && o.key[len(o.key)-1] != '/' }

// within runs a request under a deadline of our own, which is a passing failure,
// unlike the end of the caller's context.
func within(ctx context.Context, timeout time.Duration, request func(context.Context) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	bounded, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := request(bounded)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case bounded.Err() != nil:
		return fmt.Errorf("%w: no answer within %s", ErrUnavailable, timeout)
	}
	return err
}

// onFile runs a request about one file.
func (s *objectStore) onFile(ctx context.Context, path string, timeout time.Duration, request func(context.Context, object) error) error {
	obj := objectOf(path)
	return within(ctx, timeout, func(ctx context.Context) error {
		if !obj.isFile() {
			return errNotAFile
		}
		return s.confirmAbsence(ctx, obj, request(ctx, obj))
	})
}

// confirmAbsence lets ErrNotFound stand only if the bucket exists. A 404 alone
// does not tell: it is also what a mistyped bucket or endpoint answers.
func (s *objectStore) confirmAbsence(ctx context.Context, obj object, err error) error {
	if _, known := s.answering.Load(obj.bucket); known || err != nil && !errors.Is(err, ErrNotFound) {
		return err
	}
	if err != nil {
		_, listErr := s.listPage(ctx, objectQuery{bucket: obj.bucket, prefix: obj.key, limit: 1})
		if listErr != nil && !errors.Is(listErr, ErrDenied) {
			return listErr
		}
	}
	s.answering.Store(obj.bucket, true)
	return err
}

// aboutBucket reads the error of a request that no missing file can fail.
func aboutBucket(err error) error {
	if errors.Is(err, ErrNotFound) {
		return errNoBucket
	}
	return err
}

func (s *objectStore) Stat(ctx context.Context, path string) (entry Entry, err error) {
	err = s.onFile(ctx, path, requestTimeout, func(ctx context.Context, obj object) error {
		entry, err = s.driver.stat(ctx, obj)
		return err
	})
	if errors.Is(err, errNotAFile) { // Like any other folder, the root is no object.
		err = within(ctx, requestTimeout, func(ctx context.Context) error { return s.confirmAbsence(ctx, objectOf(path), ErrNotFound) })
	}
	if err != nil {
		return Entry{}, failure("stat", path, err)
	}
	_, entry.Name = Split(path)
	return entry, nil
}

func (s *objectStore) ReadFile(ctx context.Context, path string, limit int64) (data []byte, err error) {
	err = s.onFile(ctx, path, transferTimeout, func(ctx context.Context, obj object) error {
		body, size, err := s.driver.read(ctx, obj, 0, -1)
		if err != nil {
			return err
		}
		defer closeReader(body)
		data, err = readBounded(body, size, limit)
		return bodyError(err)
	})
	return data, failure("read", path, err)
}

func (s *objectStore) ReadAt(ctx context.Context, path string, buf []byte, offset int64) (n int, err error) {
	if len(buf) == 0 {
		return 0, nil
	}
	err = s.onFile(ctx, path, transferTimeout, func(ctx context.Context, obj object) error {
		body, size, err := s.driver.read(ctx, obj, offset, int64(len(buf)))
		if err != nil {
			return err
		}
		defer closeReader(body)
		if size < 0 {
			return errors.New("the reply does not say how long it is")
		}
		n, err = io.ReadFull(body, buf[:min(size, int64(len(buf)))])
		return bodyError(err)
	})
	if errors.Is(err, io.EOF) || err == nil && n < len(buf) {
		return n, io.EOF
	}
	return n, failure("read", path, err)
}

// bodyError makes sure that a reply cut short is retried, and is never taken for
// the end of the file.
func bodyError(err error) error {
	if err == nil || errors.Is(err, ErrTooLarge) {
		return err
	}
	return classified(ErrUnavailable, "the reply broke off: %s", brief(err))
}

func (s *objectStore) WriteFile(ctx context.Context, path string, data []byte, mode WriteMode) error {
	return failure("write", path, s.onFile(ctx, path, transferTimeout, func(ctx context.Context, obj object) error {
		return aboutBucket(s.driver.put(ctx, obj, data, mode))
	}))
}

// Delete takes targets of one bucket.
func (s *objectStore) Delete(ctx context.Context, targets []Target) []error {
	errs := make([]error, len(targets))
	var places []int
	var keys []Target
	for i, target := range targets {
		if obj := objectOf(target.Path); obj.isFile() {
			places, keys = append(places, i), append(keys, Target{obj.key, target.Version})
		} else {
			errs[i] = failure("delete", target.Path, errNotAFile)
		}
	}
	for i, err := range s.driver.delete(ctx, objectOf(targets[0].Path).bucket, keys) {
		path := targets[places[i]].Path
		errs[places[i]] = failure("delete", path, s.settleDelete(ctx, path, err))
	}
	return errs
}

// settleDelete turns absence into success. A bucket with versioning reports an
// absent file as a failed precondition.
func (s *objectStore) settleDelete(ctx context.Context, path string, result error) error {
	if !errors.Is(result, ErrChanged) && !errors.Is(result, ErrNotFound) {
		return result
	}
	err := s.onFile(ctx, path, requestTimeout, func(ctx context.Context, obj object) error {
		if errors.Is(result, ErrChanged) {
			if _, err := s.driver.stat(ctx, obj); errors.Is(err, ErrNotFound) || retriable(err) {
				return err
			}
		}
		return result
	})
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}

func (s *objectStore) Recovery(ctx context.Context, path string) (recovery Recovery, err error) {
	err = within(ctx, requestTimeout, func(ctx context.Context) error {
		recovery, err = s.driver.recovery(ctx, objectOf(path).bucket)
		return aboutBucket(err)
	})
	if errors.Is(err, ErrDenied) || errors.Is(err, errors.ErrUnsupported) {
		return Recovery{Kind: RecoveryUnknown}, nil
	}
	return recovery, failure("read the recovery policy of", path, err)
}

func (s *objectStore) Restore(ctx context.Context, target Target) error {
	return failure("restore", target.Path, s.onFile(ctx, target.Path, transferTimeout, func(ctx context.Context, obj object) error {
		if target.Version == "" {
			return errNoVersion
		}
		if err := requireAbsent(ctx, s.driver, obj); err != nil {
			return err
		}
		err := s.driver.restore(ctx, obj, target.Version)
		if errors.Is(err, ErrNotFound) {
			return classified(ErrNotFound, "the store no longer holds version %q", target.Version)
		}
		return err
	}))
}

// requireAbsent backs up a conditional request, for servers that ignore the
// condition or look at the source first.
func requireAbsent(ctx context.Context, d driver, obj object) error {
	_, err := d.stat(ctx, obj)
	switch {
	case err == nil:
		return ErrExists
	case errors.Is(err, ErrNotFound):
		return nil
	}
	return err
}

func (s *objectStore) Clone(ctx context.Context, from Target, to string) error {
	return failure(copyAction(from.Path), to, s.onFile(ctx, to, transferTimeout, func(ctx context.Context, dest object) error {
		source := objectOf(from.Path)
		if !source.isFile() {
			return errNotAFile
		}
		return s.confirmAbsence(ctx, source, s.driver.copy(ctx, source, from.Version, dest))
	}))
}
