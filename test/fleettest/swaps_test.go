//go:build linux && fleet

package fleettest

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/fuseline/fuseline/health"
	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/streams"
)

// checkSwaps wants each swap in the traffic to be reported: by a denial, at once or
// in a later revision, or else by an alert and a count of its provider as unheard.
// The webhooks of those denials are checked with all the others.
func (tr *trial) checkSwaps(t *testing.T) {
	var atOnce, later, byRelease int
	var undenied []streams.Verdict
	// A minute's count is audited after that minute, and a follow-up may first wait out a breaker.
	awaitFor(t, 3*patience, "each swap to be reported", func() error {
		latest := map[string]streams.Verdict{}
		for _, v := range tr.follower.feed() {
			if swapSeenBy(v.Phone) != nil && !denies(latest[v.ID]) {
				latest[v.ID] = v
			}
		}
		atOnce, later, byRelease, undenied = 0, 0, 0, nil
		for _, v := range latest {
			switch {
			case denies(v) && v.Revision == 1:
				atOnce++
			case denies(v):
				later++
			case v.DecidedAt.Before(tr.upgraded) && v.Unheard == nil:
				byRelease++ // the first release follows nothing up
			default:
				undenied = append(undenied, v)
			}
		}
		return tr.countedAsUnheard(undenied)
	})
	t.Logf("%d swaps were denied at once and %d later, %d were reported as unheard, and a release's fuser missed %d",
		atOnce, later, len(undenied), byRelease)
	if atOnce == 0 || slowCarriers() && later == 0 {
		t.Error("there were too few swaps to check")
	}
}

// countedAsUnheard fails unless the operator was told of these verdicts. A crash may count one twice.
func (tr *trial) countedAsUnheard(verdicts []streams.Verdict) error {
	if len(verdicts) == 0 {
		return nil
	}
	want := map[health.Key][]string{}
	for _, v := range verdicts {
		for _, provider := range swapSeenBy(v.Phone) {
			if !slices.Contains(v.Unheard, provider) {
				return fmt.Errorf("%s knows of a swap, but this is no denial and does not call it unheard: %+v", provider, v)
			}
			key := health.Key{Provider: provider, Country: v.Country}
			want[key] = append(want[key], v.ID)
		}
	}
	minutes, err := audited[records.Unheard](tr, records.TypeUnheard)
	counted := map[health.Key]int{}
	for _, m := range minutes {
		if m.Tenant == tenant {
			counted[health.Key{Provider: m.Provider, Country: m.Country}] += int(m.Count)
		}
	}
	for key, ids := range want {
		if counted[key] < len(ids) {
			err = errors.Join(err, fmt.Errorf("%v: the audit log counts %d as unheard, and these %d have no denial: %v", key, counted[key], len(ids), ids))
		} else if missing := tr.receiver.alerted(time.Time{}, "^unheard/"+key.Provider+"$"); missing != nil {
			err = errors.Join(err, fmt.Errorf("no alert says that %s went unheard: %w", key.Provider, missing))
		}
	}
	return err
}
