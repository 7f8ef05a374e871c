package archivetest

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/streams"
)

// Tenant is whose verdicts Verdict makes.
const Tenant = "acme"

// Verdict makes the nth of many three-provider verdicts, for benchmarks. Ids are random, a few
// numbers come often, and half have an account. All but the times depend only on n.
func Verdict(n int, at time.Time) (streams.Verdict, *history.Revision) {
	r := rand.New(rand.NewPCG(uint64(n)*0x9e3779b97f4a7c15, 1)) //nolint:gosec // it must repeat
	user := rand.NewZipf(r, 1.01, 1000, 50_000_000).Uint64() * 2654435761 % 1e8
	at = at.UTC().Truncate(time.Millisecond)
	v := streams.Verdict{
		ID: fmt.Sprintf("%016x%016x", r.Uint64(), r.Uint64()), Revision: 1, Cause: "request", Final: true, Tenant: Tenant,
		Phone: fmt.Sprintf("+49151%08d", user), Country: "DE", Feature: []string{"login", "login", "signup", "payout"}[r.IntN(4)], Class: "p1",
		Status: "ok", Decision: "allow", Score: 1, Coverage: 1, Confidence: 1, Findings: []string{}, Unknown: []string{},
		Carrier: []string{"26201", "26202", "26203", "26207"}[user%4], LineType: "mobile", Metadata: json.RawMessage("{}"), DecidedAt: at,
	}
	if user%2 == 0 {
		v.Account = fmt.Sprint("user-", user*7919%1e8)
	}
	swapped := r.IntN(50) == 0
	if swapped {
		v.Status, v.Decision, v.Findings, v.Score = "vetoed", "deny", []string{"sim_swap"}, 0
	}
	slowest := int64(0)
	for i, provider := range []string{"twilio", "vonage", "hlr"} {
		latency := 40 + int64(r.ExpFloat64()*120)
		slowest = max(slowest, latency)
		facts := map[string]bool{"invalid_number": false, "sim_swap": swapped, "voip": false}
		if provider == "hlr" {
			facts = map[string]bool{"invalid_number": false, "unreachable": false, "ported": r.IntN(10) == 0, "roaming": r.IntN(30) == 0}
		}
		v.Signals = append(v.Signals, streams.Signal{
			Provider: provider, Source: "live", Weight: []float64{0.4, 0.35, 0.25}[i], Score: &v.Score, Facts: facts, LatencyMS: &latency,
		})
	}
	received := at.Add(-time.Duration(slowest+2) * time.Millisecond)
	for i, s := range v.Signals {
		v.Signals[i].AsOf = received.Add(time.Duration(*s.LatencyMS) * time.Millisecond)
	}
	data, _ := wire.Marshal(v) // cannot fail
	return v, &history.Revision{
		Key: bus.Hash(v.Tenant, v.ID), BodyHash: bus.Hash(v.Phone, v.Feature, v.ID), ConfigHash: bus.Hash("config"), Received: received, JSON: data,
	}
}
