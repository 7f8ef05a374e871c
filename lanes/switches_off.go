//go:build !ruleswitches

package lanes

const switchable = false
