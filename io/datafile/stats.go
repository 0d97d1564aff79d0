package datafile

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/lakedredge/dredge/io/datafile/internal/layout"
	"github.com/lakedredge/dredge/io/internal/pqfile"
	"github.com/lakedredge/dredge/model/paimon"
)

// statsMode is what a manifest records of a column.
type statsMode struct {
	counts bool
	// boundUnits is the length to which bounds are cut, or 0 for no bounds.
	boundUnits int
}

const fullBounds = math.MaxInt32

// statsFormat is how a table keeps statistics in its manifests.
type statsFormat struct {
	modes []statsMode // by top-level field
	dense bool
}

// keyStatsMode is that of a primary key's columns.
var keyStatsMode = statsMode{counts: true, boundUnits: 128}

// statsFormat is given the fields whose statistics are those of the key too.
func (o *optionReader) statsFormat(fields []paimon.Field, key []int) statsFormat {
	usual := o.statsMode("metadata.stats-mode", statsMode{counts: true, boundUnits: 16})
	first := o.number("metadata.stats-keep-first-n-columns", -1)
	f := statsFormat{dense: o.flag("metadata.stats-dense-store", true)}
	var counted int64
	for i, field := range fields {
		option := "fields." + field.Name + ".stats-mode"
		if _, set := o.Options[option]; !set && slices.Contains(key, i) {
			f.modes = append(f.modes, keyStatsMode)
			continue
		}
		if counted == first {
			usual = statsMode{}
		}
		counted++
		f.modes = append(f.modes, o.statsMode(option, usual))
	}
	return f
}

func (o *optionReader) statsMode(key string, fallback statsMode) statsMode {
	text, set := o.Options[key]
	switch mode := strings.ToLower(text); {
	case !set:
		return fallback
	case mode == "none":
		return statsMode{}
	case mode == "counts":
		return statsMode{counts: true}
	case mode == "full":
		return statsMode{counts: true, boundUnits: fullBounds}
	case strings.HasPrefix(mode, "truncate(") && strings.HasSuffix(mode, ")"):
		if n, err := strconv.ParseInt(mode[len("truncate("):len(mode)-1], 10, 32); err == nil && n > 0 {
			return statsMode{counts: true, boundUnits: int(n)}
		}
	}
	o.fail(fmt.Errorf("option %s: %q is not none, counts, full or truncate(N)", key, text))
	return fallback
}

// valueStats returns a finished file's statistics for its manifest entry, and
// the columns that they cover, nil meaning all.
func (f *format) valueStats(w *pqfile.Writer) (stats paimon.Stats, names []string, err error) {
	var lows, highs []any
	var types []paimon.DataType
	names, stats.NullCounts = []string{}, []*int64{}
	next := f.records.firstValue()
	for i, field := range f.schema.Fields {
		// pypaimon fails at a list of columns that names those of row tracking, as Java's does.
		if f.tracks && i == len(f.schema.Fields)-trackingColumns && len(names) < i {
			break
		}
		index := next
		next += layout.Width(field.Type)
		var low, high any
		var nulls *int64
		if mode := f.stats.modes[i]; mode.counts && !layout.IsNested(field.Type) {
			column := w.Stats(index)
			low, high = mode.bounds(column, pqfile.OrderOf(f.parquet.Column(index)), field.Type)
			nulls = &column.Nulls
		} else if f.stats.dense {
			continue
		}
		field.Type.NotNull = false
		names, types = append(names, field.Name), append(types, field.Type)
		lows, highs, stats.NullCounts = append(lows, low), append(highs, high), append(stats.NullCounts, nulls)
	}
	if len(names) == len(f.schema.Fields) {
		names = nil
	}
	if stats.Min, err = paimon.EncodeRow(lows, types); err == nil {
		stats.Max, err = paimon.EncodeRow(highs, types)
	}
	return stats, names, err
}

// bounds returns both of a column's bounds or neither.
func (m statsMode) bounds(s pqfile.Stats, order pqfile.Order, t paimon.DataType) (low, high any) {
	// Paimon 1.x compares binary values as signed, so it would skip files wrongly.
	if t.Kind == paimon.TypeBinary || t.Kind == paimon.TypeVarBinary {
		return nil, nil
	}
	// Readers may take full bounds for values of the column.
	if m.boundUnits == 0 || m.boundUnits == fullBounds && s.Loose {
		return nil, nil
	}
	s = s.Shorten(order, m.boundUnits)
	if s.Min == nil || order == pqfile.TextOrder && (!utf8.Valid(s.Min) || !utf8.Valid(s.Max)) {
		return nil, nil
	}
	if low, high = layout.Bound(s.Min, t), layout.Bound(s.Max, t); low == nil || high == nil {
		return nil, nil
	}
	return low, high
}
