package main

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/lakedredge/dredge/internal/testkit/oracle"
)

// peer is a JVM with its default flags that does one of Paimon's own jobs, once
// for each round. The first round includes its start, and none its exit.
type peer struct {
	cmd      *exec.Cmd
	requests io.WriteCloser
	replies  *bufio.Reader
	stderr   bytes.Buffer
	cpu      time.Duration
}

// newPeer prepares a job of dredge.peers.Main.
func newPeer(job string, args ...string) (*peer, error) {
	jar, err := oracle.PeersJar()
	if err != nil {
		return nil, err
	}
	p := &peer{cmd: exec.Command("java", append([]string{"-jar", jar, job}, args...)...)}
	p.cmd.Stderr = &p.stderr
	if p.requests, err = p.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	replies, err := p.cmd.StdoutPipe()
	p.replies = bufio.NewReader(replies)
	return p, err
}

// runPeer does a job once, untimed.
func runPeer(job string, args ...string) (answer string, err error) {
	p, err := newPeer(job, args...)
	if err != nil {
		return "", err
	}
	defer p.close()
	_, answer, err = p.ask(0)
	return answer, err
}

func (p *peer) round() (cost, error) {
	took, _, err := p.ask(0)
	return took, err
}

// ask is a round of a job that heeds its request, or gives an answer.
func (p *peer) ask(request byte) (_ cost, answer string, err error) {
	start := time.Now()
	if p.cmd.Process == nil {
		if err := p.cmd.Start(); err != nil {
			return cost{}, "", err
		}
	}
	var reply string
	if _, err = p.requests.Write([]byte{request}); err == nil {
		reply, err = p.replies.ReadString('\n')
	}
	figure, answer, _ := strings.Cut(strings.TrimSpace(reply), " ")
	cpuMillis, parseErr := strconv.Atoi(figure)
	if err = cmp.Or(err, parseErr); err != nil {
		p.close()
		return cost{}, "", fmt.Errorf("%w\n%s", err, p.stderr.Bytes())
	}
	before := p.cpu
	p.cpu = time.Duration(cpuMillis) * time.Millisecond
	return cost{wall: time.Since(start), cpu: p.cpu - before, peakBytes: peakBytes(p.cmd.Process.Pid)}, answer, nil
}

func (p *peer) close() {
	_ = p.requests.Close()
	_ = p.cmd.Wait() // Every round has had its reply or its error.
}

// compareScans has one JVM scan two tables in turns, and describes the first's medians beside the second's.
func compareScans(ours, theirs string, scans int) (string, error) {
	p, err := newPeer("scan", ours, theirs)
	if err != nil {
		return "", err
	}
	defer p.close()
	var laps [2][]lap
	for i := range 2 * (1 + scans) {
		took, _, err := p.ask(byte(i % 2))
		if err != nil {
			return "", err
		}
		if i >= 2 { // The first of each warms the JVM.
			laps[i%2] = append(laps[i%2], lap{cost: took})
		}
	}
	wall, cpu := func(l lap) float64 { return l.wall.Seconds() }, func(l lap) float64 { return l.cpu.Seconds() }
	return fmt.Sprintf("%s with %s of CPU", withRatio("%.2f s", median(laps[0], wall), median(laps[1], wall)),
		withRatio("%.2f s", median(laps[0], cpu), median(laps[1], cpu))), nil
}
