// Package variant moves VARIANT values between the ways in which Parquet files store them:
// plain, as metadata and a value, or shredded, with parts of the value in typed columns.
//
// A value reads the same afterwards, down to the width of each number, so one that a typed
// column would change stays in binary form. The metadata is never changed. What cannot be
// moved exactly gives an error that matches pqfile.ErrUnsupported.
package variant

import (
	"fmt"
	"strings"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/lakedredge/dredge/io/internal/pqfile"
	"github.com/lakedredge/dredge/model/paimon"
)

const (
	metadataName = "metadata"
	valueName    = "value"
	typedName    = "typed_value"
)

// Layout is how one file stores a VARIANT. Its levels count from the variant's own group,
// so 0 means a variant that is not null.
type Layout struct {
	// Leaves are the columns, in the file's order. Metadata is the place of one of them.
	Leaves   []Leaf
	Metadata int
	root     *node
}

// Leaf is a column of a Layout.
type Leaf struct {
	Node   schema.Node
	MaxDef int16
}

// node is a group that holds a value: in binary form, typed, or for an object both.
type node struct {
	all span
	// def is the level from which the group is there.
	def int16
	// value is the leaf of the binary form, or -1.
	value int
	// typed is empty if there is no typed_value, and typedDef is the level from which that is there.
	typed    span
	typedDef int16

	// A typed_value is one of these three.
	scalar  *scalar
	fields  []field
	element *node

	fieldsByName map[string]int
	// rep is the repetition level of each element after the first.
	rep int16
}

type field struct {
	name string
	*node
}

// span is a range of leaves.
type span struct{ from, to int }

func (s span) empty() bool { return s.from == s.to }

// Parse reads the layout of a variant's group.
func Parse(group schema.Node) (*Layout, error) {
	l := &Layout{Metadata: -1}
	var err error
	if l.root, err = l.parseNode(group, 0, 0, true); err == nil && l.Metadata < 0 {
		err = malformed(group)
	}
	return l, err
}

func malformed(n schema.Node) error {
	return pqfile.Unsupported("the file does not store %q as a VARIANT is stored", n.Name())
}

// inside returns the level from which a node is there, given that of its parent.
func inside(n schema.Node, def int16) int16 {
	if n.RepetitionType() == parquet.Repetitions.Required {
		return def
	}
	return def + 1
}

func isRepeated(n schema.Node) bool { return n.RepetitionType() == parquet.Repetitions.Repeated }

func isPlain(n schema.Node) bool { return n.LogicalType() == nil || n.LogicalType().IsNone() }

func isBinary(n schema.Node) bool {
	leaf, ok := n.(*schema.PrimitiveNode)
	return ok && leaf.PhysicalType() == parquet.Types.ByteArray && isPlain(n)
}

func (l *Layout) addLeaf(n schema.Node, def int16) int {
	l.Leaves = append(l.Leaves, Leaf{n, inside(n, def)})
	return len(l.Leaves) - 1
}

func (l *Layout) parseNode(stored schema.Node, def, rep int16, top bool) (*node, error) {
	group, ok := stored.(*schema.GroupNode)
	if !ok || isRepeated(stored) {
		return nil, malformed(stored)
	}
	n := &node{all: span{from: len(l.Leaves)}, def: def, value: -1}
	for i := range group.NumFields() {
		switch child := group.Field(i); {
		case isRepeated(child):
			return nil, malformed(stored)
		case child.Name() == metadataName && top && l.Metadata < 0 && isBinary(child):
			l.Metadata = l.addLeaf(child, def)
		case child.Name() == valueName && n.value < 0 && isBinary(child):
			n.value = l.addLeaf(child, def)
		case child.Name() == typedName && n.typed.empty():
			n.typed.from, n.typedDef = len(l.Leaves), inside(child, def)
			if err := l.parseTyped(n, child, rep); err != nil {
				return nil, err
			}
			n.typed.to = len(l.Leaves)
		default:
			return nil, malformed(stored)
		}
	}
	if n.all.to = len(l.Leaves); n.value < 0 && n.typed.empty() {
		return nil, malformed(stored)
	}
	return n, nil
}

func (l *Layout) parseTyped(n *node, typed schema.Node, rep int16) (err error) {
	group, nested := typed.(*schema.GroupNode)
	if !nested {
		l.addLeaf(typed, n.def)
		n.scalar, err = scalarOf(typed.(*schema.PrimitiveNode))
		return err
	}
	if _, isList := group.LogicalType().(schema.ListLogicalType); isList && group.NumFields() == 1 {
		list, ok := group.Field(0).(*schema.GroupNode)
		if !ok || !isRepeated(list) || list.NumFields() != 1 {
			return malformed(typed)
		}
		n.rep = rep + 1
		n.element, err = l.parseNode(list.Field(0), inside(list.Field(0), n.typedDef+1), n.rep, false)
		return err
	}
	if !isPlain(group) || group.NumFields() == 0 {
		return malformed(typed)
	}
	n.fieldsByName = make(map[string]int, group.NumFields())
	for i := range group.NumFields() {
		stored := group.Field(i)
		child, err := l.parseNode(stored, inside(stored, n.typedDef), rep, false)
		if err != nil {
			return err
		}
		n.fields, n.fieldsByName[stored.Name()] = append(n.fields, field{stored.Name(), child}), i
	}
	if len(n.fieldsByName) < len(n.fields) {
		return malformed(typed)
	}
	return nil
}

// Alike reports whether two layouts have the same columns in the same order, so that each
// can be moved by itself.
func (l *Layout) Alike(other *Layout) bool { return l.spell() == other.spell() }

func (l *Layout) spell() string {
	var text strings.Builder
	fmt.Fprint(&text, l.Metadata)
	for _, leaf := range l.Leaves {
		fmt.Fprint(&text, " ", leaf.MaxDef)
	}
	l.root.spell(&text)
	return text.String()
}

func (n *node) spell(text *strings.Builder) {
	fmt.Fprintf(text, "(%d %d %v %d", n.def, n.value, n.typed, n.typedDef)
	if n.scalar != nil {
		fmt.Fprint(text, *n.scalar)
	} else if n.element != nil {
		n.element.spell(text)
	}
	for _, f := range n.fields {
		fmt.Fprintf(text, "%q", f.name)
		f.spell(text)
	}
	text.WriteByte(')')
}

// Shape returns what the layout shreds, for [Fields]. It is of the kind VARIANT if nothing is.
func (l *Layout) Shape() paimon.DataType { return l.root.shape() }

func (n *node) shape() paimon.DataType {
	switch {
	case n.scalar != nil:
		return n.scalar.dataType()
	case n.element != nil:
		return paimon.DataType{Kind: paimon.TypeArray, Element: new(n.element.shape())}
	case n.fields == nil:
		return paimon.DataType{Kind: paimon.TypeVariant}
	}
	row := paimon.DataType{Kind: paimon.TypeRow}
	for i, f := range n.fields {
		row.Fields = append(row.Fields, paimon.Field{ID: i, Name: f.name, Type: f.shape()})
	}
	return row
}
