// Command dredge maintains Apache Paimon tables and Apache Fluss remote storage.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"
	_ "time/tzdata" // --older_than must mean the same in a container with no zone files

	"github.com/lakedredge/dredge/cmd/dredge/internal/ui"
	"github.com/lakedredge/dredge/runners"
)

// repeatedSignal is how long a repeated signal counts as the first. GNU timeout sends
// one to the process, and another to its group.
const repeatedSignal = time.Second

func main() {
	console := ui.NewConsole(os.Stdout, os.Stderr)
	console.InstallLogger()
	runners.Init()
	// Otherwise Go ends the process when it writes to a closed standard output or error.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal lets work in flight be recorded; a later one kills.
	context.AfterFunc(ctx, func() { time.AfterFunc(repeatedSignal, stop) })
	os.Exit(run(ctx, console, os.Args[1:]))
}
