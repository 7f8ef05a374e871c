//go:build ruleswitches

package lanes

const switchable = true
