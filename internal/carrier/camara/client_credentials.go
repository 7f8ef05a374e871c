package camara

import (
	"context"
	"time"

	"github.com/fuseline/fuseline/internal/carrier"
	"github.com/fuseline/fuseline/internal/config"
)

// ClientCredentials is OAuth's client-credentials grant, for other adapters.
type ClientCredentials struct{ tokens *tokens }

// NewClientCredentials returns a source of tokens, without fetching one.
func NewClientCredentials(client *carrier.Client, credentials config.Credentials, timeout time.Duration) (*ClientCredentials, error) {
	credentials.Grant = grantClientCredentials
	t, err := newTokens(client, credentials, timeout)
	return &ClientCredentials{t}, err
}

// Call runs send with the value of an Authorization header, and once more with
// a new token if send reports that the first was refused.
func (c *ClientCredentials) Call(ctx context.Context, send func(authorization string) (r carrier.Result, tokenRefused bool)) (result carrier.Result) {
	for range 2 {
		token, failure := c.tokens.get(ctx, "")
		if token == nil {
			return failure
		}
		var refused bool
		if result, refused = send(token.header.Get("Authorization")); !refused {
			break
		}
		c.tokens.drop("", token)
	}
	return result
}
