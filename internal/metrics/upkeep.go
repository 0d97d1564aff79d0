package metrics

import (
	"cmp"
	"fmt"
	"net"
	"net/http"
	"reflect"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/lakedredge/dredge/internal/isolate"
	"github.com/lakedredge/dredge/internal/stall"
	"github.com/lakedredge/dredge/model/upkeep"
)

// Upkeep is the maintenance of a warehouse at a moment.
type Upkeep struct {
	upkeep.Report
	Jobs map[upkeep.Job]JobTotals
	// OldestDue is when the work fell due that has waited longest for its turn, or zero.
	OldestDue time.Time
	// LastLook is when a table was last looked at, or the catalog listed.
	LastLook time.Time
	Looks    int64
	// ListingFailingSince is zero unless the last listing failed, and ListingBegan
	// unless one is under way.
	ListingFailingSince, ListingBegan time.Time
	// Dispatched is when the scheduler last ran, which it does at least once a minute.
	Dispatched time.Time
	// Activities are the steps of the compactions in this process.
	Activities []isolate.Activity
	Stopping   bool
}

// JobTotals count the runs of a job, each on one table.
type JobTotals struct {
	Done, Failed int64
	Duration     time.Duration
	LastSuccess  time.Time
}

// ServeUpkeep serves a page at /, beside /metrics, /healthz and /livez, until stop is called.
func ServeUpkeep(listener net.Listener, page http.Handler, status func() Upkeep) (stop func()) {
	mux := newMux(upkeepCollector(status), func() (bool, string) { return status().health() })
	mux.Handle("/", page)
	mux.Handle("GET /livez", healthHandler(func() (bool, string) {
		stalled := status().stalled()
		return stalled == "", cmp.Or(stalled, "ok") + "\n"
	}))
	return serve(listener, refuseForeignHosts(listener.Addr(), mux))
}

func (u Upkeep) overdue(since time.Time) bool {
	return !since.IsZero() && u.Time.Sub(since) > stall.After
}

// stalled describes work that neither ends nor fails, which a restart may help, or is empty.
func (u Upkeep) stalled() string {
	for _, a := range u.Activities {
		if a.Silent > stall.After && a.Err == nil {
			return fmt.Sprintf("stalled: %s of %q has not advanced for %v", a.Step, a.Table, a.Silent.Round(time.Second))
		}
	}
	if u.overdue(u.Dispatched.Add(time.Minute)) && !u.Dispatched.IsZero() && !u.Stopping {
		return "stalled: the scheduler last ran at " + u.Dispatched.UTC().Format(time.RFC3339)
	}
	return ""
}

// health is good unless no maintenance is being done, or some has stalled. Single tables
// that need attention are only counted.
func (u Upkeep) health() (healthy bool, text string) {
	states, verdict := u.states(), cmp.Or(u.stalled(), "ok")
	switch failing := states[upkeep.Failing]; {
	case u.Stopping:
		verdict = "stopping"
	case u.overdue(u.ListingFailingSince):
		verdict = fmt.Sprintf("the tables cannot be listed: %q", u.Problem)
	case u.overdue(u.ListingBegan):
		verdict = "the listing of the tables has not ended"
	case failing > 0 && failing == len(u.Tables)-states[upkeep.Skipped]:
		verdict = "every table is failing"
	}
	text = verdict + "\n"
	for _, state := range upkeep.States() {
		if state.NeedsAttention() && states[state] > 0 {
			text += fmt.Sprintf("%s: %d\n", state, states[state])
		}
	}
	return verdict == "ok", text
}

func (u Upkeep) states() map[upkeep.State]int {
	states := map[upkeep.State]int{}
	for _, t := range u.Tables {
		states[t.State]++
	}
	return states
}

// upkeepCollector has series by table only for those that need attention, since there
// may be thousands.
type upkeepCollector func() Upkeep

// Describe is empty, which makes this an unchecked collector.
func (upkeepCollector) Describe(chan<- *prometheus.Desc) {}

func (c upkeepCollector) Collect(metrics chan<- prometheus.Metric) {
	// labels are pairs of a name and a value.
	emit := func(name, help string, value float64, labels ...string) {
		kind, byName := prometheus.GaugeValue, prometheus.Labels{}
		if strings.HasSuffix(name, "_total") {
			kind = prometheus.CounterValue
		}
		for i := 0; i < len(labels); i += 2 {
			byName[labels[i]] = strings.ToValidUTF8(labels[i+1], "\uFFFD")
		}
		metrics <- prometheus.MustNewConstMetric(prometheus.NewDesc("dredge_"+name, help, nil, byName), kind, value)
	}
	u := c()
	states := u.states()
	for _, state := range upkeep.States() {
		emit("tables", "Tables in each state.", float64(states[state]), "state", string(state))
	}
	for _, t := range u.Tables {
		if t.State.NeedsAttention() {
			emit("table_state", "1 for each table that needs attention.", 1, "table", t.Name, "state", string(t.State))
		}
	}
	for _, job := range upkeep.Jobs() {
		totals, name := u.Jobs[job], string(job)
		for outcome, runs := range map[string]int64{"done": totals.Done, "failed": totals.Failed} {
			emit("job_runs_total", "Runs of a job, each on one table.", float64(runs), "job_name", name, "outcome", outcome)
		}
		emit("job_duration_seconds_total", "Time that those runs took.", totals.Duration.Seconds(), "job_name", name)
		emit("job_last_success_timestamp_seconds", "When a job last did all that it set out to, or 0.", seconds(totals.LastSuccess), "job_name", name)
	}
	for field, count := range reflect.ValueOf(u.Work).Fields() {
		name := field.Tag.Get("json")
		emit("maintain_"+name+"_total", "Work done since the start: "+strings.ReplaceAll(name, "_", " ")+".", float64(count.Int()))
	}
	var waited time.Duration
	if !u.OldestDue.IsZero() {
		waited = u.Time.Sub(u.OldestDue)
	}
	emit("oldest_due_seconds", "How long the work has waited that has waited longest for its turn.", waited.Seconds())
	emit("last_look_timestamp_seconds", "When a table was last looked at, or the catalog listed.", seconds(u.LastLook))
	emit("looks_total", "Looks at a table, to see whether it has changed.", float64(u.Looks))
	emit("listing_failing", "1 if the last listing of the tables failed.", float64(oneIf(u.Problem != "")))
}
