package admin

// ShrinkPath is the route that lowers the fleet's limits to those in the config of the process that is asked.
const ShrinkPath = "/admin/v1/shrink"

// ShrinkOrder is the body of POST /admin/v1/shrink.
type ShrinkOrder struct {
	Reason string `json:"reason,omitempty"`
	// DryRun only lists the changes, and needs no reason.
	DryRun bool `json:"dry_run,omitempty"`
}

// Shrunk is the answer of POST /admin/v1/shrink.
type Shrunk struct {
	// Changes has a line for each limit that is lowered.
	Changes []string `json:"changes"`
}
