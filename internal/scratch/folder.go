// Package scratch has the temporary folders and files of a process, on its own disk.
package scratch

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
)

// ErrNoFolder means that TMPDIR is not set, and none of the usual places can be written.
var ErrNoFolder = errors.New("no temporary folder can be written; set TMPDIR to one")

// fallbacks are for a read-only root. A container with one still has /dev/shm.
var fallbacks = []string{"/var/tmp", "/dev/shm"}

// MakeFolder returns the absolute path of a new folder, which the caller removes. If
// TMPDIR is set, no other place is tried.
func MakeFolder(prefix string) (string, error) {
	dir, err := makeIn(os.TempDir(), prefix)
	if err == nil {
		return dir, nil
	} else if os.Getenv("TMPDIR") != "" {
		return "", fmt.Errorf("make a scratch folder (TMPDIR says where): %w", err)
	}
	for _, parent := range fallbacks {
		if dir, err := makeIn(parent, prefix); err == nil {
			slog.Info("the temporary folder cannot be written, so scratch files go elsewhere; TMPDIR says where", "folder", parent)
			return dir, nil
		}
	}
	return "", fmt.Errorf("%w: %w", ErrNoFolder, err)
}

func makeIn(parent, prefix string) (string, error) {
	parent, err := filepath.Abs(parent)
	if err != nil {
		return "", err
	}
	return os.MkdirTemp(parent, prefix)
}
