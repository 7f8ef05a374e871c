package loss

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/fuseline/fuseline/internal/bus"
)

const rewriteTimeout = 5 * time.Minute

// rewrite rids a stream of its unreadable messages, since a write to the subject of one stops the
// whole stream. The server can drop one only with its file. So the others are first stored again
// in a new file, each in place of itself, and a crash at any point leaves them all.
func (m *Monitor) rewrite(ctx context.Context, stream jetstream.Stream) error {
	ctx, cancel := context.WithTimeout(ctx, rewriteTimeout)
	defer cancel()
	config := stream.CachedInfo().Config
	filler := bus.FillerSubject(config.Name)
	if !slices.Contains(config.Subjects, filler) {
		config.Subjects = append(config.Subjects, filler)
		if _, err := m.Bus.JS.UpdateStream(ctx, config); err != nil {
			return err
		}
	}
	if err := m.Bus.Roll(ctx, config.Name); err != nil {
		return err
	}
	info, err := stream.Info(ctx)
	if err != nil {
		return err
	}
	end := info.State.LastSeq
	err = m.Bus.Scan(ctx, config.Name, 0, func(old bus.Message) error {
		if old.Seq > end || old.Subject == filler || len(old.Data) == 0 { // an empty one only says that there is none
			return nil
		}
		return m.storeAgain(ctx, old)
	})
	if err != nil {
		return err
	}
	return stream.Purge(ctx, jetstream.WithPurgeSequence(end+1))
}

func (m *Monitor) storeAgain(ctx context.Context, old bus.Message) error {
	msg := &nats.Msg{Subject: old.Subject, Header: nats.Header{}, Data: old.Data}
	for key, values := range old.Header {
		if !strings.HasPrefix(key, "Nats-") {
			msg.Header[key] = values
		}
	}
	err := bus.Persist(ctx, func(ctx context.Context) error {
		_, err := m.Bus.Put(ctx, msg, old.Seq)
		return err
	})
	if errors.Is(err, bus.ErrConflict) { // its subject has a newer one
		return nil
	}
	return err
}
