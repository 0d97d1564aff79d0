package main

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/lakedredge/dredge/internal/testkit/appendtest"
	"github.com/lakedredge/dredge/io/store"
)

func TestPartitionsAreExpiredAndDropped(t *testing.T) {
	s := sample{t, t.TempDir()}
	orders := appendtest.Create(t, store.Local(), filepath.ToSlash(s.dir)+"/shop.db/orders")
	orders.Append(1, "20200101", "20200102", "29990101", "other")
	const expire = "expire_partitions" + onOrders + "--expiration_time 1d --timestamp_formatter yyyyMMdd "

	s.do("expire_partitions"+onOrders).want(t, exitFailed, "--expiration_time")
	s.do("expire_partitions --warehouse $W --database shop").want(t, exitDone, "never expire")
	s.do("expire_partitions"+onOrders+"--expiration_time 7").want(t, exitUsage, `"7 d"`)
	s.do("expire_partitions"+onOrders+"--timestamp_formatter YYYYMMdd").want(t, exitUsage, `"YYYY"`)
	s.do(expire+"--options partition.expiration-max=1").want(t, exitUsage, "there is no option")
	s.do(expire+"--expire_strategy custom").want(t, exitUsage, `"custom"`)
	s.do(expire+"--dry_run --time_zone Asia/Shanghai").want(t, exitDone, "cutoff", "(Asia/Shanghai)", "would drop 2 partitions", "kept dt=other")
	s.do(expire+"--max_expires 1 --runner prism").want(t, exitDone, "dropped partition dt=20200101 (1 file", "leaves 1 more")

	s.do("drop_partition"+onOrders).want(t, exitUsage, "--partition")
	s.do("drop_partition --warehouse $W --database shop --partition dt=other").want(t, exitUsage, "name one table")
	s.do("drop_partition"+onOrders+"--partition dt=other --partition dt=typo").want(t, exitDone, "Dropped 1 partition with 3 rows.", `matches "dt=typo"`)

	s.do("compact_manifest"+onOrders+"--manifest-sort.enabled true").want(t, exitUsage, "does not sort")
	s.do("compact_manifest"+onOrders+"--manifest_sort_enabled false").want(t, exitDone, "merged manifests (snapshot 4)")
	s.do("compact_manifest"+onOrders).want(t, exitDone, "Nothing needed doing.")
	if got := orders.IDs(); !slices.Equal(got, []int64{4, 5, 6, 7, 8, 9}) {
		t.Errorf("the rows are %v", got)
	}
}
