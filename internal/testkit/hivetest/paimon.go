package hivetest

import (
	"strings"
	"testing"
)

// Paimon is Java Paimon's Hive catalog. A table is named "database.table", or with
// "$branch_name" after that. It has the columns id and dt, and is partitioned by dt.
type Paimon struct {
	t       testing.TB
	jvm     *JVM
	options map[string]string
}

// Paimon returns the catalog with some options. Its methods fail the test, unless they return an error.
func (j *JVM) Paimon(t testing.TB, options map[string]string) Paimon { return Paimon{t, j, options} }

func (p Paimon) do(command, table string, args, result any) {
	p.t.Helper()
	must(p.t, p.jvm.call(request{command, p.options, table, args}, result))
}

// Create creates a table and its database. options are key, value pairs.
func (p Paimon) Create(table string, options ...string) {
	p.t.Helper()
	p.do("create", table, With(nil, options...), nil)
}

// Register adds an external table with the partitions a and b, of Paimon's kind or of
// Hive's own. It writes no schema. Unlike the rest, it and Partitions work with Hive 4.
func (p Paimon) Register(table, location string, paimon bool) {
	p.t.Helper()
	p.do("register", table, map[string]any{"Location": location, "Paimon": paimon}, nil)
}

// TryWrite commits one row.
func (p Paimon) TryWrite(table, dt string, id int64) error {
	return p.jvm.call(request{"write", p.options, table, map[string]any{"ID": id, "Partition": dt}}, nil)
}

// Write commits each row by itself.
func (p Paimon) Write(table, dt string, ids ...int64) {
	p.t.Helper()
	for _, id := range ids {
		must(p.t, p.TryWrite(table, dt, id))
	}
}

// Branch makes a tag on the newest snapshot, and from that a branch of the same name.
func (p Paimon) Branch(table, name string) { p.do("branch", table, name, nil) }

// MarkDone adds the partition by which the metastore shows that another is done.
func (p Paimon) MarkDone(table, dt string) { p.do("markDone", table, dt, nil) }

// IDs returns a table's rows in order.
func (p Paimon) IDs(table string) (ids []int64) {
	p.t.Helper()
	p.do("ids", table, nil, &ids)
	return ids
}

// Partitions returns those that the metastore has, as "dt=a dt=b".
func (p Paimon) Partitions(table string) string {
	var names []string
	p.do("partitions", table, nil, &names)
	return strings.Join(names, " ")
}

// Lock takes a table's lock as a commit does, until unlock is called.
func (p Paimon) Lock(table string) (unlock func()) {
	p.do("lock", table, nil, nil)
	return func() { p.do("unlock", table, nil, nil) }
}

// Locks returns all of the metastore's in order, each as "database.table EXCLUSIVE ACQUIRED".
func (p Paimon) Locks() (locks []string) {
	p.do("locks", "any.table", nil, &locks)
	return locks
}

// TimeOutLocks runs the metastore's housekeeping, with a value of hive.txn.timeout.
func (p Paimon) TimeOutLocks(timeout string) {
	p.do("timeOutLocks", "any.table", With(nil, "hive.txn.timeout", timeout), nil)
}
