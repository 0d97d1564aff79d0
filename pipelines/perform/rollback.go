package perform

import (
	"errors"
	"slices"

	"github.com/lakedredge/dredge/io/catalog"
	"github.com/lakedredge/dredge/model/action"
)

// checkRollback refuses a rollback behind the back of a catalog that publishes
// snapshots, which would go on naming one that is deleted.
func (c Config) checkRollback() error {
	if !slices.ContainsFunc(c.Actions, func(a action.Action) bool { return a.Name() == action.RollbackTo{}.Name() }) {
		return nil
	}
	opened, err := catalog.Open(catalog.Config{Settings: c.Tables.Options()})
	if err != nil {
		return err
	}
	defer opened.Close()
	if _, publishes := opened.(catalog.Publisher); publishes {
		return errors.New("the catalog keeps its own record of the newest snapshot, so roll back through the catalog")
	}
	return nil
}
