package load

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"github.com/fuseline/fuseline/streams"
)

// NATSPassword is every tenant's.
const NATSPassword = "bench-nats-password"

// natsLink has a connection for each tenant.
type natsLink struct {
	inbox    string
	tenants  map[string]*nats.Conn
	conns    []*nats.Conn // by caller
	requests []*nats.Msg  // by caller, and reused
}

func dialNATS(address string, callers []caller, answer answerFunc) (link, error) {
	l := &natsLink{inbox: nats.NewInbox() + ".", tenants: map[string]*nats.Conn{}}
	for _, c := range callers {
		if l.tenants[c.tenant] == nil {
			if err := l.join(address, c.tenant, answer); err != nil {
				l.close()
				return nil, fmt.Errorf("connect to NATS as %s: %w", c.tenant, err)
			}
		}
		l.conns = append(l.conns, l.tenants[c.tenant])
		l.requests = append(l.requests, &nats.Msg{
			Subject: streams.SubjectVerify,
			Header:  nats.Header{"Authorization": {"Bearer " + Key(c.tenant, c.class)}},
		})
	}
	return l, nil
}

func (l *natsLink) join(address, tenant string, answer answerFunc) error {
	conn, err := nats.Connect(address, nats.UserInfo(tenant, NATSPassword), nats.NoReconnect(), nats.Timeout(patience))
	if err != nil {
		return err
	}
	l.tenants[tenant] = conn
	_, err = conn.Subscribe(l.inbox+"*", func(msg *nats.Msg) {
		n, _ := strconv.Atoi(strings.TrimPrefix(msg.Subject, l.inbox)) // we wrote it
		status := http.StatusOK
		if code := msg.Header.Get(micro.ErrorCodeHeader); code != "" || len(msg.Data) == 0 {
			status, _ = strconv.Atoi(code) // 0 when nobody was listening
		}
		answer(n, status, msg.Data)
	})
	if err != nil {
		return err
	}
	return conn.Flush()
}

func (l *natsLink) send(n, caller int, body []byte) bool {
	msg := l.requests[caller]
	msg.Reply, msg.Data = l.inbox+strconv.Itoa(n), body
	return l.conns[caller].PublishMsg(msg) == nil
}

func (l *natsLink) close() {
	for _, conn := range l.tenants {
		conn.Close()
	}
}
