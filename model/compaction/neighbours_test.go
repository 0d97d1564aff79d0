package compaction

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/lakedredge/dredge/model/paimon"
)

// bucketOf reads sizes. After one, = gives the next file the same sequence number, ! says
// that it stays, v that one of its 100 rows is deleted, and V that half are.
func bucketOf(text string) (files []BucketFile) {
	var sequence int64
	for i, word := range strings.Fields(text) {
		size, _ := strconv.ParseInt(strings.TrimRight(word, "=!vV"), 10, 64)
		f := BucketFile{File: File{Name: string(rune('a' + i)), Bytes: size, Rows: 100, MinSequence: sequence}, Created: noon, Stays: strings.Contains(word, "!")}
		if strings.ContainsAny(word, "vV") {
			f.Vector = &Vector{Cardinality: int64(1 + 49*strings.Count(word, "V"))}
		}
		if files = append(files, f); !strings.Contains(word, "=") {
			sequence += 100
		}
	}
	return files
}

func TestWhichNeighboursAreMerged(t *testing.T) {
	minor, full, tiered := NeighbourPicker{}, NeighbourPicker{Full: true}, NeighbourPicker{Policy: TieredPolicy}
	for _, c := range []struct {
		picker       NeighbourPicker
		bucket, want string
	}{
		{minor, "1 1 1 1", ""},
		{minor, "90 50 1 1 1 1 90 1", "[b c d e f]"},
		{minor, "1 1 1 90 1 1 1", ""},
		{minor, "1 1 1 1! 1 1 1", ""},
		{full, "1 1 1 90 1 1 90 1 1 1", "[a b c] [h i j]"},
		{minor, "90v 90V 90 1v", "[b] [d]"},
		{full, "90v 90 1 1", "[a]"},
		// Java's compaction gives all its outputs one number.
		{minor, "90= 90= 9 1 1 1 1", "[c d e f g]"},
		{minor, "90V= 90= 9 1", "[a b c]"},
		{minor, "90V= 90! 9", ""},
		{minor, "1 1 1 1 1 1= 90", "[a b c d e]"},
		{minor, "1= 1= 1= 1= 1= 90", ""},
		{NeighbourPicker{TaskFiles: 2}, "1 1 1 1= 1 1 1 1", "[a b] [c d e] [f g h]"},
		{tiered, "50 1 1 1 1", ""},
		{tiered, "50 1 1 1 1 1", "[b c d e f]"},
		{tiered, "1 1 1 1 1 50 1", "[a b c d e]"},
		{tiered, "60 40 1 1 1", "[a b c d e]"},
		{NeighbourPicker{Policy: TieredPolicy, Now: noon.Add(quietAfter)}, "50 1 1 1 1", "[a b c d e]"},
		{NeighbourPicker{Unordered: true}, "1= 90= 2= 1!= 3= 4= 5= 90", "[g f e c a]"},
	} {
		p := c.picker
		p.Options, p.TaskFiles, p.Now = testOptions, cmp.Or(p.TaskFiles, 100), cmp.Or(p.Now, noon)
		tasks, _ := p.Pick(bucketOf(c.bucket))
		if got := strings.Join(describe("", tasks), " "); got != c.want {
			t.Errorf("%+v in %s: got %q, want %q", c.picker, c.bucket, got, c.want)
		}
	}
}

func TestABucketOfUnlikeFilesFallsDueWhenItGoesQuiet(t *testing.T) {
	p := NeighbourPicker{Options: testOptions, Policy: TieredPolicy, Now: noon}
	for bucket, want := range map[string]time.Time{"50 1 1 1 1": noon.Add(quietAfter), "50 1 1 1": {}, "1 1 1 1 1": {}} {
		if _, due := p.Pick(bucketOf(bucket)); !due.Equal(want) {
			t.Errorf("%s is due at %v, want %v", bucket, due, want)
		}
	}
}

func TestOutputsGetConsecutiveNumbersUpToTheLastInput(t *testing.T) {
	for _, c := range []struct {
		starts, rows []int64
		afterEqual   bool
		want         string
	}{
		{[]int64{10, 20, 30}, []int64{15, 15}, false, "10-24 25-39 "},
		{[]int64{10, 20, 30}, []int64{22, 4, 4}, false, "10-28 29-29 30-39 "},
		{[]int64{10, 20, 30}, []int64{5}, false, "10-39 "},
		{[]int64{10, 20, 30}, []int64{30}, true, "11-39 "},
		{[]int64{10}, []int64{15, 15}, true, "10-10 10-39 "},
	} {
		task, outputs, got := Task{Neighbours: &Neighbours{MaxSequence: 39, AfterEqual: c.afterEqual}}, make([]paimon.DataFile, len(c.rows)), ""
		for _, start := range c.starts {
			task.Files = append(task.Files, File{MinSequence: start})
		}
		for i, rows := range c.rows {
			outputs[i].RowCount = rows
		}
		task.Number(outputs)
		for _, f := range outputs {
			got += fmt.Sprintf("%d-%d ", f.MinSequenceNumber, f.MaxSequenceNumber)
		}
		if got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

// Any tasks may commit, in any order and with any files set aside, and a writer may add a
// file with the lowest number that still comes last.
func TestNoPickReordersABucket(t *testing.T) {
	type stored struct {
		sequence int64
		rows     []string
	}
	read := func(manifest []stored) (rows []string) {
		for _, f := range slices.SortedStableFunc(slices.Values(manifest), func(a, b stored) int { return cmp.Compare(a.sequence, b.sequence) }) {
			rows = append(rows, f.rows...)
		}
		return rows
	}
	rapid.Check(t, func(t *rapid.T) {
		var files []BucketFile
		var manifest []stored
		last := int64(0)
		for i := range rapid.IntRange(1, 25).Draw(t, "files") {
			f := bucketOf(rapid.SampledFrom([]string{"1", "1", "1", "5", "40", "90", "1!", "1v", "90v", "90V"}).Draw(t, "file"))[0]
			f.Name, f.MinSequence = strconv.Itoa(i), rapid.Int64Range(0, 20).Draw(t, "sequence")
			files, manifest, last = append(files, f), append(manifest, stored{f.MinSequence, []string{f.Name, f.Name + "'"}}), max(last, f.MinSequence)
		}
		p := NeighbourPicker{
			Options: testOptions, Policy: rapid.SampledFrom([]Policy{PaimonPolicy, TieredPolicy}).Draw(t, "policy"),
			Full: rapid.Bool().Draw(t, "full"), TaskFiles: rapid.IntRange(2, 9).Draw(t, "task files"), Now: noon,
		}
		tasks, _ := p.Pick(files)
		want := append(read(manifest), "new")
		for _, task := range rapid.Permutation(tasks).Draw(t, "commits") {
			if slices.ContainsFunc(files, func(f BucketFile) bool { return f.Stays && slices.Contains(task.Files, f.File) }) {
				t.Fatalf("%v has a file that stays", task)
			}
			bad := rapid.SliceOfN(rapid.SampledFrom(task.Files), 0, 2).Draw(t, "set aside")
			if task = task.Without(func(f File) bool { return slices.Contains(bad, f) }); len(task.Files) == 0 {
				continue
			}
			var rows []string
			for _, f := range task.Files {
				rows, manifest = append(rows, f.Name, f.Name+"'"), slices.DeleteFunc(manifest, func(s stored) bool { return s.rows[0] == f.Name && len(s.rows) == 2 })
			}
			chunks := slices.Collect(slices.Chunk(rows, rapid.SampledFrom([]int{1, 3, 99}).Draw(t, "rows in an output")))
			outputs := make([]paimon.DataFile, len(chunks))
			for i, chunk := range chunks {
				outputs[i].RowCount = int64(len(chunk))
			}
			task.Number(outputs)
			for i, chunk := range chunks {
				manifest = append(manifest, stored{outputs[i].MinSequenceNumber, chunk})
			}
		}
		if got := read(append(manifest, stored{last, []string{"new"}})); !slices.Equal(got, want) {
			t.Fatalf("read %v, want %v", got, want)
		}
	})
}
