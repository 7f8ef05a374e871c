// Package trial makes one lookup with a provider, outside the service, and
// explains what came of it. A Report holds no secret and not the number.
package trial

import (
	"context"
	"io"
	"time"

	"github.com/fuseline/fuseline/internal/carrier"
	"github.com/fuseline/fuseline/internal/carrier/vendors"
	"github.com/fuseline/fuseline/internal/config"
)

// Report is what one provider made of one lookup.
type Report struct {
	Provider string        `json:"provider"`
	Type     string        `json:"type"`
	Result   carrier.Class `json:"result"`
	// OK is set for an answer or "no data" in which nothing failed.
	OK bool `json:"ok"`
	// LatencyMS includes connecting and logging in, which the service seldom waits for.
	LatencyMS int64 `json:"latency_ms"`
	// Facts has each fact that was asked about: bad, clean, no_data, or the result that hid it.
	Facts     map[string]string `json:"facts"`
	SwappedAt time.Time         `json:"swapped_at,omitzero"`
	Carrier   string            `json:"carrier,omitempty"`
	LineType  string            `json:"line_type,omitempty"`
	Detail    string            `json:"detail,omitempty"`
	// Meaning says what each failure means, and what to do about it.
	Meaning []string `json:"meaning,omitempty"`
	// NotUnderstood are the response's fields that had no effect on the result.
	NotUnderstood []string   `json:"not_understood"`
	Exchanges     []Exchange `json:"exchanges,omitempty"`
}

// Run asks the provider as the service would for a number of this country. It
// ends within the provider's timeout for each call, and carrier.MaxPolling for the pauses.
func Run(ctx context.Context, p *config.Provider, country string, q carrier.Query) (Report, error) {
	site := p.SiteFor(country)
	adapter, err := vendors.New(p, site)
	if err != nil {
		return Report{}, err
	}
	if closer, ok := adapter.(io.Closer); ok {
		defer closer.Close()
	}
	ask := func(ctx context.Context, intercept carrier.Interceptor) carrier.Result {
		return carrier.Complete(carrier.WithInterceptor(ctx, intercept), adapter, q, p.Timeout)
	}

	var recorder recorder
	began := time.Now()
	result := ask(ctx, recorder.record)
	latency := time.Since(began)
	calls := recorder.calls()

	read := func(result carrier.Result) Report { return describe(result, adapter.Sees(q), q.SwapWindow) }
	report := read(result)
	unread := unreadFields(ctx, calls, report, func(ctx context.Context, replay carrier.Interceptor) Report { return read(ask(ctx, replay)) })

	mask := newMask(q.Phone, secretsOf(p, site), calls)
	report.Provider, report.Type, report.LatencyMS = p.Name, p.Type, latency.Milliseconds()
	report.NotUnderstood = make([]string, len(unread))
	for i, field := range unread {
		report.NotUnderstood[i] = mask.text(field)
	}
	for _, c := range calls {
		report.Exchanges = append(report.Exchanges, mask.exchange(c))
	}
	return report, nil
}
