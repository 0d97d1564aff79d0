package hdfs

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"math"
	"time"
)

// readTimeout bounds a read of which each part is in time, since the library asks a data
// node again for as long as that hangs up.
const readTimeout = 10 * time.Minute

var (
	errEncrypted = failf(nil, "it lies in an HDFS encryption zone, which is not supported")
	errStriped   = failf(nil, "it is erasure-coded, and such files cannot be read")
)

// Located is a closed file as it was at one moment.
type Located struct {
	Size    int64
	cluster *Cluster
	name    string
	blocks  []byte // The name node's reply.
}

// Locate asks where a file's blocks are, which is all that reading it costs the name node.
// A file that is still being written is unavailable, since a part could pass for the whole.
func (c *Cluster) Locate(ctx context.Context, name string) (Located, error) {
	body, err := c.call(ctx, "getBlockLocations", about(name).number(2, 0).number(3, math.MaxInt64), 0)
	if errors.Is(err, fs.ErrNotExist) {
		// This call says so even of a folder that the user may not enter.
		if _, denied := c.ask(ctx, "getFileInfo", about(name)); denied != nil {
			return Located{}, denied
		}
		return Located{}, errAbsent
	} else if err != nil {
		return Located{}, err
	}
	reply, err := decode(body)
	switch blocks := reply.child(1); {
	case err == nil && !reply.has(1):
		return Located{}, errAbsent
	case !blocks.has(1) || !blocks.has(3) || int64(blocks.number(1)) < 0:
		return Located{}, errMalformed
	case blocks.has(6):
		return Located{}, errEncrypted
	case blocks.has(7):
		return Located{}, errStriped
	case blocks.number(3) != 0:
		return Located{}, failf(ErrUnavailable, "it is still being written: if its writer has died, run hdfs debug recoverLease -path on it")
	default:
		c.clock.observe(blocks)
		return Located{int64(blocks.number(1)), c, name, body}, nil
	}
}

// ReadAt is as in [io.ReaderAt]. Only the file's size decides where it ends.
func (f Located) ReadAt(ctx context.Context, buf []byte, offset int64) (int, error) {
	n := int(max(min(int64(len(buf)), f.Size-offset), 0))
	if n > 0 {
		if err := f.fill(ctx, buf[:n], offset); err != nil {
			return 0, err
		}
	}
	if n < len(buf) {
		return n, io.EOF
	}
	return n, nil
}

func (f Located) fill(ctx context.Context, buf []byte, offset int64) error {
	timed, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	t, err := f.cluster.newTransfer(timed, func(method string, _ encoded) ([]byte, error) {
		switch method {
		case "getFileInfo":
			status := encoded{}.number(1, uint64(File)).text(2, "").number(3, uint64(f.Size)).
				bytes(4, permission(0)).text(5, "").text(6, "").number(7, 0).number(8, 0)
			return encoded{}.bytes(1, status), nil
		case "getBlockLocations":
			return f.blocks, nil
		case "renewLease":
			return nil, nil // A reader has none.
		}
		return f.cluster.fact(timed, method, 0)
	})
	if err != nil {
		return err
	}
	defer t.end()
	file, err := t.Open(f.name)
	if err == nil {
		_, err = file.ReadAt(buf, offset)
		_ = file.Close() // Nothing was written.
	}
	if err = t.explain(ctx, err); errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		return failf(ErrUnavailable, "the read took more than %v", readTimeout)
	}
	return err
}
