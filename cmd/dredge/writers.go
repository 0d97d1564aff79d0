package main

import (
	"time"

	"github.com/spf13/pflag"
)

const keepsWritersSnapshot = "keep a streaming writer's last snapshot for this `duration`, if only dredge's commits would expire it; 0 for not at all (default 7d)"

// writerTime is the value of --writer_time_retained. As in the configs, zero means
// that it was not given, and the user's 0 is negative.
type writerTime time.Duration

func writerTimeFlag(flags *pflag.FlagSet, value *time.Duration, help string) {
	flags.Var((*writerTime)(value), "writer_time_retained", help)
}

func (w *writerTime) Set(text string) error {
	d, err := durationWithUnit(text)
	if err != nil {
		return err
	}
	if *w = writerTime(d); d == 0 {
		*w = -1
	}
	return nil
}

func (w *writerTime) String() string {
	if *w == 0 {
		return ""
	}
	return max(time.Duration(*w), 0).String()
}

func (w *writerTime) Type() string { return "duration" }
