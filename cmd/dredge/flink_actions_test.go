//go:build interop

package main

import (
	"errors"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lakedredge/dredge/internal/testkit/oracle"
	"github.com/lakedredge/dredge/internal/testkit/paimontest"
)

func TestInteropActionsAndDutiesOnFlinkLeaveATableAsPaimonDoes(t *testing.T) {
	t.Parallel()
	java, ours, theirs := oracle.Java(t, oracle.Paimon2), oracle.Table{Path: filepath.Join(t.TempDir(), "t")}, oracle.Table{Path: filepath.Join(t.TempDir(), "t")}
	check(t, java.Create(ours, oracle.Schema{Columns: oracle.Columns("id BIGINT", "dt STRING"), PartitionKeys: []string{"dt"}, Options: map[string]string{
		"write-only": "true", "compaction.min.file-num": "2", "partition.expiration-time": "30 d", "tag.automatic-creation": "watermark",
		"consumer.expiration-time": "1 d", "snapshot.num-retained.min": "1", "snapshot.num-retained.max": "2", "changelog.num-retained.max": "3",
	}}))
	for i, dt := range []string{"2001-01-01", "2001-01-01", "2001-01-02", "2999-01-01", "2999-01-01"} {
		write := oracle.Write{Rows: []oracle.Row{{i, dt}}, Overwrite: i == 1}
		if i > 2 {
			write.Watermark = time.Date(2020, 1, i, 12, 0, 0, 0, time.UTC).UnixMilli()
		}
		_, err := java.Write(ours, write)
		check(t, err)
	}
	// This tag alone keeps the first file.
	check(t, java.CreateTag(ours, "replaced", 1))
	_, err := java.Expire(ours.Retaining(4).With("changelog.num-retained.max", "4"))
	check(t, err)
	check(t, java.Run(ours, oracle.Procedure{Name: "reset_consumer", Args: map[string]any{"consumerId": "idle", "nextSnapshot": 2}}))
	check(t, paimontest.CopyTree(ours.Path, theirs.Path))
	for _, table := range []oracle.Table{ours, theirs} {
		check(t, paimontest.SetAge(filepath.Join(table.Path, "consumer"), 48*time.Hour))
	}
	dataFiles := func(table oracle.Table) int {
		return len(slices.DeleteFunc(pathsUnder(t, table.Path), func(path string) bool { return !strings.HasSuffix(path, ".parquet") }))
	}

	flink := useFlink(t, sessionCluster)
	for _, step := range []struct {
		line string
		java oracle.Procedure
	}{
		{"drop_partition --partition dt=2001-01-02", oracle.Procedure{Name: "drop_partition", Args: map[string]any{"partitions": []string{"dt=2001-01-02"}}}},
		{"delete_tag --tag_name replaced", oracle.Procedure{Name: "delete_tag", Args: map[string]any{"tagName": "replaced"}}},
		{"compact --duties all --time_zone UTC", oracle.Duties(true)},
	} {
		before, err := java.Dump(ours)
		check(t, err)
		launch(t, nil, step.line+" --shared_file_system --path "+ours.Path+flink.flags()+"--temp_location "+t.TempDir()).wait(exitDone)
		check(t, java.Run(theirs, step.java))
		got, ourErr := java.Dump(ours)
		want, theirErr := java.Dump(theirs)
		check(t, errors.Join(ourErr, theirErr))
		if !reflect.DeepEqual(got, want) || reflect.DeepEqual(got, before) || dataFiles(ours) != dataFiles(theirs) {
			t.Fatalf("%s leaves %d data files and\n%+v\nand Paimon %d and\n%+v", step.line, dataFiles(ours), got, dataFiles(theirs), want)
		}
	}
	flink.wantFinished()
}
