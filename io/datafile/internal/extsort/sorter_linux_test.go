package extsort

import (
	"errors"
	"os"
	"strings"
	"syscall"
	"testing"
)

func TestAFullDiskIsExplainedAndAKilledProcessWouldLeaveNothing(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	s := spilled(t)
	if left, err := os.ReadDir(dir); len(left) > 0 || err != nil {
		t.Errorf("the folder has %v: %v", left, err)
	}
	var limit syscall.Rlimit
	check(t, errors.Join(syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit), syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 1, Max: limit.Max})))
	err := s.Each(t.Context(), ignore)
	check(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit))
	if err == nil || !strings.Contains(err.Error(), "TMPDIR") {
		t.Errorf("got %v", err)
	}
}
