package alerts

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/records"
)

const (
	// maxNodeBehind is long enough for a node to restart and catch up.
	maxNodeBehind = 2 * time.Minute
	// A replica answers its leader every second. Under load a healthy one is a few writes behind.
	maxReplicaSilence = 3 * time.Second
	maxReplicaLag     = 1000

	nodesBehindKey = "nodes-behind"
)

var nodesBehindFormat = bus.Format{Name: "list of nodes that are behind", Newest: 1}

// nodesBehind is stored, because fusers take turns as the watchdog and a new leader
// does not know how long a replica has been away.
type nodesBehind struct {
	Format int                  `json:"format"`
	Since  map[string]time.Time `json:"since"`
}

// CheckReplicas finds the NATS nodes whose copy of some stream has long been offline or behind.
// A node whose disk is full is among them, though it keeps its clients.
func CheckReplicas(b *bus.Bus) Check {
	return func(ctx context.Context) (found []records.Condition, _ error) {
		if b.Limits().Replicas <= 1 {
			return nil, nil
		}
		var stored nodesBehind
		revision, err := b.ReadState(ctx, nodesBehindKey, &stored)
		if err == nil {
			err = nodesBehindFormat.Check(stored.Format)
		}
		if err != nil {
			return nil, err
		}
		since := stillBehind(ctx, b, stored.Since)
		if !maps.EqualFunc(since, stored.Since, time.Time.Equal) {
			if err := b.WriteState(ctx, nodesBehindKey, nodesBehind{nodesBehindFormat.Written(), since}, revision); err != nil {
				return nil, err
			}
		}
		for node, at := range since {
			found = append(found, records.Condition{
				Key: "replica_behind/" + node, Firing: time.Since(at) > maxNodeBehind, Since: at, Severity: records.SeverityError,
				Summary:   fmt.Sprintf("NATS node %s is down, or does not keep its copies of the streams up to date", node),
				Meanwhile: "Verifications go on with a replica fewer, and stop if too few are left. A node whose disk was full needs room and a restart",
			})
		}
		return found, nil
	}
}

// stillBehind gives the nodes that are behind now, and since when. During an election it gives them as they were.
func stillBehind(ctx context.Context, b *bus.Bus, before map[string]time.Time) map[string]time.Time {
	ctx, cancel := context.WithTimeout(ctx, bus.AttemptTimeout)
	defer cancel()
	streams, err := b.Streams(ctx)
	if err != nil {
		return before
	}
	since, now := map[string]time.Time{}, time.Now().UTC()
	for _, info := range streams {
		if !b.FromLeader(info.Cluster) {
			maps.Copy(since, before)
		} else if info.Cluster != nil {
			for _, replica := range slices.DeleteFunc(info.Cluster.Replicas, keepsUp) {
				if since[replica.Name] = before[replica.Name]; since[replica.Name].IsZero() {
					since[replica.Name] = now
				}
			}
		}
	}
	return since
}

// keepsUp is false for an Active of zero, which means that the leader has never heard from the replica.
func keepsUp(replica *jetstream.PeerInfo) bool {
	heard := replica.Active > 0 && replica.Active < maxReplicaSilence
	return !replica.Offline && heard && replica.Lag <= maxReplicaLag
}
