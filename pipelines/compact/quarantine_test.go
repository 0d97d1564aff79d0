package compact_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/lakedredge/dredge/internal/testkit/appendtest"
	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/pipelines/compact"
)

// spoiler makes a file one that cannot be merged. It may return a hook.
type spoiler struct {
	status compaction.Status
	// blames is false if the fault is the store's.
	blames bool
	spoil  func(table *appendtest.Table, path string) storetest.Hook
}

func editing(edit func(data []byte) []byte) func(*appendtest.Table, string) storetest.Hook {
	return func(table *appendtest.Table, path string) storetest.Hook {
		table.Write(path, edit(must(table.Store().ReadFile(context.Background(), path, 1<<20))))
		return nil
	}
}

var spoilers = map[string]spoiler{
	"encrypted": {compaction.Skipped, true, editing(func(b []byte) []byte { copy(b[len(b)-4:], "PARE"); return b })},
	// This one shows only when a page is decoded, after the output has been begun.
	"unknown codec": {compaction.Skipped, true, editing(func(b []byte) []byte {
		footer := b[len(b)-8-int(binary.LittleEndian.Uint32(b[len(b)-8:])):]
		const pathThenCodec = "\x18\x02id\x15\x00"
		footer[strings.LastIndex(string(footer), pathThenCodec)+len(pathThenCodec)-1] = 2 * 3
		return b
	})},
	"broken page": {compaction.Failed, true, editing(func(b []byte) []byte { b[4] = 0xff; return b })},
	"cut":         {compaction.Failed, true, editing(func(b []byte) []byte { return b[:100] })},
	"missing":     {compaction.Failed, true, func(table *appendtest.Table, path string) storetest.Hook { table.Remove(path); return nil }},
	"denied": {compaction.Failed, false, func(_ *appendtest.Table, path string) storetest.Hook {
		return func(call storetest.Call) error {
			if call.Path == path {
				return fmt.Errorf("read %q: %w", path, store.ErrDenied)
			}
			return nil
		}
	}},
}

func (s spoiler) apply(table *appendtest.Table, files ...int) (paths []string, hooks []storetest.Hook) {
	for _, i := range files {
		path := table.DataPath(table.Live()[i])
		paths = append(paths, path)
		if hook := s.spoil(table, path); hook != nil {
			hooks = append(hooks, hook)
		}
	}
	return paths, hooks
}

func isLive(table *appendtest.Table, path string) bool {
	for _, e := range table.Live() {
		if table.DataPath(e) == path {
			return true
		}
	}
	return false
}

func TestBadFilesAreNamedAndTheirNeighboursMerged(t *testing.T) {
	for name, spoiler := range spoilers {
		t.Run(name, func(t *testing.T) {
			s := localSite(t)
			table := s.create("t")
			table.Append(8, "a")
			paths, hooks := spoiler.apply(table, 0, 3, 7)

			result := must(compact.Run(t.Context(), s.config(hooks...)))
			wantEqual(t, "committed tasks", result.CommittedTasks, 1)
			wantEqual(t, "tasks", result.PlannedTasks, 4)
			wantEqual(t, "files after, by the summary", result.After.Files, 4)
			wantEqual(t, "files after", len(table.Live()), 4)
			wantEqual(t, "it is an error", result.Err() != nil, spoiler.status == compaction.Failed)
			wantEqual(t, "it is damage", result.Tables[0].Damage != "", spoiler.status == compaction.Failed && spoiler.blames)
			wantEqual(t, "leftovers", len(table.Leftovers()), 0)
			for _, path := range paths {
				wantEqual(t, path+" is live and named", isLive(table, path) && slices.ContainsFunc(result.Tables[0].Tasks, func(task compaction.TaskReport) bool {
					return task.Status == spoiler.status && strings.Contains(task.Reason, path) && (task.File == path) == spoiler.blames
				}), true)
			}

			// The merged file is not rewritten alone, on this run or any other.
			config := s.config(hooks...)
			config.TableOptions["compaction.min.file-num"] = "2"
			wantEqual(t, "commits of a second run", must(compact.Run(t.Context(), config)).Commits, 0)
		})
	}
}

func TestManyBadFilesCostThreeReadsEachAtMost(t *testing.T) {
	s := localSite(t)
	table := s.create("t")
	table.Append(20, "a")
	spoilers["unknown codec"].apply(table, 1, 3, 5, 7, 9, 11, 13, 15, 17, 19)
	var reads atomic.Int64
	run(t, s.config(func(call storetest.Call) error {
		if call.Op == storetest.ReadAt && touchesData(call) {
			reads.Add(1)
		}
		return nil
	}))
	wantEqual(t, "files after", len(table.Live()), 11)
	wantEqual(t, "reads", reads.Load(), 20+20+10)
}

func TestADamagedVectorHoldsBackOnlyTheFilesOfItsIndexFile(t *testing.T) {
	s := localSite(t)
	table := s.create("t", "deletion-vectors.enabled", "true", "compaction.min.file-num", "2")
	ids := table.Append(6, "a")
	table.Delete(ids[0], ids[3])
	table.Append(3, "b")
	for _, path := range table.Files() {
		if strings.Contains(path, "/index/index-") {
			editing(func(b []byte) []byte { b[len(b)-1] ^= 1; return b })(table, path)
		}
	}
	result := must(compact.Run(t.Context(), s.config()))
	wantError(t, result.Err(), "checksum")
	wantEqual(t, "files of the partition", len(table.Live("a")), 3)
	wantEqual(t, "files of the other", len(table.Live("b")), 1)
}

// A commit that drops one vector of an index file copies the others.
func TestADamagedVectorOfAFileInAnotherTaskStopsNoOtherBucket(t *testing.T) {
	s := localSite(t)
	table := s.bucketed("deletion-vectors.enabled", "true", "target-file-size", "10 kb", "source.split.open-file-cost", "1 b")
	table.AppendToBucket("a", 0, nil, 3, 5_000, 3)
	table.AppendToBucket("a", 1, nil, tiny(3)...)
	table.Delete(1, 5_005)
	for _, path := range table.Files() {
		if strings.Contains(path, "/index/index-") {
			editing(func(b []byte) []byte { b[len(b)-1] ^= 1; return b })(table, path)
		}
	}
	wantError(t, must(compact.Run(t.Context(), s.config())).Err(), "checksum")
	wantEqual(t, "the files of the buckets", rowsOf(table, 0)+rowsOf(table, 1), "[3 5000 3][9]")
}

func TestStreamMergesAroundBadFiles(t *testing.T) {
	s := localSite(t)
	table := s.create("t")
	table.Append(len(spoilers)+5, "a")
	var hooks []storetest.Hook
	var paths []string
	for _, spoiler := range spoilers {
		path, hook := spoiler.apply(table, len(paths))
		paths, hooks = append(paths, path...), append(hooks, hook...)
	}
	job := startStream(t, s.streamConfig(hooks...))
	job.untilFiles(table, len(spoilers)+1)
	job.untilMetric("set_aside_files", 5)
	table.Append(5, "a")
	job.untilFiles(table, len(spoilers)+1)
	job.stop()
	for _, path := range paths {
		wantEqual(t, path+" is live and named", isLive(table, path) && strings.Contains(job.log.String(), path), true)
	}
}
