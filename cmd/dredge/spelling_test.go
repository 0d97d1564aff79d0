package main

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/lakedredge/dredge/pipelines/compact"
	"github.com/lakedredge/dredge/pipelines/expire"
	"github.com/lakedredge/dredge/pipelines/orphans"
	"github.com/lakedredge/dredge/pipelines/perform"
)

func TestATableCanBeNamedWithItsDatabase(t *testing.T) {
	s := newSample(t)
	succeed(t, os.Rename(s.dir+"/shop.db/customers", s.dir+"/shop.db/shop.orders"))
	for flags, want := range map[string]string{
		"--table shop.orders": "shop.orders main", "--table shop.orders$branch_audit": "shop.orders audit",
		"--database shop --table shop.orders": "shop.shop.orders main", "--table shop.shop.orders": "shop.shop.orders main",
	} {
		tables := decodeOutput[expire.Result](t, s.do("expire_snapshots --dry_run --output json --warehouse $W "+flags).want(t, exitDone)).Tables
		if len(tables) != 1 || tables[0].Name+" "+tables[0].Branch != want {
			t.Errorf("%s takes %+v, want %s", flags, tables, want)
		}
	}
	for _, flags := range []string{"shop.", ".orders", "orders", "shop.orders --all_databases", "shop.$branch_audit"} {
		s.clean("remove_orphan_files --warehouse $W --table "+flags, exitUsage, 0)
	}
}

func TestFlagsAndOptionsTakeTheUsualSpellings(t *testing.T) {
	s := newSample(t)
	const week = 7 * 24 * time.Hour
	started := time.Now().Truncate(time.Millisecond)
	wantAge := func(cutoff time.Time, age time.Duration) {
		t.Helper()
		if at := cutoff.Add(age); at.Before(started) || at.After(time.Now()) {
			t.Errorf("the cutoff %v is not %v ago", cutoff, age)
		}
	}
	dry := func(command, flags string) invocation {
		t.Helper()
		return s.do(command+onOrders+"--dry_run --output json "+flags).want(t, exitDone)
	}
	wantAge(decodeOutput[orphans.Result](t, dry("remove_orphan_files", "--older_than 1h30m --max_delete_fraction 50%")).OlderThan, 90*time.Minute)
	policy := decodeOutput[expire.Result](t, dry("expire_snapshots", "--options snapshot.time-retained=1w --writer_time_retained 2w")).Tables[0].Policy
	wantAge(policy.Snapshots.OlderThan, week)
	wantAge(policy.WritersSince, 2*week)
	for size, tasks := range map[string]int{"128MiB": 3, "1.5KiB": 0} {
		flags := "--partition_idle_time 1d12h --table_conf compaction.small-file-ratio=70% --table_conf target-file-size=" + size
		if got := decodeOutput[compact.Result](t, dry("compact", flags)).PlannedTasks; got != tasks {
			t.Errorf("%s plans %d tasks, want %d", flags, got, tasks)
		}
	}
	dry("expire_partitions", "--expiration_time 2w").want(t, exitDone, "day=2025-03-01")
	wantAge(decodeOutput[perform.Result](t, dry("expire_tags", "--older_than 1w")).Tables[0].Cutoff, week)
	s.do("create_tag"+onOrders+"--tag_name weekly --time_retained 1w").want(t, exitDone)
	tag, err := os.ReadFile(s.dir + "/shop.db/orders/tag/tag-weekly")
	succeed(t, err)
	wantFlussText(t, string(tag), "604800")
	s.do("remove_orphan_files"+onOrders+"--max_delete_fraction 150%").want(t, exitUsage, "at most 1")

	// Java could not read this table, so dredge must not either.
	path := s.dir + "/shop.db/orders/schema/schema-0"
	schema, err := os.ReadFile(path)
	succeed(t, err)
	before, options, _ := strings.Cut(string(schema), `"options"`)
	succeed(t, os.WriteFile(path, []byte(before+`"options"`+strings.Replace(options, "{", `{"snapshot.time-retained": "1w",`, 1)), 0o600))
	s.do("expire_snapshots"+onOrders).want(t, exitFailed, `"1w" is not a duration`)
}

func TestCompactionTakesABranch(t *testing.T) {
	for _, command := range []string{"compact", "compact_database"} {
		s := newSample(t)
		s.do(command+onOrders+"--branch audit --table_conf branch=main").want(t, exitUsage, "give one")
		s.do(command+onOrders+"--branch audit --table_conf compaction.min.file-num=2").want(t, exitDone, "in 1 commit")
		s.do("snapshots"+onOrders+"--branch audit").want(t, exitDone, "COMPACT")
		if main := s.do("snapshots" + onOrders).stdout; strings.Contains(main, "COMPACT") {
			t.Errorf("%s committed to the main branch:\n%s", command, main)
		}
	}
}

func TestAMisspeltFlagOrCommandGetsASuggestion(t *testing.T) {
	for line, want := range map[string]string{
		"compact --dryrun":               "unknown flag: --dryrun; did you mean --dry_run?",
		"compact -dryrun=true":           "unknown flag: -dryrun; did you mean --dry_run?",
		"check --tabel t":                "did you mean --table?",
		"check --exclude_tables x":       "did you mean --excluding_tables?",
		"expire_snapshots --retain 3":    "did you mean --retain_max or --retain_min or",
		"check --dry_run":                "dredge help check lists them",
		"remove_orphan_files --branch b": "branches share their files",
		"comapct --dry_run":              `unknown command "comapct"; did you mean compact?`,
		"remove-orphans":                 "did you mean remove_orphan_files?",
		"expire":                         "expire_partitions or expire_snapshots",
		"maintain /data/warehouse":       `"/data/warehouse" follows no flag; dredge help maintain`,
		"maintain --older_than 3d":       "retention in the file of --config",
		"vacuum":                         "dredge help lists them",
	} {
		if got := invoke(t.Context(), strings.Fields(line)...).want(t, exitUsage, want); strings.Count(got.stderr, "\n") != 1 {
			t.Errorf("%s: %q", line, got.stderr)
		}
	}
	invoke(t.Context(), "help", "check").want(t, exitDone, "--log_format")
	invoke(t.Context(), "completion", "bash").want(t, exitDone, "dredge")
}
