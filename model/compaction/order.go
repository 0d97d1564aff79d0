package compaction

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/lakedredge/dredge/internal/field"
	"github.com/lakedredge/dredge/model/paimon"
)

// The strategies of an [Order], as Paimon spells them.
const (
	// LinearOrder sorts by the first column, then by the second, and so on.
	LinearOrder = "order"
	// ZOrder and HilbertOrder follow a curve, on which rows are near in all columns at once.
	ZOrder       = "zorder"
	HilbertOrder = "hilbert"
)

// LeftFewRuns is why the new files of a table with incremental clustering stay as they are.
const LeftFewRuns = "too few sorted runs in the partition to cluster them yet; a full compaction would"

// Order says how the rows of an append table are sorted. The zero value leaves them unsorted.
type Order struct {
	Strategy string
	Columns  []string
}

// Sort is what a [Task] says besides its files, if their rows are to be sorted. Such a task
// is carried out whole or not at all.
type Sort struct {
	Order Order
	// InputLevels has the level of each of the task's files. Only clustering gives one above 0.
	InputLevels []int32
	OutputLevel int32
	// Ranges, if above 1, is into how many ranges a cluster should cut the order, each of which
	// one worker sorts. The task is then alone in its part.
	Ranges int
}

// ParseOrder reads a strategy in any case, and columns with commas between them.
func ParseOrder(strategy, columns string) Order {
	o := Order{Strategy: strings.ToLower(strings.TrimSpace(strategy))}
	if strings.TrimSpace(columns) != "" {
		for name := range strings.SplitSeq(columns, ",") {
			o.Columns = append(o.Columns, strings.TrimSpace(name))
		}
	}
	return o
}

func (o Order) String() string { return o.Strategy + "(" + strings.Join(o.Columns, ", ") + ")" }

// IsZero reports whether nothing is to be sorted.
func (o Order) IsZero() bool { return o.Strategy == "" && len(o.Columns) == 0 }

// Validate returns the first fault that shows without a table.
func (o Order) Validate() error {
	if o.IsZero() {
		return nil
	}
	return o.validate(field.Text("{Order.Strategy}"), field.Text("{Order.Columns}"))
}

// validate takes what the user calls the two parts.
func (o Order) validate(strategy, columns string) error {
	switch {
	case o.Strategy == "":
		return fmt.Errorf("%s needs %s: order, zorder or hilbert", columns, strategy)
	case !slices.Contains([]string{LinearOrder, ZOrder, HilbertOrder}, o.Strategy):
		return fmt.Errorf("%s takes order, zorder or hilbert, not %q", strategy, o.Strategy)
	case len(o.Columns) == 0:
		return fmt.Errorf("%s needs %s, the columns to sort by", strategy, columns)
	}
	for i, name := range o.Columns {
		if name == "" {
			return fmt.Errorf("%s has an empty name; write it as column,column", columns)
		} else if slices.Contains(o.Columns[:i], name) {
			return fmt.Errorf("%s names %q twice", columns, name)
		}
	}
	return nil
}

// Check returns an [Unsupported] if a table cannot be sorted in this order.
func (o Order) Check(schema *paimon.Schema) error {
	bucket, err := schema.Options.Bucket()
	tracked, trackedErr := schema.Options.Bool("row-tracking.enabled", false)
	switch err := cmp.Or(o.validate(field.Text("{Order.Strategy}"), field.Text("{Order.Columns}")), err, trackedErr); {
	case err != nil:
		return err
	case len(schema.PrimaryKeys) > 0:
		return Unsupported("it has a primary key, and dredge sorts only append tables")
	case bucket != -1:
		return unsupported("it has fixed buckets (bucket=%d), and dredge sorts only tables with bucket=-1", bucket)
	case tracked:
		return Unsupported("it has row-tracking.enabled=true, and sorting would change its row ids")
	}
	for _, name := range o.Columns {
		column, found := schema.Field(name)
		if !found {
			return unsupported("it has no column %q to sort by", name)
		} else if column.Type.Contains(paimon.TypeRow, paimon.TypeArray, paimon.TypeMap, paimon.TypeMultiset, paimon.TypeVariant) {
			return unsupported("column %q has type %s, whose values have no order", name, column.Type)
		}
	}
	return nil
}

// clusteringOptions give a table an order. The last two are older names.
var clusteringOptions = []string{"clustering.incremental", "clustering.columns", "clustering.strategy", "sink.clustering.by-columns", "sink.clustering.strategy"}

// ClusteringOf returns the order in which a table is clustered incrementally, or else the zero one.
func ClusteringOf(o paimon.Options) Order {
	if incremental, _ := o.Bool("clustering.incremental", false); !incremental { // checkClustering refuses another value.
		return Order{}
	}
	order := ParseOrder(o.Text("clustering.strategy", o.Text("sink.clustering.strategy", "auto")), o.Text("clustering.columns", o["sink.clustering.by-columns"]))
	switch columns := len(order.Columns); {
	case order.Strategy != "auto" && order.Strategy != "":
	case columns <= 1:
		order.Strategy = LinearOrder
	case columns <= 4:
		order.Strategy = ZOrder
	default:
		order.Strategy = HilbertOrder
	}
	return order
}

// checkClustering refuses a table that has an order, unless compaction can keep it.
func checkClustering(schema *paimon.Schema) error {
	if _, err := schema.Options.Bool("clustering.incremental", false); err != nil {
		return Unsupported(err.Error())
	}
	if order := ClusteringOf(schema.Options); !order.IsZero() {
		if err := cmp.Or(order.validate("clustering.strategy", "clustering.columns"), order.Check(schema)); err != nil {
			return unsupported("it has clustering.incremental=true, but %v", err)
		}
		return nil
	}
	for _, key := range []string{"clustering.columns", "sink.clustering.by-columns"} {
		if value := strings.TrimSpace(schema.Options[key]); value != "" {
			return unsupported("it has %s=%s: merging would undo the sort order; set clustering.incremental=true to have it kept", key, value)
		}
	}
	return nil
}

// CheckSortedEntry is [CheckEntry] for a sort, which also takes clustered files.
func CheckSortedEntry(e *paimon.Entry) error {
	unclustered := *e
	unclustered.File.Level = min(e.File.Level, 0)
	return CheckEntry(&unclustered)
}
