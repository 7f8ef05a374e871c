package cli

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/fuseline/fuseline/internal/admin"
	"github.com/fuseline/fuseline/internal/program"
	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/streams"
)

// adminFlags reach the operator API. Every operator command embeds them.
type adminFlags struct {
	AdminURL   string `name:"admin-url" env:"FUSELINE_ADMIN_URL" default:"http://127.0.0.1:8081" help:"An admin listener."`
	AdminToken string `name:"admin-token" env:"FUSELINE_ADMIN_TOKEN" placeholder:"TOKEN" help:"One of the config's admin.tokens."`
	caFlag
}

type caFlag struct {
	CACert string `name:"ca-cert" env:"FUSELINE_CA_CERT" placeholder:"FILE" help:"The certificate authorities to trust, if not the system's."`
}

func (f caFlag) httpClient() (*http.Client, error) {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, MaxIdleConnsPerHost: 256, IdleConnTimeout: 30 * time.Second}
	if f.CACert != "" {
		pem, err := os.ReadFile(f.CACert)
		if err != nil {
			return nil, program.UsageError(err)
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS12}
		if !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(pem) {
			return nil, program.UsageError(fmt.Errorf("%s holds no PEM certificate", f.CACert))
		}
	}
	return &http.Client{Transport: transport}, nil
}

// send sends a request, with body as JSON unless it is nil. It returns a 2xx
// response, which the caller must close. A refusal is a *streams.Problem.
func (f *adminFlags) send(ctx context.Context, method, path string, query url.Values, body any) (*http.Response, error) {
	if f.AdminToken == "" {
		return nil, program.UsageError(errors.New("give --admin-token, or set FUSELINE_ADMIN_TOKEN"))
	}
	address := strings.TrimRight(f.AdminURL, "/") + path
	if !strings.Contains(f.AdminURL, "://") {
		address = "http://" + address
	}
	if len(query) > 0 {
		address += "?" + query.Encode()
	}
	var data []byte
	if body != nil {
		var err error
		if data, err = wire.Marshal(body); err != nil {
			return nil, err
		}
	}
	req, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(data))
	if err != nil {
		return nil, program.UsageError(fmt.Errorf("--admin-url: %w", err))
	}
	req.Close = true
	req.Header.Set("Authorization", "Bearer "+f.AdminToken)
	req.Header.Set("Content-Type", "application/json")
	client, err := f.httpClient()
	if err != nil {
		return nil, err
	}
	resp, err := client.Do(req)
	if err != nil {
		return nil, fmt.Errorf("reach the operator API: %w", err)
	}
	if resp.StatusCode/100 == 2 {
		return resp, nil
	}
	defer resp.Body.Close()
	problem := &streams.Problem{}
	if json.NewDecoder(io.LimitReader(resp.Body, 1<<20)).Decode(problem) != nil || problem.Code == "" {
		return nil, fmt.Errorf("%s answered %s: is it an admin listener?", f.AdminURL, resp.Status)
	}
	if problem.Status == http.StatusBadRequest {
		return nil, program.UsageError(problem)
	}
	return nil, problem
}

// request sends a request, and decodes the JSON response into answer.
func (f *adminFlags) request(ctx context.Context, method, path string, query url.Values, body, answer any) error {
	_, err := f.exchange(ctx, method, path, query, body, answer)
	return err
}

// exchange is request, for a caller that needs the response's header too.
func (f *adminFlags) exchange(ctx context.Context, method, path string, query url.Values, body, answer any) (http.Header, error) {
	resp, err := f.send(ctx, method, path, query, body)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if err := json.NewDecoder(resp.Body).Decode(answer); err != nil {
		return nil, fmt.Errorf("read the operator API's answer: %w", err)
	}
	return resp.Header, nil
}

// warnOfUnknownTenants keeps the answer about a misspelt tenant from passing for that of an idle one.
func warnOfUnknownTenants(s *program.Stdio, answer http.Header) {
	if names := answer.Values(admin.UnknownTenantHeader); len(names) > 0 {
		fmt.Fprintf(s.Stderr, "Warning: the running config has no tenant %s.\n", oneLine(strings.Join(names, " or ")))
	}
}

func refusedWith(err error, status int) bool {
	problem, refused := errors.AsType[*streams.Problem](err)
	return refused && problem.Status == status
}

// needsRole explains the 404 of a route that only one role's process has.
func (f *adminFlags) needsRole(role string, err error) error {
	if refusedWith(err, http.StatusNotFound) {
		return fmt.Errorf("%s runs no %s: give the --admin-url of a process that does", f.AdminURL, role)
	}
	return err
}

func download(w io.Writer, body io.Reader) error {
	if _, err := io.Copy(w, body); err != nil {
		return fmt.Errorf("the download was cut short: %w", err)
	}
	return nil
}
