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
	"text/tabwriter"
	"time"
	"unicode"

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

// open sends a request, with body as JSON unless it is nil, and gives a 2xx
// response to read and close. A refusal is a *streams.Problem.
func (f *adminFlags) open(ctx context.Context, method, path string, query url.Values, body any) (*http.Response, error) {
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

// call is open for an answer in JSON, which it reads into answer.
func (f *adminFlags) call(ctx context.Context, method, path string, query url.Values, body, answer any) error {
	resp, err := f.open(ctx, method, path, query, body)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if err := json.NewDecoder(resp.Body).Decode(answer); err != nil {
		return fmt.Errorf("read the operator API's answer: %w", err)
	}
	return nil
}

// outputFlag chooses between text for people and JSON for programs.
type outputFlag struct {
	Output string `short:"o" default:"text" enum:"text,json" help:"text or json."`
}

// print writes v as one line of JSON, or has text write it.
func (f outputFlag) print(w io.Writer, v any, text func() error) error {
	if f.Output != "json" {
		return text()
	}
	line, err := wire.Marshal(v)
	if err == nil {
		_, err = fmt.Fprintf(w, "%s\n", line)
	}
	return err
}

// printTable aligns rows under a header. Control characters in a cell, which
// may be a user's text, become spaces.
func printTable(w io.Writer, header []string, rows [][]string) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, row := range append([][]string{header}, rows...) {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = strings.Map(func(r rune) rune {
				if unicode.IsControl(r) {
					return ' '
				}
				return r
			}, cell)
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	return table.Flush()
}
