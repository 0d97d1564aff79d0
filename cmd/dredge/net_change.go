package main

import (
	"github.com/lakedredge/dredge/cmd/dredge/internal/ui"
	"github.com/lakedredge/dredge/internal/human"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/sweep"
	"github.com/lakedredge/dredge/pipelines/compact"
	"github.com/lakedredge/dredge/pipelines/expire"
	"github.com/lakedredge/dredge/pipelines/orphans"
)

// netChange is what a run wrote in its tables less what it deleted there, or in a dry
// run would. Of the files that a commit writes, only data files are counted.
type netChange struct {
	Bytes int64 `json:"net_bytes"`
}

// printNetChange writes the line of every summary that changes storage. A remark
// starts with its own punctuation.
func printNetChange(console *ui.Console, dryRun bool, bytes int64, remark string) {
	text := human.Bytes(max(bytes, -bytes))
	if bytes < 0 {
		text = "-" + text
	} else if bytes > 0 {
		text = "+" + text
	}
	if dryRun {
		console.Printf("The net change in stored bytes would be %s%s.\n", text, remark)
	} else {
		console.Printf("The net change in stored bytes is %s%s.\n", text, remark)
	}
}

// besidesCommits is the remark for a run that commits.
const besidesCommits = ", not counting new metadata"

// trashRemark is for a run that may have moved its files, and so not freed their space yet.
func trashRemark(trash string, bytes int64) string {
	if trash == "" || bytes == 0 {
		return ""
	}
	return ", once the trash is emptied"
}

// netOfOrphans leaves out of a dry run the tables where a real one would stop.
func netOfOrphans(r orphans.Result) (bytes int64) {
	if !r.DryRun {
		return -r.DeletedBytes
	}
	for _, t := range r.Tables {
		if !t.WouldStop && t.Status != sweep.Refused {
			bytes -= t.OrphanBytes
		}
	}
	return bytes
}

// netOfExpiry takes nil for a job that no expiry followed.
func netOfExpiry(r *expire.Result) int64 {
	switch {
	case r == nil:
		return 0
	case r.DryRun:
		return -r.PlannedBytes
	}
	return -r.DeletedBytes
}

// mergedFiles adds up the committed tasks. In a dry run it adds up the planned ones,
// and guesses that their outputs are as large as their inputs.
func mergedFiles(r compact.Result) (inputs, outputs compaction.Sizes, upgraded int64) {
	for _, t := range r.Tables {
		for _, task := range t.Tasks {
			if r.DryRun {
				inputs, outputs = inputs.Plus(task.Inputs), outputs.Plus(task.Inputs)
			} else if task.Status == compaction.Committed {
				inputs, outputs = inputs.Plus(task.Inputs), outputs.Plus(task.Outputs)
				upgraded += task.Bucket.UpgradedFiles
			}
		}
	}
	return inputs, outputs, upgraded
}

func netOfCompaction(r compact.Result) int64 {
	_, outputs, _ := mergedFiles(r)
	return outputs.Bytes + netOfExpiry(r.Expiry)
}
