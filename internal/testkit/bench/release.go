package main

import (
	"flag"
	"fmt"
	"os/exec"
	"path/filepath"
)

const lastRelease = "92efbbe"

// withCommit returns the same workspace with the dredge of an earlier commit.
func (w workspace) withCommit(commit string) (workspace, error) {
	w.dredge = filepath.Join(w.dir, "earlier")
	const build = `mkdir "$1.source" && git archive "$0" | tar -x -C "$1.source" && go build -C "$1.source" -o "$1" ./cmd/dredge`
	if out, err := exec.Command("sh", "-c", build, commit, w.dredge).CombinedOutput(); err != nil {
		return w, fmt.Errorf("build %s: %w\n%s", commit, err, out)
	}
	return w, nil
}

// releaseBenchmark cleans the same tables with an earlier commit's dredge and with this one.
func releaseBenchmark(flags *flag.FlagSet) func(workspace) error {
	commit := flags.String("against", lastRelease, "the `commit` to compare with")
	files := flags.Int("files", 10_000_000, "live files in the largest table")
	runs := flags.Int("runs", 3, "runs of each program")
	return func(w workspace) error {
		earlier, err := w.withCommit(*commit)
		if err != nil {
			return err
		}
		for _, s := range []shape{
			{tables: 1, Workload: workload(*files/10, *files/1000)},
			bucketShape(1, *files, *files/100),
			bucketShape(1000, *files/10_000, 10),
		} {
			err := w.race(s, *runs, func(r *race, h *warehouse) error {
				if err := earlier.cleanLap(r, *commit, h); err != nil {
					return err
				}
				return w.cleanLap(r, "this source", h)
			})
			if err != nil {
				return err
			}
		}
		return nil
	}
}
