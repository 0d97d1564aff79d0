package catalog

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/lakedredge/dredge/io/internal/rest"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/paimon"
)

// schemaFolder has the server's schema as its newest. Paimon's clients take the options
// from there, and a server may have set or removed some without writing the file. A file with a
// higher id is a change that the server has not made, so no writer has it and it is not listed.
type schemaFolder struct{ *servedBranch }

// ask gives a table with no Path for a branch that the server does not know.
func (d schemaFolder) ask(ctx context.Context) (*rest.Table, error) {
	described, err := ask(ctx, d.servedBranch, func(ctx context.Context, name rest.Name) (rest.Table, error) {
		return d.describe(ctx, name, d.files.Root())
	})
	if err == nil {
		d.memo.described.Store(&described)
	}
	return &described, err
}

func (d schemaFolder) list(ctx context.Context, req store.ListRequest) ([]store.Entry, error) {
	described, err := d.ask(ctx)
	if err != nil {
		return nil, err
	}
	entries, err := store.ListAll(ctx, d.store(), req)
	if described.Path != "" {
		entries = slices.DeleteFunc(entries, func(e store.Entry) bool {
			id, numbered := idOf(strings.TrimPrefix(e.Name, "schema-"))
			return numbered && id > described.SchemaID
		})
		entries = withServed(entries, store.File, "schema-", []string{strconv.FormatInt(described.SchemaID, 10)})
	}
	return entries, err
}

func (d schemaFolder) read(ctx context.Context, f file, limit int64) (_ []byte, served bool, err error) {
	id, _ := idOf(f.name)
	described := d.memo.described.Load()
	if described == nil || id > described.SchemaID {
		if described, err = d.ask(ctx); err != nil {
			return nil, false, err
		}
	}
	data, err := d.readFile(ctx, f, limit)
	fields := fieldsOf(data)
	switch schema := described.Schema; {
	case described.Path == "" || id != described.SchemaID:
	case errors.Is(err, store.ErrNotFound):
		return documentOf(map[string]any{
			"version": paimon.SchemaVersion, "id": id, "fields": schema.Fields, "highestFieldId": highestFieldID(fieldsOf(fmt.Appendf(nil, `{"fields":%s}`, schema.Fields))),
			"partitionKeys": append([]string{}, schema.PartitionKeys...), "primaryKeys": append([]string{}, schema.PrimaryKeys...),
			"options": withOptions(nil, schema.Options),
		}), true, nil
	case fields != nil && schema.Options != nil:
		stored, _ := fields["options"].(map[string]any)
		fields["options"] = withOptions(stored, schema.Options)
		return documentOf(fields), true, nil
	}
	return data, false, err
}

// withOptions keeps only those of the file's that say where files are, since some may still be there.
func withOptions(stored map[string]any, served map[string]string) map[string]any {
	options := map[string]any{}
	maps.Copy(options, stored)
	maps.DeleteFunc(options, func(key string, _ any) bool { return !paimon.ShapesLayout(key) })
	for key, value := range served {
		options[key] = value
	}
	return options
}

// highestFieldID looks into nested types too.
func highestFieldID(node any) (highest int64) {
	switch node := node.(type) {
	case []any:
		for _, child := range node {
			highest = max(highest, highestFieldID(child))
		}
	case map[string]any:
		if id, ok := node["id"].(json.Number); ok {
			highest, _ = id.Int64()
		}
		highest = max(highest, highestFieldID(slices.Collect(maps.Values(node))))
	}
	return highest
}

func (d schemaFolder) stat(ctx context.Context, f file) (store.Entry, error) {
	return d.statStoredFirst(ctx, f)
}

func (d schemaFolder) write(context.Context, file, []byte, store.WriteMode) error {
	return d.refusal("change its schema")
}

func (d schemaFolder) remove(context.Context, file, string) error {
	return d.refusal("change its schema")
}
