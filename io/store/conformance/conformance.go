// Package conformance tests a store against the contract of [store.Store]. The built-in
// stores pass it, and a store of your own should before it is trusted with a table.
//
// The suite goes by the store's [store.Traits], and fails if one is not so. It cannot
// see what other programs do, and so takes NoLinks, CostlyStat, AtomicRename,
// ExclusiveRename and OnThisMachine on trust.
package conformance

import (
	"testing"

	"github.com/lakedredge/dredge/io/store"
)

// Subject is a store to test.
type Subject struct {
	// Store is as a rule what [store.Open] returns.
	Store store.Store
	// Root is the canonical path of a directory that is empty or absent.
	Root string
	// Unreachable is a directory about which the store cannot answer, as in an absent
	// bucket or on a host that refuses us. Nothing there may pass for empty or absent.
	Unreachable string
	// PageSize, if set, is the most entries in a page. The suite then lists more files than that.
	PageSize int
	// Forbidden holds the characters that the store allows in no name, such as ":" on HDFS.
	Forbidden string
}

// Run runs each check as a subtest, on a new subject from start.
func Run(t *testing.T, start func(t *testing.T) Subject) {
	for _, check := range []struct {
		name string
		run  func(fixture)
	}{
		{"reads what was written", readsWhatWasWritten},
		{"absent files", absentFiles},
		{"a failure is not absence", failureIsNotAbsence},
		{"reads ranges", readsRanges},
		{"one IfAbsent writer wins", oneWriterWins},
		{"streams", streams},
		{"lists a directory", listsDirectory},
		{"lists pages", listsPages},
		{"lists ranges", listsRanges},
		{"names are kept byte for byte", namesAreKept},
		{"deletes only the listed version", deletesListedVersion},
		{"never deletes a directory", neverDeletesDirectory},
		{"directories", directories},
		{"appends", appends},
		{"restores", restores},
		{"copies and moves never overwrite", copiesAndMoves},
		{"starts nothing after cancellation", startsNothingAfterCancel},
		{"clock and probe", clockAndProbe},
	} {
		t.Run(check.name, func(t *testing.T) { check.run(fixture{t, start(t)}) })
	}
}
