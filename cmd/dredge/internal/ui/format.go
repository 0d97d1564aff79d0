package ui

import (
	"strconv"
	"strings"
	"time"

	"github.com/mattn/go-runewidth"

	"github.com/lakedredge/dredge/internal/human"
	"github.com/lakedredge/dredge/io/store"
)

// Instant writes a time with its offset, and also in UTC if that differs.
func Instant(t time.Time) string {
	text := t.Format(time.RFC3339)
	if _, offset := t.Zone(); offset != 0 {
		text += " = " + t.UTC().Format(time.RFC3339)
	}
	return text
}

// Name writes a file's or a table's name, which is a user's text. It is quoted if
// it could be misread, or could drive the terminal.
func Name(name string) string {
	if quoted := strconv.Quote(name); name == "" || strings.Contains(name, " ") || quoted[1:len(quoted)-1] != name {
		return quoted
	}
	return name
}

// Message writes a reason or an error on one line, with secrets removed and
// control characters escaped.
func Message(text string) string { return human.Printable(store.Redact(text)) }

// Table is aligned columns under a header.
type Table struct {
	Header []string
	// TextColumns is how many columns, from the left, are not aligned to the right.
	TextColumns int
	rows        [][]string
}

// Add adds a row with one cell for each column.
func (t *Table) Add(cells ...string) { t.rows = append(t.rows, cells) }

func (t *Table) String() string {
	rows := append([][]string{t.Header}, t.rows...)
	widths := make([]int, len(t.Header))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], runewidth.StringWidth(cell))
		}
	}
	var out strings.Builder
	for _, row := range rows {
		var line strings.Builder
		for i, cell := range row {
			if i < t.TextColumns {
				line.WriteString(runewidth.FillRight(cell, widths[i]) + "  ")
			} else {
				line.WriteString(runewidth.FillLeft(cell, widths[i]) + "  ")
			}
		}
		out.WriteString(strings.TrimRight(line.String(), " ") + "\n")
	}
	return out.String()
}
