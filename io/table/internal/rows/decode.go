package rows

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lakedredge/dredge/model/paimon"
)

// Decode stores each row of f in target, and then calls row, whose error is
// returned as it is. It reports the fields that target does not know.
func Decode(f File, target Target, row func() error) ([]paimon.UnknownField, error) {
	var p compiler
	read, err := p.compile(f.Type(), target.NotNull(), "")
	if err != nil {
		return nil, err
	}
	c := new(Cursor)
	err = f.Blocks(func(data []byte, count int64) error {
		for *c = (Cursor{data: data}); count > 0; count-- {
			if read(c); c.err != nil {
				return c.err
			}
			if err := row(); err != nil {
				return err
			}
		}
		if c.Len() > 0 {
			return errors.New("a block holds more than its count of records")
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return p.unknown, nil
}

// step consumes one value.
type step = func(*Cursor)

// compiler matches a file's types with a target once, so that decoding a row
// looks nothing up.
type compiler struct {
	unknown []paimon.UnknownField
}

func (p *compiler) compile(t *Type, target Target, path string) (step, error) {
	switch {
	case t.Kind == Union:
		return p.union(t, target, path)
	case t.Kind == Null && target.required:
		return func(c *Cursor) { c.fail(fmt.Errorf("%s is null", describe(path))) }, nil
	case t.Kind == Null:
		return func(*Cursor) {}, nil
	case t.Kind != target.kind && (!isSized(t.Kind) || !isSized(target.kind)):
		return nil, fmt.Errorf("%s has type %s, not %s", describe(path), t.Kind, target.kind)
	case t.Kind == Record:
		return p.record(t, target, path)
	case t.Kind == Array:
		return p.array(t, target, path)
	case target.read != nil:
		return target.read, nil
	case t.Kind == Long:
		return func(c *Cursor) { c.Long() }, nil
	}
	return func(c *Cursor) { c.Bytes() }, nil
}

func isSized(k Kind) bool { return k == Bytes || k == String }

func describe(path string) string {
	return cmp.Or(strings.TrimSuffix(path, "."), "the record")
}

func (p *compiler) union(t *Type, target Target, path string) (step, error) {
	branches := make([]step, len(t.Children))
	for i, child := range t.Children {
		if child.Kind == Null && !target.required {
			continue
		}
		var err error
		if branches[i], err = p.compile(child, target, path); err != nil {
			return nil, err
		}
	}
	return func(c *Cursor) {
		if i := c.Long(); uint64(i) >= uint64(len(branches)) {
			c.fail(fmt.Errorf("%s has no union branch %d", describe(path), i))
		} else if read := branches[i]; read != nil {
			read(c)
		}
	}, nil
}

func (p *compiler) record(t *Type, target Target, path string) (step, error) {
	for _, f := range target.fields {
		if f.required && !slices.Contains(t.Names, f.Name) {
			return nil, fmt.Errorf("%s%s is missing", path, f.Name)
		}
	}
	steps := make([]step, len(t.Children))
	for i, name := range t.Names {
		known := target.field(name)
		if known < 0 && target.partial {
			steps[i] = skipper(t.Children[i])
			continue
		} else if known < 0 {
			steps[i] = p.unknownField(t.Children[i], path+name)
			continue
		}
		if slices.Index(t.Names, name) < i {
			return nil, fmt.Errorf("%s%s occurs twice", path, name)
		}
		var err error
		if steps[i], err = p.compile(t.Children[i], target.fields[known].Target, path+name+"."); err != nil {
			return nil, err
		}
	}
	done := target.done
	return func(c *Cursor) {
		for _, read := range steps {
			read(c)
		}
		if done != nil {
			done()
		}
	}, nil
}

func (p *compiler) array(t *Type, target Target, path string) (step, error) {
	read, err := p.compile(t.Children[0], *target.item, path)
	if err != nil {
		return nil, err
	}
	afterItem, done := target.afterItem, target.done
	if done == nil {
		return func(c *Cursor) { c.Items(read) }, nil
	}
	store := func(c *Cursor) {
		read(c)
		afterItem()
	}
	return func(c *Cursor) {
		c.Items(store)
		done()
	}, nil
}

func (p *compiler) unknownField(t *Type, name string) step {
	var budget int
	return func(c *Cursor) {
		budget = MaxItems
		p.unknown = paimon.NoteUnknown(p.unknown, name, c.value(t, &budget))
	}
}

// skipper returns the step that passes over a value.
func skipper(t *Type) step {
	children := make([]step, len(t.Children))
	for i, child := range t.Children {
		children[i] = skipper(child)
	}
	switch t.Kind {
	case Bool:
		return func(c *Cursor) { c.Take(1) }
	case Long:
		return func(c *Cursor) { c.Long() }
	case Bytes, String:
		return func(c *Cursor) { c.Bytes() }
	case Union:
		return func(c *Cursor) {
			if i := slices.Index(t.Children, c.branch(t)); i >= 0 {
				children[i](c)
			}
		}
	case Array:
		return func(c *Cursor) { c.Items(children[0]) }
	case Map:
		item := func(c *Cursor) { c.Bytes(); children[0](c) }
		return func(c *Cursor) { c.Items(item) }
	case Record:
		return func(c *Cursor) {
			for _, skip := range children {
				skip(c)
			}
		}
	}
	return func(c *Cursor) { c.Take(int64(t.Size)) } // A Null has no size.
}
