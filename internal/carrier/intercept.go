package carrier

import (
	"context"
	"net/http"
)

// Interceptor sees an adapter's HTTP request in place of the transport, which
// it may pass the request on to.
type Interceptor func(transport http.RoundTripper, r *http.Request) (*http.Response, error)

type interceptorKey struct{}

// WithInterceptor sends every request of a lookup made with the returned
// context through intercept, those for tokens included.
func WithInterceptor(ctx context.Context, intercept Interceptor) context.Context {
	return context.WithValue(ctx, interceptorKey{}, intercept)
}

func roundTrip(transport http.RoundTripper, r *http.Request) (*http.Response, error) {
	if intercept, ok := r.Context().Value(interceptorKey{}).(Interceptor); ok {
		return intercept(transport, r)
	}
	return transport.RoundTrip(r)
}
