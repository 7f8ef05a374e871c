package e2e_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

func TestEveryListenerServesTLS(t *testing.T) {
	t.Parallel()
	donor := httptest.NewTLSServer(nil) // for its loopback certificate
	defer donor.Close()
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	write := func(kind string, der []byte) string {
		path := filepath.Join(t.TempDir(), "file.pem")
		if err := os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	cert := write("CERTIFICATE", donor.Certificate().Raw)
	n := testbed.New(t).Command("fuseline", "serve", "--listen-cert", cert, "--listen-key", write("PRIVATE KEY", key))
	n.Launch()
	n.Eventually("HTTPS", func() bool {
		resp, err := donor.Client().Get(strings.Replace(n.URL, "http:", "https:", 1) + "/readyz")
		return err == nil && resp.Body.Close() == nil && resp.StatusCode == http.StatusOK
	})
	if plain := n.Get("/readyz"); plain.Status == http.StatusOK {
		t.Error("plain HTTP was served too")
	}
	if _, stderr, code := n.CLI("holds", "--admin-url", strings.Replace(n.AdminURL, "http:", "https:", 1), "--admin-token", testbed.ViewerToken, "--ca-cert", cert); code != 0 {
		t.Errorf("the admin listener: %s", stderr)
	}

	n.Role("fuser", n.NATSURL, "--tlsca", cert)
	roots := donor.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs
	conn, err := nats.Connect(n.NATSURL, nats.UserInfo("acme", testbed.Key), nats.Secure(&tls.Config{RootCAs: roots}))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if resp := testbed.Request(conn, streams.SubjectVerify, testbed.Key, streams.Request{Phone: cleanNumber}); resp.Verdict().Decision != "allow" {
		t.Errorf("over NATS: %s", resp)
	}
}
