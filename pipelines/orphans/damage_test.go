package orphans_test

import (
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/lakedredge/dredge/internal/testkit/paimontest"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/sweep"
)

func (s *site) edit(name, from, to string) {
	s.t.Helper()
	text := s.read(name)
	changed := regexp.MustCompile(from).ReplaceAllString(text, to)
	if changed == text {
		s.t.Fatalf("%s does not match %s", name, from)
	}
	s.write(name, changed)
}

func (s *site) addField(name, field string) { s.edit(name, `^\{`, "{"+field+",") }

// deltaManifest returns the manifest that a snapshot of "t" added.
func (s *site) deltaManifest(id int64) string {
	t := table.Open(s.store, s.rootOf("t"))
	snapshot, err := t.Snapshot(s.t.Context(), id)
	s.must(err)
	metas, _, err := t.ManifestList(s.t.Context(), snapshot.DeltaManifestList, 0)
	s.must(err)
	return "manifest/" + metas[0].FileName
}

func (s *site) removeAll(dir string) {
	for _, file := range s.files() {
		if name := strings.TrimPrefix(file, s.rootOf("t")+"/"); path.Dir(name) == dir {
			s.remove(name)
		}
	}
}

// cutAfterHeader leaves an Avro file valid and empty: its last 16 bytes also end its header.
func (s *site) cutAfterHeader(name string) {
	data := s.read(name)
	marker := data[len(data)-16:]
	s.write(name, data[:strings.Index(data, marker)+len(marker)])
}

func TestDamageRefusesTheTable(t *testing.T) {
	type builder = *paimontest.Table
	for name, c := range map[string]struct {
		damage func(s *site, b builder)
		reason string
	}{
		"manifest cut short":           {func(s *site, _ builder) { s.write(s.deltaManifest(1), s.read(s.deltaManifest(1))[:900]) }, "damaged"},
		"manifest cut at a block":      {func(s *site, _ builder) { s.cutAfterHeader(s.deltaManifest(1)) }, "damaged"},
		"manifest list cut at a block": {func(s *site, b builder) { s.cutAfterHeader("manifest/" + b.Latest().BaseManifestList) }, "damaged"},
		"snapshot cut short":           {func(s *site, _ builder) { s.write("snapshot/snapshot-2", `{"version": 3,`) }, "damaged"},
		"empty tag":                    {func(s *site, _ builder) { s.write("tag/tag-v1", "") }, "damaged"},
		"empty name":                   {func(s *site, _ builder) { s.edit("snapshot/snapshot-3", `("baseManifestList":\s*)"[^"]*"`, `$1""`) }, "baseManifestList"},
		"name that leaves the table":   {func(s *site, _ builder) { s.edit("snapshot/snapshot-3", `("baseManifestList":\s*")`, `$1../../`) }, "baseManifestList"},
		"newer snapshot version":       {func(s *site, _ builder) { s.edit("snapshot/snapshot-1", `"version":\s*3`, `"version": 4`) }, "version"},
		"newer schema version":         {func(s *site, _ builder) { s.edit("schema/schema-0", `"version":\s*3`, `"version": 4`) }, "version"},
		"no schema":                    {func(s *site, _ builder) { s.remove("schema/schema-0") }, "no schema"},
		"branch with no schema": {func(s *site, _ builder) {
			s.write("branch/branch-b/snapshot/snapshot-3", s.read("snapshot/snapshot-3"))
		}, "no schema"},
		"newest snapshot's manifest":   {func(s *site, _ builder) { s.remove(s.deltaManifest(3)) }, "snapshot-3"},
		"a manifest that all share":    {func(s *site, _ builder) { s.remove(s.deltaManifest(1)) }, "snapshot-3"},
		"newest snapshot's index":      {func(s *site, b builder) { s.remove("manifest/" + b.Append(write{Index: true}).IndexManifest) }, "snapshot-4"},
		"newest snapshot's statistics": {func(s *site, b builder) { s.remove("statistics/" + b.Append(write{Statistics: true}).Statistics) }, "snapshot-4"},
		"newest snapshot's changelog": {func(s *site, b builder) {
			s.remove("manifest/" + b.Append(write{Changelog: true}).ChangelogManifestList)
		}, "snapshot-4"},
		"LATEST names a lost snapshot":   {func(s *site, _ builder) { s.remove("snapshot/snapshot-3") }, "LATEST"},
		"data files with no root at all": {func(s *site, _ builder) { s.removeAll("snapshot") }, "no snapshot"},
		"format table": {func(s *site, _ builder) {
			s.edit("schema/schema-0", `("options":\s*\{)[^}]*`, `$1"type": "format-table"`)
		}, "format-table"},
		"object table": {func(s *site, _ builder) {
			s.edit("schema/schema-0", `("options":\s*\{)[^}]*`, `$1"type": "object-table"`)
		}, "object-table"},
		"list with no recorded size cut at a block": {func(s *site, b builder) {
			b.Expire(paimontest.Expiry{Retain: 1})
			s.edit("snapshot/snapshot-3", `"\w+ListSize":\s*\d+,`, "")
			s.cutAfterHeader("manifest/" + b.Latest().BaseManifestList)
		}, "truncated"},
		"a middle snapshot's list": {func(s *site, b builder) {
			s.remove("manifest/" + b.Latest().BaseManifestList)
			b.Append(write{})
		}, "snapshot-3"},
		"a tag's list": {func(s *site, b builder) {
			list := b.Latest().BaseManifestList
			b.Tag("v1", 3)
			b.Append(write{})
			b.Expire(paimontest.Expiry{Retain: 1})
			s.remove("manifest/" + list)
		}, "tag-v1"},
		"a branch's newest snapshot": {func(s *site, b builder) {
			s.remove("manifest/" + b.CreateBranch("b", "").Append(write{}).DeltaManifestList)
		}, "branch-b"},
		"only tags are left": {func(s *site, b builder) {
			b.Tag("v1", 1)
			s.removeAll("snapshot")
		}, "once had snapshots"},
	} {
		t.Run(name, func(t *testing.T) {
			for _, s := range []*site{localSite(t), s3Site(t)} {
				b, _ := s.plain()
				c.damage(s, b)
				s.settle()
				s.expectRefused(c.reason)
			}
		})
	}
}

func TestAnUnfinishedExpiryIsReportedAndCleanedAround(t *testing.T) {
	for _, stop := range []paimontest.Stage{paimontest.AfterData, paimontest.AfterManifests, paimontest.AfterLists} {
		everywhere(t, func(t *testing.T, s *site) {
			b := s.create("t", paimontest.Spec{})
			b.Tag("first", b.Append(write{Index: true}).ID)
			for range 3 {
				b.Overwrite(write{Index: true})
				b.MergeManifests()
			}
			b.Expire(paimontest.Expiry{Retain: 1, Stop: stop})
			b.AbandonCommit(write{})
			s.settle()
			if result := s.expectClean(b.Orphans()); stop != paimontest.AfterData {
				expectNote(t, result.Tables[0], sweep.NoteUnfinishedExpiry)
			}
			if lost := b.Missing(); len(lost) > 0 {
				t.Errorf("lost %q", lost)
			}
		})
	}
}

func TestAnUnknownFieldIsToleratedUnlessItNamesAFile(t *testing.T) {
	for _, file := range []string{"snapshot/snapshot-2", "schema/schema-0"} {
		t.Run(file, func(t *testing.T) {
			s := localSite(t)
			_, abandoned := s.plain()
			original := s.read(file)
			s.addField(file, `"puffin": {"files": ["`+dataName()+`"]}`)
			s.settle()
			s.expectRefused(`"puffin"`)

			s.write(file, original)
			s.addField(file, `"mood": "cheerful"`)
			expectNote(t, s.expectClean(abandoned).Tables[0], sweep.NoteUnknownField)
		})
	}
}

func TestAnUnknownFolderOfRootsRefusesTheTable(t *testing.T) {
	for _, name := range []string{"savepoint/savepoint-1", "branch/branch-b/pin/1.json", "branch/branch-b/c/snapshot/snapshot-1", "branch/archive/b/snapshot/snapshot-1", "snapshot/pinned/1"} {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(t *testing.T, s *site) {
				b, abandoned := s.plain()
				b.CreateBranch("b", "")
				s.write(name, s.read("snapshot/snapshot-1"))
				s.settle()
				s.expectRefused(name)

				s.write(name, `{"list": "manifest-list-`+uuid()+`-0"}`) // another table's
				expectNote(t, s.expectClean(abandoned).Tables[0], sweep.NoteForeignFolder)
			})
		})
	}
}
