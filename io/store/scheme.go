package store

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// Scheme is a kind of store, and the URIs that lead to it.
type Scheme struct {
	// Name starts the store's canonical paths. It is in lower case, with no colon.
	Name string
	// Aliases are other names that [Canonical] turns into Name.
	Aliases []string
	// Buckets says that a bucket's name must follow "://". Otherwise that place has
	// a host with an optional port, as in hdfs://host:8020/a, or nothing.
	Buckets bool
	// Traits are the same for all of the store's paths. A DeleteBatch of 0 means 1.
	Traits Traits
	// Settings are the keys of [Config.Settings] that the store reads. Users may write
	// them in any case, with "-" for "." and with a leading "fs.". One that ends in "."
	// stands for all keys that start with it.
	Settings []string
	// Open runs when a job first uses a path of the scheme, in each process. The
	// backend serves every host or bucket, and outlives ctx. After a failure, Open is
	// called again.
	Open func(ctx context.Context, req OpenRequest) (Backend, error)
}

// OpenRequest is what a backend is given of its job.
type OpenRequest struct {
	// Settings are those of [Scheme.Settings] that are set, with references resolved.
	// A key is spelled as it is there, or as the user did if only its start is there.
	Settings map[string]string

	session session
}

// The names of the built-in schemes. A canonical local path leaves its name out.
const (
	schemeFile = "file"
	schemeGCS  = "gs"
	schemeS3   = "s3"
	schemeOSS  = "oss"
	schemeHDFS = "hdfs"
)

// reservedSchemes start a reference, or the path of a journal that is on no store.
var reservedSchemes = []string{string(inVault), string(inEnvironment), string(inSecretManager), "memory"}

// schemes maps each name and alias to its *Scheme.
var schemes sync.Map

func init() {
	Register(localScheme)
	Register(Scheme{Name: schemeGCS, Buckets: true, Traits: Traits{Restores: true, ExclusiveCreate: true, CompleteListing: true}, Settings: gcsSettings, Open: objectsOf(openGCS)})
	s3Traits := Traits{Restores: true, DeleteBatch: s3DeleteBatch, CompleteListing: true}
	Register(Scheme{Name: schemeS3, Aliases: []string{"s3a"}, Buckets: true, Traits: s3Traits, Settings: s3Settings, Open: objectsOf(openS3)})
	Register(Scheme{Name: schemeOSS, Buckets: true, Traits: s3Traits, Settings: ossSettings, Open: objectsOf(openOSS)})
}

// Register makes [Canonical] accept a scheme's URIs, and [Open]'s stores serve them
// with retries, pacing and wrappers. Call it from an init function, so that workers
// have it too. It panics if a name is taken, or the scheme contradicts itself.
func Register(s Scheme) {
	switch t := s.Traits; {
	case s.Open == nil:
		panic(fmt.Sprintf("store scheme %q has no Open function", s.Name))
	case t.ExclusiveRename && !t.AtomicRename, t.AtomicRename && !t.Directories:
		panic(fmt.Sprintf("store scheme %q: ExclusiveRename needs AtomicRename, which needs Directories", s.Name))
	}
	s.Traits.DeleteBatch = max(s.Traits.DeleteBatch, 1)
	for _, name := range append([]string{s.Name}, s.Aliases...) {
		if schemePattern.FindString(name+":") != strings.ToLower(name)+":" || slices.Contains(reservedSchemes, name) {
			panic(fmt.Sprintf("%q cannot be the name of a store scheme", name))
		}
		if _, taken := schemes.LoadOrStore(name, &s); taken {
			panic(fmt.Sprintf("store scheme %q is registered twice", name))
		}
	}
}

// TraitsOf describes the store that holds a canonical path, with no need to open it.
// A scheme that is not registered has no traits.
func TraitsOf(path string) Traits {
	if s := schemeNamed(cmp.Or(schemeOf(path), schemeFile)); s != nil {
		return s.Traits
	}
	return Traits{DeleteBatch: 1}
}

// schemeNamed returns nil for a name that is not registered.
func schemeNamed(name string) *Scheme {
	found, _ := schemes.Load(name)
	s, _ := found.(*Scheme)
	return s
}

// allSchemes yields each name and alias with its scheme, in no order.
func allSchemes(yield func(string, *Scheme) bool) {
	schemes.Range(func(name, s any) bool { return yield(name.(string), s.(*Scheme)) })
}

func unknownScheme(name string) error {
	known := slices.Sorted(maps.Keys(maps.Collect(allSchemes)))
	last := len(known) - 1
	return fmt.Errorf("scheme %q is not supported: use a local path, or a %s: or %s: URI", name, strings.Join(known[:last], ":, "), known[last])
}

var (
	bucketPattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)
	// hostPattern allows a name and "@" in front, where Azure puts a container.
	hostPattern = regexp.MustCompile(`^(([\w.-]+@)?([A-Za-z0-9][\w.-]*|\[[0-9A-Fa-f:.]+\])(:\d+)?)?$`)
)

// accepts reports whether authority may follow the scheme's "://".
func (s *Scheme) accepts(authority string) bool {
	if s.Buckets {
		return bucketPattern.MatchString(authority)
	}
	return s.Name != schemeFile && hostPattern.MatchString(authority)
}
