// Package spend counts billed lookups and their cost, and holds providers and tenants
// to their daily budgets.
//
// Each process has a [Ledger]. A fuser adds to its own in memory, so a lookup waits
// for no write. The ledger's lines are on pages of a bounded size, and twice a second
// each page that has changed is written whole to the stream USAGE:
//
//	fl.usage.2026-03-15.PROCESS.N    {"lines": [{"provider", "country", "tenant", "feature", "calls", "cost"}]}
//
// The stream keeps a subject's last message only. A day's usage is the sum of its pages.
//
// Invariants:
//   - A page has one writer, and holds totals. So a write can be repeated or overtaken,
//     and nothing counts twice.
//   - A page only grows: a line keeps its place, and its figures never fall.
//
// While the config has a budget, every process also reads the day's new pages twice a second.
package spend
