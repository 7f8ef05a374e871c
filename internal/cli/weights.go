package cli

import (
	"bytes"
	"context"
	"net/url"
	"strconv"

	"github.com/fuseline/fuseline/internal/program"
	"github.com/fuseline/fuseline/internal/report"
)

type weightsCmd struct {
	adminFlags
	rangeFlags
	MinSamples int `default:"30" help:"How many cases each of fraud and of genuine use it takes to judge a provider (at least 30)."`
	outputFlag
}

func (c *weightsCmd) Run(ctx context.Context, s *program.Stdio) error {
	values := url.Values{}
	if _, err := c.query(values); err != nil {
		return err
	}
	values.Set("min_samples", strconv.Itoa(c.MinSamples))
	var answer bytes.Buffer
	if err := c.askAuditor(ctx, s, &answer, auditRequest{route: "weights", query: values}); err != nil {
		return err
	}
	return printReport[report.Weights](s, c.outputFlag, answer.Bytes())
}
