package paimon

import (
	"slices"
	"strings"
	"time"

	"github.com/lakedredge/dredge/model/sweep"
)

// AgeFloor is the least age of a cutoff, unless the user waives it.
var AgeFloor = sweep.AgeFloor{Age: time.Hour, Liftable: true}

// Layout says which folders and file names under a table's root are Paimon's.
// It implements [sweep.Layout]; a file's key is its base name.
type Layout struct {
	// trees are the shapes of the data folders. There is one unless the table
	// was replaced with other partition keys.
	trees                           []dataTree
	dataPrefixes, changelogPrefixes []string
	external                        bool
}

// dataTree is "[dir/]k1=v1/.../bucket-N".
type dataTree struct{ dirs, keys []string }

// NewLayout returns the layout of a table that has had the given schemas.
// Prefixes can be changed, so each one that was ever set counts.
func NewLayout(schemas ...*Schema) *Layout {
	l := &Layout{dataPrefixes: []string{"data-"}, changelogPrefixes: []string{"changelog-"}}
	for _, s := range schemas {
		tree := dataTree{keys: s.PartitionKeys, dirs: strings.FieldsFunc(s.Options["data-file.path-directory"], func(r rune) bool { return r == '/' })}
		if !slices.ContainsFunc(l.trees, func(t dataTree) bool { return slices.Equal(t.dirs, tree.dirs) && slices.Equal(t.keys, tree.keys) }) {
			l.trees = append(l.trees, tree)
		}
		for option, prefixes := range map[string]*[]string{"data-file.prefix": &l.dataPrefixes, "changelog-file.prefix": &l.changelogPrefixes} {
			if prefix, ok := s.Options[option]; ok && !slices.Contains(*prefixes, prefix) {
				*prefixes = append(*prefixes, prefix)
			}
		}
	}
	return l
}

// ShapesLayout reports whether a table option says where files go or how they are named.
func ShapesLayout(option string) bool {
	return slices.Contains([]string{
		"data-file.path-directory", "data-file.prefix", "changelog-file.prefix", "data-file.external-paths",
		"metadata.iceberg.storage", "metadata.iceberg.storage-location", "metadata.iceberg-compatible",
	}, option)
}

// External returns the layout of one of the table's external data roots.
func (l *Layout) External() *Layout {
	external := *l
	external.external = true
	return &external
}

// place is a kind of folder.
type place uint8

const (
	elsewhere place = iota
	nestedTable
	passedFolder
	plainFolder
	partitionFolder
	bucketFolder
	manifestFolder
	indexFolder
	statisticsFolder
	snapshotFolder
	changelogFolder
	schemaFolder
	tagFolder
	consumerFolder
)

var (
	tableFolders = map[string]place{
		"manifest": manifestFolder, "index": indexFolder, "statistics": statisticsFolder,
		"branch": plainFolder, "metadata": passedFolder,
		// Spark's COPY INTO remembers here which files it has loaded.
		"copy-into": passedFolder,
	}
	branchFolders = map[string]place{
		"snapshot": snapshotFolder, "changelog": changelogFolder, "schema": schemaFolder, "tag": tagFolder,
		"consumer": consumerFolder, "service": passedFolder, "tag/tag-success-file": passedFolder,
	}
)

func (l *Layout) placeOf(dir string) place {
	if dir == "" {
		return plainFolder
	}
	if !l.external {
		if p := metadataPlace(dir); p != elsewhere || strings.HasPrefix(dir, "branch/") {
			return p
		}
	}
	names := strings.Split(dir, "/")
	for _, tree := range l.trees {
		if p := tree.placeOf(names, l.external); p != elsewhere {
			return p
		}
	}
	if last := names[len(names)-1]; (last == "schema" || last == "snapshot") && (l.external || metadataPlace(names[0]) == elsewhere) {
		return nestedTable
	}
	return elsewhere
}

func metadataPlace(dir string) place {
	if branch, ok := strings.CutPrefix(dir, "branch/branch-"); ok {
		if _, inner, deeper := strings.Cut(branch, "/"); deeper {
			return branchFolders[inner]
		}
		return plainFolder
	}
	return max(tableFolders[dir], branchFolders[dir])
}

// entropyDigits are the lengths of the names of the folders, all binary digits, that
// the entropy-inject strategy puts between an external bucket and its files.
var entropyDigits = []int{4, 4, 4, 8}

func (t dataTree) placeOf(names []string, external bool) place {
	p := elsewhere
	for i, name := range names {
		switch key := i - len(t.dirs); {
		case key < 0 && name == t.dirs[i]:
			p = plainFolder
		case key >= 0 && key < len(t.keys) && isPartitionFolder(name, t.keys[key]):
			p = partitionFolder
		case key == len(t.keys) && isBucketFolder(name):
			p = bucketFolder
		case external && isEntropyFolder(name, key-len(t.keys)-1):
			if p = partitionFolder; key-len(t.keys) == len(entropyDigits) {
				p = bucketFolder
			}
		default:
			return elsewhere
		}
	}
	return p
}

func isEntropyFolder(name string, depth int) bool {
	return depth >= 0 && depth < len(entropyDigits) && len(name) == entropyDigits[depth] && strings.Trim(name, "01") == ""
}

// isPartitionFolder takes the key as Java escapes it, and as pypaimon leaves it.
func isPartitionFolder(name, key string) bool {
	return strings.HasPrefix(name, key+"=") || strings.HasPrefix(name, EscapePathName(key)+"=")
}

func isBucketFolder(name string) bool {
	bucket, ok := strings.CutPrefix(name, "bucket-")
	return ok && (isDigits(bucket) || bucket == "postpone")
}

// Folder implements [sweep.Layout].
func (l *Layout) Folder(dir string) sweep.Role {
	switch l.placeOf(dir) {
	case elsewhere:
		return sweep.Foreign
	case nestedTable:
		return sweep.Nested
	case passedFolder:
		return sweep.Passed
	case partitionFolder, bucketFolder, manifestFolder, indexFolder, statisticsFolder:
		return sweep.Disposable
	}
	return sweep.Owned
}

// Files implements [sweep.Layout].
func (l *Layout) Files(dir string) func(name string) sweep.Class {
	switch l.placeOf(dir) {
	case bucketFolder:
		return referable(l.bucketKind)
	case manifestFolder:
		return referable(manifestKind)
	case indexFolder:
		return referable(func(name string) string { return kindIf(indexNames.MatchString(name), "index file") })
	case statisticsFolder:
		return referable(func(name string) string { return kindIf(statNames.MatchString(name), "statistics") })
	case snapshotFolder:
		return structural("snapshot-", sweep.Unrecognized)
	case changelogFolder:
		return structural("changelog-", sweep.Unrecognized)
	// Paimon's own cleaner does not look in these three, so unrecognised files there are never deleted.
	case schemaFolder:
		return structural("schema-", sweep.Protected)
	case tagFolder:
		return structural("tag-", sweep.Protected)
	case consumerFolder:
		return structural("consumer-", sweep.Protected)
	}
	return func(string) sweep.Class { return sweep.Class{Standing: sweep.Structural} }
}

const (
	kindTemporary    = "temporary file"
	kindUnrecognized = "unrecognised file"
)

// referable is the rule of a folder whose files live by being referenced.
// kindOf gives "" for a name that Paimon does not write there.
func referable(kindOf func(name string) string) func(string) sweep.Class {
	return func(name string) sweep.Class {
		class := sweep.Class{Standing: sweep.Recognized, Kind: kindOf(name), Key: name}
		if class.Kind != "" {
			return class
		}
		switch temp := tempNames.FindStringSubmatch(name); {
		case strings.HasSuffix(name, ".managed.blob"):
			// Only sidecars name these packs, and Paimon's cleaner leaves them too.
			class.Standing, class.Kind = sweep.Protected, "managed blob"
		case temp != nil && kindOf(temp[1]) != "":
			class.Kind = kindTemporary
		default:
			class.Standing, class.Kind = sweep.Unrecognized, kindUnrecognized
		}
		return class
	}
}

// structural is the rule of a folder whose own files start with prefix.
func structural(prefix string, others sweep.Standing) func(string) sweep.Class {
	return func(name string) sweep.Class {
		switch {
		case tempNames.MatchString(name) || pythonTempNames.MatchString(name):
			return sweep.Class{Standing: sweep.Recognized, Kind: kindTemporary}
		case strings.HasPrefix(name, prefix) || name == "LATEST" || name == "EARLIEST":
			return sweep.Class{Standing: sweep.Structural}
		case strings.HasSuffix(name, ".managed.blob"):
			return sweep.Class{Standing: sweep.Protected, Kind: "managed blob"}
		}
		return sweep.Class{Standing: others, Kind: kindUnrecognized}
	}
}

// IsUnique reports whether name is one that Paimon's writers give a file in a bucket.
// Such a name holds a UUID, and no other file of the table has it.
func (l *Layout) IsUnique(name string) bool { return l.bucketKind(name) != "" }

func (l *Layout) bucketKind(name string) string {
	if kind := prefixedKind(name, l.dataPrefixes, "data file"); kind != "" {
		return kind
	}
	if kind := prefixedKind(name, l.changelogPrefixes, "changelog file"); kind != "" {
		return kind
	}
	if part, ok := ChangelogPartOf(name, ""); ok && part.FileName == name {
		return "changelog file"
	}
	if unfinishedChangelogNames.MatchString(name) {
		return kindTemporary
	}
	return kindIf(indexNames.MatchString(name), "index file")
}

func prefixedKind(name string, prefixes []string, kind string) string {
	for _, prefix := range prefixes {
		if suffix, ok := dataSuffix(name, prefix); ok && isDataSuffix(suffix) {
			return kind
		} else if ok && isSidecarSuffix(suffix) {
			return "sidecar file"
		}
	}
	return ""
}

func manifestKind(name string) string {
	if m := manifestNames.FindStringSubmatch(name); m != nil {
		return strings.ReplaceAll(m[1], "-", " ")
	}
	return kindIf(planNames.MatchString(name), "row id plan")
}

func kindIf(matches bool, kind string) string {
	if matches {
		return kind
	}
	return ""
}
