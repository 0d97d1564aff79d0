package orphans_test

import (
	"os"
	"testing"

	"github.com/lakedredge/dredge/internal/testkit/hivetest"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/sweep"
	"github.com/lakedredge/dredge/pipelines/orphans"
)

func TestAnExternalPathIsSparedForATableThatOnlyHiveKnows(t *testing.T) {
	for name, test := range map[string]struct{ down, byPath bool }{
		"by database": {}, "by path": {byPath: true}, "in an outage": {down: true}, "by path in an outage": {down: true, byPath: true},
	} {
		t.Run(name, func(t *testing.T) {
			s := localSite(t)
			root, outside := store.Join(s.warehouse, "external"), t.TempDir()+"/u"
			_, own := splitByFolder(s.withExternal("t", root), root)
			s.withExternal("u", root)
			s.must(os.Rename(s.rootOf("u"), outside))
			s.settle()
			uri, stop := hivetest.StartFake(t,
				hivetest.Table{Database: "db", Name: "t", Location: s.rootOf("t")}, hivetest.Table{Database: "other", Name: "u", Location: outside},
			).AddServer(t)
			if test.down {
				stop()
			}
			result := s.expectClean(own, cleanExternal, func(c *orphans.Config) {
				if test.byPath {
					c.Tables = catalog.Selection{Path: s.rootOf("t")}
				}
				c.Tables.Settings = map[string]string{"metastore": "hive", "uri": uri}
			})
			expectNote(t, result.Tables[0], sweep.NoteExternalPaths)
		})
	}
}
