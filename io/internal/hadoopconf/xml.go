package hadoopconf

import (
	"bytes"
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxFileBytes = 8 << 20
	maxIncludes  = 8 // How deeply files may include each other.
)

type element struct {
	XMLName  xml.Name
	Attrs    []xml.Attr `xml:",any,attr"`
	Text     string     `xml:",chardata"`
	Children []element  `xml:",any"`
}

// field returns the text of a child, or else the attribute of that name.
func (e element) field(name string) string {
	text := ""
	for _, attr := range e.Attrs {
		if attr.Name.Local == name {
			text = attr.Value
		}
	}
	for _, child := range e.Children {
		if child.XMLName.Local == name {
			text = cmp.Or(child.Text, text)
		}
	}
	return strings.TrimSpace(text)
}

func (c *Conf) parse(path string, data []byte, read ReadFunc, depth int) error {
	if len(data) > maxFileBytes {
		return fmt.Errorf("%s is larger than %d MiB", path, maxFileBytes>>20)
	}
	// The declared encoding is passed over: the properties that matter here are ASCII.
	decoder := xml.NewDecoder(transform.NewReader(bytes.NewReader(data), unicode.BOMOverride(unicode.UTF8.NewDecoder())))
	decoder.CharsetReader = func(_ string, text io.Reader) (io.Reader, error) { return text, nil }
	var root element
	switch err := decoder.Decode(&root); {
	case errors.Is(err, io.EOF):
		return fmt.Errorf("%s has no <configuration> element", path)
	case err != nil:
		return fmt.Errorf("%s: %w", path, err)
	case depth == 0 && root.XMLName.Local != "configuration":
		return fmt.Errorf("%s starts with <%s>, not <configuration>", path, root.XMLName.Local)
	}
	return c.add(path, []element{root}, read, depth)
}

func (c *Conf) add(path string, elements []element, read ReadFunc, depth int) (err error) {
	for _, e := range elements {
		switch e.XMLName.Local {
		case "configuration":
			err = c.add(path, e.Children, read, depth)
		case "include":
			err = c.include(path, e, read, depth)
		case "property":
			// Hadoop and Paimon both pass over a property with no value.
			if name, value := e.field("name"), e.field("value"); name != "" && value != "" && !c.final[name] {
				c.Set(name, value)
				c.final[name] = e.field("final") == "true"
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// include follows an xi:include, or takes its xi:fallback if the file is absent.
func (c *Conf) include(path string, e element, read ReadFunc, depth int) error {
	href := e.field("href")
	switch {
	case depth == maxIncludes:
		return fmt.Errorf("%s: xi:include goes more than %d files deep; do they include each other?", path, maxIncludes)
	case href == "", strings.HasPrefix(href, "http:"), strings.HasPrefix(href, "https:"):
		return fmt.Errorf("%s: an xi:include must name a file in its href", path)
	case !strings.HasPrefix(href, "/") && !strings.Contains(href, ":/"):
		href = path[:strings.LastIndexByte(path, '/')+1] + href
	}
	data, err := read(href)
	if err == nil {
		return c.parse(href, data, read, depth+1)
	}
	for _, child := range e.Children {
		if child.XMLName.Local == "fallback" && errors.Is(err, fs.ErrNotExist) {
			return c.add(path, child.Children, read, depth)
		}
	}
	return fmt.Errorf("%s includes a file that cannot be read: %w", path, err)
}
