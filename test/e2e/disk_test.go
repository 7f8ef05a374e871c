package e2e_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fuseline/fuseline/internal/deliver/delivertest"
	"github.com/fuseline/fuseline/internal/disktest"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

// smallDiskWorld has its data folder on a disk of 96 MiB, and alerts a Slack channel.
func smallDiskWorld(t *testing.T) (world *testbed.World, disk string, awaitAlert func(text string)) {
	disk = disktest.Small(t, 96)
	slack := delivertest.NewReceiver(t)
	world = testbed.New(t, fmt.Sprintf("alerts: [{type: slack, url: %q}]", slack.URL))
	world.DataDir = disk + "/data"
	return world, disk, func(text string) {
		t.Helper()
		world.Eventually("the alert "+text, func() bool {
			for _, r := range slack.Requests() {
				if strings.Contains(string(r.Body), text) {
					return true
				}
			}
			return false
		})
	}
}

func awaitFullDisk(node *testbed.Node) {
	node.T.Helper()
	node.Eventually("/readyz to name the disk", func() bool {
		return strings.Contains(node.Admin(http.MethodGet, "/readyz", nil).String(), "disk: the disk is nearly full")
	})
	if resp := node.Submit(streams.Request{Phone: "+4915123000777"}); resp.Status != http.StatusServiceUnavailable {
		node.T.Errorf("a request got %s", resp)
	}
	if node.Metric("fuseline_storage_failing") != 1 || node.Sim.CallsAbout(sim.Twilio, "+4915123000777") > 0 {
		node.T.Error("the metric does not show it, or a refused request was paid for")
	}
}

func TestServeStopsAcceptingBeforeItsDiskFills(t *testing.T) {
	t.Parallel()
	world, disk, awaitAlert := smallDiskWorld(t)
	node := world.ServeBinary()
	node.Verify(streams.Request{ID: "before", Phone: cleanNumber})

	free := disktest.Fill(t, disk, 24)
	awaitFullDisk(node)
	if resp := node.Lookup("before"); resp.Status != http.StatusOK {
		t.Errorf("a look-up got %s", resp)
	}
	awaitAlert("[FIRING] The data folder's disk")
	free()
	node.Eventually("it to be ready", node.Ready)
	node.Verify(streams.Request{Phone: cleanNumber})
	awaitAlert("[RESOLVED] The data folder's disk")
}

func TestServeOutlivesADiskThatFillsAtOnce(t *testing.T) {
	t.Parallel()
	world, disk, awaitAlert := smallDiskWorld(t)
	node := world.ServeBinary()
	var accepted []string
	// fill takes the last byte while requests come, and returns once they are refused.
	fill := func(round string) (free func()) {
		var caller sync.WaitGroup
		defer caller.Wait()
		flowing := make(chan struct{})
		caller.Go(func() {
			for i := 0; ; i++ {
				if i == 5 {
					close(flowing)
				}
				id := fmt.Sprint(round, i)
				if node.Submit(streams.Request{ID: id, Phone: cleanNumber}).Status == http.StatusAccepted {
					accepted = append(accepted, id)
				} else if i >= 5 {
					return
				}
			}
		})
		<-flowing
		return disktest.Fill(t, disk, 0)
	}
	recoverFrom := func(free func()) {
		free()
		freed := time.Now()
		node.Eventually("it to be ready", node.Ready)
		node.Verify(streams.Request{Phone: cleanNumber})
		t.Logf("it gave a verdict %s after there was room", time.Since(freed))
		for _, id := range accepted {
			node.Await(id, 1)
		}
	}

	free := fill("first-")
	awaitFullDisk(node)
	awaitAlert("[FIRING] The data folder's disk")
	recoverFrom(free)

	// It stops on the full disk, starts on it, and waits there for room.
	free = fill("second-")
	signalled := time.Now()
	if code := node.Stop(); code != 0 {
		t.Errorf("it exited with %d", code)
	}
	t.Logf("it stopped %s after SIGTERM", time.Since(signalled))
	node.Launch()
	awaitFullDisk(node)
	recoverFrom(free)
}
