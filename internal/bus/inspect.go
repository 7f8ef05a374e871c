package bus

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// What package loss needs to know of the streams. Every read here is answered by a
// stream's leader, since a replica that lags would look like a loss.

// Streams gives every stream that any process of the service has made, by name.
// A cluster leaves out those that have no leader.
func (b *Bus) Streams(ctx context.Context) (map[string]*jetstream.StreamInfo, error) {
	all, list := map[string]*jetstream.StreamInfo{}, b.JS.ListStreams(ctx)
	for info := range list.Info() {
		if info.Config.Metadata[formatKey] != "" || info.Config.Name == StreamState {
			all[info.Config.Name] = info
		}
	}
	if err := list.Err(); err != nil {
		return nil, fmt.Errorf("list the streams: %w", err)
	}
	return all, nil
}

// FromLeader reports whether the state of a stream or consumer with this cluster was given by
// a leader that has applied its log. During an election any replica answers, and may name the
// winner beside its own old state.
func (b *Bus) FromLeader(c *jetstream.ClusterInfo) bool {
	if c == nil || len(c.Replicas) == 0 {
		return true
	}
	if strings.HasPrefix(b.Conn.ConnectedServerVersion(), "2.11.") { // not all of these say since when
		return c.Leader != "" && !slices.ContainsFunc(c.Replicas, func(p *jetstream.PeerInfo) bool { return p.Name == c.Leader })
	}
	return c.LeaderSince != nil
}

// ask makes a request of JetStream's API, for what the client cannot ask or does not pass on.
func (b *Bus) ask(ctx context.Context, subject string, request, answer any) error {
	ctx, cancel := context.WithTimeout(ctx, AttemptTimeout)
	defer cancel()
	data, err := json.Marshal(request)
	if err != nil {
		return err
	}
	reply, err := b.Conn.RequestWithContext(ctx, jetstream.DefaultAPIPrefix+subject, data)
	if err != nil {
		return err
	}
	var refusal struct{ Error *jetstream.APIError }
	switch err := json.Unmarshal(reply.Data, &refusal); {
	case err != nil:
		return err
	case refusal.Error == nil:
		return json.Unmarshal(reply.Data, answer)
	case refusal.Error.ErrorCode == jetstream.JSErrCodeMessageNotFound:
		return ErrNotFound
	}
	return refusal.Error
}

type messageRequest struct {
	Seq     uint64 `json:"seq,omitempty"`
	Subject string `json:"last_by_subj,omitempty"`
}

// Peek reads the message with a sequence from any stream, or returns ErrNotFound.
func (b *Bus) Peek(ctx context.Context, stream string, seq uint64) (Message, error) {
	return b.peek(ctx, stream, messageRequest{Seq: seq})
}

// PeekLast is Peek for a subject's newest message.
func (b *Bus) PeekLast(ctx context.Context, stream, subject string) (Message, error) {
	return b.peek(ctx, stream, messageRequest{Subject: subject})
}

func (b *Bus) peek(ctx context.Context, stream string, request messageRequest) (Message, error) {
	var answer struct {
		Message struct {
			Subject    string
			Seq        uint64
			Hdrs, Data []byte
			Time       time.Time
		}
	}
	err := b.ask(ctx, "STREAM.MSG.GET."+stream, request, &answer)
	stored := answer.Message
	m := Message{Position: Position{Seq: stored.Seq}, Subject: stored.Subject, Data: stored.Data, Time: stored.Time}
	if err == nil && len(stored.Hdrs) > 0 {
		m.Header, err = nats.DecodeHeadersMsg(stored.Hdrs)
	}
	if err != nil {
		return Message{}, fmt.Errorf("read %s: %w", stream, err)
	}
	return m, nil
}

// Details is a stream's state in full.
type Details struct {
	Epoch   string   `json:"-"`
	First   uint64   `json:"first_seq"`
	Last    uint64   `json:"last_seq"`
	Deleted []uint64 `json:"deleted"` // in order
	// Lost is what the server has cut from the stream's files since it started.
	Lost struct {
		Msgs  []uint64 `json:"msgs"`
		Bytes uint64   `json:"bytes"`
	} `json:"lost"`
}

// Inspect gives a stream's Details, whose size grows with the number of deleted messages.
func (b *Bus) Inspect(ctx context.Context, stream string) (Details, error) {
	var answer struct {
		Config  jetstream.StreamConfig
		Created time.Time
		State   Details
	}
	request := struct {
		Details bool `json:"deleted_details"`
	}{true}
	if err := b.ask(ctx, "STREAM.INFO."+stream, request, &answer); err != nil {
		return Details{}, fmt.Errorf("inspect %s: %w", stream, err)
	}
	answer.State.Epoch = Epoch(&jetstream.StreamInfo{Config: answer.Config, Created: answer.Created})
	return answer.State, nil
}
