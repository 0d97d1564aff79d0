package inspect

import (
	"cmp"
	"encoding/binary"
	"strings"
	"sync"

	"github.com/lakedredge/dredge/io/format"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
)

// file is one that metadata names.
type file struct {
	name, kind string
	// size is 0 if it was not recorded. With atLeast, the file may be longer.
	size    int64
	atLeast bool
	// path is set for metadata. Other files are found by the next four fields.
	path                string
	partition, external string
	bucket              int32
	index               bool

	rows  int64
	level int32
	// created is the writer's wall clock, or 0.
	created int64
	// sequence is the lowest of its rows.
	sequence int64
	// These say that nothing about the file rules out compaction, in a bucket-unaware table,
	// in a primary-key table and in a bucketed append table.
	mergeable, mergeableInBucket, mergeableInOrder bool
}

const (
	kindData      = "data file"
	kindChangelog = "changelog file"
	kindIndex     = "index file"
	kindSidecar   = "sidecar file"
	// kindChangelogList is only for one that is gone and need not be damage.
	kindChangelogList = "changelog manifest list"
)

func (f file) fits(size int64) bool {
	return f.size == 0 || f.size == size || f.atLeast && size > f.size
}

// fingerprint covers all that is expected of a file that is not metadata.
func (f file) fingerprint() uint64 {
	key := binary.AppendVarint(binary.AppendVarint(make([]byte, 0, 256), int64(f.bucket)), f.size)
	for _, text := range []string{f.name, f.partition, f.external} {
		key = append(append(key, text...), 0)
	}
	return format.Fingerprint(key)
}

func (f file) isFileIndex() bool {
	return f.kind == kindSidecar && f.path == "" && strings.HasSuffix(f.name, ".index")
}

// physical returns the file that holds f's bytes.
func (f file) physical() file {
	if part, ok := paimon.ChangelogPartOf(f.name, f.external); ok {
		f.name, f.bucket, f.external, f.size, f.atLeast = part.FileName, part.Bucket, part.ExternalPath, part.End, true
	}
	return f
}

// sidecar returns one of f's extra files. Few have a recorded size, and none is empty.
func (f file) sidecar(name string) file {
	extra := file{name: name, kind: kindSidecar, partition: f.partition, bucket: f.bucket, size: paimon.SidecarSize(name)}
	if extra.size == 0 {
		extra.size, extra.atLeast = 1, true
	}
	if dir, _ := store.Split(f.external); f.external != "" {
		extra.external = dir + "/" + name
	}
	return extra
}

// entry is an ADD of a manifest, without its statistics.
type entry struct {
	file
	extras    []string
	schemaID  int64
	compacted bool
}

// packed is an entry in little more than the bytes of its name, since a walk may
// hold millions.
type packed string

const (
	flagMergeable = 1 << iota
	flagCompacted
	flagMergeableInBucket
	flagMergeableInOrder
)

// packer numbers the partitions that packed entries refer to. pack is safe for
// concurrent use, but not beside unpack.
type packer struct {
	mu         sync.Mutex
	numbers    map[string]int64
	partitions []string
}

func (p *packer) number(partition []byte) int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	n, known := p.numbers[string(partition)]
	if !known {
		n, p.partitions = int64(len(p.partitions)), append(p.partitions, string(partition))
		p.numbers[p.partitions[n]] = n
	}
	return n
}

func (p *packer) pack(e *paimon.Entry) packed {
	f, flags := &e.File, int64(0)
	if compaction.CheckEntry(e) == nil {
		flags |= flagMergeable
	}
	if compaction.CheckKeyedEntry(e) == nil {
		flags |= flagMergeableInBucket
	}
	if compaction.CheckBucketedEntry(e) == nil {
		flags |= flagMergeableInOrder
	}
	if f.FileSource != nil && *f.FileSource == paimon.SourceCompact {
		flags |= flagCompacted
	}
	buf, created := make([]byte, 0, 256), cmp.Or(f.CreationTimeMillis, new(int64))
	for _, n := range []int64{flags, p.number(e.Partition), int64(e.Bucket), f.FileSize, f.RowCount, f.SchemaID, int64(f.Level), *created, f.MinSequenceNumber} {
		buf = binary.AppendVarint(buf, n)
	}
	appendText := func(text string) { buf = append(binary.AppendVarint(buf, int64(len(text))), text...) }
	appendText(f.FileName)
	appendText(f.ExternalPath)
	for _, extra := range f.ExtraFiles {
		appendText(extra)
	}
	return packed(buf)
}

func (p *packer) unpack(rest packed) (e entry) {
	number := func() int64 {
		value, n := binary.Varint([]byte(rest[:min(len(rest), binary.MaxVarintLen64)]))
		rest = rest[n:]
		return value
	}
	text := func() (value string) {
		n := number()
		value, rest = string(rest[:n]), rest[n:]
		return value
	}
	flags := number()
	e.kind, e.mergeable, e.compacted = kindData, flags&flagMergeable != 0, flags&flagCompacted != 0
	e.partition, e.bucket, e.size, e.rows, e.schemaID = p.partitions[number()], int32(number()), number(), number(), number()
	e.level, e.created, e.mergeableInBucket = int32(number()), number(), flags&flagMergeableInBucket != 0
	e.sequence, e.mergeableInOrder = number(), flags&flagMergeableInOrder != 0
	for e.name, e.external = text(), text(); rest != ""; {
		e.extras = append(e.extras, text())
	}
	return e
}
