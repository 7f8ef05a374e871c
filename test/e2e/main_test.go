// Package e2e_test tests Fuseline as its users meet it: over HTTP, NATS and
// the command line, with a real NATS server and the carrier simulator.
package e2e_test

import (
	"testing"

	"github.com/fuseline/fuseline/internal/bus/bustest"
)

func TestMain(m *testing.M) { bustest.Main(m) }
