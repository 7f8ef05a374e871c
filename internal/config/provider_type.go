package config

import "github.com/fuseline/fuseline/fusion"

// ProviderType holds the rules for one value of [Provider.Type]. Each is
// declared beside its adapter and handed to [Load], so that reading a Config
// does not take the adapters as a dependency.
type ProviderType struct {
	Name string
	// BaseURL is the default. It is empty where each account has its own.
	BaseURL string
	// Packages are those that can be bought, and nil if there is no choice.
	Packages        []string
	DefaultPackages []string
	// APIVersions lists the default first, and is nil if there is no choice.
	APIVersions []string
	// TakesPath is set if accounts differ in the API's path.
	TakesPath bool
	// Warning, if set, is given for every provider of this type.
	Warning string
	// Sees returns the facts that the adapter can ask about at a site.
	Sees func(*Site) fusion.Facts
	// CheckDescription is set, in place of Sees, for a type whose vendor is
	// described by [Provider.Request] and [Provider.Response].
	CheckDescription func(Checker, *Provider)
	// CheckCredentials reports what is missing or wrong, and may fill in defaults.
	CheckCredentials func(Checker, *Credentials)
	// CheckPackages, if set, sees the packages of the provider, and of each country that has its own.
	CheckPackages func(Checker, *Site)
}

// providerTypes are keyed by name.
type providerTypes map[string]ProviderType

// Checker lets a [ProviderType] apply the config's shared checks. Its methods
// name a setting by a pointer to the field that holds it, which gives a fault
// its line and path. Only a setting's first fault is reported.
type Checker struct{ report *report }

// IsSet reports whether the file gives the setting.
func (c Checker) IsSet(setting any) bool { return c.report.isSet(setting) }

// Fault reports a setting as wrong. The message must not quote a secret.
func (c Checker) Fault(setting any, message string) { c.report.fault(setting, "%s", message) }

// Warn reports a setting that loads, and may not do what was meant.
func (c Checker) Warn(setting any, message string) { c.report.warn(setting, "%s", message) }

// Required checks that a setting is given and is not empty.
func (c Checker) Required(setting *string) { required(c.report, setting) }

// RequiredSecrets is Required for secrets.
func (c Checker) RequiredSecrets(secrets ...*Secret) { required(c.report, secrets...) }

// OneOf checks that a setting, if given, has one of the allowed values.
func (c Checker) OneOf(setting *string, allowed ...string) {
	oneOf(c.report, setting, *setting, allowed...)
}

// URL requires an HTTP or HTTPS URL with no password in it.
func (c Checker) URL(setting *string) { checkPlainURL(c.report, setting) }

// Printable checks that the secrets, if given, can travel in a header.
func (c Checker) Printable(secrets ...*Secret) { checkPrintable(c.report, secrets...) }

// PrivateKey checks that a secret, if given, is a private key in PEM.
func (c Checker) PrivateKey(secret *Secret) { checkPrivateKey(c.report, secret, false) }

// RSAKey is PrivateKey for a key that must be RSA.
func (c Checker) RSAKey(secret *Secret) { checkPrivateKey(c.report, secret, true) }
