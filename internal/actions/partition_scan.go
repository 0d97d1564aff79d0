package actions

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/lakedredge/dredge/internal/javatime"
	"github.com/lakedredge/dredge/internal/partitions"
	"github.com/lakedredge/dredge/io/commit"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
)

// partitionScan tallies some of a table's partitions. It reads each manifest once, so
// that a commit's later attempts are short enough to win against a busy writer.
type partitionScan struct {
	types []paimon.DataType
	zone  *time.Location
	// wants picks partitions by their values.
	wants func(row string) (bool, error)

	// rows are the wanted partitions. places has the index there, or -1, of each
	// serialized partition that was met.
	rows   []string
	places map[string]int
	// manifests holds, by name, the shares of those that were read.
	manifests map[string][]share
}

// share is what one manifest holds of the partition at some place.
type share struct {
	place int
	partitions.Tally
}

func (w *Work) newPartitionScan(wants func(row string) (bool, error)) *partitionScan {
	return &partitionScan{types: w.Schema.PartitionTypes(), zone: w.Now.Location(), wants: wants, places: map[string]int{}, manifests: map[string][]share{}}
}

// place gives one place to all the encodings of the same values.
func (s *partitionScan) place(encoded []byte) (int, error) {
	if place, met := s.places[string(encoded)]; met {
		return place, nil
	}
	row, err := partitions.Normalize(encoded, s.types)
	if err != nil {
		return -1, err
	}
	place, met := s.places[row]
	if !met {
		wanted, err := s.wants(row)
		if place = -1; err != nil {
			return place, err
		} else if wanted {
			place, s.rows = len(s.rows), append(s.rows, row)
		}
	}
	s.places[row] = place
	if row != string(encoded) {
		s.places[string(encoded)] = place
	}
	return place, nil
}

// read returns each wanted partition that has been met, as it is in base, and base's manifests.
func (s *partitionScan) read(ctx context.Context, base *commit.Base) ([]partitions.Partition, []paimon.ManifestMeta, error) {
	manifests, unknown, err := base.Table.Manifests(ctx, base.Snapshot)
	if err := cmp.Or(err, compaction.CheckKnown("manifest list", unknown)); err != nil {
		return nil, nil, err
	}
	current := make(map[string][]share, len(manifests))
	for _, m := range manifests {
		shares, known := s.manifests[m.FileName]
		if !known {
			if shares, err = s.readManifest(ctx, base.Table, m); err != nil {
				return nil, nil, err
			}
		}
		current[m.FileName] = shares
	}
	s.manifests = current
	// A partition may have an index and no data file.
	for _, e := range base.Vectors.Entries() {
		if _, err := s.place(e.Partition); err != nil {
			return nil, nil, err
		}
	}
	all := make([]partitions.Partition, len(s.rows))
	for i, row := range s.rows {
		all[i].Row = row
	}
	for _, m := range manifests {
		for _, share := range current[m.FileName] {
			all[share.place].Add(share.Tally)
		}
	}
	return all, manifests, nil
}

func (s *partitionScan) readManifest(ctx context.Context, t *table.Table, m paimon.ManifestMeta) (shares []share, _ error) {
	positions := map[int]int{}
	unknown, err := t.ScanManifest(ctx, m, func(file *table.FileRef) error {
		place, err := s.place(file.Partition)
		if place < 0 {
			return err
		}
		tally := partitions.Tally{Files: 1, Bytes: file.Size, Rows: file.Rows}
		if file.Kind == paimon.Delete {
			tally = partitions.Tally{Files: -1, Bytes: -file.Size, Rows: -file.Rows}
		}
		if tally.UpdatedMillis = partitions.Undated; file.CreationTimeMillis > 0 {
			tally.UpdatedMillis = javatime.AtZone(time.UnixMilli(file.CreationTimeMillis).UTC(), s.zone).UnixMilli()
		}
		if _, met := positions[place]; !met {
			positions[place], shares = len(shares), append(shares, share{place: place})
		}
		shares[positions[place]].Add(tally)
		return nil
	})
	if err == nil && len(shares) > 0 {
		err = compaction.CheckKnown("manifest", unknown)
	}
	return shares, err
}

// rowOf returns the wanted partition that a serialized one is, or "". It must have been met.
func (s *partitionScan) rowOf(encoded []byte) string {
	if place, met := s.places[string(encoded)]; met && place >= 0 {
		return s.rows[place]
	}
	return ""
}

// holding returns the names of those manifests that have an entry of some partitions.
func (s *partitionScan) holding(manifests []paimon.ManifestMeta, rows map[string]int) (names []string) {
	for _, m := range manifests {
		if slices.ContainsFunc(s.manifests[m.FileName], func(share share) bool { _, ok := rows[s.rows[share.place]]; return ok }) {
			names = append(names, m.FileName)
		}
	}
	return names
}

// existing keeps those of read's partitions that have a data file or an index.
func (s *partitionScan) existing(base *commit.Base, all []partitions.Partition) []partitions.Partition {
	indexed := map[string]bool{}
	for _, e := range base.Vectors.Entries() {
		indexed[s.rowOf(e.Partition)] = true
	}
	return slices.DeleteFunc(all, func(p partitions.Partition) bool { return p.Files <= 0 && !indexed[p.Row] })
}
