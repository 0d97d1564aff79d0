// Package hostless compares paths on a file system that goes by several names, as HDFS does:
// its name service, a name node with or without its port, or none at all.
package hostless

import (
	"strings"

	"github.com/lakedredge/dredge/io/store"
)

// Path returns a key that all spellings of a canonical path share. Two clusters share it
// too, so it is only for checks where a false match keeps a file or refuses a job.
func Path(path string) string {
	if store.IsLocal(path) || !store.TraitsOf(path).Directories {
		return path
	}
	_, rest, _ := strings.Cut(path, "://")
	_, rest, _ = strings.Cut(rest, "/")
	return "/" + rest
}
