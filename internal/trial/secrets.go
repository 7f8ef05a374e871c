package trial

import (
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/fuseline/fuseline/internal/config"
)

// secretsOf lists what the config gives that must not be shown. A private key is never sent.
func secretsOf(p *config.Provider, site *config.Site) []string {
	c := site.Credentials
	secrets := []string{c.Key.Reveal(), c.Secret.Reveal(), c.ClientID, c.ApplicationID}
	for _, value := range p.Variables {
		// A URL loses its trailing slash before it is used.
		secrets = append(secrets, value.Reveal(), strings.TrimRight(value.Reveal(), "/"))
	}
	for _, address := range []string{site.BaseURL, site.Path, c.TokenURL, c.AuthorizeURL, p.Request.Path, p.Request.WithLastVerified.Path} {
		for _, part := range partsOf(address) {
			inVariable := slices.ContainsFunc(p.Variables, func(value config.Secret) bool { return strings.Contains(value.Reveal(), "/"+part) })
			if (len(part) >= minGuessedSecret || inVariable) && !isVocabulary(part) {
				secrets = append(secrets, part)
			}
		}
	}
	// A server may echo a URL with its escapes undone.
	for _, secret := range slices.Clone(secrets) {
		if unescaped, err := url.PathUnescape(secret); err == nil {
			secrets = append(secrets, unescaped)
		}
	}
	return secrets
}

var (
	authority = regexp.MustCompile(`^(?i:https?)://([^/?#]*)`)
	// separator also takes in a placeholder, and the name of a parameter.
	separator = regexp.MustCompile(`\{\w+\}|[?&;][\w.-]{1,20}=\b|[/?&;#]`)
	camelCase = regexp.MustCompile(`([a-z])([A-Z])`)
	version   = regexp.MustCompile(`^(v\d{1,2}|\d)$`)
)

// partsOf gives the places in a URL, or in a path, where a secret may have been
// written: subdomains, segments, the values of parameters, and the fragment.
func partsOf(address string) (parts []string) {
	if m := authority.FindStringSubmatch(address); m != nil {
		labels := strings.Split(m[1], ".")
		parts, address = labels[:max(0, len(labels)-2)], address[len(m[0]):]
	}
	return append(parts, separator.Split(address, -1)...)
}

// vocabulary is the words that the URLs of such APIs are made of. Nothing tells
// a secret from any other word, so only these are shown.
var vocabulary = strings.Fields(`access account accounts advanced api apis auth authorization authorize backchannel bc call camara
	carrier check ciba connect country date device eu forwarding gateway hlr id identity info insight insights intelligence json line
	login lookup lookups network number numbers oauth oauth2 oidc openid operator phone phoneid phonenumbers porting prod production
	projects protocol query realms recycling request requests retrieve risk roaming sandbox score search service services sim
	simswap staging status swap token tokens type us validate validation verify`)

func isVocabulary(part string) bool {
	words := strings.FieldsFunc(camelCase.ReplaceAllString(part, "$1-$2"), func(r rune) bool { return strings.ContainsRune("-_.,=", r) })
	return !slices.ContainsFunc(words, func(word string) bool {
		word = strings.ToLower(word)
		return !slices.Contains(vocabulary, word) && !version.MatchString(word)
	})
}
