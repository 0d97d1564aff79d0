package retention

import (
	"strings"

	"github.com/lakedredge/dredge/model/paimon"
)

// Duty is upkeep that Paimon does after a commit, and an expiry does not.
type Duty struct {
	// Name is for people, and Option is the table option that asks for it.
	Name   string `json:"name"`
	Option string `json:"option"`
}

var duties = []Duty{
	{"partition expiry", "partition.expiration-time"},
	{"automatic tags", "tag.automatic-creation"},
	{"tag expiry", "tag.default-time-retained"},
}

// UnperformedDuties returns those that a table's options ask for.
func UnperformedDuties(options paimon.Options) []Duty {
	var asked []Duty
	for _, duty := range duties {
		if value := strings.TrimSpace(options[duty.Option]); value != "" && !strings.EqualFold(value, "none") {
			asked = append(asked, duty)
		}
	}
	return asked
}
