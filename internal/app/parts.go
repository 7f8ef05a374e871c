package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/oklog/run"
)

// Stage says when a part is stopped: each only after those that need it.
type Stage int

// The stages, in the order in which they stop.
const (
	stageFirst   Stage = iota // only waits for the stop
	stageIntake               // takes requests
	StageJobs                 // runs holds, calls and deliveries
	StageWork                 // decides requests
	StageSupport              // serves the stages above
	StageLast                 // records what they did
)

// part is one long-running function of a process. It returns nil once its context ends.
type part struct {
	stage Stage
	name  string
	run   func(context.Context) error
}

// runParts runs them all until one returns, then stops them stage by stage.
func runParts(parts []part) error {
	slices.SortStableFunc(parts, func(a, b part) int { return cmp.Compare(a.stage, b.stage) })
	var group run.Group
	faults := make([]error, len(parts))
	for i, p := range parts {
		ctx, cancel := context.WithCancel(context.Background())
		done := make(chan struct{})
		group.Add(func() error {
			defer close(done)
			if faults[i] = p.run(ctx); faults[i] != nil && p.name != "" {
				faults[i] = fmt.Errorf("%s: %w", p.name, faults[i])
			}
			return faults[i]
		}, func(error) {
			cancel()
			<-done
		})
	}
	_ = group.Run() // it returns only the first error, and faults has them all
	return errors.Join(faults...)
}
