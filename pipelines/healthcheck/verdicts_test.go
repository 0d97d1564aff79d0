package healthcheck_test

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/lakedredge/dredge/internal/testkit/paimontest"
	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/io/history"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/health"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/pipelines/healthcheck"
)

// replace writes a file, and returns what puts the old one back.
func replace(path string, content []byte) (restore func()) {
	original := must(os.ReadFile(path))
	ok(os.WriteFile(path, content, 0o644))
	return func() { ok(os.WriteFile(path, original, 0o644)) }
}

// setField is replace for one field of a JSON object.
func setField(path, key, value string) (restore func()) {
	var fields map[string]json.RawMessage
	ok(json.Unmarshal(must(os.ReadFile(path)), &fields))
	fields[key] = json.RawMessage(value)
	return replace(path, must(json.Marshal(fields)))
}

func TestAHintIsDamageOnlyIfJavaBelievesItWrongly(t *testing.T) {
	root := newRoot(t)
	varied(t, store.Local(), root) // it has snapshots 3 to 8, and changelogs 1 and 2
	for _, test := range []struct {
		hint, text     string
		at             history.Point
		damaged, noted bool
	}{
		{hint: "snapshot/LATEST", text: "1", damaged: true},
		{hint: "snapshot/LATEST", text: "9", damaged: true},
		{hint: "snapshot/LATEST", text: "2"},
		{hint: "snapshot/LATEST", text: "7"},
		{hint: "snapshot/LATEST", text: "-1"},
		{hint: "snapshot/LATEST", text: ""},
		{hint: "snapshot/EARLIEST", text: "4", noted: true},
		{hint: "snapshot/EARLIEST", text: "1"},
		{hint: "snapshot/EARLIEST", text: "99"},
		{hint: "branch/branch-side/snapshot/LATEST", text: "3", damaged: true},
		{hint: "changelog/LATEST", text: "7", noted: true},
		{hint: "snapshot/LATEST", text: "1", at: history.Point{Branch: "main"}, damaged: true},
		{hint: "snapshot/LATEST", text: "1", at: history.Point{Snapshot: 5}},
		{hint: "snapshot/LATEST", text: "1", at: history.Point{Tag: "v1"}},
	} {
		restore := replace(root+"/"+test.hint, []byte(test.text))
		r := checkAt(t, root, test.at).Tables[0]
		if restore(); (r.Status == health.Damaged) != test.damaged || (r.Status == health.Whole) == test.damaged {
			t.Errorf("%+v: the table is %s: %+v", test, r.Status, r.Problems)
		}
		if strings.Contains(fmt.Sprint(r.Notes), test.hint) != test.noted {
			t.Errorf("%+v: the notes are %q", test, r.Notes)
		}
	}
	replace(root+"/snapshot/LATEST", []byte("1"))
	if result := checkAt(t, root, history.Point{}); len(result.Advice) > 0 || !strings.Contains(result.Err().Error(), "delete the hints") {
		t.Errorf("the advice is %v, and the error %v", result.Advice, result.Err())
	}
}

func TestADocumentThatJavaRejectsIsNotWhole(t *testing.T) {
	root := newRoot(t)
	varied(t, store.Local(), root)
	const id, p = `{"id":0,"name":"id","type":"BIGINT"}`, `{"id":2,"name":"p","type":"STRING"}`
	statistics := named(t, root, "stat-")[0][len(root)+1:]
	for _, test := range []struct {
		file, key, value string
		want             health.Status
	}{
		{"snapshot/snapshot-8", "commitKind", `"APPENX"`, health.Damaged},
		{"snapshot/snapshot-8", "operation", `"NEW"`, health.Unverified},
		{"snapshot/snapshot-8", "operation", `"MERGE"`, health.Whole},
		{"tag/tag-v1", "tagCreateTime", `[2024,13,1,0,0]`, health.Damaged},
		{"tag/tag-v1", "tagCreateTime", `[2024,12,1,0,0,1,5]`, health.Whole},
		{"tag/tag-v1", "tagTimeRetained", `"long"`, health.Damaged},
		{"tag/tag-v1", "tagTimeRetained", `86400.000000000`, health.Whole},
		{"schema/schema-0", "id", `7`, health.Damaged},
		{"schema/schema-0", "primaryKeys", `["lost"]`, health.Damaged},
		{"schema/schema-0", "fields", `[` + id + `,` + id + `,` + p + `]`, health.Damaged},
		{"schema/schema-0", "fields", `[{"id":0,"name":"id","type":{"type":"ARRAY","element":"BIGINX"}},` + p + `]`, health.Unverified},
		{"schema/schema-0", "options", `{"changelog-producer":"input","bucket":"x"}`, health.Damaged},
		{"schema/schema-0", "options", `{"changelog-producer":"input","bucket-key":"lost"}`, health.Damaged},
		{"schema/schema-0", "options", `{"changelog-producer":"input","snapshot.time-retained":"long"}`, health.Damaged},
		{"schema/schema-0", "options", `{"changelog-producer":"inpux"}`, health.Unverified},
		{statistics, "snapshotId", `"x"`, health.Damaged},
		{statistics, "schemaId", `7`, health.Damaged},
	} {
		restore := setField(root+"/"+test.file, test.key, test.value)
		r := checkAll(t, root)
		if restore(); r.Status != test.want {
			t.Errorf("%+v: the table is %s: %s %+v", test, r.Status, r.Reason, r.Problems)
		}
	}
}

func TestOfAnOlderSchemasOptionsOnlyThoseOnBucketsCount(t *testing.T) {
	root := newRoot(t)
	paimontest.Create(t, store.Local(), root, paimontest.Spec{}).Append(write{})
	ok(os.WriteFile(root+"/schema/schema-1", must(os.ReadFile(root+"/schema/schema-0")), 0o644))
	setField(root+"/schema/schema-1", "id", "1")
	for option, want := range map[string]health.Status{"bucket": health.Damaged, "bucket-key": health.Damaged, "target-file-size": health.Whole} {
		setField(root+"/schema/schema-0", "options", fmt.Sprintf("{%q:%q}", option, "spoilt"))
		if r := checkAll(t, root); r.Status != want {
			t.Errorf("with %s spoilt, the table is %s", option, r.Status)
		}
	}
}

func TestWhatOnlyJavaMindsDoesNotChangeAnExplanation(t *testing.T) {
	root := newRoot(t)
	varied(t, store.Local(), root)
	setField(root+"/snapshot/snapshot-8", "operation", `"NEW"`)
	replace(root+"/snapshot/LATEST", []byte("1"))
	if e := must(healthcheck.Explain(t.Context(), healthcheck.Question{File: root + "/snapshot/snapshot-3"})); e.Verdict != health.Expiring {
		t.Errorf("%+v", e)
	}
}

func TestABranchNeedsItsOwnCopyOfEachSchema(t *testing.T) {
	root := newRoot(t)
	b := paimontest.Create(t, store.Local(), root, paimontest.Spec{})
	b.Tag("v1", b.Append(write{}).ID)
	b.CreateBranch("side", "v1")
	// The branch's roots move on to schema 1, and its data file, which main has too, stays with 0.
	side := table.Open(store.Local(), root).Branch("side")
	ok(os.Rename(side.SchemaPath(0), side.SchemaPath(1)))
	setField(side.SchemaPath(1), "id", "1")
	setField(side.SnapshotPath(1), "schemaId", "1")
	setField(side.TagPath("v1"), "schemaId", "1")
	if r := checkAll(t, root); len(r.Problems) != 1 || r.Problems[0].Path != side.SchemaPath(0) {
		t.Errorf("the table is %s: %+v", r.Status, r.Problems)
	}
}

func TestAFileIndexIsHeldToItsHeader(t *testing.T) {
	root := newRoot(t)
	paimontest.Create(t, store.Local(), root, paimontest.Spec{}).Append(write{ExtraFiles: true})
	path := named(t, root, ".index")[0]
	index := func(nameBytes, bodyBytes int) []byte {
		number := func(n int) []byte { return binary.BigEndian.AppendUint32(nil, uint32(n)) }
		header := 41 + nameBytes
		return slices.Concat(must(os.ReadFile(path))[:12], number(header), number(1), number(nameBytes)[2:], make([]byte, nameBytes),
			number(1), []byte{0, 1, 'b'}, number(header), number(bodyBytes), number(0), make([]byte, bodyBytes))
	}
	for _, whole := range [][]byte{index(1, 10), index(1, 9000), index(9000, 10)} {
		for size, want := range map[int]health.Status{len(whole): health.Whole, len(whole) - 1: health.Damaged, 20: health.Damaged, 5: health.Damaged, 0: health.Damaged} {
			restore := replace(path, whole[:size])
			r := checkAll(t, root)
			if restore(); r.Status != want {
				t.Errorf("with %d bytes of %d, the table is %s: %+v", size, len(whole), r.Status, r.Problems)
			}
		}
	}
}

func TestALookupFileIsHeldToTheLengthInItsName(t *testing.T) {
	root := newRoot(t)
	b := paimontest.Create(t, store.Local(), root, paimontest.Spec{})
	b.Append(write{})
	const suffix = ".5.position.v1.lookup"
	b.Rewrite(func(e *paimon.Entry) { e.File.ExtraFiles = []string{e.File.FileName + suffix} })
	path := named(t, root, ".parquet")[0] + suffix
	for content, want := range map[string]health.Status{"12345": health.Whole, "1234": health.Damaged} {
		ok(os.WriteFile(path, []byte(content), 0o644))
		if r := checkAll(t, root); r.Status != want {
			t.Errorf("with %q, the table is %s: %+v", content, r.Status, r.Problems)
		}
	}
}

func TestTheOldestChangelogMayBeGoneOnlyFromACopyOfATag(t *testing.T) {
	root := newRoot(t)
	b := paimontest.Create(t, store.Local(), root, paimontest.Spec{Options: map[string]string{"changelog-producer": "input"}})
	ok(os.Remove(root + "/manifest/" + b.Append(write{Changelog: true}).ChangelogManifestList))
	alone := checkAll(t, root)
	b.Tag("v1", 1)
	if tagged := checkAll(t, root); alone.Status != health.Unverified || tagged.Status != health.Whole || len(tagged.Notes) != 1 {
		t.Errorf("the table is %s, and with a tag %s: %q", alone.Status, tagged.Status, tagged.Notes)
	}
}

func TestOnlyTheCommitThatWroteARowIDPlanNeedsIt(t *testing.T) {
	root := newRoot(t)
	b := paimontest.Create(t, store.Local(), root, paimontest.Spec{})
	b.Append(write{})
	b.Append(write{})
	for writer, want := range map[string]health.Status{"1": health.Whole, "2": health.Damaged} {
		setField(root+"/snapshot/snapshot-2", "properties", `{"row-id-reassign.plan":"gone.reassign-plan","reassign-snapshot-id":"`+writer+`"}`)
		if r := checkAll(t, root); r.Status != want {
			t.Errorf("without the plan of snapshot %s, the table is %s", writer, r.Status)
		}
	}
}

func TestAFolderThatJavaSpellsOtherwiseIsNoted(t *testing.T) {
	root := newRoot(t)
	paimontest.Create(t, store.Local(), root, paimontest.Spec{PartitionKeys: []string{"p"}}).Append(write{Partition: []string{"x:y"}, Folder: "p=x:y"})
	if r := checkAll(t, root); r.Status != health.Whole || len(r.Notes) != 1 || !strings.Contains(r.Notes[0], "p=x%3Ay") {
		t.Errorf("the table is %s: %q", r.Status, r.Notes)
	}
}

func TestAReportNamesSoManyFilesAndCountsTheRest(t *testing.T) {
	root, files := newRoot(t), health.MaxListedFiles+7
	// A generated table's files are empty, so each has the wrong size.
	ok(paimontest.Generate(t.Context(), store.Local(), root, paimontest.Workload{LiveFiles: files, Partitions: 3, Snapshots: 2}))
	if r := checkAll(t, root); len(r.Problems) != health.MaxListedFiles || r.UnlistedProblems != 7 || len(r.Files) != files || len(r.Partitions) != 3 {
		t.Errorf("%d problems, %d more, %d files and %d partitions", len(r.Problems), r.UnlistedProblems, len(r.Files), len(r.Partitions))
	}
}

func TestAManifestThatAChangelogPassedOverIsReadAgainForASnapshot(t *testing.T) {
	root := newRoot(t)
	b := paimontest.Create(t, store.Local(), root, paimontest.Spec{Options: map[string]string{
		"snapshot.num-retained.min": "1", "snapshot.num-retained.max": "1", "changelog.num-retained.min": "3", "changelog.num-retained.max": "3",
	}})
	b.Append(write{Files: 1001})
	lost := storetest.Files(t, store.Local(), root+"/bucket-0")[0]
	b.Overwrite(write{})
	b.MergeManifests()
	b.Append(write{})
	ok(os.Remove(lost))
	if r := checkAll(t, root); len(r.Problems) != 1 || r.Problems[0].Path != lost || r.Problems[0].NeededBy.ID != 1 {
		t.Errorf("the table is %s: %+v", r.Status, r.Problems)
	}
}

func TestAChosenSnapshotIsWholeWithoutItsChangelog(t *testing.T) {
	root := newRoot(t)
	b := paimontest.Create(t, store.Local(), root, paimontest.Spec{})
	b.Append(write{})
	ok(os.Remove(root + "/manifest/" + b.Append(write{Changelog: true}).ChangelogManifestList))
	if chosen, all := checkAt(t, root, history.Point{Snapshot: 2}), checkAll(t, root); chosen.Status != health.Whole || all.Status != health.Damaged {
		t.Errorf("the snapshot is %s, and the table %s", chosen.Status, all.Status)
	}
}

func TestNoRepairIsOfferedForAFileThatMayNotBeLost(t *testing.T) {
	for obstacle, harm := range map[string]func(root, external string){
		"another folder": func(root, _ string) { ok(os.Rename(root+"/bucket-0", root+"/bucket-9")) },
		"not be reached": func(root, external string) { ok(errors.Join(os.RemoveAll(root+"/bucket-0"), os.RemoveAll(external))) },
		"mends a schema": func(root, _ string) { ok(os.WriteFile(root+"/schema/schema-0", nil, 0o644)) },
		"lacks all": func(root, external string) {
			ok(errors.Join(os.RemoveAll(root+"/bucket-0"), os.RemoveAll(external+"/bucket-0"), os.Mkdir(external+"/other", 0o755)))
		},
	} {
		root, external := newRoot(t), filepath.ToSlash(t.TempDir())
		b := paimontest.Create(t, store.Local(), root, paimontest.Spec{Options: map[string]string{"data-file.external-paths": "file://" + external}})
		b.Append(write{Files: 2})
		b.Append(write{ExternalRoot: external})
		harm(root, external)
		if way := checkAll(t, root).WayBack; way == nil || len(way.Repairs) > 0 || !strings.Contains(fmt.Sprint(way.Obstacles), obstacle) {
			t.Errorf("want the obstacle %q, got %+v", obstacle, way)
		}
	}
}
