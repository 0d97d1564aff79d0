package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lakedredge/dredge/cmd/dredge/internal/ui"
	"github.com/lakedredge/dredge/internal/progress"
	"github.com/lakedredge/dredge/internal/rules"
	"github.com/lakedredge/dredge/internal/statuspage"
	"github.com/lakedredge/dredge/model/upkeep"
	"github.com/lakedredge/dredge/pipelines/maintain"
	"github.com/lakedredge/dredge/transforms/performing"
	"github.com/lakedredge/dredge/transforms/rewriting"
)

const defaultListenAddress = "127.0.0.1:9464"

type maintainFlags struct {
	tables       tableFlags
	run          runFlags
	config       maintain.Config
	watch, html  bool
	file, listen string
}

func newMaintainCommand(console *ui.Console) *cobra.Command {
	var f maintainFlags
	command := &cobra.Command{
		Use:   "maintain",
		Short: "Do all that is due in a warehouse: compaction, duties, expiry and orphan removal",
		Long: `Do all that is due in a warehouse: compaction, duties, expiry and orphan removal.

Every table is checked, and has its orphan files removed. The other jobs are for the
tables with write-only=true, and for those where a rule of --config asks.`,
		Example: `  dredge maintain --warehouse /data/warehouse --dry_run
  dredge maintain --warehouse gs://lake/warehouse --commit_guard conditional --config dredge.yaml --watch`,
		Args: onlyFlags,
		RunE: func(command *cobra.Command, _ []string) error { return f.maintain(command.Context(), console) },
	}
	flags := command.Flags()
	flags.SortFlags = false
	f.tables.add(flags)
	flags.Lookup("database").Usage = "take only the database with this `name` (default all)"
	flags.StringVar(&f.tables.selection.IncludingDatabases, "including_databases", "", "take only the databases whose name matches this `regexp`")
	flags.StringVar(&f.tables.selection.IncludingTables, "including_tables", "", "take only the tables whose database.table matches this `regexp`")
	boolFlag(flags, &f.config.DryRun, "dry_run", "show all that is due, and change nothing")
	boolFlag(flags, &f.watch, "watch", "keep running, and do the work as it falls due")
	flags.StringVar(&f.file, "config", "", "a YAML `file` of rules, windows and limits")
	flags.StringVar(&f.listen, "listen", "", "serve the status page, /metrics and /healthz at this `host:port`, or off (default "+defaultListenAddress+" with --watch)")
	timeZoneFlag(flags, &f.config.TimeZone)
	guardFlag(flags, &f.config.Guard)
	refuseFlag(flags, "table_conf", "set table options in the file of --config, under defaults or in a rule")
	refuseFlag(flags, "older_than", "set retention in the file of --config, as in defaults: {retention: {time: 3d, orphans: 3d}}")
	refuseFlag(flags, "streaming", "maintain keeps running with --watch")
	refuseFlag(flags, "metrics_addr", "maintain serves its metrics at --listen")
	f.run.add(flags)
	flags.Lookup("output").Usage = "the result's `format`: text, json or html"
	flags.Lookup("audit_log").Usage = "keep the JSON lines of each job that had work in this folder (`URI`)"
	flags.Lookup("parallelism").Usage = "concurrent storage operations of each job (default 32)"
	return command
}

func (f *maintainFlags) resolve() (config maintain.Config, err error) {
	if selection := &f.tables.selection; selection.Database == "" && selection.Table == "" && selection.Path == "" {
		if selection.AllDatabases = true; selection.Warehouse == "" && len(f.tables.catalogConf) == 0 {
			return config, usagef("say where the tables are, with --warehouse")
		}
	}
	if f.html = f.run.output == "html"; f.html {
		f.run.output = "text"
	} else if f.run.output != "text" && f.run.output != "json" {
		return config, usagef("--output takes text, json or html, not %q", f.run.output)
	}
	settings, _ := parseSettings("catalog_conf", f.tables.catalogConf) // resolveJob reports its faults
	for key := range settings {
		if setsRetention(key) || performing.Uses(key) {
			return config, usagef("%s is a table option: give it in the file of --config, not with --catalog_conf", key)
		}
	}
	config = f.config
	if config.Tables, config.Runner, err = resolveJob(&f.tables, &f.run, func(string) bool { return false }); err != nil {
		return config, err
	} else if f.tables.branch != "" {
		return config, usagef("maintain works on main branches; for another, use compact and expire_snapshots")
	} else if f.watch && config.DryRun {
		return config, usagef("--dry_run is for one pass; leave out --watch")
	}
	if f.file != "" {
		if config.Policy, err = readPolicy(f.file); err != nil {
			return config, usagef("--config %s: %w", f.file, err)
		}
	}
	return config, usage(config.Validate())
}

func readPolicy(path string) (maintain.Policy, error) {
	file, err := os.Open(path)
	if err != nil {
		return maintain.Policy{}, errors.Unwrap(err) // The caller names the path.
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(file, rules.MaxBytes+1))
	if err != nil {
		return maintain.Policy{}, errors.Unwrap(err)
	}
	return maintain.ParsePolicy(data)
}

// listener is nil if nothing is to be served. A default address that is taken, as by a
// second instance, is no reason to leave the tables unmaintained.
func (f *maintainFlags) listener() (net.Listener, error) {
	if strings.EqualFold(f.listen, "off") || f.listen == "" && !f.watch {
		return nil, nil
	}
	address := cmp.Or(f.listen, defaultListenAddress)
	_, port, _ := net.SplitHostPort(address)
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return nil, usagef("--listen takes host:port, such as %s, or off; not %q", defaultListenAddress, address)
	}
	listener, err := net.Listen("tcp", address)
	if err != nil && f.listen == "" {
		slog.Warn("the status page and the metrics are not served; give --listen another address", "error", err)
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("--listen: %w", err)
	}
	slog.Info("serving the status page", "url", "http://"+listener.Addr().String()+"/")
	return listener, nil
}

func (f *maintainFlags) maintain(ctx context.Context, console *ui.Console) error {
	config, err := f.resolve()
	if err != nil {
		return err
	}
	if config.Listener, err = f.listener(); err != nil {
		return err
	}
	if config.Policy.MergesAtOnce() <= rewriting.DefaultTasks {
		defer setSoftMemory()()
	}
	defer collectLessOften()()
	var report upkeep.Report
	if f.watch {
		report, err = maintain.Watch(ctx, config)
	} else {
		stop := console.ShowProgress(config.Runner.ID, ui.Stage{Title: "Tables", Done: progress.TablesDone, Total: progress.Tables})
		report, err = maintain.Run(ctx, config)
		stop()
	}
	switch {
	case report.Tables == nil:
	case f.html:
		err = errors.Join(err, statuspage.Write(console.Out, report))
	default:
		err = errors.Join(err, f.run.print(console, report, func() { printMaintenance(console, report) }))
	}
	if err != nil || f.watch { // A watch has logged its tables' faults, and was asked to stop.
		return err
	}
	return partialIf(report.Work != upkeep.Work{} || slices.ContainsFunc(report.Tables, func(t upkeep.Table) bool {
		return t.State != upkeep.Damaged && t.State != upkeep.Failing && t.State != upkeep.Skipped
	}), report.Err())
}
