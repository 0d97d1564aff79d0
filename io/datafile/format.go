package datafile

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/lakedredge/dredge/internal/fileindex"
	"github.com/lakedredge/dredge/io/datafile/internal/column"
	"github.com/lakedredge/dredge/io/datafile/internal/layout"
	"github.com/lakedredge/dredge/io/internal/pqfile"
	"github.com/lakedredge/dredge/model/paimon"
)

// maxPageSetting caps the page and dictionary sizes that options ask for, so
// that pages stay within what a merge can read back.
const maxPageSetting = 16 << 20

var codecs = map[string]compress.Compression{
	"none":         compress.Codecs.Uncompressed,
	"uncompressed": compress.Codecs.Uncompressed,
	"zstd":         compress.Codecs.Zstd,
	"snappy":       compress.Codecs.Snappy,
	"gzip":         compress.Codecs.Gzip,
	"lz4":          compress.Codecs.Lz4,
	"lz4_raw":      compress.Codecs.Lz4Raw,
}

// format is how a table's data files are written.
type format struct {
	// schema has the table's fields as they are stored, and then those of row tracking.
	schema         *paimon.Schema
	parquet        *schema.Schema
	columns        []column.Settings
	stats          statsFormat
	targetBytes    int64
	blockBytes     int64
	prefix, suffix string
	// records is nil for an append table.
	records *recordLayout
	// tracks says that the table has row tracking.
	tracks bool
	// indexes are built only for an append table.
	indexes fileindex.Indexes
}

func newFormat(s *paimon.Schema, options paimon.Options) (*format, error) {
	if options == nil {
		options = s.Options
	}
	stored, o := *s, optionReader{Options: options}
	tracks := o.flag("row-tracking.enabled", false)
	if o.flag("data-evolution.enabled", false) {
		return nil, pqfile.Unsupported("it has data-evolution.enabled=true: several files hold the columns of one row")
	} else if o.err != nil {
		return nil, o.err
	}
	var err error
	if stored.Fields, err = configuredShredding(s.Fields, options, true); err != nil {
		return nil, err
	}
	if tracks {
		if stored.Fields, err = layout.TrackedFields(stored.Fields); err != nil {
			return nil, err
		}
	}
	f, err := newFormatWith(&stored, options, nil)
	if err != nil {
		return nil, err
	}
	if f.indexes, err = fileindex.Read(stored.Fields, options); err != nil {
		return nil, pqfile.Unsupported("%w", err)
	}
	if f.tracks = tracks; tracks {
		// Java keeps the statistics of these as it does a key's.
		f.stats = o.statsFormat(stored.Fields, []int{len(s.Fields), len(s.Fields) + 1})
	}
	return f, nil
}

func newFormatWith(s *paimon.Schema, options paimon.Options, records *recordLayout) (*format, error) {
	if err := checkFeatures(options); err != nil {
		return nil, err
	}
	parquet, err := layout.Schema(records.storedFields(s.Fields))
	if err != nil {
		return nil, err
	}
	o := optionReader{Options: options}
	f := &format{
		schema:      s,
		parquet:     parquet,
		stats:       o.statsFormat(s.Fields, records.thinKey()),
		records:     records,
		targetBytes: o.size("target-file-size", 256<<20),
		blockBytes:  o.size("file.block-size", o.size("parquet.block.size", 128<<20)),
		prefix:      options.Text("data-file.prefix", "data-"),
		suffix:      ".parquet",
	}
	compression := options.Text("file.compression", "zstd")
	if o.flag("file.suffix.include.compression", false) && compression != "" && !strings.EqualFold(compression, "none") {
		f.suffix = "." + compression + f.suffix
	}
	if err := paimon.CheckName(f.prefix + f.suffix); err != nil {
		o.fail(fmt.Errorf("option data-file.prefix: %w", err))
	}
	f.columns = o.columnSettings(parquet, options.Text("parquet.compression", compression))
	return f, o.err
}

// checkFeatures refuses options whose effect the outputs would silently lack.
func checkFeatures(options paimon.Options) error {
	if name := options.FileFormat(); name != "parquet" {
		return pqfile.Unsupported("it has file.format=%s: dredge writes only Parquet", name)
	}
	for _, key := range slices.Sorted(maps.Keys(options)) {
		switch {
		case strings.HasPrefix(key, "parquet.bloom.filter.enabled") && strings.EqualFold(options[key], "true"),
			strings.HasPrefix(key, "parquet.bloom.filter.expected.ndv#"):
			return pqfile.Unsupported("it has %s: merged files would lose their bloom filters", key)
		case strings.HasPrefix(key, "parquet.encryption."), strings.HasPrefix(key, "parquet.crypto."):
			return pqfile.Unsupported("it has %s: dredge does not encrypt files", key)
		}
	}
	return nil
}

// optionReader keeps the first error, so that many options can be read in a row.
type optionReader struct {
	paimon.Options
	err error
}

func (o *optionReader) fail(err error) { o.err = cmp.Or(o.err, err) }

func (o *optionReader) flag(key string, fallback bool) bool {
	v, err := o.Bool(key, fallback)
	o.fail(err)
	return v
}

func (o *optionReader) number(key string, fallback int64) int64 {
	v, err := o.Int(key, fallback)
	o.fail(err)
	return v
}

func (o *optionReader) size(key string, fallback int64) int64 {
	v, err := o.MemorySize(key, fallback)
	if o.fail(err); v <= 0 {
		o.fail(fmt.Errorf("option %s: must be above zero", key))
	}
	return v
}

func (o *optionReader) columnSettings(s *schema.Schema, compression string) []column.Settings {
	level := o.number("parquet.compression.codec.zstd.level", o.number("file.compression.zstd-level", 1))
	usual := column.Settings{
		Dictionary:      o.flag("parquet.enable.dictionary", true),
		DictionaryBytes: int(min(o.size("parquet.dictionary.page.size", 1<<20), maxPageSetting)),
		PageBytes:       int(min(o.size("parquet.page.size", 1<<20), maxPageSetting)),
		PageRows:        int(min(o.size("parquet.page.row.count.limit", 20_000), maxPageSetting)),
	}
	columns := make([]column.Settings, s.NumColumns())
	for i := range columns {
		path := s.Column(i).Path()
		name := o.Text("parquet.compression#"+path, compression)
		method, known := codecs[strings.ToLower(name)]
		if !known {
			o.fail(pqfile.Unsupported("it asks for the compression %q, which dredge does not write", name))
		}
		columns[i] = usual
		columns[i].Codec = pqfile.Codec{Method: method, ZstdLevel: zstdLevel(level)}
		columns[i].Dictionary = o.flag("parquet.enable.dictionary#"+path, usual.Dictionary)
	}
	return columns
}

// zstdLevel maps zstd's own conventions: 0 is its default, and negative levels
// are faster than the fastest that Go's encoder has.
func zstdLevel(level int64) int {
	if level == 0 {
		return 3
	}
	return int(min(max(level, 1), 22))
}
