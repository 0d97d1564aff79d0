package main

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lakedredge/dredge/cmd/dredge/internal/ui"
	"github.com/lakedredge/dredge/internal/testkit/flusstest"
)

// warningsOf returns what is logged at warning level during act.
func warningsOf(act func()) string {
	defer keepLogger()()
	var lines strings.Builder
	slog.SetDefault(slog.New(slog.NewTextHandler(ui.NewConsole(nil, &lines).Log(), &slog.HandlerOptions{Level: slog.LevelWarn})))
	act()
	return lines.String()
}

func TestEveryCommandWarnsOfASlipAndGoesOn(t *testing.T) {
	s := newSample(t)
	// An empty text means that there must be no warning.
	cases := map[string]string{
		"compact_database --warehouse $W --dry_run --including_databases shop|shpo":          "part=shpo",
		`compact_database --warehouse $W --dry_run --including_tables shop\.(orders|ordres)`: "part=ordres",
		"expire_snapshots --warehouse $W --database shop --excluding_tables shop.*":          "no table is selected",

		"compact" + onOrders + "--dry_run --partition day=2025-03-01 --partition day=2025-3-2": `part="day=2025-3-2"`,
		"compact" + onOrders + "--dry_run --partition day=2025-03-01":                          "",
		"compact" + onOrders + "--dry_run --where day<>'2025-3-2'":                             `part="day = '2025-3-2'"`,
		"compact" + onOrders + "--dry_run --where day>'2052'":                                  "day>'2052'",
		"compact" + onOrders + "--dry_run --where day<>'2025-03-02'":                           "",

		"compact" + onOrders + "--dry_run --partition_idle_time 7":                      "--partition_idle_time has no unit",
		"compact" + onOrders + "--dry_run --partition_idle_time 7d":                     "",
		"compact" + onOrders + "--dry_run --table_conf commit.timeout=30":               "commit.timeout has no unit",
		"compact" + onOrders + "--dry_run --table_conf snapshot.time-retained=6M":       "minutes, not months",
		"expire_snapshots" + onOrders + "--dry_run --options snapshot.time-retained=7":  "value=7 means=7ms",
		"expire_snapshots" + onOrders + "--dry_run --options snapshot.time-retained=0":  "",
		"expire_snapshots" + onOrders + "--dry_run --options snapshot.time-retained=7d": "",

		"expire_snapshots" + onOrders + "--dry_run --older_than 2162-12-20": "--older_than is in the future",
		"expire_snapshots" + onOrders + "--dry_run --older_than 0s":         "",
		"check" + onOrders + "--as_of 2162-12-20":                           "--as_of is in the future",
		"explain schema/schema-0" + onOrders + "--older_than 2162-12-20":    "--older_than is in the future",
	}
	for _, command := range []string{"remove_orphan_files --dry_run", "expire_snapshots --dry_run", "compact --dry_run", "compact_database --dry_run", "check"} {
		command += " --warehouse $W --database shop --excluding_tables "
		cases[command+"shop.custmers"] = "matches no table's whole database.table"
		cases[command+"shop.customers|shop.ordres"] = "part=shop.ordres"
		cases[command+"shop.customers"] = ""
	}
	for line, want := range cases {
		got := warningsOf(func() { s.do(line).want(t, exitDone) })
		if !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%s: want the warning %q, and got:\n%s", line, want, got)
		}
	}
}

func TestFlussWarnsOfAnExclusionThatMatchesNothing(t *testing.T) {
	cluster := flusstest.NewCluster(t)
	cluster.CreateTable("shop", "t", flusstest.Shape{})
	for pattern, want := range map[string]string{"t": "matches no table's", "shop.t|shop.u": "part=shop.u"} {
		wantFlussText(t, warningsOf(func() {
			onFluss(t, cluster.Coordinator, exitDone, "SERVER --all-databases --excluding_tables "+pattern)
		}), want)
	}
}

func TestExpiryPrintsEachCutoff(t *testing.T) {
	s := newSample(t)
	const expire = "expire_snapshots --warehouse $W --database shop --dry_run "
	s.do(expire+"--older_than 2025-06-01T00:00:00Z").want(t, exitDone, "Cutoff: 2025-0")

	path := filepath.Join(s.dir, "shop.db/orders/schema/schema-0")
	schema, err := os.ReadFile(path)
	succeed(t, err)
	before, options, _ := strings.Cut(string(schema), `"options"`)
	succeed(t, os.WriteFile(path, []byte(before+`"options"`+strings.Replace(options, "{", `{"snapshot.time-retained": "7",`, 1)), 0o600))
	warnings := warningsOf(func() { s.do(expire).want(t, exitDone, "Cutoff for shop.orders: ", "Cutoff for shop.customers: ") })
	wantFlussText(t, warnings, "snapshot.time-retained has no unit", "table=shop.orders")
}
