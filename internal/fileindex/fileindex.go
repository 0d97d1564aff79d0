// Package fileindex reads the options that give each data file of a table an index, and says
// which of those indexes dredge can build.
package fileindex

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/lakedredge/dredge/model/paimon"
)

// The kinds of index that dredge builds.
const (
	Bloom  = "bloom-filter"
	Bitmap = "bitmap"
)

const (
	prefix, suffix = "file-index.", ".columns"
	// MaxBloomBytes is the largest bloom filter, which is built in memory.
	MaxBloomBytes = 64 << 20
	// MaxEmbeddedBytes is the most that goes in a manifest, whatever the table allows.
	// Entries are held in memory and sent between workers.
	MaxEmbeddedBytes = 4 << 20
	maxBlockBytes    = 1 << 20
)

// Indexes is what each data file of a table gets.
type Indexes struct {
	// All is sorted by name, and then by kind.
	All []Index
	// EmbeddedBytes is the most that goes in the manifest, and not in a file beside the data file.
	EmbeddedBytes int64
}

// Index is an index of a column, or of the values that a map has for one key.
type Index struct {
	Kind string
	// Name is the column's, followed by any key in square brackets.
	Name string
	// Field is the column's place in the schema.
	Field  int
	OfKey  bool
	MapKey string
	// Type is that of the indexed values.
	Type paimon.DataType

	// A bloom filter has so many bits, and sets so many for a value.
	Bits, Hashes int
	// A bitmap index has a version, and from the second on keeps its values in blocks.
	Version, BlockBytes int
}

// IsColumnsOption reports whether an option asks for an index.
func IsColumnsOption(key, value string) bool {
	return value != "" && strings.HasPrefix(key, prefix) && strings.HasSuffix(key[len(prefix)-1:], suffix)
}

// Read returns the indexes that options ask for on some fields. An error says which cannot
// be built, and why.
func Read(fields []paimon.Field, options paimon.Options) (found Indexes, err error) {
	for _, key := range slices.Sorted(maps.Keys(options)) {
		if !IsColumnsOption(key, options[key]) {
			continue
		}
		for name := range strings.SplitSeq(options[key], ",") {
			index := Index{Kind: strings.TrimSuffix(key[len(prefix):], suffix), Name: strings.TrimSpace(name)}
			if index.Name == "" {
				continue
			} else if err := index.read(fields, options); err != nil {
				return found, fmt.Errorf("it has %s=%s: %w", key, options[key], err)
			}
			found.All = append(found.All, index)
		}
	}
	if len(found.All) == 0 {
		return found, nil
	}
	order := func(a, b Index) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Kind, b.Kind)) }
	slices.SortFunc(found.All, order)
	found.All = slices.CompactFunc(found.All, func(a, b Index) bool { return order(a, b) == 0 })
	threshold, err := options.MemorySize(prefix+"in-manifest-threshold", 500)
	found.EmbeddedBytes = min(threshold, MaxEmbeddedBytes)
	return found, err
}

var (
	// Paimon has either index for these.
	commonKinds = []paimon.TypeKind{
		paimon.TypeChar, paimon.TypeVarChar, paimon.TypeTinyInt, paimon.TypeSmallInt, paimon.TypeInt, paimon.TypeBigInt,
		paimon.TypeFloat, paimon.TypeDouble, paimon.TypeDate, paimon.TypeTime, paimon.TypeTimestamp, paimon.TypeTimestampLTZ,
	}
	otherKinds = map[string][]paimon.TypeKind{Bloom: {paimon.TypeBinary, paimon.TypeVarBinary}, Bitmap: {paimon.TypeBoolean}}
)

func (x *Index) read(fields []paimon.Field, options paimon.Options) error {
	if x.Kind != Bloom && x.Kind != Bitmap {
		return fmt.Errorf("dredge builds only %s and %s indexes, and merged files would lose this one", Bloom, Bitmap)
	}
	column := x.Name
	if before, key, found := strings.Cut(x.Name, "["); found && strings.HasSuffix(key, "]") {
		column, x.MapKey, x.OfKey = before, strings.TrimSuffix(key, "]"), true
	}
	if x.Field = slices.IndexFunc(fields, func(f paimon.Field) bool { return f.Name == column }); x.Field < 0 {
		return fmt.Errorf("there is no column %q to index", column)
	}
	if x.Type = fields[x.Field].Type; x.OfKey {
		if x.Type.Kind != paimon.TypeMap || x.Type.Key.Kind != paimon.TypeChar && x.Type.Key.Kind != paimon.TypeVarChar {
			return fmt.Errorf("column %q is not a MAP with keys of text", column)
		}
		x.Type = *x.Type.Value
	}
	if !slices.Contains(commonKinds, x.Type.Kind) && !slices.Contains(otherKinds[x.Kind], x.Type.Kind) {
		return fmt.Errorf("%q has type %s, for which Paimon has no such index", x.Name, x.Type)
	}
	// A key's own option comes before its map's. Paimon ignores those of a name with a dot.
	option := func(name string) string {
		key := prefix + x.Kind + "." + x.Name + "." + name
		if _, set := options[key]; !set || strings.Contains(x.Name, ".") {
			key = prefix + x.Kind + "." + column + "." + name
		}
		if strings.Contains(column, ".") {
			return ""
		}
		return key
	}
	if x.Kind == Bloom {
		return x.readBloom(options, option)
	}
	return x.readBitmap(options, option)
}

func (x *Index) readBloom(options paimon.Options, option func(string) string) error {
	items, err := options.Int(option("items"), 1_000_000)
	if err != nil {
		return err
	}
	text := options.Text(option("fpp"), "0.1")
	fpp, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil || !(fpp > 0 && fpp <= 1) {
		return fmt.Errorf("option %s: %q is not a chance between 0 and 1", option("fpp"), text)
	} else if items < 1 {
		return fmt.Errorf("option %s: must be above zero", option("items"))
	}
	ln2 := math.Log(2)
	bits := -float64(items) * math.Log(fpp) / (ln2 * ln2)
	if bits >= 8*MaxBloomBytes {
		return fmt.Errorf("the bloom filter of %q would take more than %d MiB", x.Name, MaxBloomBytes>>20)
	}
	x.Bits = int(bits)/8*8 + 8
	x.Hashes = max(1, int(math.Round(float64(x.Bits)/float64(items)*ln2)))
	return nil
}

func (x *Index) readBitmap(options paimon.Options, option func(string) string) error {
	version, versionErr := options.Int(option("version"), 2)
	block, blockErr := options.MemorySize(option("index-block-size"), 16<<10)
	x.Version, x.BlockBytes = int(version), int(min(block, maxBlockBytes))
	if versionErr == nil && version != 1 && version != 2 {
		versionErr = errors.New("dredge builds only versions 1 and 2 of the bitmap index")
	}
	return cmp.Or(versionErr, blockErr)
}

// MaxValueBytes returns the length of the longest value that the index takes. Paimon's own
// writer fails at one that does not fit a block.
func (x *Index) MaxValueBytes() int {
	if x.Kind == Bloom {
		return math.MaxInt
	}
	return max(x.BlockBytes, 64<<10)
}
