//go:build interop

package maintain_test

import (
	"bytes"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/lakedredge/dredge/internal/testkit/oracle"
	"github.com/lakedredge/dredge/internal/testkit/paimontest"
	"github.com/lakedredge/dredge/model/upkeep"
	"github.com/lakedredge/dredge/pipelines/healthcheck"
)

// flinkSQL returns a function that runs a statement in the database db, to the end of its job.
func flinkSQL(t *testing.T, warehouse string) func(format string, args ...any) error {
	cmd := oracle.QuickJava(must(oracle.PeersJar()))
	cmd.Args = append(cmd.Args, "sql", warehouse)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	requests, replies := must(cmd.StdinPipe()), must(cmd.StdoutPipe())
	ok(cmd.Start())
	end := sync.OnceFunc(func() {
		_ = cmd.Process.Kill() // It may be in the middle of a job.
		_ = cmd.Wait()
	})
	t.Cleanup(end)
	run := func(format string, args ...any) error {
		_, err := fmt.Fprintf(requests, "x%s\n", strings.ReplaceAll(fmt.Sprintf(format, args...), "\n", " "))
		if err == nil {
			_, err = fmt.Fscanln(replies, new(int64))
		}
		if err != nil {
			end()
			return fmt.Errorf("the Flink statement failed: %w\n%s", err, &stderr)
		}
		return nil
	}
	ok(run("CREATE DATABASE IF NOT EXISTS db"))
	ok(run("USE db"))
	return run
}

// withClause takes options as "key=value key=value".
func withClause(options string) string {
	var pairs []string
	for pair := range strings.FieldsSeq(options) {
		key, value, _ := strings.Cut(pair, "=")
		pairs = append(pairs, fmt.Sprintf("'%s' = '%s'", key, value))
	}
	return "WITH (" + strings.Join(pairs, ", ") + ")"
}

// A kind of table has the columns id, dt, v and s, and is write-only.
type kind struct {
	keyed, partitioned bool
	options            string
	// left says that dredge does not compact it.
	left bool
}

const (
	dropsOld  = " partition.expiration-time=30d"
	dailyTags = " tag.automatic-creation=process-time"
)

var kinds = map[string]kind{
	"append":             {},
	"append_partitioned": {partitioned: true, options: dropsOld},
	"append_tagged":      {partitioned: true, options: dropsOld + dailyTags},
	"append_vectors":     {options: "deletion-vectors.enabled=true"},
	"append_snappy":      {options: "file.compression=snappy manifest.compression=deflate metadata.stats-mode=none"},
	"keyed":              {keyed: true, options: "bucket=2"},
	"keyed_partitioned":  {keyed: true, partitioned: true, options: "bucket=1" + dropsOld + dailyTags},
	"keyed_dynamic":      {keyed: true, options: "bucket=-1"},
	"keyed_sequence":     {keyed: true, options: "bucket=1 sequence.field=v"},
	"keyed_vectors":      {keyed: true, partitioned: true, options: "bucket=1 deletion-vectors.enabled=true" + dropsOld},
	"partial_update":     {keyed: true, options: "bucket=1 merge-engine=partial-update"},
	"aggregation":        {keyed: true, options: "bucket=1 merge-engine=aggregation fields.v.aggregate-function=sum fields.s.aggregate-function=max"},
	"first_row":          {keyed: true, options: "bucket=1 merge-engine=first-row changelog-producer=lookup"},
	"changelog_input":    {keyed: true, options: "bucket=1 changelog-producer=input changelog.num-retained.max=4"},
	"changelog_lookup":   {keyed: true, options: "bucket=1 changelog-producer=lookup"},
	"changelog_full":     {keyed: true, options: "bucket=1 changelog-producer=full-compaction"},
	"append_orc":         {options: "file.format=orc", left: true},
	"append_bucketed":    {options: "bucket=1 bucket-key=id"},
}

func (k kind) definition() string {
	text := "(id BIGINT, dt STRING, v BIGINT, s STRING"
	if k.keyed {
		text += ", PRIMARY KEY (id, dt) NOT ENFORCED"
	}
	if text += ")"; k.partitioned {
		text += " PARTITIONED BY (dt)"
	}
	return text + withClause("write-only=true snapshot.num-retained.min=1 snapshot.num-retained.max=2 "+k.options)
}

// contents are a table's rows, its partitions, and the rows of each tag.
func contents(java *oracle.JVM, path string) map[string]any {
	table := oracle.Table{Path: path}
	main := must(java.Dump(table))["main"]
	found := map[string]any{"rows": must(java.Rows(table)), "partitions": len(main.Partitions), "snapshots": main.Latest - main.Earliest + 1}
	for name, root := range main.Roots {
		if strings.HasPrefix(name, "tag-") || root.Rows.Err != "" {
			found[name] = root.Rows
		}
	}
	return found
}

func TestInteropOneRunLeavesFlinksWarehouseAsPaimonsOwnJobsDo(t *testing.T) {
	l, theirs := newLake(t), t.TempDir()+"/copy"
	sql, names := flinkSQL(t, l.Tables.Warehouse), slices.Sorted(maps.Keys(kinds))
	var inserts string
	for _, name := range names {
		ok(sql("CREATE TABLE `%s` %s", name, kinds[name].definition()))
		inserts += fmt.Sprintf("INSERT INTO `%s` SELECT * FROM source;", name)
	}
	const commits = 5
	for i := range commits {
		// The keys overlap from one commit to the next. v does not always rise, and s is at times null.
		ok(sql("DROP TEMPORARY VIEW IF EXISTS source"))
		ok(sql(`CREATE TEMPORARY VIEW source AS SELECT CAST(n + %d AS BIGINT) AS id, dt, CAST(MOD(n * %d, 7) AS BIGINT) AS v, IF(MOD(n, 3) = %d, CAST(NULL AS STRING), '%[1]d') AS s
			FROM (VALUES (0, '2001-01-01'), (1, '2999-01-01'), (2, '2999-01-01'), (3, '2999-01-01'), (4, '2999-01-01'), (5, '2999-01-02')) AS t (n, dt)`, i, i+2, i%3))
		ok(sql("EXECUTE STATEMENT SET BEGIN %s END", inserts))
	}
	ok(paimontest.CopyTree(l.Tables.Warehouse, theirs))

	report, java := l.run(), oracle.Java(t, oracle.Paimon2)
	for _, name := range names {
		if kinds[name].left {
			wantEqual(t, "the work on "+name, want(t, report, name, upkeep.Blocked, "files to merge").Work, upkeep.Work{})
		} else if row := want(t, report, name, upkeep.Healthy); row.Work.MergedFiles == 0 || row.Work.ExpiredSnapshots == 0 {
			t.Errorf("%s should be compacted and expired: %+v", name, row)
		} else {
			ok(java.Run(oracle.Table{Path: theirs + "/db.db/" + name}, oracle.Duties(true)))
		}
		got, wanted := contents(java, l.Tables.Warehouse+"/db.db/"+name), contents(java, theirs+"/db.db/"+name)
		if !reflect.DeepEqual(got, wanted) || len(got["rows"].([]string)) == 0 {
			t.Errorf("dredge leaves %s with\n%v\nand Paimon with\n%v", name, got, wanted)
		}
	}
	wantEqual(t, "tags and partitions", [2]int64{report.Work.CreatedTags, report.Work.DroppedPartitions}, [2]int64{2, 4})
	wantEqual(t, "a second run's work", l.run().Work, upkeep.Work{})
	ok(must(healthcheck.Run(t.Context(), healthcheck.Config{Tables: l.Tables})).Err())
}
