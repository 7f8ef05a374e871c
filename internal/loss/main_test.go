package loss

import (
	"testing"

	"github.com/fuseline/fuseline/internal/bus/bustest"
)

func TestMain(m *testing.M) { bustest.Main(m) }
