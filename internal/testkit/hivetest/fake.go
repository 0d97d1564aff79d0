package hivetest

import (
	"cmp"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
)

// Fault is what a [Fake] does with a call, in place of answering it.
type Fault int

// The faults.
const (
	NoFault Fault = iota
	// Disconnect ends the connection before the call takes effect, and LoseReply after.
	Disconnect
	LoseReply
	// Refuse answers with an internal error, and UnknownMethod as an older server would.
	Refuse
	UnknownMethod
)

// Table is a table of a [Fake]. Its names are in lower case.
type Table struct {
	Database, Name, Location string
	// Foreign makes it a table of Hive's own kind.
	Foreign    bool
	Parameters map[string]string
	// Partitions are the values of its one partition key. It has no key if they are nil.
	Partitions []string
}

// Fake is a metastore in memory.
type Fake struct {
	// URI is its first server's.
	URI string

	mu      sync.Mutex
	tables  map[string]*Table
	locks   []fakeLock
	lastID  int64
	timeout string
	calls   map[string]int
	hook    func(method string) Fault
}

type fakeLock struct {
	id      int64
	agent   string
	objects []string
}

// StartFake runs one until the test ends.
func StartFake(t testing.TB, tables ...Table) *Fake {
	f := &Fake{tables: map[string]*Table{}, calls: map[string]int{}, timeout: "300s"}
	f.Put(tables...)
	f.URI, _ = f.AddServer(t)
	return f
}

// AddServer opens another port to the same tables and locks. stop also ends its connections.
func (f *Fake) AddServer(t testing.TB) (uri string, stop func()) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	var conns sync.Map
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			conns.Store(conn, nil)
			go f.serve(conn)
		}
	}()
	stop = func() {
		_ = listener.Close()
		for conn := range conns.Range {
			_ = conn.(net.Conn).Close()
		}
	}
	t.Cleanup(stop)
	return "thrift://" + listener.Addr().String(), stop
}

func (f *Fake) locked() func() {
	f.mu.Lock()
	return f.mu.Unlock
}

// Put adds or replaces tables.
func (f *Fake) Put(tables ...Table) {
	defer f.locked()()
	for _, table := range tables {
		f.tables[table.Database+"."+table.Name] = &table
	}
}

// Inject runs hook before each call, in place of any earlier hook. It may block.
func (f *Fake) Inject(hook func(method string) Fault) {
	defer f.locked()()
	f.hook = hook
}

// FailAt injects a fault into the nth call of a method from now on, or into all if n is 0.
func (f *Fake) FailAt(method string, n int, fault Fault) {
	before := f.Calls(method)
	f.Inject(func(called string) Fault {
		if called == method && (n == 0 || f.Calls(method) == before+n) {
			return fault
		}
		return NoFault
	})
}

// Calls counts those of a method.
func (f *Fake) Calls(method string) int {
	defer f.locked()()
	return f.calls[method]
}

// SetLockTimeout sets what it tells of hive.txn.timeout. It removes no lock by itself.
func (f *Fake) SetLockTimeout(timeout string) {
	defer f.locked()()
	f.timeout = timeout
}

// Lock queues another job's request for "database.table".
func (f *Fake) Lock(object string) {
	defer f.locked()()
	f.lastID++
	f.locks = append(f.locks, fakeLock{f.lastID, "other", []string{object}})
}

// RemoveLocks removes all, as if they had timed out.
func (f *Fake) RemoveLocks() {
	defer f.locked()()
	f.locks = nil
}

// Locks returns what is locked or waited for, as "a.b c.d".
func (f *Fake) Locks() string {
	defer f.locked()()
	var objects []string
	for _, l := range f.locks {
		objects = append(objects, l.objects...)
	}
	return strings.Join(objects, " ")
}

// Partitions returns those of "database.table" in order, as "a b".
func (f *Fake) Partitions(table string) string {
	defer f.locked()()
	return strings.Join(slices.Sorted(slices.Values(f.tables[table].Partitions)), " ")
}

// throw is the reply with a method's nth exception.
func throw(n int16) fields { return fields{n: fields{1: "no such object"}} }

func (f *Fake) answer(method string, args fields) fields {
	defer f.locked()()
	request, _ := args[1].(fields)
	switch method {
	case "set_ugi":
		return fields{0: []any{}}
	case "get_config_value":
		return fields{0: f.timeout}
	case "get_all_databases":
		return fields{0: f.names(func(t *Table) string { return t.Database })}
	case "get_database":
		if !slices.Contains(f.names(func(t *Table) string { return t.Database }), any(strings.ToLower(args[1].(string)))) {
			return throw(1)
		}
		return fields{0: fields{1: args[1]}}
	case "get_all_tables":
		return fields{0: f.names(func(t *Table) string { return map[string]string{t.Database: t.Name}[strings.ToLower(args[1].(string))] })}
	case "get_table_objects_by_name_req":
		return fields{0: fields{1: f.describe(request)}}
	case "get_table_objects_by_name":
		return fields{0: f.describe(args)}
	case "get_partition", "drop_partition":
		return f.partition(method == "drop_partition", args)
	case "add_partition":
		t := f.tables[request[2].(string)+"."+request[3].(string)]
		if value := request[1].([]any)[0].(string); !slices.Contains(t.Partitions, value) {
			t.Partitions = append(t.Partitions, value)
			return fields{0: request}
		}
		return throw(2)
	}
	return f.answerOnLocks(method, request)
}

func (f *Fake) names(of func(*Table) string) (names []any) {
	distinct := map[string]bool{}
	for _, t := range f.tables {
		distinct[of(t)] = true
	}
	delete(distinct, "")
	for _, name := range slices.Sorted(maps.Keys(distinct)) {
		names = append(names, name)
	}
	return names
}

func (f *Fake) describe(request fields) (tables []any) {
	for _, name := range request[2].([]any) {
		t := f.tables[request[1].(string)+"."+name.(string)]
		if t == nil {
			continue
		}
		storage := fields{1: []any{fields{1: "id", 2: "bigint"}}, 2: t.Location, 3: "org.apache.paimon.hive.mapred.PaimonInputFormat", 4: "org.apache.paimon.hive.mapred.PaimonOutputFormat"}
		if t.Foreign {
			storage[3] = "org.apache.hadoop.mapred.TextInputFormat"
		}
		table := fields{1: t.Name, 2: t.Database, 7: storage, 9: t.Parameters}
		if t.Partitions != nil {
			table[8] = []any{fields{1: "dt", 2: "string"}}
		}
		tables = append(tables, table)
	}
	return tables
}

func (f *Fake) partition(drop bool, args fields) fields {
	t := f.tables[args[1].(string)+"."+args[2].(string)]
	i := slices.Index(t.Partitions, args[3].([]any)[0].(string))
	switch {
	case i < 0 && drop:
		return throw(1)
	case i < 0:
		return throw(2)
	case drop:
		t.Partitions = slices.Delete(t.Partitions, i, i+1)
		return fields{0: true}
	}
	return fields{0: fields{1: args[3], 2: args[1], 3: args[2]}}
}

func (f *Fake) answerOnLocks(method string, request fields) fields {
	i := slices.IndexFunc(f.locks, func(l fakeLock) bool { return request[1] == any(l.id) })
	switch {
	case method == "lock":
		f.lastID++
		l := fakeLock{id: f.lastID, agent: request[5].(string)}
		for _, component := range request[1].([]any) {
			l.objects = append(l.objects, component.(fields)[3].(string)+"."+component.(fields)[4].(string))
		}
		i, f.locks = len(f.locks), append(f.locks, l)
	case method == "show_locks":
		var shown []any
		for i, l := range f.locks {
			if slices.Contains(l.objects, request[1].(string)+"."+request[2].(string)) {
				shown = append(shown, fields{1: l.id, 5: f.state(i), 10: "writer", 11: "its-host", 13: l.agent})
			}
		}
		return fields{0: fields{1: shown}}
	case i < 0:
		return throw(cmp.Or(map[string]int16{"check_lock": 3}[method], 1))
	case method == "unlock":
		f.locks = slices.Delete(f.locks, i, i+1)
		return fields{}
	case method == "heartbeat":
		return fields{}
	}
	return fields{0: fields{1: f.locks[i].id, 2: f.state(i)}}
}

func (f *Fake) state(i int) int32 {
	const acquired, waiting = 1, 2
	for _, earlier := range f.locks[:i] {
		if slices.ContainsFunc(earlier.objects, func(object string) bool { return slices.Contains(f.locks[i].objects, object) }) {
			return waiting
		}
	}
	return acquired
}
