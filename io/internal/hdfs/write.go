package hdfs

import (
	"cmp"
	"context"
	"errors"
	"net"
	"os"
	"strconv"
	"time"

	library "github.com/colinmarc/hdfs/v2"

	"github.com/lakedredge/dredge/internal/waits"
)

const (
	// leaseRenewal is half of the time after which another client may take a file.
	leaseRenewal = 30 * time.Second
	// deadFor is about how long a name node goes on choosing a data node that has died.
	deadFor = 10 * time.Minute
)

// Writer is a new file, which others can see while it grows. It is not safe for concurrent use.
type Writer struct {
	// ID is as in [Status].
	ID uint64

	ctx       context.Context
	cluster   *Cluster
	transfer  *transfer
	file      *library.FileWriter
	block     message // The last one, with its data nodes.
	renewedAt time.Time
}

// Create starts a file that must not exist, and the directories above it. After any
// failure, here or later, the caller removes the file.
func (c *Cluster) Create(ctx context.Context, name string) (*Writer, error) {
	defaults, err := c.defaults(ctx)
	if err != nil {
		return nil, err
	}
	w := &Writer{ctx: ctx, cluster: c, renewedAt: time.Now()}
	if w.transfer, err = c.newTransfer(ctx, w.answer); err != nil {
		return nil, err
	}
	s := c.client.settings
	w.file, err = w.transfer.CreateFile(name, int(cmp.Or(s.replication, defaults.number(4))),
		int64(cmp.Or(s.blockBytes, defaults.number(1))), os.FileMode(0o666&^s.umask))
	if err != nil {
		w.transfer.end()
		return nil, notAbsent(w.transfer.explain(ctx, err))
	}
	return w, nil
}

func (w *Writer) Write(data []byte) (int, error) {
	if len(data) == 0 {
		return 0, nil // The library would add an empty block.
	}
	n, err := w.file.Write(data)
	return n, w.explain(err)
}

// Close returns when the name node knows that the data nodes have all of the file.
func (w *Writer) Close() error {
	err := w.explain(w.file.Close())
	w.Abandon()
	return err
}

// Abandon frees what the writer holds, and leaves the file as it is.
func (w *Writer) Abandon() {
	_ = w.file.Abandon() // It fails if no block is open.
	w.transfer.end()
}

func (w *Writer) explain(err error) error {
	if library.IsErrWritePipelineFailed(err) {
		w.cluster.findDead(w.ctx, w.block)
	}
	return notAbsent(w.transfer.explain(w.ctx, err))
}

func (w *Writer) answer(method string, request encoded) ([]byte, error) {
	c := w.cluster
	switch method {
	case "create":
		return w.create(request)
	case "addBlock":
		return w.addBlock(request)
	case "complete":
		return w.complete(request)
	case "renewLease":
		// The library asks each second, from a goroutine of its own, and ignores the outcome.
		if time.Since(w.renewedAt) >= leaseRenewal {
			if _, err := c.call(w.ctx, method, request, 0); err == nil {
				w.renewedAt = time.Now()
			}
		}
		return nil, nil
	case "updateBlockForPipeline", "abandonBlock":
		// The library asks for the first after every block, though only a pipeline's
		// recovery needs it. The second is for a file that is about to be removed.
		return nil, nil
	}
	return c.fact(w.ctx, method, writePatience)
}

// create also makes the directories, lets a default ACL go before the umask as Java does,
// and asks for replication in a directory with erasure coding, which the library cannot write.
func (w *Writer) create(request encoded) ([]byte, error) {
	const create, shouldReplicate = 0x01, 0x80
	request = request.number(4, create|shouldReplicate).flag(5, true).bytes(9, permission(0o666))
	body, err := w.cluster.call(w.ctx, "create", request, 0)
	reply, _ := decode(body)
	switch status := reply.child(1); {
	case err != nil:
		return nil, err
	case !status.has(1):
		return nil, errMalformed
	case status.has(15):
		return nil, errEncrypted
	case status.has(17):
		return nil, errors.New("the name node insists on erasure coding there, and such files cannot be written")
	default:
		w.ID = status.number(13)
		return body, nil
	}
}

// addBlock avoids the dead data nodes, unless that leaves none: they may be back.
func (w *Writer) addBlock(request encoded) ([]byte, error) {
	c := w.cluster
	body, err := c.call(w.ctx, "addBlock", c.withoutDead(request), writePatience)
	if errors.Is(err, errNoDataNodes) {
		c.deadNodes.Clear()
		return nil, failf(ErrUnavailable, "%s", err.Error())
	}
	reply, _ := decode(body) // The library reports a malformed one.
	w.block = reply.child(1)
	return body, err
}

// complete waits while the name node has not yet heard of the last block from a data node.
// Until then the file counts as open, and the library would say "replication in progress".
func (w *Writer) complete(request encoded) ([]byte, error) {
	for start, round := time.Now(), 0; time.Since(start) < writePatience; round++ {
		body, err := w.cluster.call(w.ctx, "complete", request, writePatience)
		if reply, _ := decode(body); err != nil || reply.number(1) != 0 {
			return body, err
		} else if err := waits.Sleep(w.ctx, backOff(round)); err != nil {
			return nil, err
		}
	}
	return nil, failf(ErrUnavailable, "the data nodes have not reported the file's last block to the name node in %v", writePatience)
}

type deadNode struct {
	info  []byte // As the name node described it.
	since time.Time
}

// findDead notes which data nodes of a failed block take no connection, so that the next
// attempt goes elsewhere. The library does not say which one failed.
func (c *Cluster) findDead(ctx context.Context, block message) {
	for _, f := range block {
		if f.id != 3 {
			continue
		}
		info, _ := decode(f.bytes)
		id := info.child(1)
		host := id.text(1)
		if c.client.byHostName {
			host = id.text(2)
		}
		address := net.JoinHostPort(host, strconv.FormatUint(id.number(4), 10))
		if socket, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", address); err == nil {
			_ = socket.Close()
		} else if ctx.Err() == nil {
			c.deadNodes.Store(address, deadNode{f.bytes, time.Now()})
		}
	}
}

// withoutDead adds the dead data nodes to those that a request for a block excludes.
func (c *Cluster) withoutDead(request encoded) encoded {
	for address, node := range c.deadNodes.Range {
		if node := node.(deadNode); time.Since(node.since) < deadFor {
			request = request.bytes(4, node.info)
		} else {
			c.deadNodes.Delete(address)
		}
	}
	return request
}
