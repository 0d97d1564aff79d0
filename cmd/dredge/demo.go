package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lakedredge/dredge/cmd/dredge/internal/demo"
	"github.com/lakedredge/dredge/cmd/dredge/internal/ui"
	"github.com/lakedredge/dredge/internal/ownfiles"
	"github.com/lakedredge/dredge/internal/scratch"
)

// demoStep is a real command line, to which the demo adds its warehouse.
type demoStep struct {
	caption, command, flags string
	// configured steps are also given demoConfig.
	configured bool
}

// demoConfig lets the merged files go at once. By default, ten snapshots would hold them.
const demoConfig = `rules:
  - name: short history
    tables: shop.orders
    retention: {min: 1, max: 1}
`

var demoSteps = []demoStep{
	{"A stream has left small files, and failed commits have left orphans. See what is due:", "maintain", "--dry_run", true},
	{"Then do it:", "maintain", "", true},
	{"A second run finds nothing to do:", "maintain", "", true},
	{"Last, see that the table is whole, and where its bytes are:", "check", "--database shop --table orders", false},
}

func newDemoCommand(console *ui.Console) *cobra.Command {
	var keep bool
	command := &cobra.Command{
		Use:   "demo",
		Short: "Try dredge on a sample warehouse in a temporary folder",
		Args:  onlyFlags,
		RunE:  func(command *cobra.Command, _ []string) error { return runDemo(command.Context(), console, keep) },
	}
	boolFlag(command.Flags(), &keep, "keep", "leave the warehouse in place afterwards")
	return command
}

func runDemo(ctx context.Context, console *ui.Console, keep bool) (err error) {
	if err := ownfiles.Check(ctx, nil, nil, ownfiles.Scratch()); err != nil {
		return err
	}
	dir, err := scratch.MakeFolder("dredge-demo-")
	if err != nil {
		return err
	}
	if !keep {
		defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	}
	warehouse := filepath.Join(dir, "warehouse")
	if err := demo.Unpack(warehouse); err != nil {
		return err
	}
	config := filepath.Join(dir, "dredge.yaml")
	if err := os.WriteFile(config, []byte(demoConfig), 0o644); err != nil {
		return err
	}
	console.Printf("A sample warehouse that Java Paimon wrote is now in %s.\n", ui.Name(warehouse))
	console.Printf("A configuration is optional. This one keeps only the newest snapshot of one table:\n\n%s", demoConfig)
	for i, step := range demoSteps {
		args := []string{step.command, "--warehouse", warehouse}
		if step.configured {
			args = append(args, "--config", config)
		}
		args = append(args, strings.Fields(step.flags)...)
		console.Printf("\n== %d. %s\n\n$ dredge", i+1, step.caption)
		for _, arg := range args {
			console.Printf(" %s", ui.Name(arg))
		}
		console.Printf("\n\n")
		if code := run(ctx, console, args); code != exitDone {
			return fmt.Errorf("step %d of the demo ended with exit code %d", i+1, code)
		}
	}
	if keep {
		console.Printf("\nThe warehouse stays in %s.\n", ui.Name(warehouse))
	}
	console.Printf("\nNow try your own: dredge maintain --warehouse URI --dry_run\n")
	return nil
}
