package cli

import (
	"strings"
	"testing"

	"github.com/fuseline/fuseline/internal/admission"
)

func TestStatusSaysWhyAP99AboveTheSLOCanBeInsideIt(t *testing.T) {
	for p99, want := range map[float64]string{
		290: `Over the last 10 s: 200 verdicts, P99 290 ms (12 ms without the wait on providers), 100.0% inside the 80 ms SLO.
The SLO leaves out a wait on providers of over 40 ms, so a request can take longer than 80 ms and be inside it.
Ingests: 1.`,
		35: `Over the last 10 s: 200 verdicts, P99 35 ms (12 ms without the wait on providers), 100.0% inside the 80 ms SLO.
Ingests: 1.`,
	} {
		var got strings.Builder
		stats := admission.Stats{WindowSeconds: 10, Ingests: 1, SLOMS: 80, Finished: 200, P99MS: p99, OwnP99MS: 12, InsideSLO: 1}
		if err := printAdmission(&got, stats); err != nil {
			t.Fatal(err)
		}
		if !strings.HasPrefix(got.String(), want) {
			t.Errorf("status printed:\n%s\nwant it to begin:\n%s", &got, want)
		}
	}
}
