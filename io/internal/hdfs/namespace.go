package hdfs

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"strings"
	"time"
)

// Kind is the type of a name.
type Kind uint8

// The values are those of the protocol.
const (
	Dir Kind = iota + 1
	File
	Link
)

// Status describes a file or a directory.
type Status struct {
	Name string
	Kind Kind
	Size int64
	// Modified is when a file was created or last closed. Writing does not change it.
	Modified time.Time
	// ID is the number of the inode. A rename keeps it, and no other file ever has it.
	ID uint64
	// Closed says that a file has no writer. It is false where that was not asked.
	Closed bool
	// Children counts the entries of a directory. It is negative if the server does not say.
	Children int32
}

var errAbsent = failf(fs.ErrNotExist, "%s", fs.ErrNotExist)

// CheckPath refuses the names under which HDFS shows a folder a second time.
func CheckPath(name string) error {
	switch {
	case strings.Contains(name+"/", "/.snapshot/"):
		return errors.New("a path in an HDFS snapshot (.snapshot) is not supported: name the folder itself")
	case strings.HasPrefix(name+"/", "/.reserved/"):
		return errors.New("a path under /.reserved is not supported: name the folder itself")
	}
	return nil
}

func (c *Cluster) statusOf(m message) (Status, error) {
	s := Status{
		Name: m.text(2), Kind: Kind(m.number(1)), Size: int64(m.number(3)), ID: m.number(13),
		Modified: time.UnixMilli(int64(m.number(7))).UTC(), Children: int32(m.number(14)),
	}
	if s.Kind < Dir || s.Kind > Link || !m.has(2) || !m.has(3) || s.Size < 0 || strings.Contains(s.Name, "/") {
		return Status{}, errMalformed
	}
	if m.has(12) {
		blocks := m.child(12)
		s.Closed = blocks.has(3) && blocks.number(3) == 0
		c.clock.observe(blocks)
	}
	return s, nil
}

// Stat describes a name, and says whether a file is closed.
func (c *Cluster) Stat(ctx context.Context, name string) (Status, error) {
	method := "getLocatedFileInfo"
	if c.isOld.Load() {
		method = "getFileInfo"
	}
	reply, err := c.ask(ctx, method, about(name))
	switch {
	case threw(err, "RpcNoSuchMethodException") && method != "getFileInfo":
		c.isOld.Store(true)
		return c.Stat(ctx, name)
	case err != nil:
		return Status{}, err
	case !reply.has(1):
		return Status{}, errAbsent
	}
	s, err := c.statusOf(reply.child(1))
	if err == nil && s.Kind == File && method == "getFileInfo" {
		var own []Status
		if own, _, err = c.listing(ctx, name, "", true); len(own) == 1 && own[0].Name == "" {
			s = own[0]
		}
	}
	s.Name = path.Base(name)
	return s, err
}

// List returns the next entries of a directory after a name, as many as the name node sends
// at once. Only withBlocks does it learn which files are closed, and then its pages are shorter.
func (c *Cluster) List(ctx context.Context, dir, after string, withBlocks bool) (entries []Status, more bool, err error) {
	entries, more, err = c.listing(ctx, dir, after, withBlocks)
	switch {
	case len(entries) > 0 && entries[0].Name == "":
		return nil, false, failf(nil, "it is not a directory")
	case more && len(entries) == 0:
		return nil, false, failf(ErrUnavailable, "the name node sent an empty part of a listing")
	}
	return entries, more, err
}

// listing gives a file as one entry with no name.
func (c *Cluster) listing(ctx context.Context, name, after string, withBlocks bool) ([]Status, bool, error) {
	reply, err := c.ask(ctx, "getListing", about(name).text(2, after).flag(3, withBlocks))
	if err != nil {
		return nil, false, err
	} else if !reply.has(1) {
		return nil, false, errAbsent
	}
	listing := reply.child(1)
	if !listing.has(2) {
		return nil, false, errMalformed
	}
	entries := make([]Status, 0, len(listing))
	for _, m := range listing.children(1) {
		s, err := c.statusOf(m)
		if err != nil {
			return nil, false, err
		}
		entries = append(entries, s)
	}
	return entries, listing.number(2) > 0, nil
}

// Remove deletes a file or an empty directory, and never more. An absent one gives nil.
func (c *Cluster) Remove(ctx context.Context, name string) error {
	_, err := c.ask(ctx, "delete", about(name).flag(2, false))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// Rename gives the file with that ID, now at from, another name, in one step. Unless told
// to overwrite, the name node refuses a name that is taken, with [fs.ErrExist]. It may be
// repeated: if the file has arrived, it succeeds.
func (c *Cluster) Rename(ctx context.Context, id uint64, from, to string, overwrite bool) error {
	_, err := c.ask(ctx, "rename2", about(from).text(2, to).flag(3, overwrite))
	if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrExist) {
		return err
	}
	// A name node that has restarted, or a router, may not remember an earlier attempt.
	switch arrived, statErr := c.Stat(ctx, to); {
	case statErr == nil && arrived.ID == id && id != 0:
		return nil
	case statErr != nil && !errors.Is(statErr, fs.ErrNotExist):
		return statErr
	}
	return err
}

// MakeDirs creates a directory and those above it.
func (c *Cluster) MakeDirs(ctx context.Context, dir string) error {
	const all = 0o777
	_, err := c.ask(ctx, "mkdirs", about(dir).bytes(2, permission(all&^c.client.umask)).flag(3, true).bytes(4, permission(all)))
	return notAbsent(err)
}

func permission(bits uint64) encoded { return encoded{}.number(1, bits) }

// notAbsent is for a call that makes a name. What it misses, or finds in its way, is another.
func notAbsent(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrExist) {
		return failf(nil, "%s", err.Error())
	}
	return err
}
