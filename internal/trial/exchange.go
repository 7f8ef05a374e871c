package trial

import (
	"bytes"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// maxShownBytes keeps an exchange fit for a bug report.
const maxShownBytes = 64 << 10

// Exchange is one HTTP call, with secrets and the number masked.
type Exchange struct {
	Method  string  `json:"method"`
	URL     string  `json:"url"`
	Request Message `json:"request"`
	// Status is zero, and Response empty, if no response came.
	Status   int     `json:"status,omitempty"`
	Response Message `json:"response,omitzero"`
}

// Message is the headers, each as "Name: value", and the body of a request or a response.
type Message struct {
	Headers []string `json:"headers"`
	Body    string   `json:"body,omitempty"`
}

var (
	// Any other header of a request may be a credential.
	plainRequestHeaders  = []string{"Accept", "Content-Type", "User-Agent", "X-Digest-Timestamp"}
	secretResponseHeader = regexp.MustCompile(`(?i)cookie|session|authorization|token|secret|key|signature`)
)

// splitScheme takes Basic or Bearer off the front of an Authorization header.
func splitScheme(name, value string) (scheme, credential string) {
	for _, scheme := range []string{"Basic ", "Bearer "} {
		if credential, ok := strings.CutPrefix(value, scheme); ok && name == "Authorization" {
			return scheme, credential
		}
	}
	return "", value
}

func (m *mask) exchange(c rawExchange) Exchange {
	e := Exchange{Method: c.method, URL: m.text(c.url), Status: c.status}
	e.Request = Message{m.headers(c.requestHeader, func(name string) bool { return !slices.Contains(plainRequestHeaders, name) }), m.body(c.requestBody)}
	if c.status == 0 {
		return e
	}
	e.Response.Headers = m.headers(c.header, secretResponseHeader.MatchString)
	if c.whole {
		e.Response.Body = m.body(c.body)
	} else { // it may end in half a secret, which the mask would not know
		e.Response.Body = fmt.Sprintf("(not shown: it was cut off after %d bytes)", len(c.body))
	}
	return e
}

func (m *mask) headers(header http.Header, isSecret func(name string) bool) []string {
	lines := []string{}
	for _, name := range slices.Sorted(maps.Keys(header)) {
		for _, value := range header[name] {
			if scheme, _ := splitScheme(name, value); isSecret(name) {
				lines = append(lines, m.text(name)+": "+scheme+maskedSecret)
			} else {
				lines = append(lines, m.text(name+": "+value))
			}
		}
	}
	return lines
}

func (m *mask) body(body []byte) string {
	switch {
	case !utf8.Valid(body) || bytes.ContainsRune(body, 0):
		return fmt.Sprintf("(not shown: %d bytes that are not UTF-8 text)", len(body))
	case len(body) > maxShownBytes:
		return fmt.Sprintf("(not shown: %d bytes)", len(body))
	default:
		return m.text(strings.TrimSpace(string(body)))
	}
}
