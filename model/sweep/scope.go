// Package sweep holds the values and pure decisions that every deleting job
// shares: what is cleaned, how a file is judged, and what is reported.
package sweep

import (
	"fmt"
	"slices"
)

// Scope is a set of files that share one source of references: a Paimon table,
// or one side of a Fluss bucket. A refusal stops one scope before anything in
// it is deleted, and the others go on.
type Scope struct {
	// Format names the rules that apply, such as "paimon".
	Format string `json:"format"`
	// Name is for people, such as "shop.orders".
	Name string `json:"name"`
	// Root is the canonical path of the scope's folder, and its identity.
	Root string `json:"root"`
	// Settings are the format's own. They never hold a secret.
	Settings map[string]string `json:"settings,omitempty"`
}

// Mode says which files count as used.
type Mode uint8

const (
	// Mentioned counts every file that any reachable entry names, even an entry
	// that removes it. Orphan removal uses it.
	Mentioned Mode = iota
	// Live counts only the files that remain once additions and removals are
	// merged. Expiry and checks use it.
	Live
)

// Note is something about a scope that an operator should know.
type Note struct {
	// Code is stable, for programs.
	Code    string `json:"code"`
	Path    string `json:"path,omitempty"`
	Message string `json:"message"`
}

// The codes of notes.
const (
	NoteListingFailed    = "listing_failed"
	NoteStatFailed       = "stat_failed"
	NoteForeignFolder    = "foreign_folder"
	NoteSymbolicLink     = "symbolic_link"
	NoteExternalPaths    = "external_paths"
	NoteUnknownField     = "unknown_field"
	NoteUnfinishedExpiry = "unfinished_expiry"
	NoteStaleHint        = "stale_hint"
	NoteSilentWriter     = "silent_writer"
	NoteStoppedWriter    = "stopped_writer"
	NoteWriterOverridden = "writer_overridden"
	NoteDueTag           = "due_tag"
	NoteTagOverridden    = "tag_overridden"
	NoteOutsideTable     = "outside_table"
	NoteIceberg          = "iceberg"
	NoteOmitted          = "notes_omitted"
)

// maxNotesPerCode keeps a table with a million stray folders readable.
const maxNotesPerCode = 20

// Notes collects notes, without repeats and up to a bound for each code.
// The zero value is ready to use. It is not safe for concurrent use.
type Notes struct {
	kept    []Note
	perCode map[string]int
	omitted int
}

// Add records notes.
func (n *Notes) Add(notes ...Note) {
	for _, note := range notes {
		switch {
		case slices.Contains(n.kept, note):
		case n.perCode[note.Code] >= maxNotesPerCode:
			n.omitted++
		default:
			if n.perCode == nil {
				n.perCode = map[string]int{}
			}
			n.perCode[note.Code]++
			n.kept = append(n.kept, note)
		}
	}
}

// List returns the notes, and a last one that counts those left out.
func (n *Notes) List() []Note {
	list := append([]Note(nil), n.kept...)
	if n.omitted > 0 {
		list = append(list, Note{Code: NoteOmitted, Message: fmt.Sprintf("%d more notes like these are not shown", n.omitted)})
	}
	return list
}
