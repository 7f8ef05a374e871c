package policy

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/config"
)

const lastKey = "policy"

var lastFormat = bus.Format{Name: "last policy", Newest: 1}

// stored is the config that was loaded last, as the audit log has it. It is
// compressed, so that thousands of tenants fit in one value of the state bucket.
type stored struct {
	Format   int    `json:"format"`
	Settings []byte `json:"settings"`
}

// last gives the settings that were loaded last, or nil if they are unknown.
func (l *Log) last(ctx context.Context) (settings config.Settings, _ error) {
	var s stored
	var unreadable error
	err := bus.Persist(ctx, func(ctx context.Context) error {
		revision, err := l.bus.ReadState(ctx, lastKey, &s)
		if revision != 0 {
			unreadable, err = errors.Join(err, lastFormat.Check(s.Format)), nil
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("read the last policy: %w", err)
	}
	if unreadable == nil && s.Settings != nil {
		var text *gzip.Reader
		if text, unreadable = gzip.NewReader(bytes.NewReader(s.Settings)); unreadable == nil {
			unreadable = json.NewDecoder(text).Decode(&settings)
		}
	}
	if unreadable != nil {
		l.log.Warn("the last policy cannot be read, so this start records no changes", "err", unreadable)
		settings = nil
	}
	return settings, nil
}

// remember stores the settings for the next start. The audit log has them already, so a failure stops nothing.
func (l *Log) remember(ctx context.Context, settings config.Settings) {
	var packed bytes.Buffer
	text := gzip.NewWriter(&packed)
	_ = errors.Join(json.NewEncoder(text).Encode(settings), text.Close())  // a buffer takes every write
	value, _ := json.Marshal(stored{lastFormat.Written(), packed.Bytes()}) // cannot fail
	ctx, cancel := context.WithTimeout(ctx, bus.LongestElection)
	defer cancel()
	err := errors.New("it is too large")
	if int64(len(value)) < l.bus.Conn.MaxPayload() {
		err = bus.Persist(ctx, func(ctx context.Context) error {
			_, err := l.bus.State.Put(ctx, lastKey, value)
			return err
		})
	}
	if err != nil && !errors.Is(ctx.Err(), context.Canceled) {
		l.log.Warn("the policy was not stored, so the next start may record its changes from an earlier one", "err", err)
	}
}
