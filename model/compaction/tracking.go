package compaction

import (
	"slices"

	"github.com/lakedredge/dredge/model/paimon"
)

const (
	trackingOption = "row-tracking.enabled"
	rowIDColumn    = "_ROW_ID"
)

// Tracking is what a manifest says of the ids and sequence numbers of a file's rows. It is
// zero for a file that was written without row tracking.
type Tracking struct {
	// StoresRowIDs says that the file has a column of ids, as a rewritten one has.
	StoresRowIDs bool
	// If HasFirstRowID, a row with no stored id has FirstRowID plus its position.
	HasFirstRowID bool
	FirstRowID    int64
	// Sequence is the sequence number of each row that has none stored.
	Sequence int64
}

func trackingOf(f *paimon.DataFile) Tracking {
	t := Tracking{StoresRowIDs: slices.Contains(f.WriteCols, rowIDColumn), HasFirstRowID: f.FirstRowID != nil}
	if t.HasFirstRowID {
		t.FirstRowID = *f.FirstRowID
	}
	if t.HasFirstRowID || t.StoresRowIDs {
		t.Sequence = f.MaxSequenceNumber
	}
	return t
}

// describe is the inverse of trackingOf. Of the written columns it names only that of ids.
func (t Tracking) describe(f *paimon.DataFile) {
	if t.HasFirstRowID {
		f.FirstRowID = &t.FirstRowID
	}
	if t.StoresRowIDs {
		f.WriteCols = []string{rowIDColumn}
	}
	f.MaxSequenceNumber = t.Sequence
}

// CheckTracking returns an [Unsupported] unless a file has row ids just if its table has
// row tracking. The reason does not name the file.
func CheckTracking(schema *paimon.Schema, f *paimon.DataFile) error {
	tracks, err := schema.Options.Bool(trackingOption, false)
	switch tracked := trackingOf(f) != (Tracking{}); {
	case err != nil:
		return err
	case tracks && !tracked:
		return unsupported("has no row ids, though %s is on", trackingOption)
	case !tracks && tracked:
		return unsupported("written with row tracking, though %s is off", trackingOption)
	}
	return nil
}
