package health

// WayBack says how a damaged table becomes whole, if its files cannot be restored.
type WayBack struct {
	// NewestWhole has, for each damaged branch that has one, the newest snapshot or tag
	// whose rows can all be read.
	NewestWhole []Root `json:"newest_whole,omitempty"`
	// Repairs are alternatives, each for the whole table. The one that loses least is first.
	Repairs []Repair `json:"repairs,omitempty"`
	// Obstacles say what no repair mends, or why one is not offered.
	Obstacles []string `json:"obstacles,omitempty"`
}

// Repair is some commands, to be run in order while the table's writers are stopped.
type Repair struct {
	// Loses says what is given up.
	Loses []string `json:"loses"`
	// MoveAway are damaged files that must first be moved out of the table, by other means.
	MoveAway []string `json:"move_away,omitempty"`
	Steps    []Step   `json:"steps"`
}

// Step is one command of a repair.
type Step struct {
	// Args are dredge's. They leave out catalog options, which may be secrets. Package
	// pipelines/healthcheck adds those that name the table.
	Args []string `json:"args"`
	Why  string   `json:"why"`
}
