// Package netns runs tests in a network namespace that has only loopback, for the servers
// that listen on every interface.
package netns

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"

	"github.com/lakedredge/dredge/internal/testkit/testenv"
)

// isolated tells a process that it, or an ancestor, was started by Isolate.
const isolated = "DREDGE_TEST_ISOLATED"

// Isolate starts this program again in a network namespace that has only loopback,
// and exits as that process does. There it returns. Call it at the start of main
// or TestMain, after runners.Init.
//
// Nothing can be downloaded in the namespace, so Isolate first calls the given
// functions to install what the tests need.
func Isolate(install ...func() error) {
	var err error
	if os.Getenv(isolated) != "" {
		if err = Check(); err == nil {
			err = raiseLoopback()
		}
		if err == nil {
			return
		}
	} else if err = restart(install); err == nil {
		os.Exit(0)
	}
	if exit, ran := err.(*exec.ExitError); ran && exit.Exited() { //nolint:errorlint // an installer's is wrapped, and must be printed
		os.Exit(exit.ExitCode())
	}
	fmt.Fprintln(os.Stderr, "run in a network namespace:", err)
	os.Exit(1)
}

func restart(install []func() error) error {
	self, err := os.Executable()
	for _, step := range install {
		err = errors.Join(err, step())
	}
	if err != nil {
		return err
	}
	cmd := exec.Command(self, os.Args[1:]...)
	cmd.Env = append(testenv.Anew(), isolated+"=1")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	return runIsolated(cmd)
}

// Check returns an error unless loopback is the only interface. Call it before starting a server.
func Check() error {
	interfaces, err := net.Interfaces()
	if err != nil {
		return err
	}
	return checkInterfaces(interfaces)
}

func checkInterfaces(interfaces []net.Interface) error {
	for _, found := range interfaces {
		if found.Flags&net.FlagLoopback == 0 {
			return fmt.Errorf("the server would serve anyone on the interface %s: call netns.Isolate first", found.Name)
		}
	}
	return nil
}
