package bus

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/fuseline/fuseline/lanes"
)

// The streams that every role relies on.
const (
	StreamLanes    = "LANES"
	StreamLanesP0  = "LANES_P0"
	StreamVerdicts = "VERDICTS"
	StreamOutcomes = "OUTCOMES"
	StreamRecords  = "RECORDS"
	// StreamState is the stream behind Bus.State.
	StreamState = "KV_" + stateBucket
)

// How long some streams keep what is done with. Package loss goes by these too.
const (
	// RecordsKept is how many records stay in their stream after the audit log has them,
	// and so how old a backup of the log can be and still catch up without loss.
	RecordsKept = 250_000
	// TombstoneTTL is how long a finished job leaves a message.
	TombstoneTTL = 3 * time.Second
)

// maxLaneMessages is a backstop: admission keeps the lanes nearly empty.
const maxLaneMessages = 1_000_000

const (
	formatKey = "fuseline.format"
	epochKey  = "fuseline.epoch"
)

// streamFormat is the version of a stream's own layout, and not of its messages.
// Raising it keeps every older release from starting.
var streamFormat = Format{Name: "stream", Newest: 1}

func coreStreams(l Limits) []jetstream.StreamConfig {
	lane := func(name string, classes ...lanes.Class) jetstream.StreamConfig {
		c := jetstream.StreamConfig{Name: name, Retention: jetstream.WorkQueuePolicy, Discard: jetstream.DiscardNew, MaxMsgs: maxLaneMessages}
		for _, class := range classes {
			c.Subjects = append(c.Subjects, LaneSubject(class, "*"))
		}
		c.Subjects = append(c.Subjects, FillerSubject(name))
		return c
	}
	return []jetstream.StreamConfig{
		lane(StreamLanes, lanes.P1, lanes.P2, lanes.P3),
		lane(StreamLanesP0, lanes.P0),
		{Name: StreamVerdicts, Subjects: []string{VerdictSubject("*"), FillerSubject(StreamVerdicts)}, MaxAge: l.VerdictAge, MaxMsgs: l.MaxVerdicts},
		{Name: StreamOutcomes, Subjects: []string{SubjectOutcomes, SubjectOutcomes + ".>"}, MaxAge: l.OutcomeAge},
		// No limit: the auditor removes records once they are in its log.
		{Name: StreamRecords, Subjects: []string{SubjectRecords}},
	}
}

// Setup creates the streams or brings them up to date, along with any given to
// EnsureStream. It raises the fleet's limits to l, and lowers none: see Shrink.
// It can be run again, and by many processes at once.
func (b *Bus) Setup(ctx context.Context, l Limits) error {
	b.mu.Lock()
	b.asked = l
	b.mu.Unlock()
	if err := b.setUpState(ctx, l.Replicas); err != nil {
		return err
	}
	if err := b.raiseLimits(ctx, l); err != nil {
		return err
	}
	if fleet := b.Limits().Replicas; fleet > max(1, l.Replicas) { // the bucket may just have been made with too few
		if err := b.setUpState(ctx, fleet); err != nil {
			return err
		}
	}
	return b.ensureStreams(ctx)
}

func (b *Bus) ensureStreams(ctx context.Context) error {
	attempt, cancel := context.WithTimeout(ctx, AttemptTimeout)
	defer cancel()
	roster, _, err := b.Roster(attempt)
	if err != nil {
		return err
	}
	l := b.Limits()
	if !roster.Upgrading && b.Archived(roster) { // the stream would drop verdicts that an archivist has yet to read
		l.MaxVerdicts, l.VerdictAge = 0, max(l.VerdictAge, ArchivistTimeout)
	}

	b.mu.Lock()
	for _, spec := range coreStreams(l) {
		b.declared[spec.Name] = spec
	}
	declared := slices.Collect(maps.Values(b.declared))
	b.mu.Unlock()
	for _, spec := range declared {
		if _, err := b.EnsureStream(ctx, spec); err != nil {
			return err
		}
	}
	return nil
}

// SetUpAgain is Setup with the limits that it last had, for when the roster has changed.
func (b *Bus) SetUpAgain(ctx context.Context) error {
	b.mu.Lock()
	l := b.asked
	b.mu.Unlock()
	return b.Setup(ctx, l)
}

// EnsureStream creates or updates a file-backed stream with at least the fleet's
// replicas. A stream that a newer release has upgraded is refused untouched.
func (b *Bus) EnsureStream(ctx context.Context, c jetstream.StreamConfig) (jetstream.Stream, error) {
	b.mu.Lock()
	b.declared[c.Name] = c
	c.Replicas = max(1, b.limits.Replicas)
	b.mu.Unlock()

	// Any replica may answer a direct get, and a replica can lag behind its leader.
	c.AllowDirect = c.Replicas == 1
	// We do not deduplicate by message id, and the server refuses a stream whose
	// window, two minutes by default, is longer than its MaxAge.
	c.Duplicates = 100 * time.Millisecond
	stream, err := b.createOrUpdate(ctx, c)
	if errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) { // another process created it first
		stream, err = b.createOrUpdate(ctx, c)
	}
	if err != nil {
		return nil, fmt.Errorf("set up stream %s: %w", c.Name, err)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.streams[c.Name] = stream
	return stream, nil
}

func (b *Bus) createOrUpdate(ctx context.Context, c jetstream.StreamConfig) (jetstream.Stream, error) {
	// When processes create a stream at once, a cluster leaves some unanswered.
	ctx, cancel := context.WithTimeout(ctx, AttemptTimeout)
	defer cancel()
	c.Metadata = map[string]string{formatKey: strconv.Itoa(streamFormat.Written()), epochKey: rand.Text()}
	stream, err := b.JS.Stream(ctx, c.Name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return b.JS.CreateStream(ctx, c)
	}
	if err != nil {
		return nil, err
	}
	have := stream.CachedInfo()
	if version, err := strconv.Atoi(have.Config.Metadata[formatKey]); err == nil {
		if err := streamFormat.Check(version); err != nil {
			return nil, err
		}
	}
	if epoch := have.Config.Metadata[epochKey]; epoch != "" {
		c.Metadata[epochKey] = epoch
	}
	if have.Config.Replicas > c.Replicas {
		c.Replicas, c.AllowDirect = have.Config.Replicas, false
	}
	return b.JS.UpdateStream(ctx, c)
}

// Epoch tells a stream from an earlier one of the same name, whose sequence
// numbers meant other messages.
func Epoch(info *jetstream.StreamInfo) string {
	if epoch := info.Config.Metadata[epochKey]; epoch != "" {
		return epoch
	}
	return info.Created.UTC().Format(time.RFC3339Nano)
}

// Stream is the handle of a stream that Setup or EnsureStream made.
func (b *Bus) Stream(name string) jetstream.Stream {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.streams[name]
}

// Missing reports whether a stream is known to be gone, so that Setup is due.
func (b *Bus) Missing(ctx context.Context) bool {
	b.mu.Lock()
	wanted := maps.Clone(b.declared)
	b.mu.Unlock()
	wanted[StreamState] = jetstream.StreamConfig{}

	names := b.JS.StreamNames(ctx)
	for name := range names.Name() {
		delete(wanted, name)
	}
	return names.Err() == nil && len(wanted) > 0
}

// hasLeader is false if the state is a replica's, which may lag.
func hasLeader(info *jetstream.StreamInfo) bool {
	return info.Config.Replicas <= 1 || info.Cluster != nil && info.Cluster.Leader != ""
}
