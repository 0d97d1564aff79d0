package main

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/lakedredge/dredge/cmd/dredge/internal/ui"
	"github.com/lakedredge/dredge/internal/human"
	"github.com/lakedredge/dredge/pipelines/compact"
)

const runtimeModeKey = "execution.runtime-mode"

// modeFlags choose between one pass and a job that keeps running.
type modeFlags struct {
	flags       *pflag.FlagSet
	streaming   bool
	metricsAddr string
}

func (f *modeFlags) add(flags *pflag.FlagSet) {
	f.flags = flags
	boolFlag(flags, &f.streaming, "streaming", "keep running, and compact as new snapshots appear")
	flags.StringVar(&f.metricsAddr, "metrics_addr", "", "with --streaming, serve /metrics and /healthz at this `host:port`")
}

// resolve reports whether to stream, and whether the user said so either way.
func (f *modeFlags) resolve() (streaming, given bool, err error) {
	settings, err := flinkSettings(f.flags)
	if err != nil {
		return false, false, err
	}
	streaming, given = f.streaming, f.flags.Changed("streaming")
	if mode, set := settings[runtimeModeKey]; set {
		flinkStreams := strings.EqualFold(mode, "streaming")
		switch {
		case !flinkStreams && !strings.EqualFold(mode, "batch"):
			return false, false, usagef("-D %s takes batch or streaming, not %q", runtimeModeKey, mode)
		case given && flinkStreams != streaming:
			return false, false, usagef("--streaming=%s contradicts -D %s=%s; give one", strconv.FormatBool(streaming), runtimeModeKey, mode)
		}
		streaming, given = flinkStreams, true
	}
	if f.metricsAddr != "" && !streaming {
		return false, false, usagef("--metrics_addr needs --streaming")
	}
	return streaming, given, nil
}

func (f *compactFlags) stream(ctx context.Context, console *ui.Console, config compact.StreamConfig) error {
	if err := checkJob(config); err != nil {
		return err
	}
	result, err := compact.Stream(ctx, config)
	if err != nil && !result.Counted {
		return err
	}
	var more []any
	if result.Counted {
		more = append(more, netChange{result.OutputBytes - result.DeletedBytes})
	}
	return errors.Join(err, f.run.print(console, result, func() { printStream(console, result) }, more...))
}

func printStream(console *ui.Console, r compact.StreamResult) {
	if r.Counted {
		console.Printf("Stopped. Merged %s (%s) into %s (%s) in %s, and expired %s.\n",
			human.Plural(r.InputFiles, "file"), human.Bytes(r.InputBytes), human.Count(r.OutputFiles), human.Bytes(r.OutputBytes),
			human.Plural(r.Commits, "commit"), human.Plural(r.ExpiredSnapshots, "snapshot"))
		printNetChange(console, false, r.OutputBytes-r.DeletedBytes, besidesCommits)
	} else {
		console.Printf("Stopped.\n")
	}
	if r.CreatedTags+r.DeletedTags+r.DroppedPartitions > 0 {
		console.Printf("Duties: created %s, deleted %s, dropped %s.\n", human.Plural(r.CreatedTags, "tag"), human.Plural(r.DeletedTags, "tag"), human.Plural(r.DroppedPartitions, "partition"))
	}
	if r.ExpiredChangelogs+r.ExpiredConsumers > 0 {
		console.Printf("Also expired %s and %s.\n", human.Plural(r.ExpiredChangelogs, "changelog"), human.Plural(r.ExpiredConsumers, "idle consumer"))
	}
	if r.ConflictedTasks+r.FailedTasks > 0 {
		console.Printf("%s dropped in conflicts, and %s failed.\n", human.Plural(r.ConflictedTasks, "task"), human.Count(r.FailedTasks))
	}
	if r.Damaged != nil {
		for _, name := range slices.Sorted(maps.Keys(*r.Damaged)) {
			console.Printf("%s: expiry was stopped, since the table is damaged: %s\n", ui.Name(name), ui.Message((*r.Damaged)[name]))
		}
	}
	printAuditLog(console, r.AuditLog)
}
