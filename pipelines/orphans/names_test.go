package orphans_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/lakedredge/dredge/internal/testkit/paimontest"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/sweep"
	"github.com/lakedredge/dredge/pipelines/orphans"
)

func deleteUnrecognized(c *orphans.Config) { c.DeleteUnrecognized = true }
func cleanExternal(c *orphans.Config)      { c.CleanExternalPaths = true }

func (s *site) writeAll(names ...string) (paths []string) {
	for _, name := range names {
		paths = append(paths, s.write(name, "x"))
	}
	return paths
}

func TestOnlyNamesThatWritersProduceAreDeleted(t *testing.T) {
	everywhere(t, func(t *testing.T, s *site) {
		b := s.create("t", paimontest.Spec{PartitionKeys: []string{"p"}})
		b.Append(write{Partition: []string{"a"}})
		id := uuid()
		recognized := s.writeAll(
			"p=a/bucket-0/"+dataName(), "p=a/bucket-postpone/data--u-job-s-3-w-"+id+"-0.avro", "p=a/bucket-0/."+dataName()+"."+id+".tmp",
			"index/index-"+id+"-0", "statistics/stat-"+id+"-0", "manifest/index-manifest-"+id+"-0",
			"snapshot/.snapshot-2."+id+".tmp", "snapshot/snapshot-2"+id+".tmp", "schema/.schema-1."+id+".tmp", "tag/.tag-a."+id+".tmp",
		)
		unrecognized := s.writeAll(
			"p=a/bucket-0/notes.txt", "p=a/bucket-0/"+dataName()+".bak", "p=a/bucket-0/manifest-"+id+"-0", "manifest/"+dataName(), "snapshot/README",
		)
		s.writeAll( // no flag takes these
			"p=a/bucket-0/data-"+id+"-0.managed.blob", "p=a/_SUCCESS", "p=b/_SUCCESS", dataName(), "p=a/"+dataName(),
			"bucket-0/"+dataName(), "q=a/bucket-0/"+dataName(), "p=a/bucket-0/deeper/"+dataName(), "p=a/bucket-x/"+dataName(),
			"blobs/"+dataName(), "metadata/v1.metadata.json", "service/service-x", "consumer/consumer-x", "schema/README",
			"tag/tag-success-file/a_SUCCESS",
		)
		s.settle()
		result := s.expectClean(recognized)
		var reported []string
		for _, file := range result.Unrecognized {
			reported = append(reported, file.Path)
		}
		s.expectSame("reported as unrecognised", reported, unrecognized)
		expectNote(t, result.Tables[0], sweep.NoteForeignFolder)

		s.write("p=a/bucket-0/young.txt", "x")
		s.expectClean(unrecognized, deleteUnrecognized)
	})
}

func TestPrefixesAndDataFolderComeFromOptions(t *testing.T) {
	s := localSite(t)
	b := s.create("t", paimontest.Spec{Options: map[string]string{"data-file.prefix": "part-", "data-file.path-directory": "data/v1"}})
	b.Append(write{})
	abandoned := b.AbandonCommit(write{})
	perJob := s.write("data/v1/bucket-0/job-"+uuid()+"-0.orc", "x")
	s.settle()
	s.expectClean(abandoned)
	s.expectClean([]string{perJob}, func(c *orphans.Config) { c.TableOptions = map[string]string{"data-file.prefix": "job-"} })
}

func TestANestedTableIsLeftAlone(t *testing.T) {
	everywhere(t, func(_ *testing.T, s *site) {
		outer := s.create("t", paimontest.Spec{PartitionKeys: []string{"p"}})
		outer.Append(write{Partition: []string{"a"}})
		want := outer.AbandonCommit(write{Partition: []string{"a"}})
		// The second one's files lie exactly where the outer table's would.
		for _, dir := range []string{"t/inner", "t/p=b"} {
			s.create(dir, paimontest.Spec{}).Append(write{})
		}
		s.settle()
		s.expectClean(want, deleteUnrecognized)
		s.expectRefused("partition folder", func(c *orphans.Config) { c.Tables = catalog.Selection{Path: s.rootOf("t/p=b")} })
	})
}

func TestSymbolicLinksAreNotFollowed(t *testing.T) {
	s := localSite(t)
	b, abandoned := s.plain()
	b.Tag("linked", 1)
	b.Overwrite(write{})
	b.MergeManifests()
	b.Expire(paimontest.Expiry{Retain: 1})
	outside := s.write("../../elsewhere/"+dataName(), "somebody else's")
	link := func(target, name string) { s.must(os.Symlink(target, store.Join(b.Root(), name))) }
	link(filepath.Dir(outside), "bucket-1")
	link(outside, "bucket-0/"+dataName())
	link(b.Root(), "../alias")
	// Paimon reads roots through links, so marking must.
	s.must(os.Rename(store.Join(b.Root(), "tag"), store.Join(s.warehouse, "tags")))
	link(store.Join(s.warehouse, "tags"), "tag")
	s.settle()

	result := s.expectClean(abandoned, deleteUnrecognized)
	if alias, table := result.Tables[0], result.Tables[1]; alias.Status != sweep.Skipped || table.KeptProtected != 1 {
		t.Errorf("the alias is %s, and %d links were reported", alias.Status, table.KeptProtected)
	}
	expectNote(t, result.Tables[1], sweep.NoteSymbolicLink)
}

func (s *site) withExternal(name, root string) (abandoned []string) {
	b := s.create(name, paimontest.Spec{Options: map[string]string{"data-file.external-paths": "abfs://other/x, " + root}})
	b.Append(write{ExternalRoot: root})
	return b.AbandonCommit(write{ExternalRoot: root})
}

func splitByFolder(paths []string, dir string) (inside, outside []string) {
	inside = slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return !strings.HasPrefix(path, dir+"/") })
	return inside, without(paths, inside)
}

func TestExternalPathsAreCleanedOnlyOnRequest(t *testing.T) {
	everywhere(t, func(t *testing.T, s *site) {
		root := store.Join(s.warehouse, "external")
		external, own := splitByFolder(s.withExternal("t", root), root)
		s.create("u", paimontest.Spec{}) // a table's neighbours are looked at in any case
		s.settle()
		expectNote(t, s.expectClean(own).Tables[0], sweep.NoteExternalPaths)
		s.expectClean(external, cleanExternal)
	})
}

func TestASharedExternalPathIsNeverCleaned(t *testing.T) {
	for name, arrange := range map[string]func(s *site, c *orphans.Config){
		"by database": func(*site, *orphans.Config) {},
		"by path":     func(s *site, c *orphans.Config) { c.Tables = catalog.Selection{Path: s.rootOf("t")} },
		"with the other table's schema unreadable": func(s *site, _ *orphans.Config) {
			s.write("../../other.db/u/schema/schema-0", "{")
		},
		"with the other table in a linked database": func(s *site, _ *orphans.Config) {
			database, moved := s.rootOf("../other.db"), s.rootOf("../moved")
			s.must(errors.Join(os.Rename(database, moved), os.Symlink(moved, database)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := localSite(t)
			root := store.Join(s.warehouse, "external")
			_, own := splitByFolder(s.withExternal("t", root), root)
			s.withExternal("../other.db/u", root)
			s.settle()
			config := s.config(cleanExternal)
			arrange(s, &config)
			expectNote(t, s.expectClean(own, func(c *orphans.Config) { *c = config }).Tables[0], sweep.NoteExternalPaths)
		})
	}
}

func TestATableThatHoldsAnothersDataIsRefused(t *testing.T) {
	s := localSite(t)
	host, _ := s.plain()
	_, own := splitByFolder(s.withExternal("u", host.Root()), host.Root())
	s.settle()
	s.expectRefused("keeps data", func(c *orphans.Config) { c.Tables.ExcludingTables = "db.u" })
	if got := s.expectGone(own, cleanExternal).Tables[0]; got.Status != sweep.Refused {
		t.Errorf("the host is %s", got.Status)
	}
}

func TestAnyOptionThatLeadsIntoATableRefusesIt(t *testing.T) {
	for name, open := range map[string]func(*testing.T) *site{"local": localSite, "gcs": gcsSite} {
		t.Run(name, func(t *testing.T) {
			s := open(t)
			host, abandoned := s.plain()
			s.create("u", paimontest.Spec{})
			s.settle()
			schema := s.read("schema/schema-0")
			set := func(key, value string) {
				options := regexp.MustCompile(`"options":\s*\{[^}]*`)
				s.write("../u/schema/schema-0", options.ReplaceAllLiteralString(schema, fmt.Sprintf(`"options": {%q: %q`, key, value)))
			}
			set("global-index.external-path", store.Join(host.Root(), "index"))
			s.expectRefused("keeps data")
			fromTheTop := orphans.ShowDeletedFiles([]string{host.Root()}, 1)[0]
			for _, dir := range []string{"../t", "./data/../../t/", host.Root(), fromTheTop} {
				set("data-file.path-directory", dir)
				s.expectRefused("keeps data")
			}
			set("data-file.path-directory", "t")
			s.expectClean(abandoned)
		})
	}
}

func TestEmptyFoldersGoAsInPaimon(t *testing.T) {
	s := localSite(t)
	b := s.create("t", paimontest.Spec{PartitionKeys: []string{"y", "m"}})
	b.Append(write{Partition: []string{"1", "1"}})
	abandoned := b.AbandonCommit(write{Partition: []string{"2", "1"}})
	mkdir := func(dirs ...string) {
		for _, dir := range dirs {
			s.must(os.MkdirAll(store.Join(b.Root(), dir), 0o755))
		}
	}
	mkdir("y=1/m=2/bucket-0", "y=3", "index", "tag", "mine")
	s.settle()
	mkdir("y=4/m=1/bucket-0")
	exists := func(dir string) bool {
		_, err := os.Stat(store.Join(b.Root(), dir))
		return !errors.Is(err, os.ErrNotExist)
	}

	if result := s.expectClean(nil, dryRun); result.EmptyDirs != 3 || result.DeletedDirs != 0 || !exists("y=3") {
		t.Errorf("a dry run found %d empty folders and removed %d", result.EmptyDirs, result.DeletedDirs)
	}
	if result := s.expectClean(abandoned); result.DeletedDirs != 7 { // y=2 and two in it, m=2 and one in it, y=3, index
		t.Errorf("removed %d folders", result.DeletedDirs)
	}
	for dir, want := range map[string]bool{"y=2": false, "y=1/m=2": false, "y=3": false, "index": false, "y=1": true, "tag": true, "mine": true, "y=4/m=1/bucket-0": true} {
		if exists(dir) != want {
			t.Errorf("%s exists: %v", dir, !want)
		}
	}
}
