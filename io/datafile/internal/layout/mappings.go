package layout

import (
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/lakedredge/dredge/io/datafile/internal/column"
	"github.com/lakedredge/dredge/io/internal/pqfile"
	"github.com/lakedredge/dredge/model/paimon"
)

// Mappings returns a Mapping for each Parquet column of the current fields, from a
// file that was written with the old ones. As in Java, a field is matched by
// id and then found in the file by its old name, and the fields of partition,
// which maps names to values, take those values whatever the file holds.
func Mappings(file *schema.Schema, old, current []paimon.Field, partition map[string]column.Vector) ([]column.Mapping, error) {
	if err := CheckEvolution(old, current); err != nil {
		return nil, err
	}
	p := mapper{file: file, columns: map[schema.Node]int{}, ids: map[int]bool{}, foldedNames: map[string]bool{}}
	for i := range file.Root().NumFields() {
		stored := file.Root().Field(i)
		p.ids[int(stored.FieldID())], p.foldedNames[fold(stored.Name())] = true, true
	}
	for i := range file.NumColumns() {
		p.columns[file.Column(i).SchemaNode()] = i
	}
	oldByID := byID(old)
	for _, f := range current {
		start := len(p.mappings)
		err := p.topField(oldByID, f)
		if value, ok := partition[f.Name]; ok {
			if err != nil {
				p.mappings = append(p.mappings[:start], column.Mapping{})
			}
			p.mappings[start].Constant, p.mappings[start].Value = true, value
		} else if err != nil {
			return nil, inColumn(f.Name, err)
		}
	}
	return p.mappings, nil
}

type mapper struct {
	file     *schema.Schema
	columns  map[schema.Node]int
	mappings []column.Mapping
	// ids and foldedNames are those of the file's top-level fields.
	ids         map[int]bool
	foldedNames map[string]bool
}

// levels is the position of a walk down the file's schema and the output's.
type levels struct {
	// nulls has the output's definition level for each level at which the file
	// has a null or an empty collection above this position.
	nulls    []int16
	def, rep int16 // the output's
}

func (l levels) enter(storedOptional, optional bool) levels {
	if storedOptional {
		def := int16(column.Forbidden)
		if optional {
			def = l.def
		}
		l.nulls = append(slices.Clip(l.nulls), def)
	}
	if optional {
		l.def++
	}
	return l
}

func (l levels) enterRepeated() levels {
	l = l.enter(true, true)
	l.rep++
	return l
}

// defs returns the table for a column whose remaining levels all mean l.def.
func (l levels) defs(from *schema.Column) []int16 {
	rest := int(from.MaxDefinitionLevel()) + 1 - len(l.nulls)
	return slices.Concat(l.nulls, slices.Repeat([]int16{l.def}, rest))
}

func (p *mapper) topField(oldByID map[int]paimon.Field, f paimon.Field) error {
	if old, ok := oldByID[f.ID]; ok {
		if stored := child(p.file.Root(), old.Name); stored != nil {
			return p.value(stored, old.Type, f.Type, levels{})
		}
		// Migrated files lack the columns that were added before the migration.
		if f.Type.NotNull || p.resembles(old) {
			return pqfile.Unsupported("the file has no column named %q", old.Name)
		}
	}
	p.repeat(column.Mapping{Constant: true}, f.Type)
	return nil
}

func (p *mapper) repeat(m column.Mapping, t paimon.DataType) {
	for range Width(t) {
		p.mappings = append(p.mappings, m)
	}
}

func child(group *schema.GroupNode, name string) schema.Node {
	if i := group.FieldIndexByName(name); i >= 0 {
		return group.Field(i)
	}
	return nil
}

// resembles reports whether a reader that goes by field id, or ignores case,
// would find the field. Writing nulls could then lose data.
func (p *mapper) resembles(f paimon.Field) bool { return p.ids[f.ID] || p.foldedNames[fold(f.Name)] }

func fold(name string) string { return strings.ToLower(strings.ToUpper(name)) }

func isRepeated(n schema.Node) bool { return n.RepetitionType() == parquet.Repetitions.Repeated }

func (p *mapper) value(stored schema.Node, old, current paimon.DataType, at levels) error {
	at = at.enter(stored.RepetitionType() == parquet.Repetitions.Optional, !current.NotNull)
	group, nested := stored.(*schema.GroupNode)
	switch {
	case isRepeated(stored) || nested != IsNested(current):
		return otherLayout(old)
	case !nested:
		return p.leaf(stored, old, current, at)
	case current.Kind == paimon.TypeRow:
		return p.row(group, old, current, at)
	case current.Kind == paimon.TypeVariant:
		return p.variant(group, current, at)
	case group.NumFields() != 1 || !isRepeated(group.Field(0)):
		return otherLayout(old)
	case current.Kind == paimon.TypeArray:
		return p.elements(group, old, current, at.enterRepeated())
	}
	return p.entries(group.Field(0), old, current, at.enterRepeated())
}

func otherLayout(t paimon.DataType) error {
	return pqfile.Unsupported("the file does not store it in the layout of %s", t)
}

func (p *mapper) row(stored *schema.GroupNode, old, current paimon.DataType, at levels) error {
	oldByID, start := byID(old.Fields), len(p.mappings)
	var added []int
	for _, f := range current.Fields {
		was, ok := oldByID[f.ID]
		if !ok {
			for range Width(f.Type) {
				added = append(added, len(p.mappings))
				p.mappings = append(p.mappings, column.Mapping{})
			}
			continue
		}
		field := child(stored, was.Name)
		if field == nil {
			return pqfile.Unsupported("the file has no field named %q", was.Name)
		}
		if err := p.value(field, was.Type, f.Type, at); err != nil {
			return inColumn(f.Name, err)
		}
	}
	// CheckEvolution has made sure that one field is kept.
	kept := slices.IndexFunc(p.mappings[start:], func(m column.Mapping) bool { return m.From != nil })
	neighbour := p.mappings[start+kept]
	for _, i := range added {
		p.mappings[i] = column.Mapping{
			From: neighbour.From, Index: neighbour.Index, Defs: at.defs(neighbour.From), Added: true, RowRep: at.rep,
		}
	}
	return nil
}

func (p *mapper) elements(list *schema.GroupNode, old, current paimon.DataType, at levels) error {
	repeated, threeLevels := list.Field(0).(*schema.GroupNode)
	if !threeLevels {
		if IsNested(*current.Element) {
			return otherLayout(old)
		}
		return p.leaf(list.Field(0), *old.Element, *current.Element, at.enter(false, !current.Element.NotNull))
	}
	// With these names, or several fields, the repeated group is itself the
	// element, and readers disagree about it.
	if repeated.NumFields() != 1 || repeated.Name() == "array" || repeated.Name() == list.Name()+"_tuple" {
		return pqfile.Unsupported("the file stores it as a legacy two-level list of groups")
	}
	return p.value(repeated.Field(0), *old.Element, *current.Element, at)
}

func (p *mapper) entries(stored schema.Node, old, current paimon.DataType, at levels) error {
	entry, ok := stored.(*schema.GroupNode)
	if !ok || entry.NumFields() != 2 || entry.Field(0).Name() == "value" {
		return otherLayout(old)
	}
	oldKey, oldValue := entryTypes(old)
	key, value := entryTypes(current)
	if err := p.value(entry.Field(0), oldKey, key, at); err != nil {
		return err
	}
	return p.value(entry.Field(1), oldValue, value, at)
}

func (p *mapper) leaf(stored schema.Node, old, current paimon.DataType, at levels) (err error) {
	m := p.withDefs(stored, at.defs(p.file.Column(p.columns[stored])))
	m.Cast, err = cast(storedAs(m.From), old, current)
	p.mappings = append(p.mappings, m)
	return err
}

// withDefs maps a column of the file, with the output's definition level for each of its own.
func (p *mapper) withDefs(stored schema.Node, defs []int16) column.Mapping {
	index := p.columns[stored]
	m := column.Mapping{From: p.file.Column(index), Index: index}
	if !isIdentity(defs) {
		m.Defs = defs
	}
	return m
}

func isIdentity(defs []int16) bool {
	for i, def := range defs {
		if int(def) != i {
			return false
		}
	}
	return true
}
