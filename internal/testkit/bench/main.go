// Command bench times dredge beside Java Paimon on the same tables, and checks
// that their results agree. For that it needs a JDK and Maven; scale, huge, dimensions,
// maintain and compact-plan measure dredge alone.
//
//	go run ./internal/testkit/bench <benchmark> [flags]
//	go run ./internal/testkit/bench all
package main

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"

	_ "github.com/lakedredge/dredge/internal/testkit/testenv"
)

// A benchmark declares its flags, and returns what to run once they are parsed.
type benchmark func(flags *flag.FlagSet) func(w workspace) error

var benchmarks = map[string]benchmark{
	"compact":       compactBenchmark,
	"compact-keyed": compactKeyedBenchmark,
	"compact-plan":  compactPlanBenchmark,
	"dimensions":    dimensionsBenchmark,
	"huge":          hugeBenchmark,
	"maintain":      maintainBenchmark,
	"orphans":       orphansBenchmark,
	"orphans-hdfs":  orphansHDFSBenchmark,
	"orphans-s3":    orphansS3Benchmark,
	"partitions":    partitionsBenchmark,
	"release":       releaseBenchmark,
	"scale":         scaleBenchmark,
	"sort":          sortBenchmark,
	"spread":        spreadBenchmark,
}

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(args []string) (err error) {
	names := slices.Sorted(maps.Keys(benchmarks))
	if len(args) > 0 && args[0] == "all" {
		for _, name := range names {
			// Each has a process of its own, since some move into a network namespace.
			cmd := exec.Command(os.Args[0], append([]string{name}, args[1:]...)...)
			cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
			err = errors.Join(err, cmd.Run())
		}
		return err
	}
	if len(args) == 0 || benchmarks[args[0]] == nil {
		return fmt.Errorf("name a benchmark (%s), or all", strings.Join(names, ", "))
	}
	flags := flag.NewFlagSet(args[0], flag.ExitOnError)
	parent := flags.String("dir", "", "the `folder` to make tables in; by default the temporary one")
	binary := flags.String("dredge", "", "the `binary` to run; by default it is built from this source")
	body := benchmarks[args[0]](flags)
	if err := flags.Parse(args[1:]); err != nil {
		return err
	}
	w, err := newWorkspace(*parent, *binary)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(w.dir)) }()
	return body(w)
}
