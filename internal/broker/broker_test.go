package broker_test

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nats.go/micro"

	"github.com/fuseline/fuseline/internal/broker"
	"github.com/fuseline/fuseline/internal/bus/bustest"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/config/configtest"
	"github.com/fuseline/fuseline/streams"
)

const (
	patience = bustest.Patience
	// The passwords hold everything that means something in a NATS config.
	acmePassword = `$acme "MARKER" \x41 'é' }, # //`
	twoTenants   = `
nats: {password: service-MARKER}
tenants:
  acme: {keys: [{secret: '$acme "MARKER" \x41 ''é'' }, # //'}]}
  "007": {nats_password: "12345", keys: [{secret: another-key}]}
`
)

var quiet = slog.New(slog.DiscardHandler)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func parse(text string) *config.Config {
	return must(config.Parse([]byte("providers: {hlr: {type: hlr_lookups, weight: 1, credentials: {key: k, secret: s}}}"+text), "", configtest.Types()))
}

func start(t *testing.T, o broker.Options) *broker.Broker {
	t.Helper()
	if o.Dir == "" {
		o.Dir = t.TempDir()
	}
	if o.Config == nil {
		o.Config = parse(twoTenants)
	}
	o.Listen, o.Log = "127.0.0.1:0", cmp.Or(o.Log, quiet)
	b, err := broker.Start(o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(b.Stop)
	return b
}

// startExternal runs a server as an operator would, from the printed accounts.
func startExternal(t *testing.T) string {
	t.Helper()
	c, file := parse(twoTenants), filepath.Join(t.TempDir(), "nats.conf")
	text := fmt.Sprintf("listen: \"127.0.0.1:-1\"\njetstream {store_dir: %q}\n%s", t.TempDir(), broker.Accounts(c, c.NATS.Password))
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	options := must(server.ProcessConfigFile(file))
	options.NoSigs = true
	s := must(server.NewServer(options))
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	if !s.ReadyForConnections(patience) {
		t.Fatal("the server did not start")
	}
	return s.ClientURL()
}

func dial(url string, options ...nats.Option) (*nats.Conn, error) {
	quiet := nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {})
	return nats.Connect(url, append(options, nats.NoReconnect(), nats.Timeout(patience), quiet)...)
}

func connect(t *testing.T, url string, options ...nats.Option) *nats.Conn {
	t.Helper()
	conn, err := dial(url, options...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(conn.Close)
	return conn
}

// settle returns once everything sent so far has been delivered.
func settle(t *testing.T, conns ...*nats.Conn) {
	t.Helper()
	for range 2 {
		for _, conn := range conns {
			if err := conn.Flush(); err != nil {
				t.Fatal(err)
			}
		}
	}
}

// echoSubjects answers each empty request with the subject that it arrived on.
func echoSubjects(t *testing.T, service *nats.Conn) {
	t.Helper()
	must(service.Subscribe("fuseline.from.>", func(m *nats.Msg) {
		if len(m.Data) == 0 {
			_ = m.Respond([]byte(m.Subject))
		}
	}))
	settle(t, service)
}

func ask(t *testing.T, tenant *nats.Conn, subject, want string) {
	t.Helper()
	reply, err := tenant.Request(subject, nil, patience)
	if err != nil {
		t.Fatalf("%s: %v", subject, err)
	}
	if string(reply.Data) != want {
		t.Errorf("%s arrived as %s, want %s", subject, reply.Data, want)
	}
}

func heard(sub *nats.Subscription) (subjects []string) {
	for pending, _, _ := sub.Pending(); pending > 0; pending-- {
		subjects = append(subjects, must(sub.NextMsg(patience)).Subject)
	}
	return subjects
}

func TestTenantsAreKeptApart(t *testing.T) {
	for name, url := range map[string]string{"embedded": start(t, broker.Options{}).URL(), "external": startExternal(t)} {
		service := connect(t, url, nats.UserInfo(config.ServiceUser, "service-MARKER"))
		acme := connect(t, url, nats.UserInfo("acme", acmePassword))
		other := connect(t, url, nats.UserInfo("007", "12345"))
		echoSubjects(t, service)

		t.Run(name+"/requests arrive under the tenant's name", func(t *testing.T) {
			for _, verb := range []string{"verify", "submit", "get", "revoke", "call"} {
				ask(t, acme, "fuseline."+verb, "fuseline.from.acme."+verb)
			}
			ask(t, other, streams.SubjectVerify, "fuseline.from.007.verify")
		})

		t.Run(name+"/nothing else reaches the service", func(t *testing.T) {
			js := must(jetstream.New(service))
			stream := must(js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "INTERNAL", Subjects: []string{"fl.>"}}))
			overheard := must(service.SubscribeSync(">"))
			settle(t, service)
			for _, subject := range []string{
				"fl.lane.p0.x", "fl.outcome.calls", "fuseline.from.007.verify", "fuseline.from.acme.verify", "fuseline.verdicts.acme",
				"fuseline.verdicts.007", "$JS.API.STREAM.DELETE.INTERNAL", "$KV.STATE.x", "$SRV.STATS", "$SYS.REQ.SERVER.PING",
			} {
				_ = acme.PublishRequest(subject, "_INBOX.x", []byte("forged"))
			}
			settle(t, acme, service)
			for _, subject := range heard(overheard) {
				if !strings.HasPrefix(subject, "$JS.EVENT.") { // the stream's creation
					t.Errorf("the service heard %s", subject)
				}
			}
			// Nor can a tenant have the service write for it, by naming a lane as its inbox.
			answer := must(acme.SubscribeSync("fl.lane.p0.x"))
			_ = acme.PublishRequest(streams.SubjectVerify, "fl.lane.p0.x", nil)
			must(answer.NextMsg(patience))
			must(js.Publish(t.Context(), "fl.outcome.calls", nil))
			if stored := must(stream.Info(t.Context())).State.Msgs; stored != 1 {
				t.Errorf("%d messages are stored, want only the service's own", stored)
			}
		})

		t.Run(name+"/a tenant hears only its own", func(t *testing.T) {
			overheard := must(other.SubscribeSync(">"))
			requests := must(acme.SubscribeSync("fuseline.>"))
			settle(t, other, acme)
			ask(t, acme, streams.SubjectVerify, "fuseline.from.acme.verify")
			for _, subject := range []string{"fuseline.verdicts.acme", "fuseline.verdicts.007", "fl.outcome.calls"} {
				_ = service.Publish(subject, nil)
			}
			settle(t, service, other, acme)
			if got := fmt.Sprint(heard(overheard), heard(requests)); got != "[fuseline.verdicts.007] [fuseline.verdicts.acme]" {
				t.Errorf("the two tenants heard %s", got)
			}
		})

		t.Run(name+"/discovery finds every instance", func(t *testing.T) {
			for range 2 {
				must(micro.AddService(service, micro.Config{Name: "fuseline", Version: "1.0.0"}))
			}
			settle(t, service)
			for _, subject := range []string{"$SRV.PING", "$SRV.INFO.fuseline"} {
				replies := must(acme.SubscribeSync(nats.NewInbox()))
				_ = acme.PublishRequest(subject, replies.Subject, nil)
				must(replies.NextMsg(patience))
				must(replies.NextMsg(patience))
			}
		})

		t.Run(name+"/a wrong login is refused", func(t *testing.T) {
			for _, login := range [][2]string{{}, {"acme", "12345"}, {"007", "another-key"}, {config.ServiceUser, acmePassword}} {
				if _, err := dial(url, nats.UserInfo(login[0], login[1])); !errors.Is(err, nats.ErrAuthorization) {
					t.Errorf("%q: %v", login, err)
				}
			}
		})
	}
}

func TestReloadChangesTenantsAndKeepsTheRest(t *testing.T) {
	b := start(t, broker.Options{})
	service := connect(t, "", b.ClientOptions()...)
	echoSubjects(t, service)
	js := must(jetstream.New(service))
	must(js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "INTERNAL", Subjects: []string{"fl.>"}}))
	acme, removed := connect(t, b.URL(), nats.UserInfo("acme", acmePassword)), connect(t, b.URL(), nats.UserInfo("007", "12345"))
	verdicts := must(acme.SubscribeSync(streams.VerdictSubject("acme")))
	calls, reply := must(service.SubscribeSync("fuseline.from.acme.call")), must(acme.SubscribeSync(nats.NewInbox()))
	settle(t, acme, service)
	_ = acme.PublishRequest(streams.SubjectCall, reply.Subject, []byte("answered after the reload"))
	inFlight := must(calls.NextMsg(patience))

	if err := b.Reload(parse(strings.NewReplacer(`"007"`, "added", "nats: {password: service-MARKER}", "").Replace(twoTenants))); err != nil {
		t.Fatal(err)
	}
	bustest.Eventually(t, "the removed tenant to be disconnected", removed.IsClosed)
	ask(t, connect(t, b.URL(), nats.UserInfo("added", "12345")), streams.SubjectGet, "fuseline.from.added.get")
	ask(t, acme, streams.SubjectGet, "fuseline.from.acme.get")
	_ = inFlight.Respond(nil)
	must(reply.NextMsg(patience))
	_ = service.Publish(streams.VerdictSubject("acme"), nil)
	must(verdicts.NextMsg(patience))
	must(js.Publish(t.Context(), "fl.outcome.calls", nil))
	for _, password := range []string{"service-MARKER", ""} {
		if _, err := dial(b.URL(), nats.UserInfo(config.ServiceUser, password)); !errors.Is(err, nats.ErrAuthorization) {
			t.Errorf("the service's user should be gone with its password: %v", err)
		}
	}

	err := b.Reload(parse(strings.Replace(twoTenants, "nats: {", "nats: {sync: always, ", 1)))
	if err == nil || !strings.Contains(err.Error(), "restart") {
		t.Errorf("changing nats.sync: %v", err)
	}
}

func TestStreamsSurviveARestart(t *testing.T) {
	o := broker.Options{Dir: t.TempDir(), Log: quiet, Config: parse(strings.Replace(twoTenants, "nats: {", "nats: {sync: always, ", 1))}
	for want := uint64(1); want <= 2; want++ {
		b := must(broker.Start(o))
		js := must(jetstream.New(connect(t, b.URL(), b.ClientOptions()...)))
		must(js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "INTERNAL", Subjects: []string{"fl.>"}}))
		if ack := must(js.Publish(t.Context(), "fl.outcome.calls", nil)); ack.Sequence != want {
			t.Errorf("sequence %d, want %d", ack.Sequence, want)
		}
		b.Stop()
	}
}

func TestStartSaysWhyItFailed(t *testing.T) {
	taken := must(net.Listen("tcp", "127.0.0.1:0"))
	defer taken.Close()
	file := filepath.Join(t.TempDir(), "file")
	must(os.Create(file)).Close()
	for want, o := range map[string]broker.Options{
		"address already in use": {Dir: t.TempDir(), Listen: taken.Addr().String()},
		"not host:port":          {Dir: t.TempDir(), Listen: "4222"},
		"not a directory":        {Dir: file, Listen: "127.0.0.1:0"},
	} {
		o.Config, o.Log = parse(twoTenants), quiet
		if _, err := broker.Start(o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestTLS(t *testing.T) {
	https := httptest.NewTLSServer(nil) // for its certificate
	defer https.Close()
	b := start(t, broker.Options{TLS: &tls.Config{Certificates: https.TLS.Certificates}})
	echoSubjects(t, connect(t, b.URL(), b.ClientOptions()...))
	if err := b.Reload(parse(strings.Replace(twoTenants, `"007"`, "added", 1))); err != nil {
		t.Fatal(err)
	}
	trusting := nats.Secure(https.Client().Transport.(*http.Transport).TLSClientConfig)
	ask(t, connect(t, b.URL(), nats.UserInfo("added", "12345"), trusting), streams.SubjectGet, "fuseline.from.added.get")
	if _, err := dial(b.URL(), nats.UserInfo("added", "12345")); err == nil {
		t.Error("a client that does not trust the certificate got in")
	}
}

type syncBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func TestLogQuotesNothingThatAClientSent(t *testing.T) {
	var log syncBuffer
	b := start(t, broker.Options{Log: slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))})
	_, _ = dial(b.URL(), nats.UserInfo("MARKER", "MARKER"))
	acme := connect(t, b.URL(), nats.UserInfo("acme", acmePassword), nats.Name(`MARKER" - "MARKER`))
	_ = acme.Publish("lookup.MARKER", nil)
	must(acme.SubscribeSync(streams.SubjectVerify))
	raw := must(net.Dial("tcp", strings.TrimPrefix(b.URL(), "nats://")))
	defer raw.Close()
	must(io.WriteString(raw, "CONNECT {\"user\":\"007\",\"pass\":\"12345\"}\r\nMARKER\r\n"))
	for _, want := range []string{"authentication error", "Publish Violation", "Subscription Violation", "parser ERROR"} {
		bustest.Eventually(t, want+" in the log", func() bool { return strings.Contains(log.String(), want) })
	}
	if strings.Contains(log.String(), "MARKER") {
		t.Errorf("the log quotes a client:\n%s", &log)
	}
}

func TestATenantWithOnlyAHashHasNoLogin(t *testing.T) {
	const key = "acme-key-0123456789"
	hash := config.HashSecret(key)
	b := start(t, broker.Options{Config: parse("\ntenants: {acme: {keys: [{secret: " + key + "}]}}")})
	connect(t, b.URL(), nats.UserInfo("acme", key))
	if err := b.Reload(parse("\ntenants: {acme: {keys: [{secret_sha256: " + hash + "}]}}")); err != nil {
		t.Fatal(err)
	}
	for _, password := range []string{"", hash, key} {
		if conn, err := dial(b.URL(), nats.UserInfo("acme", password)); !errors.Is(err, nats.ErrAuthorization) {
			conn.Close()
			t.Errorf("the password %q gave %v", password, err)
		}
	}
	if err := b.Reload(parse("\ntenants: {acme: {nats_password: own, keys: [{secret_sha256: " + hash + "}]}}")); err != nil {
		t.Fatal(err)
	}
	connect(t, b.URL(), nats.UserInfo("acme", "own"))
}
