package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/lakedredge/dredge/cmd/dredge/internal/ui"
	"github.com/lakedredge/dredge/runners"
)

// The exit codes.
const (
	exitDone        = 0
	exitFailed      = 1
	exitUsage       = 2
	exitPartial     = 3
	exitInterrupted = 130
)

// usageError is a fault that the arguments alone show.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

// usage marks err, if there is one, as a fault in the arguments.
func usage(err error) error {
	if err == nil {
		return nil
	}
	return usageError{err}
}

func usagef(format string, args ...any) error { return usage(fmt.Errorf(format, args...)) }

// partialError says that some of the work was done, and some was not.
type partialError struct{ error }

// partialIf marks err, if there is one, as partial if some work was done.
func partialIf(someDone bool, err error) error {
	if err != nil && someDone {
		return partialError{err}
	}
	return err
}

// submittedJob returns the job of a command that was asked to leave it running.
func submittedJob(err error) (runners.Job, bool) {
	if detached, ok := errors.AsType[*runners.Detached](err); ok && detached.Cause == nil {
		return detached.Job, true
	}
	return runners.Job{}, false
}

// outcomeOf gives every command its exit code and its status, from its error.
func outcomeOf(ctx context.Context, err error) ui.Outcome {
	if err == nil {
		return ui.Outcome{Status: "ok", ExitCode: exitDone}
	} else if _, submitted := submittedJob(err); submitted {
		return ui.Outcome{Status: "submitted", ExitCode: exitDone}
	}
	message := strings.TrimSpace(err.Error())
	switch {
	case ctx.Err() != nil && !errors.As(err, new(*runners.Detached)):
		return ui.Outcome{Status: "interrupted", ExitCode: exitInterrupted, Error: "interrupted; nothing is left half done, so run the same command to finish"}
	case errors.As(err, new(usageError)):
		return ui.Outcome{Status: "usage_error", ExitCode: exitUsage, Error: message}
	case errors.As(err, new(partialError)):
		return ui.Outcome{Status: "partial", ExitCode: exitPartial, Error: message}
	}
	return ui.Outcome{Status: "failed", ExitCode: exitFailed, Error: message}
}
