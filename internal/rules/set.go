package rules

import (
	"sync"

	"github.com/fuseline/fuseline/internal/verification"
)

// Set is a plan's rules, compiled. It is safe for concurrent use.
type Set struct {
	// Needs is what any of them reads from history.
	Needs      Needs
	conditions []*Condition
}

// For gives the rules as a machine evaluates them for an order. The history is nil if
// it was not read. A nil Set gives nil.
func (s *Set) For(o *verification.Order, h *verification.History) verification.Conditions {
	if s == nil {
		return nil
	}
	return &check{set: s, order: o, history: h}
}

// Compiler compiles the rules that orders and jobs bring with them, each only once.
// The zero value is ready for concurrent use.
type Compiler struct {
	mu       sync.Mutex
	bySource map[string]*Condition
}

// maxCompiled bounds what reloads leave behind.
const maxCompiled = 4096

// Compile gives nil for no rules. A rule that does not compile, which no config that
// loads can have, is always undecided.
func (c *Compiler) Compile(rules []verification.Rule) *Set {
	if len(rules) == 0 {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bySource == nil || len(c.bySource) >= maxCompiled {
		c.bySource = map[string]*Condition{}
	}
	s := &Set{conditions: make([]*Condition, len(rules))}
	for i, rule := range rules {
		condition := c.bySource[rule.When]
		if condition == nil {
			var err error
			if condition, err = Compile(rule.When); err != nil {
				condition = &Condition{}
			}
			c.bySource[rule.When] = condition
		}
		s.conditions[i] = condition
		s.Needs.ReportedFraud = s.Needs.ReportedFraud || condition.Needs.ReportedFraud
		for _, count := range condition.Needs.Counts {
			s.Needs.Counts = withHighest(s.Needs.Counts, count)
		}
	}
	return s
}
