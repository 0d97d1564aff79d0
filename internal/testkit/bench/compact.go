package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"

	"github.com/lakedredge/dredge/internal/testkit/oracle"
	"github.com/lakedredge/dredge/model/paimon"
)

// maxSizeRatio is how much larger than AppendCompactTask's dredge's output may be.
const maxSizeRatio = 1.1

// compactBenchmark compacts copies of one table with dredge, with an earlier commit's, with
// Paimon's AppendCompactTask and with its Flink action, all under Paimon's default
// options: zstd at level 1. Its floor is a copy of the files' bytes.
func compactBenchmark(flags *flag.FlagSet) func(workspace) error {
	total := flags.String("size", "1gb", "the `size` of each table")
	fileSizes := flags.String("file_sizes", "8mb,50kb", "one table is made for each of these `sizes`")
	threads := flags.Int("threads", runtime.NumCPU(), "tasks at once, on each side")
	runs := flags.Int("runs", 3, "runs of each program")
	peers := flags.String("peers", "release,compactor,flink", "the `programs` to run beside dredge")
	commit := flags.String("against", lastRelease, "the `commit` that is run as the release")
	return func(w workspace) error {
		totalBytes, err := paimon.ParseMemorySize(*total)
		if err != nil {
			return err
		}
		var earlier workspace
		if strings.Contains(*peers, "release") {
			if earlier, err = w.withCommit(*commit); err != nil {
				return err
			}
		}
		java, err := oracle.StartJava(oracle.Paimon2)
		if err != nil {
			return err
		}
		for size := range strings.SplitSeq(*fileSizes, ",") {
			fileBytes, err := paimon.ParseMemorySize(size)
			if err != nil {
				return err
			}
			r := &compactRace{workspace: w, java: java, threads: strconv.Itoa(max(*threads, 1)), peers: *peers, digested: map[string]bool{}}
			r.earlier, r.commit = earlier, *commit
			r.dir = filepath.Join(w.dir, "tables")
			if err := errors.Join(r.run(totalBytes, max(fileBytes, 1), max(*runs, 1)), os.RemoveAll(r.dir)); err != nil {
				return err
			}
		}
		return nil
	}
}

// compactRace has a table named "source", and a copy for each program.
type compactRace struct {
	workspace
	race
	java           *oracle.JVM
	threads, peers string
	// earlier has the dredge of commit.
	earlier workspace
	commit  string

	// rows is the digest of the source's.
	rows     string
	files    int
	rowCount int64
	// digested holds the copies whose rows have been compared with the source's.
	digested map[string]bool
}

func (r *compactRace) table(name string) oracle.Table {
	return oracle.Table{Path: filepath.Join(r.dir, "db.db", name)}
}

func (r *compactRace) run(totalBytes, fileBytes int64, runs int) (err error) {
	source := r.table("source")
	if err := r.generate(source, totalBytes, fileBytes); err != nil {
		return err
	}
	var bytes int64
	if r.files, bytes, r.rowCount, err = r.liveFiles(source); err != nil {
		return err
	}
	digest, err := digestOf(source.Path)
	if r.rows = digest.rows; err != nil {
		return err
	}
	fmt.Printf("%d files of %.0f kB, %.0f MB and %d rows in all; %s threads\n", r.files, float64(bytes)/float64(r.files)/1e3, float64(bytes)/1e6, r.rowCount, r.threads)
	if err := r.turns(runs, r.turn); err != nil || !strings.Contains(r.peers, "compactor") {
		return err
	}
	return r.compareOutputs(max(runs, 3))
}

func (r *compactRace) turn() error {
	parallelism := "sink.parallelism=" + r.threads
	dredgeLap := func(w workspace, name, table string) error {
		return r.compactLap(name, table, func() (cost, error) {
			return w.runDredge(new(any), 0, "compact", "--path", r.table(table).Path, "--table_conf", parallelism)
		})
	}
	err := dredgeLap(r.workspace, "dredge", "ours")
	if err == nil && strings.Contains(r.peers, "release") {
		err = dredgeLap(r.earlier, r.commit, "release")
	}
	if err == nil {
		err = r.copyLap()
	}
	if err == nil && strings.Contains(r.peers, "compactor") {
		err = r.coldAndWarm("Paimon's AppendCompactTask", "compactor", r.table("compactor").Path, r.threads)
	}
	if err == nil && strings.Contains(r.peers, "flink") {
		err = r.coldAndWarm("Paimon's Flink action", "flink", "compact", "--warehouse", r.dir, "--database", "db", "--table", "flink", "--table_conf", parallelism)
	}
	return err
}

// coldAndWarm runs a peer twice in one JVM, on the copy named after its job.
func (r *compactRace) coldAndWarm(name, job string, args ...string) error {
	p, err := newPeer(job, args...)
	if err != nil {
		return err
	}
	defer p.close()
	if err := r.compactLap(name+", cold", job, p.round); err != nil {
		return err
	}
	return r.compactLap(name+", warm", job, p.round)
}

func (r *compactRace) compactLap(name, table string, run func() (cost, error)) error {
	path := r.table(table).Path
	if err := errors.Join(os.RemoveAll(path), linkTree(r.table("source").Path, path)); err != nil {
		return err
	}
	return r.lap(name, run, func() error { return r.verify(table) })
}

func (r *compactRace) copyLap() error {
	to := filepath.Join(r.dir, "copy")
	return r.lap("cat", func() (cost, error) {
		return measureShell(new(int), `find "$0" -name '*.parquet' -exec cat {} + > "$1" && sync "$1" && echo 0`, r.table("source").Path, to)
	}, func() error { return os.Remove(to) })
}

// verify counts rows after every run, and reads them all after a program's first.
func (r *compactRace) verify(table string) error {
	files, _, rows, err := r.liveFiles(r.table(table))
	if err != nil {
		return err
	}
	if files >= r.files || rows != r.rowCount {
		return fmt.Errorf("it turned %d files with %d rows into %d with %d", r.files, r.rowCount, files, rows)
	}
	if r.digested[table] {
		return nil
	}
	r.digested[table] = true
	return r.compareRows(table)
}

func (r *compactRace) compareRows(table string) error {
	got, err := digestOf(r.table(table).Path)
	if err == nil && got.rows != r.rows {
		err = fmt.Errorf("it turned the rows %s into %s", r.rows, got.rows)
	}
	return err
}

// compareOutputs has Java scan dredge's output and its own in turn, and checks their sizes.
func (r *compactRace) compareOutputs(scans int) error {
	ourFiles, ourBytes, _, ourErr := r.liveFiles(r.table("ours"))
	theirFiles, theirBytes, _, theirErr := r.liveFiles(r.table("compactor"))
	scanned, err := compareScans(r.table("ours").Path, r.table("compactor").Path, scans)
	if err := errors.Join(ourErr, theirErr, err); err != nil {
		return err
	}
	fmt.Printf("  The rows agree. Beside AppendCompactTask's %d files, dredge's %d take %s, and Java scans them in %s\n", theirFiles, ourFiles,
		withRatio("%.0f MB", float64(ourBytes)/1e6, float64(theirBytes)/1e6), scanned)
	if float64(ourBytes) > maxSizeRatio*float64(theirBytes) {
		return fmt.Errorf("dredge wrote %d bytes, which is over %v times AppendCompactTask's %d", ourBytes, maxSizeRatio, theirBytes)
	}
	return nil
}

var compactSchema = oracle.Schema{
	Columns: oracle.Columns("id BIGINT", "customer INT", "status TINYINT", "paid BOOLEAN", "amount DECIMAL(12, 2)",
		"score DOUBLE", "at TIMESTAMP(3)", "country VARCHAR(2)", "note STRING"),
	Options: map[string]string{"write-only": "true"},
}

// generate has Java write the table, after samples show how many rows fill a file.
func (r *compactRace) generate(table oracle.Table, totalBytes, fileBytes int64) error {
	write := oracle.Write{Seed: 1, IDColumn: "id", Plain: true, RowsPerFile: 1000}
	for i := range 3 {
		sample := r.table(fmt.Sprint("sample", i))
		if err := r.fill(sample, write); err != nil {
			return err
		}
		_, bytes, _, err := r.liveFiles(sample)
		if err != nil {
			return err
		}
		write.RowsPerFile = max(int(int64(write.RowsPerFile)*fileBytes/bytes), 1)
	}
	files := max(int(totalBytes/fileBytes), 1)
	write.Commits = (files + 499) / 500
	write.Files = files / write.Commits
	return r.fill(table, write)
}

func (r *compactRace) fill(table oracle.Table, write oracle.Write) error {
	if err := r.java.Create(table, compactSchema); err != nil {
		return err
	}
	_, err := r.java.Write(table, write)
	return err
}

func (r *compactRace) liveFiles(table oracle.Table) (files int, bytes, rows int64, err error) {
	description, err := r.java.Describe(table)
	for _, file := range description.Files {
		bytes, rows = bytes+file.Bytes, rows+file.Rows
	}
	return len(description.Files), bytes, rows, err
}
