package maintain_test

import (
	"strings"
	"sync/atomic"
	"testing"

	"github.com/lakedredge/dredge/internal/testkit/paimontest"
	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/model/upkeep"
)

// Each call on the table fails in turn, until a run has finished the expiry before that call.
func TestAFaultOfTheStoreDoesNotMakeAnUnfinishedExpiryDamage(t *testing.T) {
	for name, c := range map[string]struct {
		options map[string]string
		yaml    string
	}{
		"by its own retention":       {map[string]string{"snapshot.num-retained.min": "2", "snapshot.num-retained.max": "2"}, ""},
		"by the retention of a rule": {nil, "defaults: {jobs: [expiry], retention: {min: 2, max: 2}}"},
	} {
		t.Run(name, func(t *testing.T) {
			var countdown atomic.Int64
			var finished atomic.Bool
			fault := func(call storetest.Call) error {
				if call.Mutates && strings.HasSuffix(call.Path, "/EARLIEST") {
					finished.Store(true)
				} else if strings.Contains(call.Path, "/db.db/t/") && !finished.Load() && countdown.Add(-1) == 0 {
					return storetest.ErrInjected
				}
				return nil
			}
			for call := int64(1); countdown.Load() <= 0 && !t.Failed(); call++ {
				l := newLake(t, fault)
				b := paimontest.Create(t, l.store, l.Tables.Warehouse+"/db.db/t", paimontest.Spec{Options: c.options})
				b.Append(paimontest.Write{Files: 2})
				b.Compact(paimontest.Write{})
				b.Append(paimontest.Write{Files: 1})
				b.Expire(paimontest.Expiry{Retain: 2, Stop: paimontest.AfterData})
				l.configure(c.yaml)
				countdown.Store(call)
				finished.Store(false)
				if row := l.run().Tables[0]; row.State == upkeep.Damaged {
					t.Errorf("if call %d fails, it is damaged: %s", call, row.Reason)
				} else if countdown.Load() > 0 && (row.State != upkeep.Healthy || !finished.Load()) {
					t.Errorf("with no fault it is %s: %s", row.State, row.Reason)
				}
			}
		})
	}
}
