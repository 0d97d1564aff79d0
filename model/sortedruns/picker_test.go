package sortedruns_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/lakedredge/dredge/internal/mergetree"
	_ "github.com/lakedredge/dredge/internal/testkit/seeded"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/model/sortedruns"
)

// noon is when a scenario starts, in the writers' zone.
var noon = time.Date(2026, 3, 1, 12, 0, 0, 0, time.FixedZone("", 8*60*60))

// TestPickerScenarios replays testdata/picker/*.txt. Each line is a command:
//
//	options <key>=<value> ...      starts on another table
//	full <files> => <pick>
//	minor <files> => <pick>
//	at <time> <files> => <pick>    a stream's pick, so long after noon
//
// Files come newest first, each as <level>:<bytes>, and then any of :retracts,
// :purgeable and :<age at noon>. A pick counts its files, and gives their new level.
func TestPickerScenarios(t *testing.T) {
	paths, err := filepath.Glob("testdata/picker/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no scenarios: %v", err)
	}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		picker, wait := pickerOf(t), sortedruns.Wait{}
		for i, line := range strings.Split(string(text), "\n") {
			command, want, _ := strings.Cut(line, " => ")
			var pick *sortedruns.Pick
			switch words := append(strings.Fields(command), "#"); words[0] {
			case "#":
				continue
			case "options":
				picker, wait = pickerOf(t, words[1:len(words)-1]...), sortedruns.Wait{}
				continue
			case "full":
				pick = picker.Full(levelsOf(t, words[1:len(words)-1]))
			case "minor":
				pick = picker.Minor(levelsOf(t, words[1:len(words)-1]), noon)
			case "at":
				pick, wait = picker.Next(levelsOf(t, words[2:len(words)-1]), noon.Add(durationOf(t, words[1])), 10*time.Second, wait)
			}
			if got := describePick(pick, wait); got != want {
				t.Errorf("%s:%d: %s gave %q, want %q", path, i+1, command, got, want)
			}
		}
	}
}

func keyedSchema(options ...string) *paimon.Schema {
	schema := &paimon.Schema{PrimaryKeys: []string{"id"}, Options: paimon.Options{}, HighestFieldID: 1, Fields: []paimon.Field{
		{ID: 0, Name: "id", Type: paimon.ParseType("DOUBLE NOT NULL")}, {ID: 1, Name: "v", Type: paimon.ParseType("BIGINT")},
	}}
	for _, option := range options {
		key, value, _ := strings.Cut(option, "=")
		schema.Options[key] = value
	}
	return schema
}

func pickerOf(t rapid.TB, options ...string) sortedruns.Picker {
	schema := keyedSchema(options...)
	if _, err := mergetree.ReadRules(schema); err != nil {
		t.Fatal(err)
	}
	picker, err := sortedruns.ReadPicker(schema)
	if err != nil {
		t.Fatal(err)
	}
	return picker
}

func durationOf(t *testing.T, text string) time.Duration {
	d, err := time.ParseDuration(text)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

// levelsOf returns the files oldest first, so that the picker has to order them.
func levelsOf(t *testing.T, words []string) (levels sortedruns.Levels) {
	for i, word := range slices.Backward(words) {
		f := sortedruns.LevelFile{File: compaction.File{Name: strconv.Itoa(len(words) - i), Rows: 10}, MaxSequence: int64(len(words) - i)}
		if _, err := fmt.Sscanf(word, "%d:%d", &f.Level, &f.Bytes); err != nil {
			t.Fatal(word, err)
		}
		for _, trait := range strings.Split(word, ":")[2:] {
			switch trait {
			case "retracts":
				f.Retracts = true
			case "purgeable":
				f.Purgeable = true
			default:
				f.CreatedMillis = noon.Add(8*time.Hour - durationOf(t, trait)).UnixMilli()
			}
		}
		levels = append(levels, f)
	}
	return levels
}

func describePick(pick *sortedruns.Pick, wait sortedruns.Wait) string {
	switch {
	case pick == nil && wait.Due.IsZero():
		return "none"
	case pick == nil:
		return fmt.Sprint("none until ", wait.Due.Sub(noon))
	case pick.TopOnly:
		return fmt.Sprint(len(pick.Files), " alone to ", pick.OutputLevel)
	}
	return fmt.Sprint(len(pick.Files), " to ", pick.OutputLevel)
}

// Otherwise an older record would come to lie in a lower level than a newer one.
func TestPickIsAllFilesUpToItsOutputLevel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		picker := pickerOf(t, fmt.Sprint("num-sorted-run.compaction-trigger=", rapid.IntRange(1, 6).Draw(t, "trigger")),
			fmt.Sprint("force-lookup=", rapid.Bool().Draw(t, "lookup")))
		var levels sortedruns.Levels
		for i, level := range rapid.SliceOfN(rapid.Int32Range(-3, 6), 0, 12).Draw(t, "levels") {
			levels = append(levels, sortedruns.LevelFile{Level: max(level, 0), MaxSequence: int64(i), File: compaction.File{Bytes: 1 << rapid.IntRange(0, 12).Draw(t, "size")}})
		}
		pick := picker.Minor(levels, noon)
		if pick == nil {
			if picker.Overdue(picker.BacklogAfter(levels, nil)) {
				t.Fatalf("nothing was picked from %v", levels)
			}
			return
		}
		below := slices.DeleteFunc(slices.Clone(levels), func(f sortedruns.LevelFile) bool { return f.Level > pick.OutputLevel })
		if pick.OutputLevel < 1 || pick.OutputLevel > pick.TopLevel || !slices.Equal(pick.Files, below) {
			t.Fatalf("picked %+v from %v", pick, levels)
		}
	})
}

func TestBacklogCountsWhatReadersCannotSee(t *testing.T) {
	for options, want := range map[string]compaction.Backlog{
		"":                              {SortedRuns: 4},
		"deletion-vectors.enabled=true": {SortedRuns: 4, HiddenRows: 20},
		"deletion-vectors.enabled=true deletion-vectors.merge-on-read=true": {SortedRuns: 4},
		"merge-engine=first-row changelog-producer=lookup":                  {SortedRuns: 4, HiddenRows: 20, UnstreamedRows: 20},
		"changelog-producer=full-compaction":                                {SortedRuns: 4, UnstreamedRows: 40},
	} {
		picker, levels := pickerOf(t, strings.Fields(options)...), levelsOf(t, strings.Fields("0:1 0:1 3:1 3:1 5:1"))
		if got := picker.BacklogAfter(levels, nil); got != want {
			t.Errorf("%q: got %+v, want %+v", options, got, want)
		}
		if got := picker.BacklogAfter(levels, picker.Full(levels)); got != (compaction.Backlog{SortedRuns: 1}) {
			t.Errorf("%q: a full compaction leaves %+v", options, got)
		}
	}
}

func TestBadPickerOptionsAreNamed(t *testing.T) {
	for key, value := range map[string]string{
		"num-sorted-run.compaction-trigger": "0", "num-levels": "1", "compaction.size-ratio": "x",
		"lookup-compact": "soft", "compaction.optimization-interval": "soon", "full-compaction.delta-commits": "3000000000",
	} {
		if _, err := sortedruns.ReadPicker(keyedSchema(key + "=" + value)); err == nil || !strings.Contains(err.Error(), key) {
			t.Errorf("%s=%s gave %v", key, value, err)
		}
	}
}

func TestReplacingTheTriggerMovesNeitherTheTopLevelNorTheStopTrigger(t *testing.T) {
	schema := compaction.Table{Overrides: paimon.Options{compaction.TriggerOption: "2", "num-levels": "9"}}.Override(keyedSchema())
	picker, err := sortedruns.ReadPicker(schema)
	if got := describePick(picker.Minor(levelsOf(t, []string{"0:1", "0:1"}), noon), sortedruns.Wait{}); err != nil || got != "2 to 5" {
		t.Errorf("got %s, %v", got, err)
	}
	if picker.Outgrown(compaction.Backlog{SortedRuns: 8}) || !picker.Outgrown(compaction.Backlog{SortedRuns: 9}) {
		t.Error("the stop trigger is not 8")
	}
}
