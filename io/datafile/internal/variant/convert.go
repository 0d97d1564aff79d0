package variant

import (
	"github.com/lakedredge/dredge/io/internal/pqfile"
)

// Source gives the levels of an input's leaves, each in its own order.
type Source interface {
	// Peek returns a leaf's next levels, or -1 for both at its end.
	Peek(leaf int) (def, rep int16)
	// Take moves past them. A value is valid until the next call for that leaf.
	Take(leaf int) (value []byte)
}

// Sink takes the levels of the output's leaves, and copies each value.
type Sink interface {
	Put(leaf int, def, rep int16, value []byte)
}

// Conversion moves the variants of one column from one layout to another.
type Conversion struct {
	From, To *Layout
	// Absent has the output's definition level for each level at which the input has no
	// variant, or a negative number if the output must have one.
	Absent []int16
	// Def is the output's level for a variant that is there. Rep is the repetition level of
	// the collection around it, in both files.
	Def, Rep int16
}

// maxMembers limits a variant's names, and the fields and elements that are open at once.
const maxMembers = 1 << 20

var (
	errTooManyMembers = pqfile.Unsupported("it holds a VARIANT with more than %d fields or elements", maxMembers)
	errLevels         = pqfile.Damaged("the columns of a VARIANT disagree")
)

// Converter runs conversions, in buffers that it reuses.
type Converter struct {
	BufferLimit pqfile.BufferLimit

	*Conversion
	in      Source
	out     Sink
	names   dictionary
	members []member
	// value is the variant at hand in binary form, and rest the fields of an object that stay so.
	value, rest []byte
	shredder
}

// Next converts one variant, or one place where there is none, and reports whether the
// input had one left. It puts nothing in the leaf of the metadata, which does not change.
func (c *Converter) Next(conversion *Conversion, in Source, out Sink) (more bool, err error) {
	c.Conversion, c.in, c.out = conversion, in, out
	def, rep := in.Peek(c.From.Metadata)
	switch {
	case def < 0:
		return false, c.checkEnd()
	case int(def) < len(c.Absent) && c.Absent[def] < 0:
		return false, pqfile.Unsupported("it holds a null where the table's schema allows none")
	case int(def) < len(c.Absent):
		c.putNulls(c.To.root.all, c.Absent[def]-c.Def, rep)
		return true, c.skip(c.From.root.all, def-c.inputDef(), rep)
	}
	metadata, ok, err := c.take(c.From.Metadata, 0, rep)
	if err == nil && !ok {
		err = errMalformed
	}
	if err == nil {
		err = c.names.load(metadata)
	}
	if err != nil {
		return false, err
	}
	c.value, c.members = c.value[:0], c.members[:0]
	if err := c.assembleThere(c.From.root, rep); err != nil {
		return false, err
	}
	return true, c.write(rep)
}

func (c *Converter) checkEnd() error {
	for leaf := range c.From.Leaves {
		if def, _ := c.in.Peek(leaf); def >= 0 {
			return errLevels
		}
	}
	return nil
}

// inputDef is the input's level for a variant that is there.
func (c *Converter) inputDef() int16 { return int16(len(c.Absent)) }

// peek returns a leaf's definition level within the variant.
func (c *Converter) peek(leaf int) int16 {
	def, _ := c.in.Peek(leaf)
	return def - c.inputDef()
}

// take reads a leaf whose group is there from a level, and reports whether it has a value.
func (c *Converter) take(leaf int, groupDef, rep int16) (value []byte, ok bool, err error) {
	def, gotRep := c.in.Peek(leaf)
	if def -= c.inputDef(); def < groupDef || gotRep != rep {
		return nil, false, errLevels
	}
	return c.in.Take(leaf), def == c.From.Leaves[leaf].MaxDef, nil
}

// skip reads the leaves of a group that is null or empty, which all have the same levels.
func (c *Converter) skip(leaves span, def, rep int16) error {
	for leaf := leaves.from; leaf < leaves.to; leaf++ {
		if gotDef, gotRep := c.in.Peek(leaf); gotDef != def+c.inputDef() || gotRep != rep {
			return errLevels
		}
		c.in.Take(leaf)
	}
	return nil
}

// assembleThere is assemble for a value that cannot be missing.
func (c *Converter) assembleThere(n *node, rep int16) error {
	there, err := c.assemble(n, rep)
	if err == nil && !there {
		err = errMalformed
	}
	return err
}

// assemble appends a group's value in binary form, and reports whether it has one.
func (c *Converter) assemble(n *node, rep int16) (there bool, err error) {
	// Paimon reads no file in which a field's or an element's group is null.
	if n.def > 0 && c.peek(n.all.from) == n.def-1 {
		return false, errMalformed
	}
	var binary []byte
	hasBinary := false
	if n.value >= 0 {
		if binary, hasBinary, err = c.take(n.value, n.def, rep); err != nil {
			return false, err
		}
	}
	switch {
	case n.typed.empty() || c.peek(n.typed.from) < n.typedDef:
		if c.value, err = append(c.value, binary...), c.skip(n.typed, n.def, rep); err == nil && hasBinary && n != c.From.root {
			err = checkWhole(binary)
		}
		there = hasBinary
	case n.fields != nil:
		there, err = true, c.assembleObject(n, binary, hasBinary, rep)
	case hasBinary:
		err = errMalformed
	case n.element != nil:
		there, err = true, c.assembleArray(n, rep)
	default:
		var typed []byte
		if typed, there, err = c.take(n.typed.from, n.typedDef, rep); err == nil {
			c.value, err = n.scalar.appendValue(c.value, typed)
		}
	}
	if err != nil {
		return false, err
	}
	return there, c.checkSize()
}

// checkWhole refuses a value that is cut short, which would take in the bytes of the next.
func checkWhole(value []byte) error {
	_, err := cut(value)
	return err
}

func (c *Converter) checkSize() error {
	const memberBytes = 16
	size := int64(len(c.value) + memberBytes*len(c.members))
	if len(c.members) > maxMembers {
		return errTooManyMembers
	} else if size > maxValueBytes {
		return pqfile.Unsupported("it holds a VARIANT of more than %d bytes", maxValueBytes)
	}
	return c.BufferLimit.Check(size)
}

// maxValueBytes is low, since a conversion holds several copies of a value.
const maxValueBytes = 16 << 20

func (c *Converter) assembleObject(n *node, rest []byte, hasRest bool, rep int16) error {
	start, first := len(c.value), len(c.members)
	for _, f := range n.fields {
		offset := len(c.value) - start
		if there, err := c.assemble(f.node, rep); err != nil {
			return err
		} else if !there {
			continue
		}
		id, err := c.names.idOf(f.name)
		if err != nil {
			return err
		}
		c.members = append(c.members, member{id, offset})
	}
	if hasRest {
		if err := c.appendFields(n, rest, start); err != nil {
			return err
		}
	}
	if err := c.names.sort(c.members[first:]); err != nil {
		return err
	}
	c.enclose(start, first, basicObject)
	return nil
}

// appendFields adds the fields of an object that were not shredded.
func (c *Converter) appendFields(n *node, rest []byte, start int) error {
	if len(rest) == 0 || rest[0]&3 != basicObject {
		return errMalformed
	}
	object, err := openContainer(rest)
	if err != nil {
		return err
	}
	for i := range object.count {
		id := object.id(i)
		value, err := object.value(i)
		if err != nil {
			return err
		} else if id >= len(c.names.names) {
			return errMalformed
		} else if _, shredded := n.fieldsByName[string(c.names.names[id])]; shredded {
			return errMalformed
		}
		c.members, c.value = append(c.members, member{id, len(c.value) - start}), append(c.value, value...)
		if err := c.checkSize(); err != nil {
			return err
		}
	}
	return nil
}

func (c *Converter) assembleArray(n *node, rep int16) error {
	start, first := len(c.value), len(c.members)
	if c.peek(n.typed.from) == n.typedDef {
		c.enclose(start, first, basicArray)
		return c.skip(n.typed, n.typedDef, rep)
	}
	for more := true; more; more = rep == c.Rep+n.rep {
		c.members = append(c.members, member{offset: len(c.value) - start})
		if err := c.assembleThere(n.element, rep); err != nil {
			return err
		}
		_, rep = c.in.Peek(n.typed.from)
	}
	c.enclose(start, first, basicArray)
	return nil
}

func (c *Converter) enclose(start, firstMember, basic int) {
	c.value, c.members = enclose(c.value, start, c.members[firstMember:], basic), c.members[:firstMember]
}

// write puts the variant at hand in the output's leaves.
func (c *Converter) write(rep int16) error {
	root := c.To.root
	if root.typed.empty() {
		c.putBinary(root, c.value, rep)
		return nil
	}
	value, err := cut(c.value)
	if err == nil {
		err = c.names.check(value, 0)
	}
	if err != nil {
		return err
	}
	return c.shred(root, value, rep)
}

func (c *Converter) putNulls(leaves span, def, rep int16) {
	for leaf := leaves.from; leaf < leaves.to; leaf++ {
		if leaf != c.To.Metadata {
			c.out.Put(leaf, c.Def+def, rep, nil)
		}
	}
}

func (c *Converter) put(leaf int, value []byte, rep int16) {
	c.out.Put(leaf, c.Def+c.To.Leaves[leaf].MaxDef, rep, value)
}

func (c *Converter) putBinary(n *node, value []byte, rep int16) {
	c.put(n.value, value, rep)
	c.putNulls(n.typed, n.def, rep)
}

// shred is given a value that has been checked. The output's groups all have a binary leaf.
// Readers look for an object's fields and an array's elements only in typed columns, if
// there are any, but take a scalar from either.
func (c *Converter) shred(n *node, value []byte, rep int16) error {
	switch basic := value[0] & 3; {
	case n.fields != nil && basic == basicObject:
		return c.shredObject(n, value, rep)
	case n.element != nil && basic == basicArray:
		c.out.Put(n.value, c.Def+n.def, rep, nil)
		return c.shredArray(n, value, rep)
	case n.scalar != nil:
		if typed, ok := c.typed(n.scalar, value); ok {
			c.out.Put(n.value, c.Def+n.def, rep, nil)
			c.put(n.typed.from, typed, rep)
			return nil
		}
	}
	c.putBinary(n, value, rep)
	return nil
}

func (c *Converter) shredArray(n *node, value []byte, rep int16) error {
	array, err := openContainer(value)
	if array.count == 0 {
		c.putNulls(n.typed, n.typedDef, rep)
	}
	for i := 0; i < array.count && err == nil; i, rep = i+1, c.Rep+n.rep {
		if value, err = array.value(i); err == nil {
			err = c.shred(n.element, value, rep)
		}
	}
	return err
}

func (c *Converter) shredObject(n *node, value []byte, rep int16) error {
	object, err := openContainer(value)
	if err != nil {
		return err
	} else if object.count > maxMembers {
		return errTooManyMembers
	}
	shredded := make([][]byte, len(n.fields))
	c.rest, c.members = c.rest[:0], c.members[:0]
	for i := range object.count {
		value, err := object.value(i)
		if err != nil {
			return err
		} else if at, ok := n.fieldsByName[string(c.names.names[object.id(i)])]; ok {
			shredded[at] = value
		} else {
			c.members, c.rest = append(c.members, member{object.id(i), len(c.rest)}), append(c.rest, value...)
		}
	}
	if len(c.members) == 0 {
		c.out.Put(n.value, c.Def+n.def, rep, nil)
	} else {
		c.rest = enclose(c.rest, 0, c.members, basicObject) // They keep their writer's order.
		c.put(n.value, c.rest, rep)
	}
	for i := 0; i < len(n.fields) && err == nil; i++ {
		if f := n.fields[i]; shredded[i] == nil {
			c.putNulls(f.all, f.def, rep)
		} else {
			err = c.shred(f.node, shredded[i], rep)
		}
	}
	return err
}
