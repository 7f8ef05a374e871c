package spend

import (
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/bus/bustest"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/money"
)

func TestMain(m *testing.M) { bustest.Main(m) }

func newLedger(id string, b *bus.Bus) *Ledger {
	cfg := &config.Config{Providers: map[string]*config.Provider{"twilio": {DailyBudget: 100 * money.Unit}}}
	return NewLedger(Deps{ID: id, Bus: b, Config: config.NewLive(cfg), Log: slog.New(slog.DiscardHandler), Metrics: prometheus.NewRegistry()})
}

func start(t *testing.T, server *bustest.Server, id string) *Ledger {
	l := newLedger(id, server.Connect())
	if err := l.Prepare(t.Context()); err != nil {
		t.Fatal(err)
	}
	bustest.Run(t, l.Run)
	return l
}

func wantTotal(t *testing.T, l *Ledger, want Total) {
	t.Helper()
	today := time.Now().UTC().Truncate(day)
	u, err := l.usage(t.Context(), query{first: today, last: today, by: []string{"tenant"}})
	if err != nil || u.Total != want || u.Budgets[0].Spent != want.Cost {
		t.Fatalf("%s has %+v (%v), want %+v", l.ID, u, err, want)
	}
}

func TestAFleetOvershootsByWhatItsOtherFusersSpendInASecond(t *testing.T) {
	bustest.Simulate(t, func(t *testing.T) {
		server := bustest.NewServer(t)
		var fleet []*Ledger
		for _, id := range []string{"a", "b", "c"} {
			fleet = append(fleet, start(t, server, id))
			time.Sleep(SyncEvery / 3)
		}
		const gap, price = 10 * time.Millisecond, money.Unit / 10
		var total Total
		for round := range 600 {
			for _, l := range fleet {
				if _, spent := l.ProviderSpent("twilio"); !spent {
					l.Charge(Item{Provider: "twilio", Tenant: fmt.Sprint("t", round)}, price) // more lines than a page holds
					total.add(Total{1, price})
				}
			}
			time.Sleep(gap)
		}
		over, most := total.Cost-100*money.Unit, 2*money.Amount(2*SyncEvery/gap)*price
		if t.Logf("%v over, and the bound is %v", over, most); over < 0 || over > most {
			t.Error("the fleet did not keep to its bound")
		}
		time.Sleep(rereadEvery) // reading every page again counts none twice
		for _, l := range append(fleet, start(t, server, "new")) {
			wantTotal(t, l, total)
		}
	})
}

func TestUsageOutlastsAnOutageOfNATS(t *testing.T) {
	bustest.Simulate(t, func(t *testing.T) {
		server := bustest.NewServer(t)
		l, item := start(t, server, "a"), Item{Provider: "twilio", Tenant: "acme"}
		l.Charge(item, money.Unit)
		wantTotal(t, l, Total{1, money.Unit}) // its own count shows before it is saved
		time.Sleep(time.Second)
		server.Stop()
		l.Charge(item, 99*money.Unit)
		time.Sleep(5 * time.Second)
		if _, spent := l.ProviderSpent("twilio"); !spent {
			t.Error("the budget does not hold without NATS")
		}
		server.Start()
		time.Sleep(10 * time.Second)
		wantTotal(t, start(t, server, "b"), Total{2, 100 * money.Unit})
	})
}

func TestARangeTakesInEachDayThatItTouches(t *testing.T) {
	now := time.Date(2026, 3, 15, 10, 0, 0, 0, time.UTC)
	for text, want := range map[string]string{
		"":                              "02-14 03-15 [provider]",
		"from=1h&by=Day,tenant&by=day":  "03-15 03-15 [day tenant]",
		"from=2026-03-01&to=2026-03-01": "03-01 03-01 [provider]",
		"to=2026-03-02T00:00:00Z":       "01-31 03-01 [provider]",
		"from=2027-01-01":               "from is in the future",
		"by=phone":                      "by takes provider, country",
		"from=03/04":                    "ambiguous",
		"group=day":                     "the parameters are",
	} {
		values, _ := url.ParseQuery(text)
		q, err := parseQuery(values, now)
		got := fmt.Sprint(q.first.Format("01-02 "), q.last.Format("01-02 "), q.by)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%q gave %s, want %s", text, got, want)
		}
	}
}

func BenchmarkCheckAndCharge(b *testing.B) {
	l := newLedger("a", nil)
	b.ReportAllocs()
	for b.Loop() {
		l.ProviderSpent("twilio")
		l.Charge(Item{"twilio", "DE", "acme", "default"}, 1)
	}
}
