//go:build interop

package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/lakedredge/dredge/internal/testkit/oracle"
	"github.com/lakedredge/dredge/internal/testkit/paimontest"
	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/action"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/pipelines/expire"
	"github.com/lakedredge/dredge/pipelines/perform"
	"github.com/lakedredge/dredge/runners"
	"github.com/lakedredge/dredge/transforms/performing"
)

// expectJavaWorks reads every root of every branch, commits to each, and returns main's ids before that.
func expectJavaWorks(t *testing.T, java *oracle.JVM, root string) []int64 {
	t.Helper()
	main := oracle.Table{Path: root}
	readings, err := java.ReadAll(main)
	succeed(t, err)
	for key, reading := range readings {
		// A tag's changelog may expire, and so may that of its copy.
		if reading.Err != "" && !strings.HasSuffix(key, "/changelog") {
			t.Errorf("Java cannot read %s: %s", key, reading.Err)
		}
	}
	ids, err := java.IDs(main, "id")
	succeed(t, err)
	described, err := java.Describe(main)
	succeed(t, err)
	for _, branch := range append(described.Branches, "") {
		_, err := java.Write(main.OnBranch(branch), oracle.Write{IDColumn: "id", FirstID: 1 << 40, RowsPerFile: 1, Plain: true})
		succeed(t, err)
	}
	return ids
}

func TestInteropFollowingCheckGivesATableThatJavaReadsAndWrites(t *testing.T) {
	java := oracle.Java(t, oracle.Paimon2)
	for kind, schema := range map[string]oracle.Schema{
		"append":      {Options: map[string]string{"deletion-vectors.enabled": "true"}},
		"primary key": {PrimaryKeys: []string{"id"}, Options: map[string]string{"bucket": "1", "write-only": "true"}},
	} {
		// Snapshots 1 to 3 each add ten rows in one file. Snapshot 4 deletes a row of each.
		original := oracle.Table{Path: filepath.ToSlash(t.TempDir()) + "/t"}
		schema.Columns = oracle.Columns("id BIGINT", "v STRING")
		succeed(t, java.Create(original, schema))
		_, err := java.Write(original, oracle.Write{Commits: 3, IDColumn: "id", Plain: true})
		succeed(t, err)
		if schema.PrimaryKeys == nil {
			_, err = java.DeleteRows(original, oracle.Delete{IDColumn: "id", IDs: []int64{0, 10, 20}})
		} else {
			_, err = java.Write(original, oracle.Write{Kind: "-D", Rows: []oracle.Row{{0, ""}, {10, ""}, {20, ""}}})
		}
		succeed(t, errors.Join(err, java.CreateTag(original, "second", 2)))
		meta := table.Open(store.Local(), original.Path)
		manifestOf := func(id int64) paimon.ManifestMeta {
			s, err := meta.Snapshot(t.Context(), id)
			succeed(t, err)
			metas, _, err := meta.ManifestList(t.Context(), s.DeltaManifestList, 0)
			succeed(t, err)
			return metas[0]
		}
		entries, _, err := meta.Manifest(t.Context(), manifestOf(2))
		succeed(t, err)
		for name, c := range map[string]struct {
			// The file is removed unless there is a content.
			path, content string
			// rows are those that each repair leaves, and says is in check's text.
			rows []int
			says string
		}{
			"a lost data file":     {path: "bucket-0/" + entries[0].File.FileName, rows: []int{18, 10}, says: "in full is snapshot 1."},
			"a cut data file":      {path: "bucket-0/" + entries[0].File.FileName, content: "PAR1", rows: []int{18, 10}, says: "move this file"},
			"a lost manifest":      {path: "manifest/" + manifestOf(3).FileName, rows: []int{20}, says: "in full is snapshot 2."},
			"a dangling LATEST":    {path: "snapshot/LATEST", content: "6", rows: []int{27}, says: "in full is snapshot 4."},
			"a lost newest":        {path: "snapshot/snapshot-4", rows: []int{30}, says: "only the LATEST hint"},
			"a torn newest":        {path: "snapshot/snapshot-4", content: "{", rows: []int{30}},
			"a gap":                {path: "snapshot/snapshot-2", rows: []int{27}, says: "snapshots 1 to 2"},
			"a torn old snapshot":  {path: "snapshot/snapshot-3", content: "{", rows: []int{27}},
			"a torn tag":           {path: "tag/tag-second", content: "{", rows: []int{27}},
			"no snapshot but tags": {path: "snapshot", rows: []int{20}, says: `in full is tag "second".`},
		} {
			t.Run(kind+"/"+name, func(t *testing.T) {
				root := filepath.Join(filepath.Dir(original.Path), strings.ReplaceAll(name, " ", "-"))
				succeed(t, paimontest.CopyTree(original.Path, root))
				if succeed(t, os.RemoveAll(root+"/"+c.path)); c.content != "" {
					succeed(t, os.WriteFile(root+"/"+c.path, []byte(c.content), 0o644))
				}
				var rows []int
				text := followRepairs(t, root, func(int) { rows = append(rows, len(expectJavaWorks(t, java, root))) })
				if !slices.Equal(rows, c.rows) || !strings.Contains(text, c.says) {
					t.Errorf("the repairs leave %v rows, want %v, of\n%s", rows, c.rows, text)
				}
			})
		}
	}
}

// DREDGE_SEEDS asks for more than one table of each kind.
func TestInteropRepairsOfRandomHistories(t *testing.T) {
	java := oracle.Java(t, oracle.Paimon2)
	seeds, _ := strconv.Atoi(cmp.Or(os.Getenv("DREDGE_SEEDS"), "5"))
	for seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			original := oracle.Table{Path: filepath.ToSlash(t.TempDir()) + "/t"}
			history, err := java.History(original, int64(700+seed), 14)
			succeed(t, err)
			t.Log(history)
			files := storetest.Files(t, store.Local(), original.Path)
			for i := range 8 {
				root, lost := filepath.ToSlash(t.TempDir())+"/t", files[(i*len(files)/8+seed)%len(files)][len(original.Path):]
				succeed(t, paimontest.CopyTree(original.Path, root))
				succeed(t, os.Remove(root+lost))
				followRepairs(t, root, func(n int) {
					t.Log("lost", lost, "and made repair", n+1)
					expectJavaWorks(t, java, root)
				})
			}
		})
	}
}

func TestInteropJavaReadsAtEachStepOfARollbackAndAfterAnUndo(t *testing.T) {
	java, main := oracle.Java(t, oracle.Paimon2), oracle.Table{Path: filepath.ToSlash(t.TempDir()) + "/t"}
	succeed(t, java.Create(main, oracle.Schema{Columns: oracle.Columns("id BIGINT", "v STRING"), PrimaryKeys: []string{"id"}, Options: map[string]string{
		"bucket": "1", "changelog-producer": "input", "changelog.num-retained.min": "100", "tag.default-time-retained": "100 d",
	}}))
	_, err := java.Write(main, oracle.Write{Commits: 7, IDColumn: "id", Plain: true})
	succeed(t, errors.Join(err, java.CreateTag(main, "early", 2), java.CreateTag(main, "late", 6)))
	before, err := java.ReadAll(main)
	succeed(t, err)
	expiry := []string{"expire_snapshots", "--path", main.Path, "--retain_min", "3", "--retain_max", "3", "--output", "json", "--trash", t.TempDir()}
	invoke(t.Context(), "undo", decodeOutput[expire.Result](t, invoke(t.Context(), expiry...)).AuditLog).want(t, exitDone)
	if after, err := java.ReadAll(main); err != nil || !maps.Equal(before, after) {
		t.Errorf("after the undo Java reads %v, and before it read %v: %v", after, before, err)
	}

	invoke(t.Context(), expiry...).want(t, exitDone)
	before, err = java.ReadAll(main)
	succeed(t, err)
	all := invoke(t.Context(), "expire_changelogs", "--path", main.Path, "--delete_all", "--output", "json", "--trash", t.TempDir())
	invoke(t.Context(), "undo", decodeOutput[expire.Result](t, all).AuditLog).want(t, exitDone, "are 0 snapshots and")
	if after, err := java.ReadAll(main); err != nil || !maps.Equal(before, after) {
		t.Errorf("after the changelogs are back Java reads %v, and before it read %v: %v", after, before, err)
	}

	steps := 0
	result, err := perform.Run(t.Context(), perform.Config{
		Tables: catalog.Selection{Path: main.Path}, Params: performing.Params{Actions: []action.Action{action.RollbackTo{Version: "early"}}},
		Runner: runners.Options{Store: storetest.Config(t, func(call storetest.Call) error {
			if call.Mutates && store.Within(main.Path, call.Path) {
				steps++
				if ids, err := java.IDs(main, "id"); err != nil || len(ids) < 20 {
					t.Errorf("before %s %s, Java reads %d rows: %v", call.Op, call.Path, len(ids), err)
				}
			}
			return nil
		})},
	})
	succeed(t, errors.Join(err, result.Err()))
	if ids := expectJavaWorks(t, java, main.Path); len(ids) != 20 || steps < 9 {
		t.Errorf("after %d steps, Java reads %d rows", steps, len(ids))
	}
}
