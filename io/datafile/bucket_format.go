package datafile

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/lakedredge/dredge/internal/mergetree"
	"github.com/lakedredge/dredge/io/datafile/internal/column"
	"github.com/lakedredge/dredge/io/datafile/internal/layout"
	"github.com/lakedredge/dredge/io/datafile/internal/sortkey"
	"github.com/lakedredge/dredge/io/internal/pqfile"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
)

// recordLayout is the Parquet columns of a primary-key table: copies of the key's unless
// it is thin, the sequence number, the kind, and the table's own. An append table's is nil.
type recordLayout struct {
	// key has the fields of the key, and copies how many of them are stored twice.
	key    []int
	copies int
	// columnOf has the first column of each field, and fieldOf the field of each column
	// that holds one's values.
	columnOf, fieldOf []int
}

func newRecordLayout(fields []paimon.Field, key []int, thin bool) *recordLayout {
	l := &recordLayout{key: key}
	if !thin {
		l.copies, l.fieldOf = len(key), slices.Clone(key)
	}
	l.fieldOf = append(l.fieldOf, -1, -1)
	for i, field := range fields {
		l.columnOf = append(l.columnOf, len(l.fieldOf))
		l.fieldOf = append(l.fieldOf, slices.Repeat([]int{i}, layout.Width(field.Type))...)
	}
	return l
}

func (l *recordLayout) sequenceColumn() int { return l.copies }
func (l *recordLayout) kindColumn() int     { return l.copies + 1 }

func (l *recordLayout) firstValue() int {
	if l == nil {
		return 0
	}
	return l.copies + 2
}

// thinKey returns the fields of the key if they are stored only once.
func (l *recordLayout) thinKey() []int {
	if l == nil || l.copies > 0 {
		return nil
	}
	return l.key
}

func (l *recordLayout) storedFields(fields []paimon.Field) (stored []paimon.Field) {
	if l == nil {
		return fields
	}
	for _, i := range l.key[:l.copies] {
		stored = append(stored, layout.KeyCopy(fields[i]))
	}
	return append(stored, layout.RecordFields(fields)...)
}

// withKeyCopies adds the copies of the key to the other columns' mappings. As in Java, an
// input's own copies are never read.
func (l *recordLayout) withKeyCopies(columns []column.Mapping) (all []column.Mapping) {
	for _, i := range l.key[:l.copies] {
		all = append(all, columns[l.columnOf[i]-l.copies])
	}
	return append(all, columns...)
}

// checkSameKey refuses files whose order, and whose manifest entries' bounds, are those of another key.
func checkSameKey(old, current *paimon.Schema) error {
	same := slices.EqualFunc(old.PrimaryKeys, current.PrimaryKeys, func(oldName, name string) bool {
		a, _ := old.Field(oldName)
		b, _ := current.Field(name)
		return a.ID == b.ID && a.Type.Kind == b.Type.Kind && a.Type.Precision == b.Type.Precision && a.Type.Scale == b.Type.Scale
	})
	if !same {
		return pqfile.Unsupported("the primary key or its types changed after the file was written")
	}
	return nil
}

// keyedTable is how a primary-key table's records are merged into one level.
type keyedTable struct {
	rules mergetree.Rules
	// The formats of data files, changelog files and temporary files have the same columns.
	data, log, spill *format
	keys             *sortkey.Codec
	smallBytes       int64
}

// perLevelOptions has the option that each takes the place of.
var perLevelOptions = map[string]string{
	"file.compression.per.level":    "file.compression",
	"metadata.stats-mode.per.level": "metadata.stats-mode",
}

func newKeyedTable(s *paimon.Schema, options paimon.Options, level int32) (_ *keyedTable, err error) {
	t, effective := &keyedTable{}, *s
	if options != nil {
		effective.Options = options
	}
	if i := slices.IndexFunc(s.Fields, func(f paimon.Field) bool { return f.Type.Contains(paimon.TypeVariant) }); i >= 0 {
		return nil, pqfile.Unsupported("column %q: the type VARIANT is not supported in a primary-key table", s.Fields[i].Name)
	}
	if t.rules, err = mergetree.ReadRules(&effective); err != nil {
		if _, refused := errors.AsType[compaction.Unsupported](err); refused {
			err = pqfile.Unsupported("%w", err)
		}
		return nil, err
	}
	s = asStored(s, &t.rules)
	options = paimon.Options{"target-file-size": "128 mb"}
	maps.Copy(options, effective.Options)
	sizes, sizesErr := compaction.ReadOptions(options)
	thin, thinErr := options.Bool("data-file.thin-mode", false)
	if err := cmp.Or(sizesErr, thinErr); err != nil {
		return nil, err
	}
	t.smallBytes = sizes.SmallBytes
	if err := t.readFormats(s, options, level, newRecordLayout(s.Fields, t.rules.Key, thin)); err != nil {
		return nil, err
	}
	var columns []*schema.Column
	var types []paimon.DataType
	for _, i := range t.rules.Key {
		columns, types = append(columns, t.column(i)), append(types, s.Fields[i].Type)
	}
	t.keys = sortkey.NewCodec(columns, types)
	return t, nil
}

// asStored returns a schema with the nullability of its files. Under deduplicate, Paimon
// lets a retraction carry only its key and its sequence fields, whatever is NOT NULL.
func asStored(s *paimon.Schema, rules *mergetree.Rules) *paimon.Schema {
	if rules.Engine != mergetree.Deduplicate {
		return s
	}
	stored := *s
	stored.Fields = slices.Clone(s.Fields)
	for i, field := range s.Fields {
		if !slices.Contains(s.PrimaryKeys, field.Name) && !slices.Contains(rules.SequenceFields, i) {
			stored.Fields[i].Type.NotNull = false
		}
	}
	return &stored
}

// column returns the column of a field that is not nested.
func (t *keyedTable) column(field int) *schema.Column {
	return t.data.parquet.Column(t.data.records.columnOf[field])
}

// readFormats changes options.
func (t *keyedTable) readFormats(s *paimon.Schema, options paimon.Options, level int32, records *recordLayout) (err error) {
	for perLevel, usual := range perLevelOptions {
		values, err := options.PerLevel(perLevel)
		if err != nil {
			return err
		}
		if value, set := values[level]; set {
			options[usual] = value
		}
	}
	if t.data, err = newFormatWith(s, options, records); err != nil {
		return err
	}
	t.log = t.data
	if t.rules.Logs() {
		options["data-file.prefix"] = options.Text("changelog-file.prefix", "changelog-")
		for own, usual := range map[string]string{"changelog-file.compression": "file.compression", "changelog-file.stats-mode": "metadata.stats-mode"} {
			if value, set := options[own]; set {
				options[usual] = value
			}
		}
		if t.log, err = newFormatWith(s, options, records); err != nil {
			return err
		}
	}
	// A temporary file is read once, soon, and beside many others. So speed and small pages
	// count for more than size.
	spill := *t.data
	spill.columns, spill.targetBytes, spill.blockBytes = slices.Clone(spill.columns), max(spill.targetBytes, 128<<20), 128<<20
	for i := range spill.columns {
		c := &spill.columns[i]
		c.Codec, c.PageBytes, c.DictionaryBytes = pqfile.Codec{Method: codecs["snappy"], Hasty: true}, min(c.PageBytes, 256<<10), min(c.DictionaryBytes, 64<<10)
	}
	t.spill = &spill
	return nil
}
