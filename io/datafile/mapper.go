package datafile

import (
	"context"
	"fmt"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/lakedredge/dredge/internal/fileindex"
	"github.com/lakedredge/dredge/io/datafile/internal/column"
	"github.com/lakedredge/dredge/io/datafile/internal/layout"
	"github.com/lakedredge/dredge/io/internal/pqfile"
	"github.com/lakedredge/dredge/model/paimon"
)

// maxCachedBytes bounds the cache of mappings. Most jobs need one or two.
const maxCachedBytes = 8 << 20

// mapping says where each column of the output is in inputs of one schema.
type mapping struct {
	columns []column.Mapping
	memory  int64
}

// mapper works out how to read inputs under the current schema.
type mapper struct {
	current     *paimon.Schema
	partition   map[string]column.Vector
	schemas     func(context.Context, int64) (*paimon.Schema, error)
	mappings    map[mappingKey]*mapping
	cachedBytes int64
	// records is nil for an append table.
	records *recordLayout
	// tracks says that current ends with the fields of row tracking.
	tracks  bool
	indexes []fileindex.Index
}

type mappingKey struct {
	schemaID int64
	stored   string
}

func newMapper(job *Job) (*mapper, error) {
	p := &mapper{current: job.Schema, partition: map[string]column.Vector{}, schemas: job.Schemas, mappings: map[mappingKey]*mapping{}}
	if len(job.Schema.PartitionKeys) == 0 {
		return p, nil
	}
	types := job.Schema.PartitionTypes()
	values, err := paimon.DecodeRow(job.Partition, types)
	if err != nil {
		return nil, fmt.Errorf("read the partition of the files to merge: %w", err)
	}
	for i, key := range job.Schema.PartitionKeys {
		if p.partition[key], err = layout.Store(values[i], types[i]); err != nil {
			return nil, fmt.Errorf("partition column %q: %w", key, err)
		}
	}
	return p, nil
}

// newMapper returns the mapper for the outputs of an append table.
func (f *format) newMapper(job *Job) (*mapper, error) {
	p, err := newMapper(job)
	if err == nil {
		p.current, p.tracks, p.indexes = f.schema, f.tracks, f.indexes.All
	}
	return p, err
}

// open checks an input against its manifest entry, and returns its row groups
// and how to read them.
func (p *mapper) open(ctx context.Context, in *fetched) ([]pqfile.Group, *mapping, error) {
	switch untracked := checkTracking(&in.File, p.tracks); {
	case !p.hasSchema(in.Input):
		return nil, nil, noSchema(in.Input)
	case in.File.SchemaID > p.current.ID:
		// Columns that were added since would be lost.
		return nil, nil, pqfile.Unsupported("its schema %d is newer than the job's, %d", in.File.SchemaID, p.current.ID)
	case untracked != nil:
		return nil, nil, untracked
	case in.err != nil:
		return nil, nil, in.err
	}
	footer, err := pqfile.ReadFooter(in.tail)
	if err != nil {
		return nil, nil, err
	}
	if footer.Rows != in.File.RowCount {
		return nil, nil, pqfile.Damaged("it holds %d rows, the manifest says %d", footer.Rows, in.File.RowCount)
	}
	if deleted(in.Deleted) > 0 && in.Deleted.Maximum() >= uint64(footer.Rows) {
		return nil, nil, pqfile.Damaged("it holds %d rows, but its deletion vector names row %d", footer.Rows, in.Deleted.Maximum())
	}
	mapping, err := p.mapping(ctx, in.Input, footer)
	return footer.Groups, mapping, err
}

func (p *mapper) mapping(ctx context.Context, in *Input, footer *pqfile.Footer) (*mapping, error) {
	key := mappingKey{in.File.SchemaID, footer.SchemaKey}
	if known, ok := p.mappings[key]; ok {
		return known, nil
	}
	old, err := p.schemaOf(ctx, in)
	if err != nil {
		return nil, err
	}
	columns, err := p.columns(footer, old)
	if err != nil {
		return nil, err
	}
	checkIndexed(columns, p.current.Fields, p.indexes)
	made := &mapping{columns, int64(max(len(columns), footer.Schema.NumColumns()))*mappingMemory + 2*int64(len(key.stored))}
	if p.cachedBytes += made.memory; p.cachedBytes > maxCachedBytes {
		clear(p.mappings)
		p.cachedBytes = made.memory
	}
	p.mappings[key] = made
	return made, nil
}

func (p *mapper) hasSchema(in *Input) bool {
	return in.Schema == nil && p.schemas != nil || in.Schema != nil && in.Schema.ID == in.File.SchemaID
}

func noSchema(in *Input) error {
	return fmt.Errorf("merge %q: its schema %d was not given", in.Path, in.File.SchemaID)
}

// schemaOf returns the schema that a file was written with.
func (p *mapper) schemaOf(ctx context.Context, in *Input) (*paimon.Schema, error) {
	switch {
	case !p.hasSchema(in):
		return nil, noSchema(in)
	case in.Schema != nil:
		return in.Schema, nil
	}
	return p.schemas(ctx, in.File.SchemaID)
}

func (p *mapper) columns(footer *pqfile.Footer, old *paimon.Schema) ([]column.Mapping, error) {
	if p.tracks {
		return layout.TrackedMappings(footer.Schema, old.Fields, p.current.Fields, p.partition)
	} else if p.records == nil {
		return layout.Mappings(footer.Schema, old.Fields, p.current.Fields, p.partition)
	}
	columns, err := layout.Mappings(footer.Schema, layout.RecordFields(old.Fields), layout.RecordFields(p.current.Fields), p.partition)
	if err != nil {
		return nil, err
	}
	return p.records.withKeyCopies(columns), nil
}

func deleted(positions *roaring64.Bitmap) int64 {
	if positions == nil {
		return 0
	}
	return int64(positions.GetCardinality())
}
