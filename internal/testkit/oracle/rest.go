package oracle

// InREST returns a table of the REST catalog with the given options. The server chooses its folder.
func InREST(options map[string]string, database, name string) Table {
	t := Table{Path: database + "/" + name}
	for key, value := range options {
		t = t.With("rest:"+key, value)
	}
	return t
}

// Create is [JVM.Create] for a table of a REST catalog, with columns of types that are not nested.
func (p *PyPaimon) Create(table Table, schema Schema) error {
	return p.Call("create", table, schema, nil)
}

// RESTCall has names that no path of a [Table] could hold.
type RESTCall struct{ Database, Table, PageToken string }

// CallREST has Java's client make the config call, list a table's branches, list the tables of its
// database from a page token, and create that database. Only the options of catalog are used.
func (j *JVM) CallREST(catalog Table, names RESTCall) error {
	return j.Call("callRest", catalog, names, nil)
}
