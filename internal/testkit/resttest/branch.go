package resttest

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/paimon"
)

// branch is one of a table's, for a caller that has locked the server.
type branch struct {
	*Table
	// files is what clients can read, and own where the server keeps its records. Unless
	// Config.Unfiled is set, they are the same.
	files, own *table.Table
}

func write(t *table.Table, path string, data []byte) {
	check(t.Store().WriteFile(background, path, data, store.Overwrite))
}

func remove(t *table.Table, path string) { check(store.Remove(background, t.Store(), path)) }

func (s *Server) database(name string) map[string]*Table {
	if s.databases[name] == nil {
		refuse(http.StatusNotFound, "DATABASE", name)
	}
	return s.databases[name]
}

// add gives a table a folder that its name does not tell.
func (s *Server) add(database, name string) branch {
	if s.database(database)[name] != nil {
		refuse(http.StatusConflict, "TABLE", name)
	}
	t := &Table{server: s, database: database, name: name, id: uuid.NewString(), options: map[string]string{}}
	t.Path = store.Join(s.config.Root, "tbl-"+t.id)
	s.databases[database][name] = t
	return t.on("")
}

func (s *Server) branch(database, object string) branch {
	name, on, _ := strings.Cut(object, "$branch_")
	t := s.databases[database][name]
	if t == nil || on != "" && !slices.Contains(must(t.on("").own.Branches(background)), on) {
		refuse(http.StatusNotFound, "TABLE", object)
	}
	return t.on(on)
}

func (t *Table) on(name string) branch {
	b := branch{Table: t, files: table.Open(t.server.config.Store, t.Path).Branch(name)}
	if b.own = b.files; t.server.config.Unfiled > 0 {
		b.own = table.Open(store.Local(), store.Join(t.server.hidden, t.id)).Branch(name)
	}
	if name != "" {
		b.files = b.own
	}
	return b
}

func (b branch) checkManaged() {
	if b.external {
		refuse(http.StatusNotImplemented, "TABLE", b.name)
	}
}

// schema returns the newest file, or nil for a table that is not Paimon's.
func (b branch) schema() (id int64, data []byte) {
	ids := must(b.files.SchemaIDs(background))
	if len(ids) == 0 {
		return 0, nil
	}
	id = ids[len(ids)-1]
	return id, must(b.files.Store().ReadFile(background, b.files.SchemaPath(id), paimon.MaxJSONBytes))
}

func (b branch) describe() object {
	schema := struct {
		Fields        []any             `json:"fields"`
		PartitionKeys []string          `json:"partitionKeys"`
		PrimaryKeys   []string          `json:"primaryKeys"`
		Options       map[string]string `json:"options"`
	}{Options: map[string]string{}}
	id, data := b.schema()
	if data != nil {
		check(json.Unmarshal(data, &schema))
	}
	maps.Copy(schema.Options, b.options)
	name, path := b.name, b.Path
	if b.own.BranchName() != table.MainBranch {
		name += "$branch_" + b.own.BranchName()
	}
	if store.IsLocal(path) {
		path = "file://" + path
	}
	return object{
		"id": b.id, "database": b.database, "name": name, "path": path, "isExternal": b.external, "schemaId": id, "schema": schema,
		"owner": "resttest", "createdAt": 1, "createdBy": "resttest", "updatedAt": 1, "updatedBy": "resttest",
	}
}

func (b branch) snapshotIDs() []int64 {
	return slices.Compact(slices.Sorted(slices.Values(append(must(b.files.SnapshotIDs(background)), must(b.own.SnapshotIDs(background))...))))
}

func (b branch) newestID() int64 { return slices.Max(append(b.snapshotIDs(), 0)) }

func (b branch) snapshot(id int64) *paimon.Snapshot {
	s, err := b.own.Snapshot(background, id)
	if errors.Is(err, store.ErrNotFound) {
		s, err = b.files.Snapshot(background, id)
	}
	if errors.Is(err, store.ErrNotFound) {
		refuse(http.StatusNotFound, "SNAPSHOT", strconv.FormatInt(id, 10))
	}
	return must(s, err)
}

func (b branch) setLatest(id int64) {
	write(b.own, b.own.HintPath(table.LatestSnapshotHint), strconv.AppendInt(nil, id, 10))
}

// commit also gives a file to the snapshot that is no longer among the unfiled.
func (b branch) commit(data []byte) bool {
	s := must(paimon.ParseSnapshot(data))
	if s.ID != b.newestID()+1 {
		return false
	}
	write(b.own, b.own.SnapshotPath(s.ID), data)
	b.setLatest(s.ID)
	if older, err := b.own.Snapshot(background, s.ID-int64(b.server.config.Unfiled)); err == nil && b.own != b.files {
		write(b.files, b.files.SnapshotPath(older.ID), older.Raw)
		remove(b.own, b.own.SnapshotPath(older.ID))
	}
	return true
}

func (b branch) rollBack(to int64) {
	b.snapshot(to)
	b.setLatest(to)
	for id := b.newestID(); id > to; id-- {
		remove(b.own, b.own.SnapshotPath(id))
		remove(b.files, b.files.SnapshotPath(id))
	}
}

func (b branch) tag(name string) *paimon.Snapshot {
	tag, err := b.own.Tag(background, name)
	if errors.Is(err, store.ErrNotFound) {
		refuse(http.StatusNotFound, "TAG", name)
	}
	return must(tag, err)
}

func (b branch) createTag(name string, id int64, at time.Time, retained time.Duration) {
	if slices.Contains(must(b.own.TagNames(background)), name) {
		refuse(http.StatusConflict, "TAG", name)
	}
	fields := onWire(b.snapshot(cmp.Or(id, b.newestID())))
	if retained > 0 {
		fields["tagCreateTime"] = []int{at.Year(), int(at.Month()), at.Day(), at.Hour(), at.Minute(), at.Second(), at.Nanosecond()}
		fields["tagTimeRetained"] = retained.Seconds()
	}
	write(b.own, b.own.TagPath(name), must(json.Marshal(fields)))
}

func (b branch) createBranch(name, fromTag string) {
	created := b.on(name)
	if fromTag != "" {
		s := b.tag(fromTag)
		write(created.own, created.own.SnapshotPath(s.ID), must(json.Marshal(onWire(s))))
	}
	id, schema := b.schema()
	write(created.own, created.own.SchemaPath(id), schema)
}
