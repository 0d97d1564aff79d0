package main

import (
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/lakedredge/dredge/cmd/dredge/internal/ui"
)

func TestConsumersAreResetAndCleared(t *testing.T) {
	s := newSample(t)
	consumers := func(dir string) (all []string) {
		paths, err := filepath.Glob(filepath.Join(s.dir, "shop.db", "orders", dir, "consumer", "*"))
		succeed(t, err)
		for _, path := range paths {
			content, err := os.ReadFile(path)
			succeed(t, err)
			all = append(all, filepath.Base(path)+strings.Join(strings.Fields(string(content)), ""))
		}
		return all
	}
	want := func(dir string, wanted ...string) {
		t.Helper()
		if got := consumers(dir); !slices.Equal(got, wanted) {
			t.Fatalf("the consumers are %q, want %q", got, wanted)
		}
	}
	const reset, a, b = "reset_consumer" + onOrders, `consumer-a{"nextSnapshot":3}`, `consumer-b{"nextSnapshot":13}`
	s.do(reset+"--consumer_id a --next_snapshot 3 --dry_run").want(t, exitDone, "would reset consumer a (snapshot 3)")
	want("")
	s.do(reset+"--consumer_id a --next_snapshot 3").want(t, exitDone, "it had no consumer", "Reset 1 consumer.")
	s.do(reset+"--consumer_id b --next_snapshot 13 --runner prism").want(t, exitDone, "reset consumer b")
	s.do(reset+"--consumer_id b --next_snapshot 14").want(t, exitFailed, "choose one from 1 to 13")
	s.do(reset+"--consumer_id ../snapshot/LATEST").want(t, exitUsage, "not a consumer's id")
	s.do(reset+"--next_snapshot 3").want(t, exitUsage, "--consumer_id")
	s.do("reset_consumer --warehouse $W --database shop --consumer_id a").want(t, exitUsage, "name one table")
	want("", a, b)

	onBranch := []string{"reset_consumer", "--warehouse", s.dir, "--database", "shop", "--table", "orders$branch_audit", "--consumer_id", "c", "--next_snapshot", "5"}
	invoke(t.Context(), append(onBranch, "--branch", "main")...).want(t, exitUsage, "give one")
	invoke(t.Context(), onBranch...).want(t, exitDone)
	want("branch/branch-audit", `consumer-c{"nextSnapshot":5}`)

	log := filepath.Join(t.TempDir(), "log.jsonl")
	s.do("clear_consumers --warehouse $W --database shop --excluding_consumers b|typo --audit_log "+log).want(t, exitDone, `matches "typo"`, "Deleted 1 consumer.")
	want("", b)
	text, err := os.ReadFile(log)
	succeed(t, err)
	wantFlussText(t, string(text), `"action":"planned_edit"`, `"action":"made_edit"`, `nextSnapshot\" : 3`)

	s.do(reset+"--consumer_id b --output json").want(t, exitDone, `"kind": "delete_consumer"`)
	s.do(reset+"--consumer_id b").want(t, exitDone, `no consumer "b"`, "Nothing needed doing.")
	want("")
}

func TestCommandLinesOfFlinkAreTaken(t *testing.T) {
	s := newSample(t)
	for line, says := range map[string]string{
		"-D execution.runtime-mode=batch -Dparallelism.default=4 compact" + onOrders + "--dry_run": "parallelism.default",
		"-yD a=b -yDc=d expire_snapshots" + onOrders + "--dry_run":                                 "key=c",
		"-Dexecution.runtime-mode=streaming check" + onOrders:                                      "runs once",
		"remove_orphan_files" + onOrders + "--dry_run --force_start_flink_job true":                "changes nothing",
		"clear_consumers" + onOrders + "--force_start_flink_job":                                   "changes nothing",
	} {
		wantFlussText(t, warningsOf(func() { s.do(line).want(t, exitDone) }), says)
	}
	s.do("-D execution.runtime-mode=streaming compact"+onOrders+"--dry_run").want(t, exitUsage, "--streaming")
	s.do("-D nonsense check"+onOrders).want(t, exitUsage, "key=value")
	s.do("-D a=b rescale"+onOrders).want(t, exitUsage, "does not have Paimon's rescale")
	s.do("Rename-Tag").want(t, exitUsage, "use create_tag")

	for command, says := range map[string]string{"snapshots": "This is branch audit", "check": "At snapshot 5", "expire_snapshots --dry_run --output json": `"branch": "audit"`, "compact --dry_run --output json": `"branch": "audit"`, "remove_orphan_files --dry_run": "whole table"} {
		var got invocation
		warnings := warningsOf(func() {
			got = invoke(t.Context(), append(strings.Fields(command), "--warehouse", s.dir, "--database", "shop", "--table", "orders$branch_audit")...)
		})
		got.want(t, exitDone)
		wantFlussText(t, got.stdout+warnings, says)
	}
}

func TestTheManualMapsEachOfPaimonsActions(t *testing.T) {
	page, err := os.ReadFile("../../docs/paimon-actions.md")
	succeed(t, err)
	with, without, _ := strings.Cut(string(page), "## With none")
	root := newRootCommand(ui.NewConsole(io.Discard, io.Discard))
	for _, row := range regexp.MustCompile("(?m)^\\| `(\\w+)`").FindAllStringSubmatch(with, -1) {
		if commandNamed(root, row[1]) == nil {
			t.Errorf("there is no command %s", row[1])
		}
	}
	for _, c := range actionCommands {
		wantFlussText(t, with, "| `"+c.name+"` |")
	}
	for name := range lackedActions {
		if wantFlussText(t, without, "`"+name+"`"); commandNamed(root, name) != nil {
			t.Errorf("%s is both a command and refused", name)
		}
	}
}
