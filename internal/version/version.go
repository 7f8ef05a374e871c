// Package version names this build.
package version

// Number is bare SemVer, which NATS service discovery insists on. Releases set
// it with -ldflags "-X github.com/fuseline/fuseline/internal/version.Number=…".
var Number = "0.1.0"
