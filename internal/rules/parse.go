package rules

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/lakedredge/dredge/internal/actions"
	"github.com/lakedredge/dredge/internal/partitions"
	"github.com/lakedredge/dredge/internal/pattern"
	"github.com/lakedredge/dredge/internal/quantity"
	"github.com/lakedredge/dredge/internal/schedule"
	"github.com/lakedredge/dredge/internal/tagging"
	"github.com/lakedredge/dredge/model/action"
	"github.com/lakedredge/dredge/model/compaction"
	"github.com/lakedredge/dredge/model/paimon"
	"github.com/lakedredge/dredge/model/retention"
	"github.com/lakedredge/dredge/model/sortedruns"
	"github.com/lakedredge/dredge/model/upkeep"
)

// Parse reads a file. Its error names the line of the first fault.
func Parse(data []byte) (*File, error) {
	f := Empty()
	root, err := document(data)
	if err != nil || root == nil {
		return f, err
	}
	pace := durationFrom(time.Millisecond)
	return f, section(map[string]reader{
		"time_zone": into(&f.TimeZone, parseZone),
		"limits": section(map[string]reader{
			"tables_at_once": into(&f.TablesAtOnce, parseCount), "merges_at_once": into(&f.MergesAtOnce, parseCount),
			"requests_per_second": into(&f.RequestsPerSecond, parseCount),
		}),
		"watch": section(map[string]reader{
			"look_every": into(&f.Watch.LookEvery, pace), "idle_look_every": into(&f.Watch.IdleLookEvery, pace),
			"list_every": into(&f.Watch.ListEvery, pace), "revisit_every": into(&f.Watch.RevisitEvery, pace),
		}),
		"defaults": func(n *yaml.Node) error { return new(block).read(n, &f.defaults, nil) },
		"rules":    items(f.readRule),
	})(root)
}

func parseZone(name string) (string, error) {
	_, err := action.LoadZone(name)
	return name, err
}

func (f *File) readRule(n *yaml.Node) error {
	if isNull(n) {
		return nil
	}
	var patterns []string
	r := rule{name: fmt.Sprintf("line %d", n.Line)}
	if slices.ContainsFunc(f.rules, func(earlier rule) bool { return earlier.name == r.name }) {
		r.name += fmt.Sprintf(":%d", n.Column)
	}
	err := new(block).read(n, &r.changes, map[string]reader{
		"name":   into(&r.name, parseText),
		"tables": items(value(parsePattern, func(text string) { patterns = append(patterns, text) })),
	})
	switch {
	case err != nil:
		return err
	case len(patterns) == 0:
		return at(n, errors.New("the rule needs tables, a regular expression for the whole of database.table"))
	case slices.ContainsFunc(f.rules, func(earlier rule) bool { return earlier.name == r.name }):
		return at(n, fmt.Errorf("an earlier rule is also named %q; give each its own name", r.name))
	}
	for i, text := range patterns {
		// Its flags must not reach the next. The others stay as a warning should show them.
		if len(patterns) > 1 && strings.Contains(text, "(?") {
			patterns[i] = "(?:" + text + ")"
		}
	}
	r.tables, err = pattern.Compile(fmt.Sprintf("the rule at line %d", n.Line), strings.Join(patterns, "|"))
	f.rules = append(f.rules, r)
	return at(n, err)
}

func parsePattern(text string) (string, error) {
	_, err := pattern.Compile("not a regular expression", text)
	if err == nil && strings.Contains(text, ",") && !strings.ContainsAny(text, "{[") {
		err = fmt.Errorf("%q is one regular expression; write a list as [a, b]", text)
	}
	return text, err
}

// block collects the changes of the defaults, or of a rule.
type block struct {
	changes []change
	options paimon.Options
}

// setting reads a value for a field of the settings.
func setting[T any](b *block, parse func(string) (T, error), field func(*Settings) *T) reader {
	return value(parse, func(parsed T) { b.changes = append(b.changes, func(s *Settings) { *field(s) = parsed }) })
}

// read also takes some further keys.
func (b *block) read(n *yaml.Node, changes *[]change, further map[string]reader) error {
	period := durationFrom(time.Millisecond)
	keys := map[string]reader{
		"skip":                 setting(b, parseBool, func(s *Settings) *bool { return &s.Skip }),
		"jobs":                 b.readJobs,
		"strategy":             setting(b, parseStrategy, func(s *Settings) *string { return &s.Strategy }),
		"policy":               setting(b, parsePolicy, func(s *Settings) *compaction.Policy { return &s.Policy }),
		"window":               setting(b, parseWindow, func(s *Settings) *schedule.Window { return &s.Window }),
		"check_every":          setting(b, period, func(s *Settings) *time.Duration { return &s.CheckEvery }),
		"orphan_removal_every": setting(b, period, func(s *Settings) *time.Duration { return &s.OrphanRemovalEvery }),
		"retention": section(map[string]reader{
			"time": b.option("snapshot.time-retained"), "min": b.option(minOption), "max": b.option(maxOption),
			"orphans": setting(b, durationFrom(paimon.AgeFloor.Age), func(s *Settings) *time.Duration { return &s.OrphanAge }),
			"writers": setting(b, parseWriterTime, func(s *Settings) *time.Duration { return &s.WriterTime }),
		}),
		"options": func(n *yaml.Node) error {
			return pairs(n, func(key string, value *yaml.Node) error { return b.option(key)(value) })
		},
	}
	for key, read := range further {
		keys[key] = read
	}
	err := section(keys)(n)
	*changes = b.changes
	return err
}

// readJobs takes a switch for some jobs, or a list of the only ones that run.
func (b *block) readJobs(n *yaml.Node) error {
	set := func(job upkeep.Job, to Switch) {
		b.changes = append(b.changes, func(s *Settings) { s.Jobs = with(s.Jobs, job, to) })
	}
	switches := map[string]reader{}
	for _, job := range upkeep.Jobs() {
		if switches[string(job)] = value(parseSwitch, func(to Switch) { set(job, to) }); n.Kind != yaml.MappingNode && job != upkeep.Check {
			set(job, Off)
		}
	}
	if n.Kind == yaml.MappingNode {
		return section(switches)(n)
	}
	return items(value(parseJob, func(job upkeep.Job) { set(job, On) }))(n)
}

func parseJob(text string) (upkeep.Job, error) {
	if !slices.Contains(upkeep.Jobs(), upkeep.Job(text)) {
		return "", fmt.Errorf("%q is none of the jobs %v", text, upkeep.Jobs())
	}
	return upkeep.Job(text), nil
}

func parseSwitch(text string) (Switch, error) {
	switch on, err := parseBool(text); {
	case strings.EqualFold(text, "auto"):
		return Auto, nil
	case err != nil:
		return Auto, fmt.Errorf("write on, off or auto, not %q", text)
	case on:
		return On, nil
	}
	return Off, nil
}

func parseStrategy(text string) (string, error) {
	if text = strings.ToLower(text); text != compaction.Full && text != compaction.Minor {
		return "", fmt.Errorf("write full or minor, not %q", text)
	}
	return text, nil
}

func parsePolicy(text string) (compaction.Policy, error) {
	policy := compaction.Policy(strings.ToLower(text))
	if policy == "" || policy.Validate() != nil {
		return "", fmt.Errorf("write tiered or paimon, not %q", text)
	}
	return policy, nil
}

func parseWindow(text string) (schedule.Window, error) {
	if strings.EqualFold(text, "always") {
		return schedule.Window{}, nil
	}
	window, zone, err := schedule.ParseWindow(text)
	if zone != "" {
		window.Zone, err = action.LoadZone(zone)
	}
	return window, err
}

func parseWriterTime(text string) (time.Duration, error) {
	d, err := parseDuration(text)
	return cmp.Or(d, -1), err
}

const minOption, maxOption = "snapshot.num-retained.min", "snapshot.num-retained.max"

// option reads the value of a table option.
func (b *block) option(key string) reader {
	return value(func(text string) (string, error) {
		if _, repeated := b.options[key]; repeated {
			return "", fmt.Errorf("%s is set both under retention and under options; keep one", key)
		}
		if isDuration(key) {
			if _, err := parseDuration(text); err != nil {
				return "", err
			}
		}
		text = quantity.Option(key, text)
		b.options = with(b.options, key, text)
		return text, cmp.Or(checkOption(key, text), checkCounts(b.options))
	}, func(text string) {
		b.changes = append(b.changes, func(s *Settings) { s.Options = with(s.Options, key, text) })
	})
}

func isDuration(key string) bool {
	return slices.ContainsFunc([]string{"time-retained", "expiration-time", "-delay", "-duration", "check-interval", "optimization-interval", "-wait", ".timeout"},
		func(suffix string) bool { return strings.HasSuffix(key, suffix) })
}

// checkOption judges an option by itself, since the others may come from the table.
func checkOption(key, text string) error {
	alone := paimon.Options{key: text}
	switch {
	case key == "sink.parallelism" || key == "unaware-bucket.compaction.parallelism":
		return fmt.Errorf("%s is not for one table; set merges_at_once under limits", key)
	case key == "branch" || !compaction.Overridable(key) && !retention.Uses(key) && !actions.Uses(key) && !paimon.ShapesLayout(key):
		return fmt.Errorf("%+q is not an option that dredge can replace", key)
	case key == partitions.StrategyOption:
		return partitions.CheckStrategy(text)
	case key == partitions.MaxOption || key == tagging.KeyRetainedMax:
		_, err := parseCount(text)
		return err
	case key == partitions.FormatterOption:
		return action.ExpirePartitions{TimestampFormatter: text}.Validate()
	}
	_, optionsErr := compaction.ReadOptions(alone)
	_, pickerErr := sortedruns.ReadPicker(&paimon.Schema{Options: alone})
	return cmp.Or(optionsErr, pickerErr, retention.Overrides{Options: alone}.Validate(), actions.CheckOptions(alone))
}

func checkCounts(options paimon.Options) error {
	least, _ := strconv.Atoi(options[minOption])
	if most, _ := strconv.Atoi(options[maxOption]); most > 0 && most < least {
		return fmt.Errorf("at most %d snapshots are to be retained, but at least %d", most, least)
	}
	return nil
}
