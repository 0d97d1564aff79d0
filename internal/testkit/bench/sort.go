package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lakedredge/dredge/internal/testkit/oracle"
	"github.com/lakedredge/dredge/model/paimon"
)

// sortBenchmark sorts copies of one table with dredge and with Paimon's Flink action. Java then
// reads both, and plans the same range queries on them.
func sortBenchmark(flags *flag.FlagSet) func(workspace) error {
	size := flags.String("size", "500mb", "the `size` of the table, which has files of 8 MB")
	copies := flags.Int("copies", 1, "the table has each file this many times, by hard links, which is quicker than writing more")
	target := flags.String("target", "8mb", "the `size` of the sorted files; queries can skip only if there are many")
	strategies := flags.String("strategies", "order,zorder,hilbert", "the `list` of strategies")
	columns := flags.String("order_by", "customer,at", "a `list` of the columns customer, at and score")
	threads := flags.Int("threads", runtime.NumCPU(), "Paimon's parallelism")
	runs := flags.Int("runs", 1, "runs of each program")
	peers := flags.String("peers", "cold,warm", "in which `JVMs` Paimon runs: cold, cold,warm or none")
	return func(w workspace) error {
		bytes, err := paimon.ParseMemorySize(*size)
		if err != nil {
			return err
		}
		r := &sortRace{compactRace: compactRace{workspace: w, threads: strconv.Itoa(max(*threads, 1)), peers: *peers}, target: *target, columns: *columns}
		if r.queries, err = drawRangeQueries(strings.Split(*columns, ",")); err != nil {
			return err
		}
		if r.java, err = oracle.StartJava(oracle.Paimon2); err != nil {
			return err
		}
		r.dir = filepath.Join(w.dir, "tables")
		if err := r.generate(r.table("source"), bytes, 8<<20); err != nil {
			return err
		}
		if r.rows, err = repeatRows(r.table("source").Path, *copies); err != nil {
			return err
		}
		files, bytes, rows, err := r.liveFiles(r.table("source"))
		if err != nil {
			return err
		}
		for strategy := range strings.SplitSeq(*strategies, ",") {
			fmt.Printf("%s by %s: %d files, %.0f MB and %d rows, into files of %s\n", strategy, *columns, files, float64(bytes)/1e6, rows, *target)
			r.race, r.sorted = race{}, nil
			if err := r.turns(*runs, func() error { return r.turn(strategy) }); err != nil {
				return err
			}
			if err := r.compareSkipping(); err != nil {
				return err
			}
		}
		return nil
	}
}

type sortRace struct {
	compactRace
	target, columns string
	queries         []rangeQueries
	// sorted names the copies that have been sorted and read back.
	sorted []string
}

func (r *sortRace) turn(strategy string) error {
	flags := []string{"--order_strategy", strategy, "--order_by", r.columns, "--table_conf", "target-file-size=" + r.target}
	ours := append([]string{"compact", "--path", r.table("dredge").Path}, flags...)
	err := r.sortLap("dredge", "dredge", func() (cost, error) { return r.runDredge(new(any), 0, ours...) })
	if err != nil || !strings.Contains(r.peers, "cold") {
		return err
	}
	p, err := newPeer("flink", append([]string{"compact", "--warehouse", r.dir, "--database", "db", "--table", "paimon",
		"--table_conf", "sink.parallelism=" + r.threads, "--table_conf", "scan.parallelism=" + r.threads}, flags...)...)
	if err != nil {
		return err
	}
	defer p.close()
	if err := r.sortLap("Paimon's Flink action, cold", "paimon", p.round); err != nil || !strings.Contains(r.peers, "warm") {
		return err
	}
	return r.sortLap("Paimon's Flink action, warm", "paimon", p.round)
}

// sortLap has Java read all rows after a program's first run.
func (r *sortRace) sortLap(name, table string, run func() (cost, error)) error {
	path := r.table(table).Path
	if err := errors.Join(os.RemoveAll(path), linkTree(r.table("source").Path, path)); err != nil {
		return err
	}
	return r.lap(name, run, func() error {
		if slices.Contains(r.sorted, table) {
			return nil
		}
		r.sorted = append(r.sorted, table)
		return r.compareRows(table)
	})
}

func (r *sortRace) compareSkipping() error {
	for _, table := range r.sorted {
		files, bytes, _, err := r.liveFiles(r.table(table))
		if err != nil {
			return err
		}
		var means []string
		var all float64
		for _, kind := range r.queries {
			counts, err := r.java.CountPlanned(r.table(table), kind.queries)
			if err != nil {
				return err
			}
			var mean float64
			for _, count := range counts {
				mean += float64(count) / float64(len(counts))
			}
			means, all = append(means, fmt.Sprintf("%.1f on %s", mean, kind.name)), all+mean/float64(len(r.queries))
		}
		fmt.Printf("  %s: the rows agree, in %d files of %.0f MB. A query plans %s; %.0f%% are skipped on average\n",
			table, files, float64(bytes)/1e6, strings.Join(means, ", "), 100-100*all/float64(files))
	}
	return nil
}

// quantileOf gives, for each column that can be queried, the value below which a share of its rows lie.
var quantileOf = map[string]func(share float64) any{
	"customer": func(share float64) any { return int(share * 1e6) },
	"score":    func(share float64) any { return 1000 * math.Sqrt2 * math.Erfinv(2*share-1) },
	"at": func(share float64) any {
		return time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC).Add(time.Duration(share * float64(365*24*time.Hour))).Format("2006-01-02T15:04:05")
	},
}

// rangeQueries are queries on the same columns.
type rangeQueries struct {
	name    string
	queries [][]oracle.Filter
}

// drawRangeQueries returns queries on each column alone, and on all at once. Each range holds 5% of the rows.
func drawRangeQueries(columns []string) (kinds []rangeQueries, _ error) {
	const queries, width = 50, 0.05
	random, all := rand.New(rand.NewPCG(1, 1)), rangeQueries{"all", make([][]oracle.Filter, queries)}
	for _, column := range columns {
		if quantileOf[column] == nil {
			return nil, fmt.Errorf("-order_by takes customer, at and score, not %q", column)
		}
		alone := rangeQueries{name: column}
		for i := range queries {
			from := 0.001 + random.Float64()*(0.998-width)
			low, lowErr := json.Marshal(quantileOf[column](from))
			high, highErr := json.Marshal(quantileOf[column](from + width))
			if err := errors.Join(lowErr, highErr); err != nil {
				return nil, err
			}
			query := []oracle.Filter{{Column: column, Op: ">", Value: low}, {Column: column, Op: "<", Value: high}}
			alone.queries, all.queries[i] = append(alone.queries, query), append(all.queries[i], query...)
		}
		kinds = append(kinds, alone)
	}
	if len(columns) > 1 {
		kinds = append(kinds, all)
	}
	return kinds, nil
}
