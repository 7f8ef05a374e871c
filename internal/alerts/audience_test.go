package alerts

import (
	"testing"

	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/records"
)

func TestAnAddressGetsTheEndWhenItsTwoChannelsAreMerged(t *testing.T) {
	slack := func(name string, severities ...string) config.Alert {
		return config.Alert{Name: name, URL: "https://slack.example/one", Severities: severities, Drills: true}
	}
	both := []config.Alert{slack("slack", records.SeverityCritical), slack("slack-2", records.SeverityError)}
	merged := []config.Alert{slack("slack", records.SeverityCritical, records.SeverityError)}
	start := Notice{ID: "1", Status: StatusFiring, Severity: records.SeverityError}
	end := Notice{ID: "2", Status: StatusResolved, Severity: records.SeverityError}
	joined := new(Audience).With(start, both, false)

	for _, channels := range [][]config.Alert{both, merged} {
		ends := 0
		for _, c := range channels {
			if n, gets := joined.With(end, channels, false).NoticeFor(c, end); gets && n.Status == StatusResolved {
				ends++
			}
		}
		if ends != 1 {
			t.Errorf("with %d channels, the address gets the end %d times", len(channels), ends)
		}
	}
}
