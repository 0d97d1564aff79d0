//go:build !linux

package netns

import (
	"errors"
	"os/exec"
)

var errNoNamespaces = errors.New("only Linux has network namespaces")

func runIsolated(*exec.Cmd) error { return errNoNamespaces }

func raiseLoopback() error { return errNoNamespaces }
