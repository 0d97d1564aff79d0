// Package action describes Paimon's maintenance actions that read no rows, such as
// creating a tag or dropping a partition: what each is asked to do, and what it did.
// Package pipelines/perform runs them.
package action

// Action is one of this package's types.
type Action interface {
	// Name is Paimon's, and the command's, such as "drop_partition".
	Name() string
	// Validate returns the first fault that shows without a table, or nil.
	Validate() error
}

// Committing is an [Action] that may create a snapshot, and so needs a commit guard
// on an object store.
type Committing interface {
	Action
	commits()
}
