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

func TestAChannelJoinsByANoticeOfAFuserThatLacksIt(t *testing.T) {
	channel := func(name, severity string) config.Alert {
		return config.Alert{Name: name, URL: config.Secret("https://slack.example/" + name), Severities: []string{severity}, Drills: true}
	}
	errs, critical := channel("errors", records.SeverityError), channel("critical", records.SeverityCritical)
	has := []config.Alert{errs, critical}
	for _, lastFuserHas := range [][]config.Alert{has, nil} {
		var audience *Audience
		for _, step := range []struct {
			notice   Notice
			channels []config.Alert
			want     string
		}{
			{Notice{ID: "1", Status: StatusFiring, Severity: records.SeverityWarning}, has, ""},
			{Notice{ID: "2", Status: StatusUpdated, Severity: records.SeverityError}, nil, StatusFiring},
			{Notice{ID: "3", Status: StatusResolved, Severity: records.SeverityError}, lastFuserHas, StatusResolved},
		} {
			audience = audience.With(step.notice, step.channels, true)
			if n, gets := audience.NoticeFor(errs, step.notice); gets != (step.want != "") || gets && n.Status != step.want {
				t.Errorf("notice %s: the channel gets it (%t) as %s, want %q", n.ID, gets, n.Status, step.want)
			}
			if _, gets := audience.NoticeFor(critical, step.notice); gets {
				t.Errorf("notice %s passed a filter that takes only critical ones", step.notice.ID)
			}
		}
	}
}
