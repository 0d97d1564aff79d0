package datafile

import (
	"encoding/binary"
	"slices"

	"github.com/lakedredge/dredge/io/datafile/internal/column"
	"github.com/lakedredge/dredge/io/internal/pqfile"
	"github.com/lakedredge/dredge/model/paimon"
)

// trackingColumns end a file of a table with row tracking: the id, and the sequence number.
const trackingColumns = 2

// checkTracking refuses a file whose row ids a rewrite would lose, or that holds only
// some of its rows' columns.
func checkTracking(file *paimon.DataFile, tracks bool) error {
	switch {
	case !tracks && (file.WriteCols != nil || file.FirstRowID != nil):
		return pqfile.Unsupported("it was written with row tracking or data evolution")
	case file.WriteCols != nil && !slices.Contains(file.WriteCols, "_ROW_ID"):
		return pqfile.Unsupported("it was written with data evolution")
	}
	return nil
}

func originOf(file *paimon.DataFile) column.Origin {
	return column.Origin{FirstRowID: file.FirstRowID, Sequence: file.MaxSequenceNumber}
}

// describeTracking completes the entry of a file that stores its rows' ids and, in its
// last column, their sequence numbers.
func (f *format) describeTracking(file *paimon.DataFile, w *pqfile.Writer) {
	for _, field := range f.schema.Fields {
		file.WriteCols = append(file.WriteCols, field.Name)
	}
	sequences := w.Stats(len(f.columns) - 1)
	file.MinSequenceNumber = int64(binary.LittleEndian.Uint64(sequences.Min))
	file.MaxSequenceNumber = int64(binary.LittleEndian.Uint64(sequences.Max))
}
