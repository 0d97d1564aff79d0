package main

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/lakedredge/dredge/cmd/dredge/internal/ui"
	"github.com/lakedredge/dredge/internal/human"
	"github.com/lakedredge/dredge/model/health"
)

// shownHolds bounds the text. The JSON output has all.
const shownHolds = 10

// printHolds prints the largest, and reports whether there are any.
func printHolds(console *ui.Console, tables []health.Report, hasCatalogConf bool) bool {
	type tableHold struct {
		health.Hold
		table *health.Report
	}
	var holds []tableHold
	for i, t := range tables {
		for _, hold := range t.Holds {
			holds = append(holds, tableHold{hold, &tables[i]})
		}
	}
	if len(holds) == 0 {
		return false
	}
	slices.SortStableFunc(holds, func(a, b tableHold) int { return cmp.Compare(b.Bytes, a.Bytes) })
	shown := holds[:min(len(holds), shownHolds)]
	console.Printf("\nHeld until you decide%s%s:\n", sameCatalogConf(hasCatalogConf), firstOf(len(shown), int64(len(holds))))
	for _, hold := range shown {
		console.Printf("  %s\n    # %s\n", describeSpaceHold(hold.Hold, hold.table), ui.Message(hold.Remedy))
		for _, args := range hold.Commands {
			console.Printf("    %s\n", commandLine(args))
		}
	}
	return true
}

func describeSpaceHold(hold health.Hold, t *health.Report) string {
	who := string(hold.Holder) + " " + ui.Name(hold.Name)
	if event := map[health.Holder]string{
		health.HeldByConsumer: "which last moved", health.HeldByWriter: "which last committed",
		health.HeldByTag: "whose snapshot was committed", health.HeldByBranch: "whose newest snapshot was committed",
	}[hold.Holder]; !hold.Since.IsZero() {
		who += fmt.Sprintf(", %s %s ago,", event, human.Age(time.Since(hold.Since)))
	}
	if hold.Files == 0 {
		return fmt.Sprintf("%s: %s holds some of the same bytes.", ui.Name(t.FullName()), who)
	}
	return fmt.Sprintf("%s: %s holds %s, %s of the table.", ui.Name(t.FullName()), who, human.Bytes(hold.Bytes), percent(hold.Bytes, t.Stored.Bytes))
}
