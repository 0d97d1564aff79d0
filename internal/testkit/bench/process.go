package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// workspace is a scratch folder, and a dredge that was given or built from this source.
type workspace struct{ dir, dredge, scratch string }

func newWorkspace(parent, binary string) (workspace, error) {
	dir, err := os.MkdirTemp(parent, "dredge-bench-")
	if err == nil {
		dir, err = filepath.Abs(dir)
	}
	if err != nil {
		return workspace{}, err
	}
	w := workspace{dir: dir, dredge: filepath.Join(dir, "dredge"), scratch: filepath.Join(dir, "scratch")}
	if binary != "" {
		w.dredge, err = filepath.Abs(binary)
	} else if out, failed := exec.Command("go", "build", "-o", w.dredge, "github.com/lakedredge/dredge/cmd/dredge").CombinedOutput(); failed != nil {
		err = fmt.Errorf("build dredge: %w\n%s", failed, out)
	}
	if err != nil {
		return workspace{}, errors.Join(err, os.RemoveAll(dir))
	}
	return w, os.Mkdir(w.scratch, 0o700)
}

// runDredge measures a command, and fails if it leaves a scratch file. With a delay
// it interrupts the command after that long, and expects it to say so.
func (w workspace) runDredge(result any, interruptAfter time.Duration, args ...string) (cost, error) {
	cmd := exec.Command(w.dredge, append(args, "--output", "json")...)
	cmd.Env = append(os.Environ(), "TMPDIR="+w.scratch)
	took, err := measure(result, cmd, interruptAfter)
	if err != nil {
		return cost{}, err
	}
	left, err := os.ReadDir(w.scratch)
	if len(left) > 0 {
		err = fmt.Errorf("it left %s in its temporary folder", left[0].Name())
	}
	return took, err
}

var errEndedFirst = errors.New("it ended before the interrupt")

// exitInterrupted is dredge's exit code after an interrupt.
const exitInterrupted = 130

// cost is what a whole process took, start-up included.
type cost struct {
	wall, cpu time.Duration
	peakBytes int64
}

func (c cost) String() string {
	return fmt.Sprintf("%.2f s wall, %.2f s CPU, %.0f MB peak", c.wall.Seconds(), c.cpu.Seconds(), float64(c.peakBytes)/1e6)
}

// measureShell runs a script, whose output is one number.
func measureShell(number *int, script string, args ...string) (cost, error) {
	return measure(number, exec.Command("sh", append([]string{"-c", script}, args...)...), 0)
}

// measure runs a program, and decodes its output as JSON into result.
func measure(result any, cmd *exec.Cmd, interruptAfter time.Duration) (cost, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	start := time.Now()
	if err := cmd.Start(); err != nil {
		return cost{}, err
	}
	if interruptAfter > 0 {
		// The signal fails only if the program has ended, which its exit code shows.
		defer time.AfterFunc(interruptAfter, func() { _ = cmd.Process.Signal(os.Interrupt) }).Stop()
	}
	peak := watchPeak(cmd.Process.Pid)
	err := cmd.Wait()
	if interruptAfter > 0 && cmd.ProcessState.ExitCode() == exitInterrupted {
		err = nil
	} else if interruptAfter > 0 && err == nil {
		err = errEndedFirst
	}
	took := cost{wall: time.Since(start), peakBytes: peak()}
	if err == nil {
		err = json.Unmarshal(stdout.Bytes(), result)
	}
	if err != nil {
		return cost{}, fmt.Errorf("run %s: %w\n%s", filepath.Base(cmd.Path), err, stderr.Bytes())
	}
	took.cpu = cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	return took, nil
}

// watchPeak follows a process until the result is called. The peak that a
// finished process reports is no use, since it starts at its parent's.
func watchPeak(pid int) func() int64 {
	stop, result := make(chan struct{}), make(chan int64)
	go func() {
		for peak, ticks := int64(0), time.Tick(10*time.Millisecond); ; {
			select {
			case <-ticks:
				peak = max(peak, peakBytes(pid))
			case <-stop:
				result <- peak
				return
			}
		}
	}()
	return func() int64 {
		close(stop)
		return <-result
	}
}

// peakBytes is the most memory that a running process has held, or 0 on a system other than Linux.
func peakBytes(pid int) (peak int64) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, figure, _ := strings.Cut(string(status), "VmHWM:")
	_, _ = fmt.Sscan(figure, &peak)
	return peak << 10
}

// linkTree copies a table by hard links. Paimon changes only its hints in
// place, so those are copied.
func linkTree(src, dst string) error {
	return fs.WalkDir(os.DirFS(src), ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir():
			return os.MkdirAll(filepath.Join(dst, path), 0o755)
		case entry.Name() == "LATEST" || entry.Name() == "EARLIEST":
			hint, err := os.ReadFile(filepath.Join(src, path))
			return errors.Join(err, os.WriteFile(filepath.Join(dst, path), hint, 0o644))
		}
		return os.Link(filepath.Join(src, path), filepath.Join(dst, path))
	})
}
