package app

import (
	"errors"
	"fmt"
	"sync"
)

// Readiness gathers the reasons why a process should get no traffic. The zero
// value is ready, and it is safe for concurrent use.
type Readiness struct {
	mu     sync.Mutex
	checks []check
}

type check struct {
	name string
	run  func() error
}

// Check adds a condition. It is run on every probe, so it must not block.
func (r *Readiness) Check(name string, run func() error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.checks = append(r.checks, check{name, run})
}

// Err names every check that fails.
func (r *Readiness) Err() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	var faults []error
	for _, c := range r.checks {
		if err := c.run(); err != nil {
			faults = append(faults, fmt.Errorf("%s: %w", c.name, err))
		}
	}
	return errors.Join(faults...)
}
