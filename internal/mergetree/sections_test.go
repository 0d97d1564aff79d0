package mergetree_test

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/lakedredge/dredge/internal/mergetree"
)

func TestBatchScenarios(t *testing.T) {
	text, err := os.ReadFile("testdata/batches.txt")
	if err != nil {
		t.Fatal(err)
	}
	level := func(text string) int32 {
		n, err := strconv.ParseInt(text, 10, 32)
		if err != nil {
			t.Fatal(err)
		}
		return int32(n)
	}
	for _, scenario := range strings.Split(strings.TrimSpace(string(text)), "\n\n")[1:] {
		given, want, _ := strings.Cut(scenario, "\n=>\n")
		lines := strings.Split(given, "\n")
		settings := strings.Fields(lines[1])
		to := mergetree.BatchTarget{
			Level: level(strings.TrimPrefix(settings[0], "to=")), TopLevel: 5,
			FilesAbove: slices.Contains(settings, "above"), TopOnly: slices.Contains(settings, "top-only"),
		}
		var inputs []mergetree.BatchInput
		var names, got []string
		for _, line := range lines[2:] {
			words := strings.Fields(line)
			names, inputs = append(names, words[0]), append(inputs, mergetree.BatchInput{
				Level: level(words[1]), MinKey: []byte(words[2]), MaxKey: []byte(words[3]),
				Small: slices.Contains(words, "small"), Retractions: slices.Contains(words, "retractions"), Expired: slices.Contains(words, "expired"),
			})
		}
		for _, batch := range rulesWith(t, lines[1]).Batches(inputs, to) {
			line := map[bool]string{true: "rewrite", false: "upgrade"}[batch.Rewrite]
			if batch.Changes {
				line += " changes"
			}
			if batch.DropRetractions {
				line += " drop"
			}
			for _, i := range batch.Inputs {
				line += " " + names[i]
			}
			got = append(got, line)
		}
		if got := strings.Join(got, "\n"); got != want {
			t.Errorf("%s: got\n%s\nwant\n%s", lines[0], got, want)
		}
	}
}
