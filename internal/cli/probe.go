package cli

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/fuseline/fuseline/internal/program"
)

type probeCmd struct {
	URL     string        `arg:"" optional:"" default:"http://127.0.0.1:8081/readyz" help:"What to ask (http://127.0.0.1:8081/readyz)."`
	Timeout time.Duration `default:"3s" help:"How long to wait."`
	caFlag
}

func (c *probeCmd) Run(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, c.URL, nil)
	if err != nil {
		return program.UsageError(err)
	}
	req.Close = true
	client, err := c.httpClient()
	if err != nil {
		return err
	}
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		why, _ := io.ReadAll(io.LimitReader(resp.Body, 1024)) // if the body cannot be read, the status is reported alone
		return fmt.Errorf("%s: %s", resp.Status, strings.TrimSpace(string(why)))
	}
	return nil
}
