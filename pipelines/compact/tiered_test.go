package compact_test

import (
	"slices"
	"testing"

	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/pipelines/compact"
	"github.com/lakedredge/dredge/runners"
)

func tiered(config compact.Config) compact.Config {
	config.Policy = compaction.TieredPolicy
	return config
}

func TestTheTieredPolicyReachesTheFinalFilesInOneRun(t *testing.T) {
	for name, c := range map[string]struct {
		runner               string
		commitFiles, commits int
	}{
		"in one task":            {runners.Direct, 0, 1},
		"in two passes":          {runners.Direct, 100, 6},
		"in two passes on prism": {runners.Prism, 100, 6},
	} {
		t.Run(name, func(t *testing.T) {
			s := localSite(t)
			s.runner = c.runner
			table := s.create("t")
			ids := table.Append(5*128, "a")
			before, config := sizesOf(table), tiered(s.config())
			config.CommitFiles = c.commitFiles
			result := run(t, config)
			wantIDs(t, table, ids)
			wantEqual(t, "files and commits", [2]int{len(table.Live()), result.Commits}, [2]int{1, c.commits})
			wantEqual(t, "the sizes before", result.Before, before)
			wantEqual(t, "the sizes after", result.After, sizesOf(table))
			wantEqual(t, "reasons to leave files", len(result.Tables[0].Left), 0)
			wantEqual(t, "a second run's commits", run(t, config).Commits, 0)
		})
	}
}

func TestTheTieredPolicyMergesWhatPurgingLeaves(t *testing.T) {
	s := localSite(t)
	table := s.create("t", "deletion-vectors.enabled", "true")
	ids := table.Append(5, "a")
	table.Delete(ids[0])
	config := tiered(s.config())
	wantEqual(t, "commits", run(t, config).Commits, 2)
	wantIDs(t, table, ids[1:])
	wantEqual(t, "files and vectors", [2]int{len(table.Live()), len(table.Vectors(table.Latest()))}, [2]int{1, 0})
	wantEqual(t, "a second run's commits", run(t, config).Commits, 0)
}

func TestTheTieredPolicyLeavesALargerFileOut(t *testing.T) {
	s := localSite(t)
	table, config := s.create("t"), tiered(s.config())
	ids := table.Append(600, "a")
	run(t, config)
	larger := table.Live()[0].File.FileName

	ids = slices.Concat(ids, table.Append(4, "a"))
	wantEqual(t, "files left", left(run(t, config), compaction.LeftUnlike), 5)

	stream := s.streamConfig()
	stream.Config = tiered(stream.Config)
	job := startStream(t, stream)
	job.untilMetric("pending_files", 5)
	ids = slices.Concat(ids, table.Append(1, "a"))
	job.untilFiles(table, 2)
	wantEqual(t, "files merged", job.stop().InputFiles, 5)
	wantEqual(t, "the first file", table.Live()[0].File.FileName, larger)
	wantIDs(t, table, ids)
}
