// Package partitions decides which partitions of a Paimon table have expired, as Java
// Paimon does. It does no I/O and reads no clock.
package partitions

import (
	"encoding/hex"
	"fmt"
	"math"
	"strings"

	"github.com/lakedredge/dredge/model/paimon"
)

// Partition is one partition of a table, with a tally of its manifest entries.
type Partition struct {
	// Row is its values, serialized as Java does. Other writers' bytes may differ.
	Row string
	Tally
}

// Tally sums up manifest entries. A DELETE counts against its ADD.
type Tally struct {
	Files, Bytes, Rows int64
	// UpdatedMillis is the newest creation time among the entries, DELETEs included, as
	// an instant. It is [Undated] if one of them has none.
	UpdatedMillis int64
}

// Undated is later than any cutoff.
const Undated = math.MaxInt64

// Add adds other to t.
func (t *Tally) Add(other Tally) {
	*t = Tally{t.Files + other.Files, t.Bytes + other.Bytes, t.Rows + other.Rows, max(t.UpdatedMillis, other.UpdatedMillis)}
}

// Normalize returns a serialized partition as [Partition.Row] has it.
func Normalize(row []byte, types []paimon.DataType) (string, error) {
	values, err := paimon.DecodeRow(row, types)
	if err == nil {
		row, err = paimon.EncodeRow(values, types)
	}
	if err != nil {
		return "", fmt.Errorf("read partition: %w", err)
	}
	return string(row), nil
}

// Printer prints the values of a table's partitions.
type Printer struct {
	types    []paimon.DataType
	nullName string
	// internal prints a date as its number of days, and readable as a date.
	internal, readable paimon.Schema
}

// NewPrinter returns the printer for a table.
func NewPrinter(schema *paimon.Schema) *Printer {
	p := &Printer{types: schema.PartitionTypes(), nullName: schema.Options.Text("partition.default-name", paimon.DefaultPartitionName), internal: *schema, readable: *schema}
	p.internal.Options = paimon.Options{"partition.default-name": p.nullName}
	p.readable.Options = paimon.Options{"partition.default-name": p.nullName, "partition.legacy-name": "false"}
	return p
}

// print leaves a blank string as it is, where a path has the name of null.
func (p *Printer) print(as *paimon.Schema, row string) (values []any, texts []string, err error) {
	if values, err = paimon.DecodeRow([]byte(row), p.types); err == nil {
		texts, err = as.PartitionValues([]byte(row))
	}
	if err != nil {
		return nil, nil, err
	}
	for i, value := range values {
		if text, ok := value.(string); ok {
			texts[i] = text
		}
	}
	return values, texts, nil
}

// Name returns "k1=v1/k2=v2". Unlike a path, it tells null from every string.
func (p *Printer) Name(row string) string {
	values, texts, err := p.print(&p.readable, row)
	if err != nil {
		return hex.EncodeToString([]byte(row))
	}
	for i, key := range p.readable.PartitionKeys {
		if texts[i] = paimon.EscapePathName(texts[i]); values[i] == p.nullName {
			texts[i] = `"` + texts[i] + `"`
		}
		texts[i] = paimon.EscapePathName(key) + "=" + texts[i]
	}
	return strings.Join(texts, "/")
}
