package rules

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/lakedredge/dredge/internal/quantity"
)

// MaxBytes bounds a file.
const MaxBytes = 1 << 20

// lineError is a fault at a line of the file.
type lineError struct {
	line int
	error
}

func (e lineError) Error() string { return fmt.Sprintf("line %d: %v", e.line, e.error) }

// at gives an error the line of a node, unless it has one.
func at(n *yaml.Node, err error) error {
	if err == nil || errors.As(err, new(lineError)) {
		return err
	}
	return lineError{n.Line, err}
}

// document returns the root of a file's one document, or nil if it has none.
func document(data []byte) (*yaml.Node, error) {
	if len(data) > MaxBytes {
		return nil, fmt.Errorf("it has more than %d bytes, which is too many for a configuration", MaxBytes)
	}
	var root *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var doc yaml.Node
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			return root, nil
		} else if err != nil {
			return nil, syntaxError(err)
		} else if isNull(doc.Content[0]) {
			continue
		} else if root != nil {
			return nil, at(&doc, errors.New("a second document starts here; remove the --- line"))
		}
		root = doc.Content[0]
	}
}

// syntaxError adds the usual cause to the parser's message.
func syntaxError(err error) error {
	text := strings.TrimPrefix(err.Error(), "yaml: ")
	if strings.HasPrefix(text, "found character") {
		text = "line 1: " + text // The parser counts from 0, and names no such line.
	}
	for sign, advice := range map[string]string{
		"UTF-":               "save the file as UTF-8",
		"control characters": "save the file as plain text, in UTF-8",
		"cannot start any":   "indent with spaces, not tabs, and quote a value that starts with @, % or `",
		"unknown anchor":     "a pattern is a regular expression, so write .* for any text",
		"unknown escape":     "put a pattern with a backslash in single quotes",
		"alphabetic or num":  "a pattern is a regular expression, so write .* for any text",
	} {
		if strings.Contains(text, sign) {
			return fmt.Errorf("%s; %s", text, advice)
		}
	}
	return fmt.Errorf("%s; it is not valid YAML there, or just before", text)
}

func isNull(n *yaml.Node) bool { return n.Tag == "!!null" }

func resolved(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// reader takes the value of a key.
type reader func(*yaml.Node) error

// pairs calls read for each key of a mapping, which may be empty.
func pairs(n *yaml.Node, read func(key string, value *yaml.Node) error) error {
	if isNull(n) {
		return nil
	} else if n.Kind != yaml.MappingNode {
		return at(n, errors.New("expected keys and values here, as in \"key: value\", with a space after the colon"))
	}
	seen := map[string]int{}
	for pair := range slices.Chunk(n.Content, 2) {
		key := pair[0]
		if line, repeated := seen[key.Value]; repeated {
			return at(key, fmt.Errorf("%q is also on line %d; keep one", key.Value, line))
		}
		seen[key.Value] = key.Line
		if err := read(key.Value, resolved(pair[1])); err != nil {
			return at(key, err)
		}
	}
	return nil
}

// section reads a mapping that has no keys but the known ones.
func section(known map[string]reader) reader {
	return func(n *yaml.Node) error {
		return pairs(n, func(key string, value *yaml.Node) error {
			read, ok := known[key]
			if !ok {
				return fmt.Errorf("there is no key %+q here; there are %s", key, strings.Join(slices.Sorted(maps.Keys(known)), ", "))
			}
			err := read(value)
			if err != nil && !errors.As(err, new(lineError)) {
				err = fmt.Errorf("%s: %w", key, err)
			}
			return err
		})
	}
}

// value reads a single value with parse, and gives it to set.
func value[T any](parse func(string) (T, error), set func(T)) reader {
	return func(n *yaml.Node) error {
		text := strings.TrimSpace(n.Value)
		switch {
		case n.Kind != yaml.ScalarNode:
			return errors.New("it takes a single value")
		case isNull(n) || text == "":
			return errors.New("it has no value")
		case strings.ContainsAny(text, "“”‘’"):
			return fmt.Errorf("%s has curly quotes; write straight ones", text)
		}
		parsed, err := parse(text)
		if err == nil {
			set(parsed)
		}
		return err
	}
}

func into[T any](target *T, parse func(string) (T, error)) reader {
	return value(parse, func(parsed T) { *target = parsed })
}

// items reads each value of a list, or a single one.
func items(read reader) reader {
	return func(n *yaml.Node) error {
		if n.Kind != yaml.SequenceNode {
			return read(n)
		}
		for _, item := range n.Content {
			if err := read(resolved(item)); err != nil {
				return at(item, err)
			}
		}
		return nil
	}
}

func parseText(text string) (string, error) { return text, nil }

func parseCount(text string) (int, error) {
	n, err := strconv.ParseInt(text, 10, 32)
	if err != nil || n < 1 {
		return 0, fmt.Errorf("%q is not a whole number of at least 1", text)
	}
	return int(n), nil
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "on", "yes":
		return true, nil
	case "false", "off", "no":
		return false, nil
	}
	return false, fmt.Errorf("%q is neither true nor false", text)
}

// parseDuration refuses the forms that mean far less than they seem to.
func parseDuration(text string) (time.Duration, error) {
	d, err := quantity.Duration(text)
	switch unit := strings.Trim(text, "0123456789 \t"); {
	case err != nil:
		return 0, err
	case d != 0 && unit == "":
		return 0, fmt.Errorf("%s needs a unit, as in 7d or 12h", text)
	case unit == "M":
		return 0, fmt.Errorf("%s would be minutes, not months; write min or d", text)
	}
	return d, nil
}

// durationFrom also bounds a duration from above, so that sums of times cannot overflow.
func durationFrom(least time.Duration) func(string) (time.Duration, error) {
	const days = 2000
	return func(text string) (time.Duration, error) {
		d, err := parseDuration(text)
		if err == nil && (d < least || d > days*24*time.Hour) {
			err = fmt.Errorf("%s is not from %v to %d days", text, least, days)
		}
		return d, err
	}
}
