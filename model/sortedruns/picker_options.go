package sortedruns

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/lakedredge/dredge/internal/mergetree"

	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
)

// Picker chooses the sorted runs of a bucket to compact. Get one from [ReadPicker].
type Picker struct {
	rules                mergetree.Rules
	trigger, stopTrigger int64
	// top is the highest level, unless a bucket has a file above it.
	top                      int32
	amplification, sizeRatio int64
	// The hours from offPeakStart up to offPeakEnd add offPeakRatio to sizeRatio.
	offPeakStart, offPeakEnd, offPeakRatio int64
	// These three are negative if they are not set.
	optimizeEvery                time.Duration
	totalBytes, incrementalBytes int64

	forcesUp, hidesLevel0 bool
	// gentlePolls is for how many polls a stream leaves level 0 before it forces it up.
	gentlePolls int64
	// A stream that is periodic compacts fully within fullPolls polls plus fullEvery.
	periodic  bool
	fullPolls int64
	fullEvery time.Duration
}

// pickerOptions collects the errors of reading options.
type pickerOptions struct {
	paimon.Options
	errs []error
}

func noted[T any](o *pickerOptions, read func(string, T) (T, error), key string, fallback T) T {
	value, err := read(key, fallback)
	o.errs = append(o.errs, err)
	return value
}

func (o *pickerOptions) flag(key string) bool { return noted(o, o.Bool, key, false) }

// count reads a number of Java's int, which is at least some value.
func (o *pickerOptions) count(key string, fallback, least int64) int64 {
	value := noted(o, o.Int, key, min(fallback, math.MaxInt32))
	if _, set := o.Options[key]; set && (value < least || value > math.MaxInt32) {
		o.errs = append(o.errs, fmt.Errorf("option %s: %d is not from %d to %d", key, value, least, math.MaxInt32))
	}
	return value
}

// universalPicker reads the options that buckets and clustered partitions have in common.
func (o *pickerOptions) universalPicker() Picker {
	p := Picker{
		trigger:       o.count(compaction.TriggerOption, compaction.DefaultTrigger, 1),
		amplification: o.count("compaction.max-size-amplification-percent", 200, 0),
		sizeRatio:     o.count("compaction.size-ratio", 1, 0),
	}
	p.top = int32(o.count("num-levels", p.trigger+1, 2) - 1)
	return p
}

// ReadPicker reads a table's options, with Paimon's defaults. If dredge cannot merge the
// table's records, the picker is good only for describing backlogs.
func ReadPicker(schema *paimon.Schema) (Picker, error) {
	o := &pickerOptions{Options: schema.Options}
	rules, err := mergetree.ReadRules(schema)
	if err != nil {
		rules = mergetree.Rules{
			Engine:   mergetree.Engine(strings.ToLower(schema.Options["merge-engine"])),
			Producer: mergetree.Producer(strings.ToLower(schema.Options["changelog-producer"])),
			Lookup:   true, // so that the options of lookup mode are checked too
		}
		rules.DeletionVectors, _ = schema.Options.Bool("deletion-vectors.enabled", false)
	}
	p := o.universalPicker()
	p.rules = rules
	p.offPeakStart, p.offPeakEnd = o.count("compaction.offpeak.start.hour", -1, -1), o.count("compaction.offpeak.end.hour", -1, -1)
	p.offPeakRatio = o.count("compaction.offpeak-ratio", 0, 0)
	p.optimizeEvery = noted(o, o.Duration, "compaction.optimization-interval", -1)
	p.totalBytes = noted(o, o.MemorySize, "compaction.total-size-threshold", -1)
	p.incrementalBytes = noted(o, o.MemorySize, "compaction.incremental-size-threshold", -1)
	p.forcesUp = o.flag("compaction.force-up-level-0") || rules.Lookup
	p.hidesLevel0 = rules.DeletionVectors && !o.flag("deletion-vectors.merge-on-read") || rules.Engine == mergetree.FirstRow
	p.stopTrigger = max(p.trigger, o.count("num-sorted-run.stop-trigger", p.trigger+3, 0))

	switch mode := strings.ToLower(strings.TrimSpace(o.Text("lookup-compact", "radical"))); {
	case mode == "gentle" && rules.Lookup:
		p.gentlePolls = max(p.trigger, o.count("lookup-compact.max-interval", 2*p.trigger, 0))
	case mode != "gentle" && mode != "radical":
		o.errs = append(o.errs, fmt.Errorf("option lookup-compact: %q is neither radical nor gentle", mode))
	}

	// Flink counts the checkpoints of its compaction job, for which our polls stand. The
	// first is the one that finds the new files.
	if commits := o.count("full-compaction.delta-commits", -1, -1); commits >= 0 {
		p.periodic, p.fullPolls = true, max(commits-1, 0)
	} else if every := noted(o, o.Duration, "changelog-producer.compaction-interval", -1); every >= 0 {
		p.periodic, p.fullEvery = true, every
	} else {
		p.periodic = rules.Producer == mergetree.ProduceFullCompaction
	}
	return p, errors.Join(o.errs...)
}

// Overdue reports whether a bucket has more sorted runs than compaction allows it to keep.
func (p Picker) Overdue(b compaction.Backlog) bool { return b.SortedRuns > p.trigger }

// Outgrown reports whether a bucket has more sorted runs than a writer that compacts
// would let it have: it stalls at num-sorted-run.stop-trigger.
func (p Picker) Outgrown(b compaction.Backlog) bool { return b.SortedRuns > p.stopTrigger }
