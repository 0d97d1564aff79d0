// Package flinktest runs a real Apache Flink behind Beam's job server, for the
// interop tests and the benchmarks. It needs Linux, a JDK and Maven.
//
// The job server listens on every interface and runs any command that a job names,
// so it starts only in a process that has called [Isolate]. A cluster and its
// workers end with that process, however it ends.
package flinktest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lakedredge/dredge/internal/testkit/netns"
)

// Config describes a cluster. The zero value is a session cluster in one JVM, with
// two task managers of one slot.
type Config struct {
	// Embedded has the job server start a Flink for each job, with no REST API to ask.
	Embedded bool
	// TaskManagers is 2 by default, and Slots, which each of them has, is 1.
	TaskManagers, Slots int
	// SeparateJVMs gives each task manager a process, and so workers, of its own.
	SeparateJVMs bool
}

// Cluster is a running job server and its Flink.
type Cluster struct {
	// Endpoint is the job server's host:port.
	Endpoint string
	// REST is the URL of Flink's own API, unless Flink is embedded.
	REST string

	jvms []*jvm
}

// Start returns a cluster that is ready for jobs.
func Start(config Config) (*Cluster, error) {
	if err := netns.Check(); err != nil {
		return nil, err
	}
	managers, slots := cmp.Or(config.TaskManagers, 2), cmp.Or(config.Slots, 1)
	parts := [][]string{{"session", strconv.Itoa(managers), strconv.Itoa(slots)}}
	if config.Embedded {
		parts = [][]string{{"embedded"}}
	} else if config.SeparateJVMs {
		port, err := freePort()
		if err != nil {
			return nil, err
		}
		parts = [][]string{{"jobmanager", port}}
		for range managers {
			parts = append(parts, []string{"taskmanager", port, strconv.Itoa(slots)})
		}
	}
	c := &Cluster{jvms: make([]*jvm, len(parts))}
	start := func(i int, ready any) (err error) {
		c.jvms[i], err = startJVM(parts[i], ready)
		return err
	}
	// A task manager that finds no job manager waits ten seconds before it looks again.
	err := start(0, c)
	var others errgroup.Group
	for i := 1; err == nil && i < len(parts); i++ {
		others.Go(func() error { return start(i, new(struct{})) })
	}
	if err = cmp.Or(err, others.Wait()); err == nil && !config.Embedded {
		err = c.waitForSlots(managers * slots)
	}
	if err != nil {
		c.Close()
		return nil, fmt.Errorf("start Flink: %w", err)
	}
	return c, nil
}

func freePort() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	_, port, err := net.SplitHostPort(listener.Addr().String())
	return port, errors.Join(err, listener.Close())
}

func (c *Cluster) waitForSlots(want int) error {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	for ; ; time.Sleep(100 * time.Millisecond) {
		if _, total, err := c.Slots(ctx); total == want {
			return nil
		} else if ctx.Err() != nil {
			return fmt.Errorf("%d of %d slots have registered: %w", total, want, err)
		}
	}
}

var shared sync.Map // Config to func() (*Cluster, error)

// Shared returns this process's cluster of a configuration. If the test fails, it
// prints what the cluster logged meanwhile.
func Shared(t testing.TB, config Config) *Cluster {
	t.Helper()
	start, _ := shared.LoadOrStore(config, sync.OnceValues(func() (*Cluster, error) { return Start(config) }))
	c, err := start.(func() (*Cluster, error))()
	if err != nil {
		t.Fatal(err)
	}
	var offsets []int
	for _, process := range c.jvms {
		offsets = append(offsets, len(process.log.String()))
	}
	t.Cleanup(func() {
		for i, process := range c.jvms {
			if t.Failed() {
				t.Logf("Flink's log:\n%s", withoutStacks(process.log.String()[offsets[i]:]))
			}
		}
	})
	return c
}

// Flags returns those that make dredge run a job here, with binary as its workers.
// The caller adds --num_workers, and --audit_log or --temp_location.
func (c *Cluster) Flags(binary string) []string {
	return []string{"--runner", "flink", "--endpoint", c.Endpoint, "--environment_type", "process", "--environment_config", binary}
}

// Workers returns the ids of the worker processes that are alive, of all jobs.
func (c *Cluster) Workers() (pids []int) {
	for _, process := range c.jvms {
		pids = append(pids, process.children()...)
	}
	return pids
}

// Logs returns the warnings of Flink and the job server, and all that workers logged.
func (c *Cluster) Logs() (text string) {
	for _, process := range c.jvms {
		text += process.log.String()
	}
	return text
}

// Close ends the cluster and its workers.
func (c *Cluster) Close() {
	for _, process := range c.jvms {
		if process != nil {
			process.stop()
		}
	}
}
