package streams

// The request-reply subjects. Each request carries "Authorization: Bearer KEY".
const (
	SubjectVerify = "fuseline.verify" // Request → Verdict
	SubjectSubmit = "fuseline.submit" // Request → Accepted
	SubjectGet    = "fuseline.get"    // Lookup → Verdict, or Accepted while there is none
	SubjectRevoke = "fuseline.revoke" // Revocation → Accepted
	SubjectCall   = "fuseline.call"   // CallRequest → Accepted
	SubjectSearch = "fuseline.search" // Search → Page
	SubjectFeed   = "fuseline.feed"   // Feed → Page
	SubjectErase  = "fuseline.erase"  // Erasure → Erased
)

// VerdictSubject is where each of a tenant's verdicts is published.
func VerdictSubject(tenant string) string { return "fuseline.verdicts." + tenant }

// Limits on what a caller sends.
const (
	MaxRequestBytes  = 16 << 10
	MaxMetadataBytes = 4 << 10
	MaxIDLength      = 128
	MaxAccountLength = 128
)
