package inspect

import (
	"errors"
	"fmt"
	"strings"

	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/health"
	"github.com/lakedredge/dredge/model/paimon"
)

// The repairs refuse by these rules, and a check goes by them too, so that it advises
// none that would be refused.

// IsData reports whether a problem is with a data file or with one of its sidecars.
func IsData(p health.Problem) bool {
	dir, _ := store.Split(p.Path)
	return p.Kind == kindData || p.Kind == kindSidecar && !strings.HasSuffix(dir, "/manifest")
}

// CheckRollback returns why no snapshot of a table with this schema may be rolled back, or nil.
func CheckRollback(schema *paimon.Schema) error {
	for _, o := range [][2]string{{"metadata.iceberg.storage", "disabled"}, {"metadata.iceberg-compatible", "false"}} {
		if value := strings.TrimSpace(schema.Options[o[0]]); value != "" && !strings.EqualFold(value, o[1]) {
			return fmt.Errorf("it has %s=%s, and Iceberg readers would go on seeing the commits that are undone; use Paimon's own rollback_to", o[0], value)
		}
	}
	return nil
}

// CheckRemoval returns why no lost file may be taken out of a table with this schema, or nil.
func CheckRemoval(schema *paimon.Schema) error {
	if strings.EqualFold(strings.TrimSpace(schema.Options["data-evolution.enabled"]), "true") {
		return errors.New("it has data-evolution.enabled=true: several files hold the columns of one row, and the others would be left")
	}
	return compaction.CheckCommit(schema)
}
