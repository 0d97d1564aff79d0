// Package ui draws the command's results, progress and logs.
package ui

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/term"
)

// Console sends results to Out, and progress, logs and errors to Err.
type Console struct {
	Out, Err io.Writer

	mu sync.Mutex
	// above is where logs go while progress bars are drawn.
	above io.Writer
	// writeErr is why Printf first failed.
	writeErr error
	// result waits to be written as JSON.
	result   []byte
	jsonLogs atomic.Bool
}

// NewConsole returns a console on the given streams.
func NewConsole(out, err io.Writer) *Console { return &Console{Out: untilClosed{out}, Err: err} }

// untilClosed drops what is written to a pipe whose reader has gone, as head does
// when it has read enough. That is no failure of the run.
type untilClosed struct{ io.Writer }

func (w untilClosed) Write(p []byte) (int, error) {
	n, err := w.Writer.Write(p)
	if errors.Is(err, syscall.EPIPE) {
		return len(p), nil
	}
	return n, err
}

// Printf writes part of a result.
func (c *Console) Printf(format string, args ...any) {
	_, err := fmt.Fprintf(c.Out, format, args...)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.writeErr = cmp.Or(c.writeErr, err)
}

// WriteErr returns why some of the result could not be written, or nil.
func (c *Console) WriteErr() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.writeErr
}

// Error writes why the command failed.
func (c *Console) Error(text string) {
	for line := range strings.SplitSeq(text, "\n") {
		if line = strings.TrimSpace(line); line != "" && c.jsonLogs.Load() {
			c.logger().Error(line)
		} else if line != "" {
			fmt.Fprintf(c.Err, "dredge: %s\n", Message(line))
		}
	}
}

func (c *Console) onTerminal() bool {
	file, ok := c.Err.(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" && !c.jsonLogs.Load()
}
