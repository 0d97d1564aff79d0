package main

import (
	"slices"

	"github.com/lakedredge/dredge/cmd/dredge/internal/ui"
	"github.com/lakedredge/dredge/model/action"
	"github.com/lakedredge/dredge/model/health"
)

func printWayBack(console *ui.Console, t health.Report, hasCatalogConf bool) {
	way := t.WayBack
	if way == nil {
		return
	}
	console.Printf("\nThe way back for %s:\n  Restoring the files from a backup loses nothing.\n", ui.Name(t.FullName()))
	for _, root := range way.NewestWhole {
		console.Printf("  The newest that can be read in full is %s.\n", ui.Message(root.String()))
	}
	for _, obstacle := range way.Obstacles {
		console.Printf("  Note: %s.\n", ui.Message(obstacle))
	}
	if len(way.Repairs) == 0 {
		return
	}
	which := "this repair"
	if len(way.Repairs) > 1 {
		which = "one of these repairs, of which the first loses least"
	}
	which += sameCatalogConf(hasCatalogConf)
	console.Printf("  Otherwise stop the table's writers, and run %s.\n", which)
	if slices.ContainsFunc(way.Repairs, rollsBack) {
		console.Printf("  If anything is committed before they stop, check again: rollback_to would undo that too.\n")
	}
	for i, repair := range way.Repairs {
		printRepair(console, i+1, repair)
	}
}

func rollsBack(repair health.Repair) bool {
	return slices.ContainsFunc(repair.Steps, func(step health.Step) bool { return step.Args[0] == action.RollbackTo{}.Name() })
}

func printRepair(console *ui.Console, n int, repair health.Repair) {
	if len(repair.Loses) == 0 {
		console.Printf("\n  Repair %d loses nothing.\n", n)
	} else {
		console.Printf("\n  Repair %d loses:\n", n)
	}
	for _, loss := range repair.Loses {
		console.Printf("    - %s\n", ui.Message(loss))
	}
	for _, path := range repair.MoveAway {
		console.Printf("    # first move this file out of the table: %s\n", ui.Name(path))
	}
	for _, step := range repair.Steps {
		console.Printf("    # %s\n    %s\n", ui.Message(step.Why), commandLine(step.Args))
	}
}
