package rig

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/fuseline/fuseline/internal/bus"
)

// Metric adds up the service's series that start so, such as `name{label="value"`.
// It fails if there is none, which would otherwise pass for 0.
func (r *Rig) Metric(ctx context.Context, prefix string) (total float64, err error) {
	metrics, err := fetch(ctx, http.MethodGet, "http://"+r.admin+"/metrics", "")
	if err != nil {
		return 0, err
	}
	err = fmt.Errorf("the metrics have no %s", prefix)
	for line := range strings.SplitSeq(string(metrics), "\n") {
		if strings.HasPrefix(line, prefix) {
			var value float64
			if value, err = strconv.ParseFloat(line[strings.LastIndex(line, " ")+1:], 64); err != nil {
				return 0, fmt.Errorf("read %s: %w", prefix, err)
			}
			total += value
		}
	}
	return total, err
}

// ResidentMiB is the memory of "fuseline serve", NATS included.
func (r *Rig) ResidentMiB(ctx context.Context) (float64, error) {
	bytes, err := r.Metric(ctx, "process_resident_memory_bytes ")
	return bytes / (1 << 20), err
}

// Profile writes the service's CPU profile over the next d.
func (r *Rig) Profile(ctx context.Context, d time.Duration, path string) error {
	url := fmt.Sprintf("http://%s/debug/pprof/profile?seconds=%d", r.admin, max(1, d/time.Second))
	profile, err := fetch(ctx, http.MethodGet, url, "")
	if err != nil {
		return err
	}
	return os.WriteFile(path, profile, 0o644)
}

// OutcomeBytes is what the outcome stream holds for each verdict.
func (r *Rig) OutcomeBytes(ctx context.Context) (float64, error) {
	js, err := r.connect()
	if err != nil {
		return 0, err
	}
	defer js.Conn().Close()
	verdicts, err := js.Stream(ctx, bus.StreamVerdicts)
	if err != nil {
		return 0, err
	}
	outcomes, err := js.Stream(ctx, bus.StreamOutcomes)
	if err != nil {
		return 0, err
	}
	return float64(outcomes.CachedInfo().State.Bytes) / float64(verdicts.CachedInfo().State.LastSeq), nil
}

func (r *Rig) connect() (jetstream.JetStream, error) {
	conn, err := nats.Connect(serviceURL(r.NATS))
	if err != nil {
		return nil, err
	}
	return jetstream.New(conn)
}
