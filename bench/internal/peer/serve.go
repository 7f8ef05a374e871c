package peer

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/lanes"
	"github.com/fuseline/fuseline/streams"
)

// Service is one peer. It answers Fuseline's requests in Fuseline's form.
type Service struct {
	fanOut *FanOut
	admit  admitFunc
}

// New makes the named peer, whose limiter runs until ctx ends.
func New(ctx context.Context, name string, cfg *config.Config) (*Service, error) {
	fanOut, err := NewFanOut(cfg)
	if err != nil {
		return nil, err
	}
	admit, err := newLimiter(ctx, name, cap(fanOut.providers[0].seats))
	return &Service{fanOut, admit}, err
}

// Subscribe serves NATS requests.
func (s *Service) Subscribe(ctx context.Context, conn *nats.Conn) error {
	_, err := conn.Subscribe(streams.SubjectVerify, func(msg *nats.Msg) {
		go func() { // a limiter may block
			status, body := s.verify(ctx, msg.Header.Get("Authorization"), msg.Data)
			reply := &nats.Msg{Data: body}
			if status != http.StatusOK {
				reply.Header = nats.Header{micro.ErrorCodeHeader: {strconv.Itoa(status)}}
			}
			_ = msg.RespondMsg(reply) // the generator counts a missing answer
		}()
	})
	if err != nil {
		return err
	}
	return conn.Flush()
}

func (s *Service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	request, _ := io.ReadAll(r.Body) // one cut short does not decode
	status, body := s.verify(r.Context(), r.Header.Get("Authorization"), request)
	w.WriteHeader(status)
	_, _ = w.Write(body) // the generator counts a missing answer
}

func (s *Service) verify(ctx context.Context, key string, body []byte) (status int, answer []byte) {
	class, err := lanes.ParseClass(key[strings.LastIndex(key, "-")+1:])
	if err != nil {
		return http.StatusUnauthorized, nil
	}
	done, ok := s.admit(ctx, class)
	if !ok {
		return http.StatusTooManyRequests, nil
	}
	defer done()
	var request streams.Request
	if json.Unmarshal(body, &request) != nil {
		return http.StatusBadRequest, nil
	}
	signals := s.fanOut.Ask(ctx, request.Phone)
	if len(signals) == 0 {
		return http.StatusGatewayTimeout, nil
	}
	if answer, err = json.Marshal(streams.Verdict{Phone: request.Phone, Signals: signals}); err != nil {
		return http.StatusInternalServerError, nil
	}
	return http.StatusOK, answer
}
