package verdicts

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/verification"
	"github.com/fuseline/fuseline/internal/wire"
)

// A revision is stored on fl.verdict.KEY, as the JSON that its readers get:
//
//	Fl-Format: 1
//	Fl-Body: ...       the order's BodyHash
//	Fl-Grounds: 10     fusion.Grounds, unless there are none
const (
	bodyHashHeader = "Fl-Body"
	groundsHeader  = "Fl-Grounds"
)

var verdictFormat = bus.Format{Name: "verdict", Newest: 1}

// encode gives a new revision its JSON.
func encode(r *verification.Revision) (err error) {
	if r.JSON != nil {
		return nil
	}
	if r.JSON, err = wire.Marshal(&r.Verdict); err != nil {
		return fmt.Errorf("encode a verdict: %w", err)
	}
	return nil
}

func decode(data []byte, grounds fusion.Grounds) (*verification.Revision, error) {
	r := &verification.Revision{JSON: data, Grounds: grounds}
	if err := json.Unmarshal(data, &r.Verdict); err != nil {
		return nil, fmt.Errorf("decode a verdict: %w", err)
	}
	return r, nil
}

func decodeMessage(msg *jetstream.RawStreamMsg) (Found, error) {
	if _, err := verdictFormat.Version(msg.Header); err != nil {
		return Found{}, err
	}
	grounds, _ := strconv.ParseUint(msg.Header.Get(groundsHeader), 10, 16) // none is zero
	r, err := decode(msg.Data, fusion.Grounds(grounds))
	return Found{BodyHash: msg.Header.Get(bodyHashHeader), Revision: r, seq: msg.Sequence}, err
}

// Latest is Find in the verdict stream alone, for a verdict that can only be new.
func (s *Store) Latest(ctx context.Context, key string) (Found, error) {
	msg, err := s.bus.Last(ctx, bus.StreamVerdicts, bus.VerdictSubject(key))
	if err != nil {
		return Found{}, err
	}
	return decodeMessage(msg)
}

// revisionsUpTo gives latest, after those of its earlier revisions that are
// numbered from first and still kept.
func (s *Store) revisionsUpTo(ctx context.Context, key string, first int, latest Found) (revisions []*verification.Revision, err error) {
	for seq := uint64(0); latest.Verdict.Revision > first; {
		msg, err := s.bus.Stream(bus.StreamVerdicts).GetMsg(ctx, seq+1, jetstream.WithGetMsgSubject(bus.VerdictSubject(key)))
		if errors.Is(err, jetstream.ErrMsgNotFound) || err == nil && msg.Sequence >= latest.seq {
			break
		}
		if err != nil {
			return nil, fmt.Errorf("read a verdict's revisions: %w", err)
		}
		earlier, err := decodeMessage(msg)
		if err != nil {
			return nil, err
		}
		if seq = earlier.seq; earlier.Verdict.Revision >= first && earlier.BodyHash == latest.BodyHash {
			revisions = append(revisions, earlier.Revision)
		}
	}
	return append(revisions, latest.Revision), nil
}

// put writes r after the revision at sequence last (zero: as the first), trying
// until ctx ends. It returns bus.ErrConflict if there is a newer one, which may
// be r itself, from an attempt that went unconfirmed.
func (s *Store) put(ctx context.Context, key, bodyHash string, r *verification.Revision, last uint64) (seq uint64, err error) {
	if err := encode(r); err != nil {
		return 0, err
	}
	msg := verdictFormat.NewMsg(bus.VerdictSubject(key), r.JSON)
	msg.Header.Set(bodyHashHeader, bodyHash)
	if r.Grounds != 0 {
		msg.Header.Set(groundsHeader, strconv.Itoa(int(r.Grounds)))
	}
	err = bus.Persist(ctx, func(ctx context.Context) (err error) {
		seq, err = s.bus.Put(ctx, msg, last)
		return err
	})
	return seq, err
}
