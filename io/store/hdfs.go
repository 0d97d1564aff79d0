package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/lakedredge/dredge/io/internal/hadoopconf"
	"github.com/lakedredge/dredge/io/internal/hdfs"
	"github.com/lakedredge/dredge/io/internal/kerberos"
)

// hdfsDeleteBatch weighs the listings that check versions against the time from a check
// to its delete.
const hdfsDeleteBatch = 100

// hdfsSettings has only those of Hadoop's properties that can matter, so that one such as
// hadoop.fs.s3a.endpoint is still reported as unused.
var hdfsSettings = slices.Concat(kerberos.Options, []string{
	hdfs.OptionUser, hadoopconf.OptionDir, hadoopconf.OptionLoader, "hadoop-load-default-config",
	"hadoop.dfs.", "hadoop.hadoop.", "hadoop.ipc.", "hadoop.fs.defaultFS", "hadoop.fs.default.name", "hadoop.fs.permissions.umask-mode",
})

func init() {
	Register(Scheme{
		Name: schemeHDFS,
		Traits: Traits{
			Directories: true, NoLinks: true, CostlyStat: true, DeleteBatch: hdfsDeleteBatch,
			ExclusiveCreate: true, AtomicRename: true, ExclusiveRename: true,
		},
		Settings: hdfsSettings,
		Open:     openHDFS,
	})
}

type hdfsStore struct {
	*hdfs.Client
	session session
}

func openHDFS(ctx context.Context, req OpenRequest) (Backend, error) {
	options := map[string]string{}
	for key, value := range req.Settings {
		options[strings.TrimPrefix(key, "fs.")] = value // Fluss's settings start with it.
	}
	// The configuration may be on another store, where a cluster's workers find it too.
	fetching := req.session.config.bootstrap()
	defer Release(fetching.Job)
	client, err := hdfs.New(options, func(uri string) ([]byte, error) {
		const limit = 16 << 20
		path, err := Canonical(uri)
		if err != nil {
			return nil, err
		} else if IsLocal(path) {
			return Local().ReadFile(ctx, path, limit)
		} else if schemeOf(path) == schemeHDFS {
			return nil, fmt.Errorf("%q is on HDFS, which cannot be reached without it: keep it on a disk or an object store", path)
		}
		st, err := Open(ctx, fetching)
		if err != nil {
			return nil, err
		}
		return st.ReadFile(ctx, path, limit)
	})
	return hdfsStore{client, req.session}, err
}

// find returns a path's cluster, and its name there.
func (s hdfsStore) find(path string) (*hdfs.Cluster, string, error) {
	_, authority, key := splitObject(path)
	if err := hdfs.CheckPath("/" + key); err != nil {
		return nil, "", err
	}
	cluster, err := s.Cluster(authority)
	return cluster, "/" + key, err
}

func hdfsError(err error) error {
	switch {
	case errors.Is(err, hdfs.ErrUnavailable):
		return classified(ErrUnavailable, "%s", err)
	case errors.Is(err, hdfs.ErrBusy):
		return classified(ErrThrottled, "%s", err)
	case errors.Is(err, hdfs.ErrNotEmpty):
		return ErrNotEmpty
	case errors.Is(err, fs.ErrExist):
		return ErrExists
	}
	return err
}

var hdfsKinds = [...]Kind{hdfs.File: File, hdfs.Dir: Dir, hdfs.Link: Other}

// hdfsEntry gives an open file no time: its time is that of its creation, however much has
// been written since.
func hdfsEntry(s hdfs.Status, detailed bool) Entry {
	entry := Entry{Name: s.Name, Kind: hdfsKinds[s.Kind]}
	if !detailed {
		return entry
	}
	entry.Detailed, entry.Size, entry.Modified = true, s.Size, s.Modified
	entry.Version = fmt.Sprintf("%d-%d-%d", s.ID, s.Modified.UnixMilli(), s.Size)
	if s.Kind == hdfs.File && !s.Closed {
		entry.Modified, entry.Version = time.Time{}, entry.Version+"-open"
	}
	return entry
}

func (s hdfsStore) List(ctx context.Context, req ListRequest) (page Page, _ error) {
	cluster, dir, err := s.find(req.Dir)
	if err != nil {
		return Page{}, err
	}
	listed, more, err := cluster.List(ctx, dir, req.Token, !req.NamesOnly)
	if errors.Is(err, ErrNotFound) {
		if req.Token != "" { // It may have been renamed, with files that were never listed.
			return Page{}, errors.New("the directory vanished while it was being listed")
		}
		return Page{}, nil
	}
	page.Entries = make([]Entry, len(listed))
	for i, status := range listed {
		page.Entries[i] = hdfsEntry(status, !req.NamesOnly)
	}
	if more {
		page.Next = listed[len(listed)-1].Name
	}
	return page, hdfsError(err)
}

func (s hdfsStore) Stat(ctx context.Context, path string) (Entry, error) {
	cluster, name, err := s.find(path)
	if err != nil {
		return Entry{}, err
	}
	status, err := cluster.Stat(ctx, name)
	return hdfsEntry(status, true), hdfsError(err)
}

func (s hdfsStore) locate(ctx context.Context, path string) (hdfs.Located, error) {
	cluster, name, err := s.find(path)
	if err != nil {
		return hdfs.Located{}, err
	}
	file, err := cluster.Locate(ctx, name)
	return file, hdfsError(err)
}

func (s hdfsStore) ReadFile(ctx context.Context, path string, limit int64) ([]byte, error) {
	file, err := s.locate(ctx, path)
	if err != nil {
		return nil, err
	} else if file.Size > limit {
		return nil, tooLarge(limit)
	}
	data := make([]byte, file.Size)
	_, err = file.ReadAt(ctx, data, 0)
	return data, hdfsError(err)
}

func (s hdfsStore) ReadAt(ctx context.Context, path string, buf []byte, offset int64) (int, error) {
	file, err := s.locate(ctx, path)
	if err != nil {
		return 0, err
	}
	n, err := file.ReadAt(ctx, buf, offset)
	return n, hdfsError(err)
}

func (s hdfsStore) Now(ctx context.Context, dir string) (time.Time, error) {
	cluster, name, err := s.find(dir)
	if err != nil {
		return time.Time{}, err
	}
	now, err := cluster.Now(ctx, name)
	return now, hdfsError(err)
}
