package compaction

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"
)

var noon = time.Date(2025, 3, 1, 12, 0, 0, 0, time.UTC)

func defaultOptions() Options {
	options, _ := ReadOptions(nil)
	return options
}

func filesOf(sizes ...int64) (files []File) {
	for i, size := range sizes {
		files = append(files, File{Name: strconv.Itoa(i), Bytes: size})
	}
	return files
}

// roll returns the sizes of the files that a merge of so many bytes writes.
func roll(o Options, bytes int64) (sizes []int64) {
	for ; bytes > 0; bytes -= o.TargetBytes {
		sizes = append(sizes, min(bytes, o.TargetBytes))
	}
	return sizes
}

// simulateDay commits 1 MB a minute, and carries out each round's tasks before the next
// commit. As in a stream, each round has a new coordinator that recalls the last one's memory.
func simulateDay(coordinator func(now time.Time) *Coordinator) (rewrittenPerByte, meanFiles float64) {
	const minutes, commitBytes = 24 * 60, 1_000_000
	var memory Memory
	var rewritten int64
	var named, live, liveMinutes int
	for minute := range minutes {
		now := noon.Add(time.Duration(minute) * time.Minute)
		for added := []int64{commitBytes}; len(added) > 0; {
			c := coordinator(now)
			c.Recall(memory)
			for _, size := range added {
				named, live = named+1, live+1
				c.AddCreated(nil, File{Name: strconv.Itoa(named), Bytes: size}, now)
			}
			added = nil
			for _, task := range c.Plan().Tasks {
				rewritten, live = rewritten+task.Bytes(), live-len(task.Files)
				added = append(added, roll(c.options, task.Bytes())...)
			}
			memory = c.Memory()
		}
		liveMinutes += live
	}
	return float64(rewritten) / (minutes * commitBytes), float64(liveMinutes) / minutes
}

func TestOverADayTiersRewriteAThirdWithAtMostTwiceTheFiles(t *testing.T) {
	paimonBytes, paimonFiles := simulateDay(func(time.Time) *Coordinator { return NewCoordinator(defaultOptions()) })
	bytes, files := simulateDay(func(now time.Time) *Coordinator { return NewTieredCoordinator(defaultOptions(), 1_000, now) })
	t.Logf("Paimon's policy rewrites %.2f bytes for each, with %.2f live files; the tiered one %.2f, with %.2f", paimonBytes, paimonFiles, bytes, files)
	if bytes < 1 || bytes > paimonBytes/3 || files > 2*paimonFiles {
		t.Fail()
	}
}

func TestWhatTheTieredPolicyMerges(t *testing.T) {
	for name, c := range map[string]struct {
		sizes               []int64
		minFiles, taskFiles int
		age                 time.Duration
		want                string
	}{
		"four are too few":                     {sizes: []int64{1, 1, 1, 1}, want: "[]"},
		"five of a size":                       {sizes: []int64{1, 1, 1, 1, 1}, want: "[5]"},
		"a larger one stays out":               {sizes: []int64{9, 1, 1, 1, 1, 1}, want: "[5]"},
		"and does not count":                   {sizes: []int64{9, 1, 1, 1, 1}, want: "[]"},
		"two tiers go at once":                 {sizes: []int64{50, 5, 5, 1, 1, 1, 1, 1}, want: "[7]"},
		"any sizes make a full file":           {sizes: []int64{69, 25, 4, 1, 1}, want: "[5]"},
		"two that are nearly large stay":       {sizes: []int64{69, 69}, want: "[]"},
		"three weigh twice the target":         {sizes: []int64{69, 69, 69}, want: "[3]"},
		"each task makes one full file":        {sizes: slices.Repeat([]int64{10}, 25), want: "[10 10 5]"},
		"no file is a task by itself":          {sizes: slices.Repeat([]int64{10}, 21), want: "[10 11]"},
		"opening costs nothing":                {sizes: slices.Repeat([]int64{1}, 90), want: "[90]"},
		"a task has only so many":              {sizes: slices.Repeat([]int64{1}, 90), taskFiles: 40, want: "[40 40 10]"},
		"two of about a size, if asked":        {sizes: []int64{3, 2}, minFiles: 2, want: "[2]"},
		"but not two of any size":              {sizes: []int64{9, 2}, minFiles: 2, want: "[]"},
		"unlike files wait for most of a day":  {sizes: []int64{30, 9, 3, 1, 1}, age: quietAfter - time.Second, want: "[]"},
		"and are merged after it":              {sizes: []int64{30, 9, 3, 1, 1}, age: quietAfter, want: "[5]"},
		"unless Paimon would leave them there": {sizes: []int64{30, 9, 3, 1}, age: quietAfter, want: "[]"},
	} {
		options := testOptions
		if c.minFiles > 0 {
			options.MinFiles = c.minFiles
		}
		if c.taskFiles == 0 {
			c.taskFiles = 1_000
		}
		coordinator, got := NewTieredCoordinator(options, c.taskFiles, noon), []int{}
		for _, f := range filesOf(c.sizes...) {
			coordinator.AddCreated(nil, f, noon.Add(-c.age))
		}
		for _, task := range coordinator.Plan().Tasks {
			got = append(got, len(task.Files))
		}
		if fmt.Sprint(got) != c.want {
			t.Errorf("%s: the tasks have %v files, want %s", name, got, c.want)
		}
	}
}

func TestOneTieredTaskLeavesNothingDue(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		options := Options{TargetBytes: 10_000, SmallBytes: 7_000, OpenCostBytes: 150, MinFiles: rapid.IntRange(1, 8).Draw(t, "min")}
		sizes, age := rapid.SliceOf(rapid.Int64Range(1, 6_999)).Draw(t, "sizes"), rapid.SampledFrom([]time.Duration{0, quietAfter}).Draw(t, "age")
		c, planned := NewTieredCoordinator(options, 1_000, noon), 0
		for _, f := range filesOf(sizes...) {
			c.AddCreated(nil, f, noon.Add(-age))
		}
		tasks := c.Plan().Tasks
		for _, task := range tasks {
			if planned += len(task.Files); len(task.Files) < 2 {
				t.Fatalf("a task of one file: %v", tasks)
			}
		}
		if estimate := TieredPolicy.Merged(options, sizes, age); estimate != planned || planned+c.Memory().Files() != len(sizes) {
			t.Fatalf("%d files are planned and %d wait; the estimate is %d", planned, c.Memory().Files(), estimate)
		}
		if planned > 0 && PaimonPolicy.Merged(options, sizes, age) == 0 {
			t.Fatal("Paimon's policy would merge none of these")
		}
		if len(tasks) != 1 || tasks[0].Bytes() >= options.TargetBytes {
			return
		}
		c.AddCreated(nil, File{Name: "merged", Bytes: rapid.Int64Range(1, tasks[0].Bytes()).Draw(t, "output")}, noon)
		if again := c.Plan().Tasks; len(again) > 0 {
			t.Fatalf("after %v, %v is due", tasks, again)
		}
	})
}

func TestAFullRoundPlansOnlyTasksThatCannotGrow(t *testing.T) {
	c := NewTieredCoordinator(defaultOptions(), 30_000, noon)
	for i := 0; !c.Full(); i++ {
		c.Add(nil, File{Name: strconv.Itoa(i), Bytes: 1})
	}
	if tasks := c.PlanFull().Tasks; len(tasks) != 3 || c.Memory().Files() != 10_000 {
		t.Errorf("%d tasks, and %d files wait", len(tasks), c.Memory().Files())
	}
	if tasks := c.Plan().Tasks; len(tasks) != 1 || c.Memory().Files() != 0 {
		t.Errorf("at the end, %d tasks, and %d files wait", len(tasks), c.Memory().Files())
	}
}

func TestTiersAreForgottenOnlyPastALimitAndTheOldestFirst(t *testing.T) {
	for _, c := range []struct {
		age   time.Duration
		limit int
	}{{time.Hour, MaxPending}, {2 * quietAfter, maxQuietFiles}} {
		coordinator := NewTieredCoordinator(testOptions, 1_000, noon)
		for i := range c.limit/4 + 1 {
			for _, f := range filesOf(1, 3, 9, 27) {
				coordinator.AddCreated([]byte(strconv.Itoa(i)), f, noon.Add(-c.age-time.Duration(i)))
			}
		}
		round := coordinator.Plan()
		if len(round.Tasks) > 0 || len(round.Forgotten) != 1 || string(round.Forgotten[0].Partition) != strconv.Itoa(c.limit/4) || coordinator.Memory().Files() != c.limit {
			t.Errorf("at an age of %v: %d tasks, %d partitions forgotten, %d files held", c.age, len(round.Tasks), len(round.Forgotten), coordinator.Memory().Files())
		}
	}
}
