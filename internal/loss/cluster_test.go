package loss

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/bus/bustest"
)

// table is a stream of jobs, with a monitor that looks only when it is told to.
type table struct {
	*Monitor
	t    *testing.T
	name string
}

func newTable(t *testing.T, b *bus.Bus, name string) *table {
	t.Helper()
	s := &table{NewMonitor(Deps{Bus: b, Log: slog.New(slog.DiscardHandler), Metrics: prometheus.NewRegistry()}), t, name}
	s.persist(func(ctx context.Context) error {
		_, err := b.EnsureStream(ctx, jetstream.StreamConfig{Name: name, Subjects: []string{name + ".>"}, MaxMsgsPerSubject: 1, AllowMsgTTL: true})
		return err
	})
	return s
}

func (s *table) persist(try func(context.Context) error) {
	s.t.Helper()
	bustest.Eventually(s.t, "NATS", func() bool {
		ctx, cancel := context.WithTimeout(s.t.Context(), bus.AttemptTimeout)
		defer cancel()
		return try(ctx) == nil
	})
}

func (s *table) write(key string, header nats.Header, data string) {
	s.t.Helper()
	s.persist(func(ctx context.Context) error {
		_, err := s.Bus.Append(ctx, &nats.Msg{Subject: s.name + "." + key, Header: header, Data: []byte(data)})
		return err
	})
}

// finish ends a job with a tombstone that was dated 2 s before it was stored, and waits until that has expired.
func (s *table) finish(key string) {
	s.t.Helper()
	s.write(key, nats.Header{jetstream.MsgTTLHeader: {"1s"}}, "")
	bustest.Eventually(s.t, "the tombstone to expire", func() bool {
		_, err := s.Bus.PeekLast(s.t.Context(), s.name, s.name+"."+key)
		return errors.Is(err, bus.ErrNotFound)
	})
}

func (s *table) state() (info *jetstream.StreamInfo) {
	s.t.Helper()
	bustest.Eventually(s.t, "the leader's state", func() bool {
		ctx, cancel := context.WithTimeout(s.t.Context(), bus.AttemptTimeout)
		defer cancel()
		stream, err := s.Bus.JS.Stream(ctx, s.name)
		if err == nil {
			info = stream.CachedInfo()
		}
		return err == nil && info.Cluster.LeaderSince != nil
	})
	return info
}

func (s *table) see(info *jetstream.StreamInfo) {
	s.t.Helper()
	s.persist(func(ctx context.Context) error { return s.lookAt(ctx, info, s.begin()) })
}

func (s *table) elect() {
	s.t.Helper()
	before := *s.state().Cluster.LeaderSince
	bustest.Eventually(s.t, "another leader", func() bool {
		_, _ = s.Bus.Conn.Request("$JS.API.STREAM.LEADER.STEPDOWN."+s.name, nil, bus.AttemptTimeout) // the state tells
		return s.state().Cluster.LeaderSince.After(before)
	})
}

func (s *table) purge() {
	s.t.Helper()
	s.persist(func(ctx context.Context) error { return s.Bus.Stream(s.name).Purge(ctx) })
}

// outlastElection makes the monitor's suspicion, if it has one, as old as a true loss's.
func (s *table) outlastElection() {
	if k := s.marks[s.name]; !k.suspectSince.IsZero() {
		k.suspectSince = k.suspectSince.Add(-2 * bus.LongestElection)
	}
}

// The stale answers here are real ones that come late, since no test can time an election.
func TestAClusterReportsTrueLossesAndNoOthers(t *testing.T) {
	b := bustest.NewCluster(t).Connect()
	for name, c := range map[string]struct {
		lost  bool
		story func(*table)
	}{
		"a-replica-names-the-leader-beside-its-old-state": {false, func(s *table) {
			old := s.state()
			old.Cluster.LeaderSince = nil
			s.write("b", nil, "job")
			s.see(s.state())
			s.see(old)
			s.outlastElection()
			s.see(old)
		}},
		"two-deposed-leaders-answer-an-outage-apart": {false, func(s *table) {
			first := s.state()
			s.elect()
			second := s.state()
			s.write("b", nil, "job")
			s.see(s.state())
			s.see(first)
			s.outlastElection()
			s.see(second)
		}},
		"a-job-ends-between-the-state-and-the-read": {false, func(s *table) {
			s.see(s.state())
			s.elect()
			s.marks[s.name].began = start{} // as after a restart of every node
			old := s.state()
			s.finish("a")
			s.see(old)
		}},
		"a-tombstone-is-held-up-until-it-is-nearly-expired": {false, func(s *table) {
			bustest.Eventually(s.t, "the stream to be quiet", func() bool { return time.Since(s.state().State.LastTime) > 2*time.Second })
			s.see(s.state())
			s.finish("a")
			s.see(s.state())
		}},
		"only-the-last-leader-had-brought-a-job-back": {false, func(s *table) {
			s.write("b", nil, "job")
			s.elect()
			s.see(s.state())
			s.elect()
			s.persist(func(ctx context.Context) error {
				return s.Bus.Stream(s.name).Purge(ctx, jetstream.WithPurgeSubject(s.name+".a"))
			})
			s.see(s.state())
		}},
		"a-purge": {true, func(s *table) {
			s.see(s.state())
			s.purge()
			s.see(s.state())
		}},
		"a-purge-and-a-new-leader-and-a-new-job": {true, func(s *table) {
			s.elect()
			s.see(s.state())
			s.purge()
			s.elect()
			s.write("b", nil, "job")
			s.see(s.state())
		}},
		"one-leader-goes-on-lacking-the-end": {true, func(s *table) {
			s.elect()
			short := s.state()
			s.write("b", nil, "job")
			s.see(s.state())
			s.see(short)
			s.outlastElection()
			s.see(short)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newTable(t, b, name)
			s.write("a", nil, "job")
			c.story(s)
			if e, lost := s.known()[name]; lost != c.lost {
				t.Errorf("the register has %+v", e.Loss)
			}
		})
	}
}
