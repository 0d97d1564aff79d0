package ui

import (
	"context"
	"time"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"

	"github.com/lakedredge/dredge/internal/human"
	"github.com/lakedredge/dredge/internal/progress"
)

const refresh = 150 * time.Millisecond

// Stage is a line of progress, which appears once its work has begun.
type Stage struct {
	Title string
	// Done and Total name counters of the run. With no Total, only a count is drawn.
	Done, Total string
}

// ShowProgress draws the progress of a run until stop is called, if the console
// is a terminal. The bars are then cleared.
func (c *Console) ShowProgress(run string, stages ...Stage) (stop func()) {
	if !c.onTerminal() {
		return func() {}
	}
	container := mpb.New(mpb.WithOutput(c.Err), mpb.WithWidth(40), mpb.WithRefreshRate(refresh))
	c.logAbove(container)
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		follow(ctx, container, run, stages)
	}()
	return func() {
		cancel()
		<-stopped
		c.logAbove(nil)
		container.Wait()
	}
}

func follow(ctx context.Context, container *mpb.Progress, run string, stages []Stage) {
	bars := make([]*mpb.Bar, len(stages))
	ticker := time.NewTicker(refresh)
	defer ticker.Stop()
	for ctx.Err() == nil {
		for i, stage := range stages {
			done := progress.Value(run, stage.Done)
			if done == 0 {
				continue
			}
			if bars[i] == nil {
				bars[i] = addBar(container, stage)
				defer bars[i].Abort(true)
			}
			if total := progress.Value(run, stage.Total); total > 0 {
				bars[i].SetTotal(total, false)
			}
			bars[i].SetCurrent(done)
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
}

func addBar(container *mpb.Progress, stage Stage) *mpb.Bar {
	title := mpb.PrependDecorators(decor.Name(stage.Title, decor.WCSyncSpaceR))
	if stage.Total == "" {
		return container.New(0, mpb.NopStyle(), title, mpb.AppendDecorators(decor.Any(func(s decor.Statistics) string { return human.Count(s.Current) })))
	}
	return container.AddBar(0, title, mpb.AppendDecorators(decor.Any(func(s decor.Statistics) string {
		return human.Count(s.Current) + " of " + human.Count(s.Total)
	})))
}
