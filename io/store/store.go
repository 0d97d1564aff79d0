// Package store is dredge's view of storage: local disks and object stores
// behind one interface, with retries, pacing and fault injection as wrappers.
// [Register] adds a kind of store.
//
// # Paths
//
// Every method takes a canonical path: "/abs/dir/name" on a local disk, or
// "scheme://bucket/key" or "scheme://host:port/dir/name" elsewhere, with no
// trailing or doubled slash.
// A path is the stored name, byte for byte. It is never URL-encoded or decoded,
// since Paimon keeps "%3A" and the like in the names of its folders.
// [Canonical] turns what a user typed into this form.
package store

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"time"
)

// Errors that callers act on. Every store wraps one of them where it applies,
// so test with [errors.Is].
var (
	// ErrNotFound means that the store answered, and the file is not there. An
	// absent bucket, a denied request or an outage is never ErrNotFound.
	ErrNotFound = fs.ErrNotExist
	// ErrExists means that a create-if-absent write found a file.
	ErrExists = errors.New("file already exists")
	// ErrChanged means that a conditional delete found another version.
	ErrChanged = errors.New("file changed since it was listed")
	// ErrNotEmpty means that a directory still holds something.
	ErrNotEmpty = errors.New("directory is not empty")
	// ErrDenied means that credentials are missing or lack a permission.
	ErrDenied = fs.ErrPermission
	// ErrTooLarge means that a file is longer than the limit of the read.
	ErrTooLarge = errors.New("file is too large")
	// ErrThrottled means that the store asked us to slow down.
	ErrThrottled = errors.New("store is throttling requests")
	// ErrUnavailable marks a failure that may pass. A write that fails with it
	// may have taken effect.
	ErrUnavailable = errors.New("store is unavailable")
)

// Store is safe for concurrent use. No method starts work once its context has
// ended, and every error names the action and the path.
type Store interface {
	// List returns one page, at the cost of one request. A listing is complete
	// only when a page has no Next token: pages may be short or empty. A file
	// that exists throughout a listing appears exactly once. A directory that
	// does not exist lists as empty; any other failure is an error.
	List(ctx context.Context, req ListRequest) (Page, error)

	// Stat describes a file, or on a store with real directories a directory.
	// It does not follow a symbolic link in the last element. Entry.Name is the
	// base name.
	Stat(ctx context.Context, path string) (Entry, error)

	// ReadFile returns a whole file, or ErrTooLarge if it exceeds limit bytes.
	// The caller owns the result. Reads follow symbolic links.
	ReadFile(ctx context.Context, path string, limit int64) ([]byte, error)

	// ReadAt fills buf from offset. As with [io.ReaderAt], a count below
	// len(buf) comes with an error, which is io.EOF at the end of the file.
	ReadAt(ctx context.Context, path string, buf []byte, offset int64) (int, error)

	// WriteFile publishes data whole and durably, or not at all, and creates
	// parent directories. Of several IfAbsent writers of a path exactly one
	// wins. ErrExists can be the echo of the caller's own retried request: where
	// that matters, read the file to learn whose it is.
	WriteFile(ctx context.Context, path string, data []byte, mode WriteMode) error

	// Create streams a large file in bounded memory. It is IfAbsent, and the
	// file appears only when Commit succeeds.
	Create(ctx context.Context, path string) (Writer, error)

	// Append adds data durably to the end of an existing file. Concurrent calls
	// do not interleave. Without Traits.Appends it is errors.ErrUnsupported.
	Append(ctx context.Context, path string, data []byte) error

	// Delete removes at most Traits.DeleteBatch files, and returns one result
	// per target, in order. It never removes a directory and is never recursive.
	// A file that is already absent gives nil.
	Delete(ctx context.Context, targets []Target) []error

	// RemoveDir removes an empty directory, or gives ErrNotEmpty. An absent one
	// gives nil. Without Traits.Directories it is errors.ErrUnsupported.
	RemoveDir(ctx context.Context, path string) error

	// Now reads the clock that stamps the files under dir, to about a second,
	// without changing anything. For a local disk that is the host's clock.
	Now(ctx context.Context, dir string) (time.Time, error)

	// Recovery says whether files deleted under path can be restored. Where we
	// are not permitted to ask, the answer is RecoveryUnknown and no error.
	Recovery(ctx context.Context, path string) (Recovery, error)

	// Restore brings back exactly the deleted version that target names, usually
	// under a new Version. It gives ErrExists if any file is at the path,
	// ErrNotFound if the store no longer holds that version, and
	// errors.ErrUnsupported without Traits.Restores.
	Restore(ctx context.Context, target Target) error

	// Clone gives a file a second name, IfAbsent, and keeps its attributes: a hard
	// link on a disk, and on an object store a copy, by the server where it will,
	// with the same encryption, storage class and metadata.
	// It gives ErrChanged if from is not at the version named, and
	// errors.ErrUnsupported if the two paths cannot be joined that way. Most
	// callers want [Copy] or [Move].
	Clone(ctx context.Context, from Target, to string) error

	// Traits describes the store that holds path. It makes no request.
	Traits(path string) Traits
}

// Traits says what a store can do. For each, false is the safe answer.
type Traits struct {
	// Directories is true for a file system, which is walked one directory at a
	// time and may hold symbolic links. Otherwise the store is a flat, ordered name
	// space, and supports ListRequest's Recursive, After and Before.
	Directories bool
	// NoLinks is true for a file system that follows no symbolic link in a path, so that
	// none need be looked for.
	NoLinks bool
	// CostlyStat is true for a file system where a Stat costs a request, as a whole page of
	// a listing does. Sizes and times are then taken from listings.
	CostlyStat bool
	// CompleteListing is true for an object store whose recursive listing shows every file
	// that any other call can see, and which stamps each write by its bucket's one clock. A
	// file that is listed with an old time and an unchanged Version is then not read again.
	// It is false while a catalog, such as a REST catalog, stands between job and store.
	CompleteListing bool
	// Appends is true if Append works.
	Appends bool
	// DeleteBatch is the most targets that one Delete takes; at least 1. Under a rate
	// limit it is at most a second's worth of this process's share, so that no batch
	// waits long. It can therefore change, and [Open]'s store accepts any size.
	DeleteBatch int
	// Restores is true if the store can be set to keep deleted files. [Store.Recovery]
	// says whether it is.
	Restores bool
	// ExclusiveCreate is true if every server of this kind honours IfAbsent. Otherwise
	// [ProbeCreate] tests the server before the first commit.
	ExclusiveCreate bool
	// AtomicRename is true where Paimon's Java writers publish a snapshot by renaming
	// it, and so take no lock. A commit needs no guard there.
	AtomicRename bool
	// ExclusiveRename is true if their rename also fails when the name is taken, as on
	// HDFS. Otherwise dredge waits for renames that could replace a snapshot.
	ExclusiveRename bool
	// OnThisMachine is true if other machines do not see the files. A cluster's workers
	// refuse such paths, and a run's own records there do not count against the rate limit.
	OnThisMachine bool
	// Served is true within a table that a REST catalog manages, once the store has read
	// any of its metadata. A writer may then roll a compaction back, and what only the server has is
	// listed as a file with no Modified time. No [Scheme] sets it.
	Served bool
}

// ListRequest asks for one page of what lies under Dir.
type ListRequest struct {
	Dir string
	// Recursive lists every file below Dir in byte order of its name, and no
	// directories. Folder placeholders (names that end in "/") are left out.
	Recursive bool
	// After and Before, if set, keep only names with After < name < Before.
	// They are relative to Dir. A directory compares as its name plus "/".
	After, Before string
	// NamesOnly lets a file system skip the stat of each entry.
	NamesOnly bool
	// Token is the Next of the previous page of the same request. On a local disk
	// it is good for one use, in the process that was given it.
	Token string
}

// Page is part of a listing. The caller owns Entries.
type Page struct {
	Entries []Entry
	Next    string
}

// Kind is the type of a directory entry.
type Kind uint8

// The kinds of entry. Other is a symbolic link, a device or the like, or an
// object whose name has an empty, "." or ".." element.
const (
	File Kind = iota
	Dir
	Other
)

// Entry is a listed name.
type Entry struct {
	// Name is relative to the listed directory, with no trailing slash.
	Name string
	Kind Kind
	// Detailed says that Size, Modified and Version are filled in. It is false
	// only under NamesOnly, and for an object store's directories.
	Detailed bool
	Size     int64
	// Modified is the zero time if the store does not know it. Where a store
	// keeps several times, it is the latest.
	Modified time.Time
	// Version changes whenever the file is written again.
	Version string
}

// Target is a file to delete. If Version is set, a file of any other version
// stays and gives ErrChanged. S3 compares only the content: to spare a file that
// was written again with the same bytes, compare Versions from a fresh listing.
type Target struct {
	Path    string
	Version string
}

// WriteMode says what a write does when the file exists.
type WriteMode uint8

// The write modes. The zero value is the one that destroys nothing.
const (
	IfAbsent WriteMode = iota
	Overwrite
)

// Writer is a file being created. It is not safe for concurrent use.
type Writer interface {
	io.Writer
	// Commit publishes the file durably. Its errors are those of WriteFile.
	Commit() error
	// Abort discards what was written. It does nothing after Commit, so it can
	// be deferred.
	Abort()
}

// Recovery describes what a store keeps of deleted files.
type Recovery struct {
	Kind RecoveryKind `json:"kind"`
	// Retention is how long RecoverySoftDelete keeps a file.
	Retention time.Duration `json:"retention,omitempty"`
}

// RecoveryKind is a way of keeping deleted files.
type RecoveryKind string

// The kinds of recovery. Under RecoveryVersioning, the bucket's lifecycle rules
// decide how long a version stays.
const (
	RecoveryUnknown    RecoveryKind = "unknown"
	RecoveryNone       RecoveryKind = "none"
	RecoverySoftDelete RecoveryKind = "soft_delete"
	RecoveryVersioning RecoveryKind = "versioning"
)
