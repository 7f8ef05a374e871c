// Package stories tests what a tenant and an operator see of the whole service
// at its shipped defaults. The stories run on a simulated clock, so a busy
// machine thins no verdict, and a minute passes in a moment.
package stories
