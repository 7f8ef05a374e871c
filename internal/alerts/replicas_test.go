package alerts

import (
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/fuseline/fuseline/internal/bus/bustest"
	"github.com/fuseline/fuseline/internal/records"
)

func TestANodeThatStoresNothingIsRaisedUntilItIsBack(t *testing.T) {
	t.Parallel()
	c := bustest.NewCluster(t)
	b := c.Connect()
	// Each look is by a new check, as when fusers take turns.
	await := func(what string, nodes int) (found []records.Condition) {
		t.Helper()
		bustest.Eventually(t, what, func() bool {
			var err error
			found, err = CheckReplicas(b)(t.Context())
			return err == nil && len(found) == nodes
		})
		return found
	}
	await("a healthy cluster", 0)

	c[2].StopJetStream()
	if got := await("the node to fall behind", 1)[0]; got.Key != "replica_behind/n2" || got.Firing {
		t.Errorf("a node that may only be restarting gives %+v", got)
	}
	bustest.Eventually(t, "time to pass", func() bool {
		var stored nodesBehind
		revision, err := b.ReadState(t.Context(), nodesBehindKey, &stored)
		stored.Since = map[string]time.Time{"n2": time.Now().Add(-maxNodeBehind)}
		return err == nil && b.WriteState(t.Context(), nodesBehindKey, stored, revision) == nil
	})
	if got := await("the node to stay behind", 1)[0]; got.Key != "replica_behind/n2" || !got.Firing {
		t.Errorf("a node that has long been away gives %+v", got)
	}

	c[2].Stop()
	c[2].Start()
	await("the node to be back", 0)
}

func TestOnlyAReplicaThatIsSilentOrFarBehindCounts(t *testing.T) {
	t.Parallel()
	for replica, want := range map[jetstream.PeerInfo]bool{
		{Current: true, Active: time.Second}:          true,
		{Active: time.Millisecond, Lag: 20}:           true,
		{Active: time.Millisecond, Lag: 50_000}:       false,
		{Current: true, Active: 5 * time.Second}:      false,
		{Offline: true, Active: time.Millisecond}:     false,
		{Name: "never heard by this stream's leader"}: false,
	} {
		if got := keepsUp(&replica); got != want {
			t.Errorf("keepsUp(%+v) is %t", replica, got)
		}
	}
}
