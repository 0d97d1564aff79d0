package health

import "time"

// HeldByWriter is the Holder of a [Hold], and never of a [Share]. It is a streaming
// writer that could not be restored without its last snapshot and its uncommitted files.
const HeldByWriter Holder = "writer"

// Hold is a consumer, writer, tag or branch that keeps space which no maintenance
// frees. Those of one kind are reported if together they keep a quarter of the table.
type Hold struct {
	Holder Holder `json:"holder"`
	Name   string `json:"name"`
	// Since is when a consumer last moved, or a writer last committed. For a tag or a
	// branch it is the time of its newest snapshot.
	Since time.Time `json:"since,omitzero"`
	// Amount is the most that releasing it would free, once the retention has passed. It
	// is zero for a consumer whose files all count for another.
	Amount
	// Remedy says how to release it, and what that gives up. Commands are the
	// arguments of dredge that do so, if it can. Package pipelines/healthcheck sets both.
	Remedy   string     `json:"remedy,omitempty"`
	Commands [][]string `json:"commands,omitempty"`
}
