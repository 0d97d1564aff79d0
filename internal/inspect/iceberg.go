package inspect

import (
	"context"

	"github.com/lakedredge/dredge/internal/formats/paimonfmt"
	"github.com/lakedredge/dredge/model/health"
)

const (
	kindIceberg    = "Iceberg metadata"
	keptForIceberg = "the table's Iceberg metadata still names it. Orphan removal takes it once no metadata does."
)

// readIceberg learns which files are spared for Iceberg readers. If that fails the table is
// whole to Paimon, but nothing in it would be deleted.
func (s *subject) readIceberg(ctx context.Context) error {
	var err error
	if schemas := s.schemas(); len(schemas) > 0 {
		s.iceberg, err = paimonfmt.ReadIcebergFiles(ctx, s.table, schemas, s.workers)
	}
	if s.icebergUnknown = err != nil; err != nil {
		s.addProblem(health.Unreachable, s.table.Root(), kindIceberg, err.Error())
	}
	return ctx.Err()
}
