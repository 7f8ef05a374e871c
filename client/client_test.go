package client_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/fuseline/fuseline/client"
	"github.com/fuseline/fuseline/streams"
)

func serveWith(t *testing.T, h http.Handler) string {
	t.Helper()
	s := httptest.NewServer(h)
	t.Cleanup(s.Close)
	return s.URL
}

func TestLostConnectionsAreRetriedUnderOneID(t *testing.T) {
	ids := make(chan string, 3)
	url := serveWith(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		id := idOf(r.Body)
		ids <- id
		switch len(ids) {
		case 1:
			panic(http.ErrAbortHandler)
		case 2:
			w.Header().Set("Content-Length", "100")
			_, _ = io.WriteString(w, `{"id":`)
		default:
			_ = json.NewEncoder(w).Encode(streams.Verdict{ID: id, Decision: "deny"})
		}
	}))
	verdict, err := newClient(t, client.Config{URLs: []string{url + "/"}}).Verify(t.Context(), request)
	if err != nil || verdict.Decision != "deny" {
		t.Fatalf("got %+v, %v", verdict, err)
	}
	for range 3 {
		if id := <-ids; id == "" || id != verdict.ID {
			t.Errorf("an attempt had the id %q, and the verdict %q", id, verdict.ID)
		}
	}
}

func TestAnotherServersAnswerIsNoVerdict(t *testing.T) {
	for _, body := range []string{"<html>", "{}", `{"id": "other", "decision": "allow"}`} {
		url := serveWith(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) }))
		verdict, err := newClient(t, client.Config{URLs: []string{url}}).Verify(t.Context(), request)
		if failure, ok := errors.AsType[*client.Error](err); !ok || failure.Temporary() || verdict != nil {
			t.Errorf("%s: got %+v, %v", body, verdict, err)
		}
		c := newClient(t, client.Config{URLs: []string{url}})
		if _, err := c.Erase(t.Context(), streams.Erasure{Account: "ann"}); err == nil {
			t.Errorf("%s was taken for an erasure", body)
		}
		for _, err := range c.Feed(t.Context(), streams.Feed{After: "saved"}) {
			if err == nil {
				t.Fatalf("%s was taken for a page", body)
			}
		}
	}
}

func TestAnyIDSurvivesThePath(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /v1/verifications/{id}", func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusAccepted)
		_ = json.NewEncoder(w).Encode(streams.Accepted{ID: r.PathValue("id"), State: streams.StateAccepted})
	})
	c := newClient(t, client.Config{URLs: []string{serveWith(t, mux)}})
	for _, id := range []string{"a/b", "..", ".", "a b?c#d%2F", "é"} {
		if _, err := c.Get(t.Context(), id); !errors.Is(err, client.ErrPending) {
			t.Errorf("%q: got %v", id, err)
		}
	}
}

func TestNATS(t *testing.T) {
	broker, err := server.NewServer(&server.Options{DontListen: true, NoSigs: true})
	if err != nil {
		t.Fatal(err)
	}
	broker.Start()
	t.Cleanup(broker.Shutdown)
	if !broker.ReadyForConnections(time.Minute) {
		t.Fatal("NATS did not start")
	}
	conn, err := nats.Connect("", nats.InProcessServer(broker))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(conn.Close)

	_, err = newClient(t, client.Config{NATS: conn, RetryFor: -1}).Verify(t.Context(), request)
	if !errors.Is(err, client.ErrNoAnswer) || !errors.Is(err, nats.ErrNoResponders) {
		t.Fatalf("with no responder: got %v", err)
	}

	c := newClient(t, client.Config{NATS: conn})
	sent, done := conn.Stats().OutMsgs, make(chan error, 1)
	go func() {
		_, err := c.Verify(t.Context(), request)
		done <- err
	}()
	for conn.Stats().OutMsgs == sent { // until the first attempt has found nobody
		time.Sleep(time.Millisecond)
	}
	var attempts atomic.Int32
	_, err = conn.Subscribe(streams.SubjectVerify, func(m *nats.Msg) {
		reply := nats.NewMsg("")
		reply.Data, _ = json.Marshal(streams.Verdict{ID: idOf(bytes.NewReader(m.Data)), Decision: "allow"})
		if attempts.Add(1) == 1 || m.Header.Get("Authorization") != "Bearer secret" {
			reply.Header.Set("Nats-Service-Error-Code", "503")
			reply.Data, _ = json.Marshal(streams.NewProblem(streams.CodeUnavailable, "starting"))
		}
		_ = m.RespondMsg(reply)
	})
	if err := errors.Join(err, <-done); err != nil || attempts.Load() != 2 {
		t.Fatalf("got %v after %d attempts", err, attempts.Load())
	}

	if _, err := c.GetCall(t.Context(), "call-1"); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("GetCall without URLs: got %v", err)
	}
	conn.Close()
	if _, err := c.Verify(t.Context(), request); !errors.Is(err, nats.ErrConnectionClosed) || errors.Is(err, client.ErrNoAnswer) {
		t.Errorf("on a closed connection: got %v", err)
	}
}

func TestNewRefusesBadConfig(t *testing.T) {
	for _, config := range []client.Config{
		{URLs: []string{"http://a.test"}},
		{Key: "se\ncret", URLs: []string{"http://a.test"}},
		{Key: "secret"},
		{Key: "secret", URLs: []string{"localhost:8080"}},
		{Key: "secret", URLs: []string{"nats://user:secret@a.test"}},
	} {
		if _, err := client.New(config); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%+v: got %v", config, err)
		}
	}
}

func TestImportsNoServerCode(t *testing.T) {
	deps, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	if err != nil {
		t.Fatal(err)
	}
	for _, heavy := range []string{"nats-server", "pebble", "fuseline/internal"} {
		if bytes.Contains(deps, []byte(heavy)) {
			t.Errorf("the client depends on %s", heavy)
		}
	}
}
