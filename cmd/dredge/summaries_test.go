package main

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/lakedredge/dredge/cmd/dredge/internal/ui"
)

func TestEveryDryRunLeadsWithItsSummaryAndNeverSaysDone(t *testing.T) {
	ids := map[string]string{"expire_snapshots": "2 snapshots would expire (ids 1-2)", "compact": "3 snapshots would expire (ids 1-3)", "expire_changelogs": "changelogs would expire (ids 1-2)"}
	for _, command := range newRootCommand(ui.NewConsole(nil, nil)).Commands() {
		name := command.Name()
		flags, known := workFor[name]
		if command.Flags().Lookup("dry_run") == nil || !known {
			continue
		}
		s := newSample(t)
		if prepareWork(s, name, ""); command.Flags().Lookup("warehouse") != nil {
			flags += onOrders
		}
		text := s.do(name+" --dry_run "+flags).want(t, exitDone, "The net change in stored bytes would be ", ids[name]).stdout
		if !strings.HasPrefix(text, "Dry run: ") || regexp.MustCompile(`(?i)\bdone\b`).MatchString(text) {
			t.Errorf("%s prints:\n%s", name, text)
		}
	}
}

// sizes returns those of the warehouse's files, but for hints and tags.
func (s sample) sizes() map[string]int64 {
	sizes := map[string]int64{}
	succeed(s.t, filepath.WalkDir(s.dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || entry.Name() == "EARLIEST" || entry.Name() == "LATEST" || strings.HasPrefix(entry.Name(), "tag-") {
			return err
		}
		info, err := os.Stat(path)
		if err == nil {
			sizes[path] = info.Size()
		}
		return err
	}))
	return sizes
}

func TestTheNetChangeIsThatOnDisk(t *testing.T) {
	s := newSample(t)
	succeed(t, os.RemoveAll(s.dir+"/shop.db/orders/branch")) // It needs all that the tag does.
	for _, line := range []string{
		cleanShop + "--trash $W/../trash --audit_log $W/../log", "undo $W/../log", "compact" + onOrders,
		"expire_snapshots" + onOrders + "--retain_min 1 --retain_max 1", "delete_tag" + onOrders + "--tag_name first-day",
	} {
		compacts, before := strings.HasPrefix(line, "compact"), s.sizes()
		foreseen := decodeOutput[netChange](t, s.do(strings.Replace(line, "--audit_log $W/../log", "", 1)+" --dry_run --output json").want(t, exitDone))
		got := decodeOutput[netChange](t, s.do(line+" --output json").want(t, exitDone))
		var want int64
		after := s.sizes()
		for path, size := range after {
			if _, old := before[path]; !old && (!compacts || strings.HasSuffix(path, ".parquet")) {
				want += size
			}
		}
		for path, size := range before {
			if _, stays := after[path]; !stays {
				want -= size
			}
		}
		if got.Bytes != want || want == 0 || !compacts && foreseen != got {
			t.Errorf("%s: the net change is given as %d, and was foreseen as %d; want %d", line, got.Bytes, foreseen.Bytes, want)
		}
	}
}
