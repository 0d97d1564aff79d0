package maintain

import (
	"fmt"
	"strings"
)

// withCause adds the first of a job's failed deletes that names a file of the table. The
// job's own error only counts them, and maintenance prints no list beside it.
func withCause(err error, root string, failures []string) error {
	for _, failure := range failures {
		if err != nil && strings.Contains(failure, root+"/") {
			return fmt.Errorf("%w (the first failure: %s)", err, failure)
		}
	}
	return err
}
