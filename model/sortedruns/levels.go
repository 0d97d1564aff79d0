package sortedruns

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"

	"github.com/lakedredge/dredge/internal/mergetree"

	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
)

// LevelFile is what picking needs to know about a live file. It has no keys, so that
// those of a large table fit in memory.
type LevelFile struct {
	compaction.File
	MaxSequence int64
	// CreatedMillis is the writer's wall clock, read as if it were UTC, or 0.
	CreatedMillis int64
	Level         int32
	// Retracts says that it may hold retractions.
	Retracts bool
	// Purgeable says that it has a deletion vector or expired records. Its entry does not show that.
	Purgeable bool
}

// LevelFileOf returns the part of an entry that picking keeps.
func LevelFileOf(e *paimon.Entry) LevelFile {
	f := LevelFile{
		File: compaction.FileOf(e), MaxSequence: e.File.MaxSequenceNumber, Level: e.File.Level,
		Retracts: e.File.DeleteRowCount == nil || *e.File.DeleteRowCount > 0,
	}
	if created := e.File.CreationTimeMillis; created != nil {
		f.CreatedMillis = *created
	}
	return f
}

// Levels is the live files of one bucket, in any order. Its users may reorder it.
type Levels []LevelFile

// levelRun is a sorted run: one file of level 0, or all the files of a higher level.
type levelRun struct {
	level int32
	bytes int64
	// end counts the files of this run and of all newer ones.
	end int
}

// runs puts the files in the order of their runs, and returns those, newest first.
func (l Levels) runs() (runs []levelRun) {
	slices.SortFunc(l, func(a, b LevelFile) int {
		return cmp.Or(cmp.Compare(a.Level, b.Level), cmp.Compare(b.MaxSequence, a.MaxSequence), cmp.Compare(a.MinSequence, b.MinSequence),
			cmp.Compare(a.CreatedMillis, b.CreatedMillis), cmp.Compare(a.Name, b.Name))
	})
	for i, f := range l {
		if i == 0 || f.Level == 0 || f.Level != l[i-1].Level {
			runs = append(runs, levelRun{level: f.Level})
		}
		last := &runs[len(runs)-1]
		last.bytes, last.end = last.bytes+f.Bytes, i+1
	}
	return runs
}

// Digest identifies the files above level 0, with the bucket's entries for deletion
// vectors. A compaction is right only for the state that it was planned from: it drops
// retractions, and looks keys up, on the strength of files that are not its inputs.
func (l Levels) Digest(vectors []paimon.IndexEntry) string {
	var lines []string
	for _, f := range l {
		if f.Level > 0 {
			lines = append(lines, fmt.Sprintf("%d %q %d %d", f.Level, f.Name, f.Bytes, f.Rows))
		}
	}
	for _, e := range vectors {
		lines = append(lines, fmt.Sprintf("vectors %q %d %d", e.FileName, e.FileSize, len(e.DeletionVectors)))
	}
	slices.Sort(lines)
	sum := sha256.New()
	for _, line := range lines {
		sum.Write([]byte(line + "\n"))
	}
	return hex.EncodeToString(sum.Sum(nil)[:16])
}

// Census counts the files and records of a bucket by level. The zero value is empty.
type Census struct {
	level0Files, level0Rows int64
	upper                   []levelRows
}

type levelRows struct {
	level int32
	rows  int64
}

// Count adds a file.
func (c *Census) Count(level int32, rows int64) {
	if level == 0 {
		c.level0Files, c.level0Rows = c.level0Files+1, c.level0Rows+rows
	} else if i := slices.IndexFunc(c.upper, func(l levelRows) bool { return l.level == level }); i >= 0 {
		c.upper[i].rows += rows
	} else {
		c.upper = append(c.upper, levelRows{level, rows})
	}
}

// Backlog says what compaction has yet to do in a bucket.
func (p Picker) Backlog(c Census) compaction.Backlog {
	b := compaction.Backlog{SortedRuns: c.level0Files + int64(len(c.upper))}
	if p.hidesLevel0 {
		b.HiddenRows = c.level0Rows
	}
	if p.rules.Logs() {
		b.UnstreamedRows = c.level0Rows
	}
	for _, l := range c.upper {
		if p.rules.Producer == mergetree.ProduceFullCompaction && l.level < p.top {
			b.UnstreamedRows += l.rows
		}
	}
	return b
}

// BacklogAfter is [Picker.Backlog] once a pick of l has been carried out, or as l is
// if that is nil. It counts the picked records as if no two were merged.
func (p Picker) BacklogAfter(l Levels, pick *Pick) compaction.Backlog {
	var c Census
	for _, f := range l {
		if pick != nil {
			f.Level = max(f.Level, pick.OutputLevel)
		}
		c.Count(f.Level, f.Rows)
	}
	return p.Backlog(c)
}
