package archivist

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/fuseline/fuseline/internal/bus"
)

// A peer's archive travels as its backup. A request on subjectCopy is answered with a
// subject, and each request on that with the next chunk, or at the end with no bytes.
const (
	subjectCopy = "fl.history.copy"
	chunkBytes  = 512 << 10
	// chunkTimeout is how long either side waits for the other.
	chunkTimeout = 30 * time.Second
	maxCopies    = 2
)

// serveCopies lets other archivists copy this one, until stop is called.
func (a *Archivist) serveCopies() (stop func(), _ error) {
	sub, err := a.Bus.Conn.QueueSubscribeSync(subjectCopy, "archivists")
	if err != nil {
		return nil, fmt.Errorf("subscribe to requests for a copy: %w", err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var senders sync.WaitGroup
	for range maxCopies {
		senders.Go(func() {
			for ctx.Err() == nil && sub.IsValid() {
				request, err := sub.NextMsgWithContext(ctx)
				if err == nil {
					err = a.sendCopy(ctx, request)
				}
				if err != nil && ctx.Err() == nil {
					a.Log.Warn("another archivist's copy of this one ended early", "err", err)
				}
			}
		})
	}
	return func() {
		cancel()
		senders.Wait()
		_ = sub.Unsubscribe() // it only fails when the connection is gone
	}, nil
}

func (a *Archivist) sendCopy(ctx context.Context, request *nats.Msg) error {
	kept, err := answerer{a}.trusted()
	if err != nil {
		return err
	}
	pulls, err := a.Bus.Conn.SubscribeSync(a.Bus.Conn.NewInbox())
	if err != nil {
		return err
	}
	defer pulls.Unsubscribe() //nolint:errcheck // it only fails when the connection is gone
	if err := request.Respond([]byte(pulls.Subject)); err != nil {
		return err
	}
	w := &chunkWriter{send: func(chunk []byte) error {
		ctx, cancel := context.WithTimeout(ctx, chunkTimeout)
		defer cancel()
		pull, err := pulls.NextMsgWithContext(ctx)
		if err != nil {
			return err
		}
		return pull.Respond(chunk)
	}}
	if err := kept.Backup(w); err != nil {
		return err
	}
	return w.close()
}

type chunkWriter struct {
	send    func([]byte) error
	pending []byte
}

func (w *chunkWriter) Write(p []byte) (int, error) {
	for w.pending = append(w.pending, p...); len(w.pending) >= chunkBytes; {
		if err := w.send(w.pending[:chunkBytes]); err != nil {
			return 0, err
		}
		w.pending = append(w.pending[:0], w.pending[chunkBytes:]...)
	}
	return len(p), nil
}

func (w *chunkWriter) close() error {
	if len(w.pending) > 0 {
		if err := w.send(w.pending); err != nil {
			return err
		}
	}
	return w.send(nil)
}

// findPeer gives the subject from which a peer's backup can be pulled. With no peer, the
// error is nats.ErrNoResponders.
func (a *Archivist) findPeer(ctx context.Context) (subject string, _ error) {
	ctx, cancel := context.WithTimeout(ctx, bus.AttemptTimeout)
	defer cancel()
	reply, err := a.Bus.Conn.RequestWithContext(ctx, subjectCopy, nil)
	if err != nil {
		return "", err
	}
	return string(reply.Data), nil
}

// chunkReader reads what a chunkWriter sends.
type chunkReader struct {
	pull    func() ([]byte, error)
	pending []byte
	ended   bool
}

func (r *chunkReader) Read(p []byte) (n int, err error) {
	if len(r.pending) == 0 && !r.ended {
		if r.pending, err = r.pull(); err != nil {
			return 0, errors.Join(errors.New("the peer's copy broke off"), err)
		}
		r.ended = len(r.pending) == 0
	}
	if r.ended {
		return 0, io.EOF
	}
	n = copy(p, r.pending)
	r.pending = r.pending[n:]
	return n, nil
}
