package expire_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/avro"
	"github.com/twmb/avro/ocf"

	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/health"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/model/sweep"
	"github.com/lakedredge/dredge/pipelines/expire"
	"github.com/lakedredge/dredge/pipelines/healthcheck"
	"github.com/lakedredge/dredge/pipelines/orphans"
	"github.com/lakedredge/dredge/runners"
)

// icebergLake is a copy of the table that Java wrote. Its Iceberg metadata has the
// snapshots 1 to 4, and Paimon's snapshot 4 needs only two of its four data and index files.
func icebergLake(t *testing.T) (l *lake, folder string) {
	root := filepath.ToSlash(t.TempDir()) + "/db.db/t"
	must(0, os.CopyFS(root, os.DirFS("../../testdata/tables/iceberg")))
	return &lake{t: t, meta: table.Open(store.Local(), root), options: runners.Options{Store: storetest.Config(t)}}, root + "/metadata"
}

func (l *lake) contents() []string {
	return slices.Concat(must(filepath.Glob(l.meta.Root()+"/p=*/bucket-0/*")), must(filepath.Glob(l.meta.Root()+"/index/*")))
}

func (l *lake) editJSON(from, to string, edit func(map[string]any)) {
	var document map[string]any
	must(0, json.Unmarshal(must(os.ReadFile(from)), &document))
	edit(document)
	l.put(to, string(must(json.Marshal(document))))
}

// alter adds a schema with other Iceberg options, given as "key=value" without "metadata.iceberg".
func (l *lake) alter(id int64, options ...string) {
	l.editJSON(l.meta.SchemaPath(0), l.meta.SchemaPath(id), func(schema map[string]any) {
		schema["id"] = id
		own := schema["options"].(map[string]any)
		delete(own, "metadata.iceberg.storage")
		for _, option := range options {
			key, value, _ := strings.Cut(option, "=")
			own["metadata.iceberg"+key] = value
		}
	})
}

func keepNewest(metadata map[string]any) { metadata["snapshots"] = metadata["snapshots"].([]any)[3:] }

func (l *lake) check() health.Report {
	return must(healthcheck.Run(l.t.Context(), healthcheck.Config{Tables: catalog.Selection{Path: l.meta.Root()}})).Tables[0]
}

func TestFilesThatIcebergNamesStayUntilItLetsGoOfThem(t *testing.T) {
	l, folder := icebergLake(t)
	l.editJSON(l.meta.SchemaPath(0), l.meta.SchemaPath(0), func(schema map[string]any) {
		maps.Copy(schema["options"].(map[string]any), map[string]any{"snapshot.num-retained.min": "1", "snapshot.num-retained.max": "1"})
	})
	all := l.contents()
	expectHeld := func(files int64) {
		t.Helper()
		var shared, explained int64
		for _, share := range l.check().Shares {
			if share.Holder == health.HeldByIceberg {
				shared = share.Files
			}
		}
		for _, path := range all {
			if x := must(healthcheck.Explain(t.Context(), healthcheck.Question{File: path})); x.Verdict == health.Kept && strings.Contains(x.Reason, "Iceberg") {
				explained++
			}
		}
		if shared != files || explained != files {
			t.Errorf("check has %d files kept for Iceberg and explain %d, not %d", shared, explained, files)
		}
	}
	expectHeld(2)
	gain := l.check().Gains.Expiry.Files
	done := l.run().Tables[0]
	if done.ExpiredSnapshots != 3 || done.DeletedFiles != gain || len(done.Notes) != 1 || done.Notes[0].Code != sweep.NoteIceberg {
		t.Errorf("check foresaw %d files, and the expiry gives %+v", gain, done)
	}
	if found := orphansOf(t, l.meta.Root()); len(found) > 0 || !slices.Equal(l.contents(), all) {
		t.Errorf("the expiry took %q, and orphan removal would take %q", without(all, l.contents()), found)
	}
	expectHeld(2)

	l.editJSON(folder+"/v4.metadata.json", folder+"/v4.metadata.json", keepNewest)
	expectHeld(0)
	// The compaction's own manifest still names the data file.
	if found := orphansOf(t, l.meta.Root()); len(found) != 1 || !strings.Contains(found[0], "/index/") {
		t.Errorf("the orphans are %q", found)
	}
}

func TestIcebergMetadataIsFoundWhereverTheOptionsPutIt(t *testing.T) {
	for name, c := range map[string]struct {
		options       []string
		inCatalog     bool
		since         []string
		givenToTheJob bool
	}{
		"Paimon 0.9":          {options: []string{"-compatible=true"}},
		"set by writers only": {},
		"hadoop":              {options: []string{".storage=hadoop-catalog"}, inCatalog: true},
		"hive":                {options: []string{".storage=HIVE-CATALOG"}, inCatalog: true},
		"rest":                {options: []string{".storage=rest-catalog"}, inCatalog: true},
		"hive, in the table":  {options: []string{".storage=hive-catalog", ".storage-location=table-location"}},
		"table, in a catalog": {options: []string{".storage=table-location", ".storage-location=catalog-location"}, inCatalog: true},
		"turned off since":    {options: []string{".storage=hadoop-catalog"}, inCatalog: true, since: []string{".storage=disabled"}},
		"given to the job":    {inCatalog: true, givenToTheJob: true},
	} {
		t.Run(name, func(t *testing.T) {
			l, folder := icebergLake(t)
			if l.alter(0, c.options...); c.since != nil {
				l.alter(1, c.since...)
			}
			if c.inCatalog {
				must(0, errors.Join(os.CopyFS(filepath.Join(folder, "../../../iceberg/db/t/metadata"), os.DirFS(folder)), os.RemoveAll(folder)))
			}
			result := l.run(retain(1), func(config *expire.Config) {
				if c.givenToTheJob {
					config.Retention.Options = paimon.Options{"metadata.iceberg.storage": "hadoop-catalog"}
				}
			})
			if result.ExpiredSnapshots != 3 || len(l.contents()) != 4 {
				t.Errorf("%d snapshots expired, and %q are left", result.ExpiredSnapshots, l.contents())
			}
		})
	}
}

func TestWhatIcebergNoLongerNamesExpires(t *testing.T) {
	for name, c := range map[string]struct {
		prepare func(l *lake, folder, v4 string)
		left    int
	}{
		"its old snapshots have expired": {left: 2, prepare: func(l *lake, _, v4 string) { l.editJSON(v4, v4, keepNewest) }},
		"an older version has them":      {left: 4, prepare: func(l *lake, folder, v4 string) { l.editJSON(v4, folder+"/v5.metadata.json", keepNewest) }},
		"an older version has lost them": {left: 2, prepare: func(l *lake, folder, v4 string) {
			l.editJSON(v4, folder+"/v5.metadata.json", func(metadata map[string]any) {
				for _, s := range metadata["snapshots"].([]any)[:3] {
					must(0, os.Remove(folder+"/"+filepath.Base(s.(map[string]any)["manifest-list"].(string))))
				}
				keepNewest(metadata)
			})
		}},
		"no commit has followed the option": {left: 2, prepare: func(l *lake, folder, _ string) {
			l.alter(0)
			l.alter(1, ".storage=table-location")
			must(0, os.RemoveAll(folder))
		}},
	} {
		l, folder := icebergLake(t)
		c.prepare(l, folder, folder+"/v4.metadata.json")
		if l.run(retain(1)); len(l.contents()) != c.left {
			t.Errorf("%s: %q are left", name, l.contents())
		}
	}
}

func TestIcebergMetadataThatCannotBeReadRefusesTheTable(t *testing.T) {
	first := func(pattern string) string { return must(filepath.Glob(pattern))[0] }
	for name, damage := range map[string]func(l *lake, folder string){
		"no folder":          func(_ *lake, folder string) { must(0, os.RemoveAll(folder)) },
		"no version":         func(l *lake, folder string) { l.alter(1); must(0, os.Remove(folder+"/v4.metadata.json")) },
		"no hinted version":  func(l *lake, folder string) { l.put(folder+"/version-hint.text", "5") },
		"a cut version":      func(l *lake, folder string) { l.put(folder+"/v4.metadata.json", `{"snapshots": [`) },
		"an empty version":   func(l *lake, folder string) { l.put(folder+"/v4.metadata.json", `{"format-version": 2}`) },
		"no list":            func(_ *lake, folder string) { must(0, os.Remove(first(folder+"/snap-*"))) },
		"no manifest":        func(_ *lake, folder string) { must(0, os.Remove(first(folder+"/*-m1.avro"))) },
		"a cut manifest":     func(_ *lake, folder string) { must(0, os.Truncate(first(folder+"/*-m1.avro"), 2100)) },
		"an unknown storage": func(l *lake, _ string) { l.alter(1, ".storage=elsewhere") },
	} {
		l, folder := icebergLake(t)
		damage(l, folder)
		before := storetest.Files(t, l.meta.Store(), l.meta.Root())
		expiry := l.try(retain(1)).Tables[0]
		cleaning := must(orphans.Run(t.Context(), orphans.Config{Tables: catalog.Selection{Path: l.meta.Root()}})).Tables[0]
		if expiry.Status != sweep.Refused || cleaning.Status != sweep.Refused || !strings.Contains(expiry.Reason, "Iceberg") || l.check().Status != health.Unverified {
			t.Errorf("%s: expiry gives %+v, orphan removal %+v and check %s", name, expiry, cleaning, l.check().Status)
		}
		if lost := without(before, storetest.Files(t, l.meta.Store(), l.meta.Root())); len(lost) > 0 {
			t.Errorf("%s: lost %q", name, lost)
		}
	}
}

func TestIcebergMetadataIsReadAgainBeforeDeleting(t *testing.T) {
	l, folder := icebergLake(t)
	v4 := folder + "/v4.metadata.json"
	whole, readings := string(must(os.ReadFile(v4))), 0
	l.editJSON(v4, v4, keepNewest)
	result := l.run(retain(1), serially, l.hook(func(call storetest.Call) error {
		if call.Path == v4 && call.Op == storetest.ReadFile {
			if readings++; readings == 2 {
				l.put(v4, whole)
			}
		}
		return nil
	}))
	if result.SparedFiles != 2 || len(l.contents()) != 4 {
		t.Errorf("%d files were spared, and %q are left", result.SparedFiles, l.contents())
	}
}

func TestNoFailingCallCostsAFileThatIcebergNames(t *testing.T) {
	for _, fault := range []error{storetest.ErrInjected, store.ErrNotFound} {
		for n, calls := int64(1), int64(1); calls >= n-1 && !t.Failed(); n++ {
			l, folder := icebergLake(t)
			var seen atomic.Int64
			l.try(retain(1), l.hook(func(call storetest.Call) error {
				if strings.HasPrefix(call.Path, folder) && seen.Add(1) == n {
					return fault
				}
				return nil
			}))
			if calls = seen.Load(); len(l.contents()) != 4 {
				t.Errorf("with %v at call %d, %q are left", fault, n, l.contents())
			}
		}
	}
}

// A migrated table repeats its names, so expiry knows such a file by its path.
func TestIcebergKeepsAFileOfARepeatedNameByItsPath(t *testing.T) {
	l := newLake(t)
	for _, partition := range []string{"a", "b"} {
		l.Append(write{Partition: []string{partition}, Name: "000000_0"})
		l.Overwrite(in(partition))
	}
	writeAvro := func(name, fields string, record map[string]any) int {
		var file bytes.Buffer
		w := must(ocf.NewWriter(&file, must(avro.Parse(`{"type": "record", "name": "r", "fields": [`+fields+`]}`))))
		must(0, errors.Join(w.Encode(record), w.Close()))
		l.put(l.Root()+"/metadata/"+name, file.String())
		return file.Len()
	}
	size := writeAvro("m.avro", `{"name": "status", "type": "int"},
		{"name": "data_file", "type": {"type": "record", "name": "f", "fields": [{"name": "file_path", "type": "string"}]}}`,
		map[string]any{"status": 1, "data_file": map[string]any{"file_path": "s3a://lake/db.db/t/p=a/bucket-0/000000_0"}})
	writeAvro("snap-1.avro", `{"name": "manifest_path", "type": "string"}, {"name": "manifest_length", "type": "long"}`,
		map[string]any{"manifest_path": "m.avro", "manifest_length": size})
	l.put(l.Root()+"/metadata/v1.metadata.json", `{"format-version": 2, "snapshots": [{"snapshot-id": 1, "manifest-list": "snap-1.avro"}]}`)
	l.run(retain(1))
	if left := must(filepath.Glob(l.Root() + "/*/*/000000_0")); len(left) != 1 || !strings.Contains(left[0], "p=a") {
		t.Errorf("%q are left", left)
	}
}
