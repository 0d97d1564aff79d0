package expire_test

import (
	"math/big"
	"os"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lakedredge/dredge/examples/memstore"
	"github.com/lakedredge/dredge/internal/testkit/paimontest"
	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/model/health"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/pipelines/healthcheck"
)

// spelt is a partition value, and some writer's folder for it; "" is Java's. A
// folder that has to be searched for can hold only Paimon's unique names.
type spelt struct {
	value    any
	folder   string
	searched bool
}

func at(hour int) paimon.Timestamp {
	return paimon.Timestamp{Millis: time.Date(2024, 5, 6, hour, 8, 9, 250e6, time.UTC).UnixMilli()}
}

var spellings = []struct {
	sqlType  string
	searched bool
	folders  []spelt
}{
	{sqlType: "STRING", folders: []spelt{{value: "a"}, {value: "b"}, {value: "x:y/z"}, {"x:y/z", "p=x:y/z", false}, {"x:y/z", "p=x%3ay%2fz", true}, {nil, "p=None", true}}},
	{sqlType: "DATE", folders: []spelt{{value: int32(19849)}, {int32(19849), "p=2024-05-06", false}, {int32(19850), "p=2024-05-07", false}, {int32(19850), "p=2024.05.07", true}}},
	{sqlType: "BOOLEAN", folders: []spelt{{value: true}, {false, "p=False", false}, {true, "p=1", true}, {value: nil}}},
	{sqlType: "DOUBLE", folders: []spelt{{value: 2e7}, {2e7, "p=20000000.0", false}, {1e-5, "p=1e-05", false}, {1e16, "p=1e+16", false}, {2e7, "p=20000000", true}}},
	{sqlType: "FLOAT", folders: []spelt{{value: float32(0.1)}, {float32(0.1), "p=0.10000000149011612", false}, {value: float32(2)}}},
	{sqlType: "TIME(3)", folders: []spelt{{value: int32(1250)}, {int32(1250), "p=00:00:01.250000", false}, {int32(2000), "p=00%3A00%3A02.0", false}}},
	{sqlType: "DECIMAL(9, 2)", folders: []spelt{{value: paimon.Decimal{Unscaled: big.NewInt(150), Scale: 2}}, {paimon.Decimal{Unscaled: big.NewInt(250), Scale: 2}, "p=2.5", true}}},
	{sqlType: "TIMESTAMP(3)", folders: []spelt{{value: at(7)}, {at(7), "p=2024-05-06 07:08:09.250000", false}, {at(8), "p=2024-05-06 08%3A08%3A09.250", false}}},
	// The writer's zone is an hour ahead, so each folder has the name that UTC gives the next.
	{sqlType: "TIMESTAMP(3) WITH LOCAL TIME ZONE", searched: true, folders: []spelt{
		{value: at(7), folder: "p=2024-05-06 08%3A08%3A09.250"}, {value: at(8), folder: "p=2024-05-06 09%3A08%3A09.250"},
	}},
	{sqlType: "BYTES", searched: true, folders: []spelt{{value: []byte("a"), folder: "p=%5BB@1f"}, {value: []byte("b"), folder: "p=b'b'"}}},
}

func TestCheckAndExpiryFindFilesInEverySpelling(t *testing.T) {
	for _, key := range spellings {
		t.Run(key.sqlType, func(t *testing.T) {
			l := newTypedLake(t, key.sqlType, "index-file-in-data-file-dir=true")
			for _, p := range slices.Concat(key.folders, key.folders) {
				l.Overwrite(write{Values: []any{p.value}, Folder: p.folder, ExtraFiles: true, Index: true, Changelog: true})
			}
			checked := must(healthcheck.Run(t.Context(), healthcheck.Config{Tables: catalog.Selection{Path: l.Root()}}))
			if report := checked.Tables[0]; report.Status != health.Whole {
				t.Errorf("the table is %s: %v", report.Status, report.Problems)
			}
			l.run(retain(1))
			l.expectRetained(1)
		})
	}
}

func TestAFileOfARepeatedNameStaysWhileAnyEntryMayMeanIt(t *testing.T) {
	const name = "000000_0.parquet"
	moveTo := func(l *lake, keyType string, value any) {
		l.Rewrite(func(e *paimon.Entry) {
			e.Partition = must(paimon.EncodeRow([]any{value}, []paimon.DataType{paimon.ParseType(keyType)}))
		})
	}
	for what, c := range map[string]struct {
		keyType string
		history func(*lake)
	}{
		"a blank value became null": {"STRING", func(l *lake) {
			l.Append(write{Values: []any{" "}, Name: name})
			moveTo(l, "STRING", nil)
		}},
		"one value, escaped, is another": {"STRING", func(l *lake) {
			l.Append(write{Values: []any{"a%3Ab"}, Folder: "p=a%3Ab", Name: name})
			l.Append(write{Values: []any{"a:b"}, Folder: "p=a:b", Name: name})
			l.Overwrite(write{Values: []any{"a:b"}})
		}},
		"its partition is a link to the old one": {"STRING", func(l *lake) {
			l.Append(write{Values: []any{"a"}, Name: name})
			if moveTo(l, "STRING", "b"); os.Symlink("p=a", l.Root()+"/p=b") != nil {
				l.t.Fatal("cannot make the link")
			}
		}},
		"an external path leads to it": {"STRING", func(l *lake) {
			l.Append(write{Values: []any{"a"}, Name: name})
			l.Rewrite(func(e *paimon.Entry) { e.Bucket, e.File.ExternalPath = 1, "file:"+l.Root()+"/p=a/bucket-0/"+name })
		}},
		"it gained a file index": {"STRING", func(l *lake) {
			l.Append(write{Values: []any{"a"}, Name: name})
			l.Rewrite(func(e *paimon.Entry) { e.TotalBuckets, e.File.EmbeddedIndex = 4, []byte("index") })
		}},
		"its writer's zone gave it another value's folder": {"TIMESTAMP(3) WITH LOCAL TIME ZONE", func(l *lake) {
			l.Append(write{Values: []any{at(7)}, Folder: "p=2024-05-06 08%3A08%3A09.250", Name: name})
			l.Append(write{Values: []any{at(8)}, Folder: "p=2024-05-06 09%3A08%3A09.250", Name: name})
			l.Overwrite(write{Values: []any{at(8)}})
		}},
	} {
		t.Run(what, func(t *testing.T) {
			l := newTypedLake(t, c.keyType)
			c.history(l)
			l.run(retain(1))
			l.expectSnapshots(l.Latest().ID, l.Latest().ID)
			found := l.files()
			l.Expire(paimontest.Expiry{Retain: 1})
			if lost := without(l.Needed(), found); len(lost) > 0 {
				t.Errorf("lost %q", lost)
			}
		})
	}
}

func TestAnExternalPathMayCallTheFileSystemByAnotherName(t *testing.T) {
	const file = "/db.db/t/p=a/bucket-0/000000_0.parquet"
	memstore.Start("lake")
	config := storetest.Config(t)
	st := storetest.Open(t, config)
	l := lakeAt(t, st, config, "mem://lake/db.db/t")
	l.Append(write{Partition: []string{"a"}, Name: path.Base(file)})
	l.Rewrite(func(e *paimon.Entry) { e.Bucket, e.File.ExternalPath = 1, "mem://lake:8020"+file })
	l.run(retain(1))
	l.expectSnapshots(l.Latest().ID, l.Latest().ID)
	if _, err := st.Stat(t.Context(), "mem://lake"+file); err != nil {
		t.Error(err)
	}
}

func TestFilesWhosePrefixHasASlashAreFreed(t *testing.T) {
	l := newLake(t, "data-file.prefix=sub/data-")
	l.overwrite(3)
	l.run(retain(1))
	l.expectRetained(1)
}

func TestPartitionsInKnownSpellingsAreNotSearched(t *testing.T) {
	for _, key := range spellings {
		l := newTypedLake(t, key.sqlType)
		for _, p := range slices.Concat(key.folders, key.folders) {
			if !key.searched && !p.searched && p.value != nil {
				l.Overwrite(write{Values: []any{p.value}, Folder: p.folder})
			}
		}
		var searches atomic.Int64
		l.run(retain(1), l.hook(func(call storetest.Call) error {
			if call.Op == storetest.List && strings.HasPrefix(call.Path, l.Root()+"/p=") {
				searches.Add(1)
			}
			return nil
		}))
		if searches.Load() > 0 {
			t.Errorf("%s: %d partition folders were listed", key.sqlType, searches.Load())
		}
	}
}
