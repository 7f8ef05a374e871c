package sim

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nyaruka/phonenumbers"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/phone"
)

// A number of any country that ends in these digits has that finding, as in
// "+447400" + EndSwapped. Every other number is a clean mobile.
const (
	EndSwapped       = "999001" // an hour ago
	EndSwappedTwilio = "999002" // and only Twilio knows
	EndSwappedVonage = "999003" // and only Vonage knows
	EndSwappedOld    = "999004" // three days ago
	EndSwappedNoDate = "999005" // an hour ago, but no provider gives the date
	EndInvalid       = "999006"
	EndReassigned    = "999007"
	EndForwarding    = "999008"
	EndVoIP          = "999009"
	EndPumping       = "999010"
	EndUnreachable   = "999011"
	EndRoaming       = "999012"
	EndPorted        = "999013"
	EndNoData        = "999014"
	EndLandline      = "999015"
	EndOtherOperator = "999016"
	EndNoConsent     = "999017"
	EndRiskyCarrier  = "999018"
)

// Number is what is true of a phone number.
type Number struct {
	// Findings are the bad facts. SIMSwap with no time means an hour ago.
	Findings fusion.Facts `json:"findings,omitempty"`
	// SwappedAt is the latest SIM change. If it is zero, SwappedAgo puts the
	// change that long before each call.
	SwappedAt  time.Time     `json:"swapped_at,omitzero"`
	SwappedAgo time.Duration `json:"-"`
	// Undated makes providers say only whether there was a swap in their period.
	Undated  bool `json:"undated,omitempty"`
	Landline bool `json:"landline,omitempty"`
	NoData   bool `json:"no_data,omitempty"`
	// OtherOperator is not a subscriber of the CAMARA operator. NoConsent is one, and allows it no token.
	OtherOperator bool `json:"other_operator,omitempty"`
	NoConsent     bool `json:"no_consent,omitempty"`
	// RiskyCarrier puts the number's carrier in Twilio's highest category for SMS pumping.
	RiskyCarrier bool `json:"risky_carrier,omitempty"`
	// Carrier is the MCC and MNC, if not the country's usual.
	Carrier string `json:"carrier,omitempty"`
	// SeenBy lists the providers that know all this; to the others the number
	// is clean. Empty means all.
	SeenBy []string `json:"seen_by,omitempty"`
}

var endings = map[string]Number{
	EndSwapped:       {Findings: fusion.SIMSwap},
	EndSwappedTwilio: {Findings: fusion.SIMSwap, SeenBy: []string{Twilio}},
	EndSwappedVonage: {Findings: fusion.SIMSwap, SeenBy: []string{Vonage}},
	EndSwappedOld:    {SwappedAgo: 72 * time.Hour},
	EndSwappedNoDate: {Findings: fusion.SIMSwap, Undated: true},
	EndInvalid:       {Findings: fusion.InvalidNumber},
	EndReassigned:    {Findings: fusion.Reassigned},
	EndForwarding:    {Findings: fusion.CallForwarding},
	EndVoIP:          {Findings: fusion.VoIP},
	EndPumping:       {Findings: fusion.SMSPumping},
	EndUnreachable:   {Findings: fusion.Unreachable},
	EndRoaming:       {Findings: fusion.Roaming},
	EndPorted:        {Findings: fusion.Ported},
	EndNoData:        {NoData: true},
	EndLandline:      {Landline: true},
	EndOtherOperator: {OtherOperator: true},
	EndNoConsent:     {NoConsent: true},
	EndRiskyCarrier:  {RiskyCarrier: true},
}

const (
	maxNumbers = 100_000
	// cleanSIMAge is how long before the simulator started a clean SIM was issued.
	cleanSIMAge = 400 * 24 * time.Hour
)

// Vonage's Virtual Operator has the calling code +990. Its SIMs were all swapped 500
// hours ago, and it does not know a number that ends in 99.
const (
	virtualPrefix  = "+990"
	virtualCountry = "ZZ"
	virtualSIMAge  = 500 * time.Hour
)

// SetNumber replaces what is true of one number. It panics on arguments that
// make no sense.
func (s *Sim) SetNumber(e164 string, n Number) { must(s.setNumber(e164, &n)) }

func parseNumber(text string) (e164 string, err error) {
	if e164, ok := phone.Sandbox(text); ok {
		return e164, nil
	}
	number, problem := phone.Parse(text, "")
	if problem != nil {
		return "", errors.New("a number is in international form, such as +447400123456")
	}
	return number.E164, nil
}

func (s *Sim) setNumber(text string, n *Number) error {
	e164, err := parseNumber(text)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if n == nil {
		delete(s.numbers, e164)
		return nil
	}
	for _, name := range n.SeenBy {
		if err := checkProvider(name); err != nil {
			return err
		}
	}
	if n.Carrier != "" && (len(n.Carrier) < 5 || len(n.Carrier) > 6 || !digits(n.Carrier)) {
		return errors.New("a carrier is an MCC and MNC, such as 23420")
	}
	if _, known := s.numbers[e164]; !known && len(s.numbers) >= maxNumbers {
		return errors.New("too many numbers are set")
	}
	s.numbers[e164] = *n
	return nil
}

// numberFor is the number as a provider sees it now, with SwappedAt filled in.
func (s *Sim) numberFor(provider, e164 string) Number {
	s.mu.Lock()
	n, ok := s.numbers[e164]
	s.mu.Unlock()
	switch {
	case ok:
	case strings.HasPrefix(e164, virtualPrefix):
		n = Number{SwappedAgo: virtualSIMAge, NoData: strings.HasSuffix(e164, "99")}
	default:
		n = endings[e164[len(e164)-len(EndSwapped):]]
	}
	if len(n.SeenBy) > 0 && !slices.Contains(n.SeenBy, provider) {
		n = Number{Carrier: n.Carrier}
	}
	switch {
	case !n.SwappedAt.IsZero():
	case n.SwappedAgo > 0 || n.Findings.Has(fusion.SIMSwap):
		n.SwappedAt = time.Now().Add(-cmp.Or(n.SwappedAgo, time.Hour))
	default:
		n.SwappedAt = s.started.Add(-cleanSIMAge)
	}
	return n
}

func (l *lookup) has(fact fusion.Facts) bool { return l.number.Findings.Has(fact) }

func (l *lookup) swappedWithin(period time.Duration) bool {
	return time.Since(l.number.SwappedAt) <= period
}

func (l *lookup) swapDate() *string {
	if l.number.Undated {
		return nil
	}
	return new(l.number.SwappedAt.UTC().Format("2006-01-02T15:04:05.000Z"))
}

// lineType picks a vendor's word for the number's kind of line.
func (l *lookup) lineType(mobile, landline, voip string) string {
	switch {
	case l.has(fusion.VoIP):
		return voip
	case l.number.Landline:
		return landline
	default:
		return mobile
	}
}

const networkName = "Simulated Mobile"

var networks = map[string]string{
	"GB": "23420", "US": "310260", "DE": "26201", "FR": "20801", "ES": "21407", "NG": "62130", "IN": "40445", "BR": "72405",
}

// network is the current MCC and MNC; 001 01 is the one reserved for tests.
func (l *lookup) network() string { return cmp.Or(l.number.Carrier, networks[l.country], "00101") }

func (l *lookup) originalNetwork() string {
	if l.has(fusion.Ported) {
		return l.network()[:3] + "999"
	}
	return l.network()
}

// splitCallingCode separates the calling code from the national number.
func splitCallingCode(e164 string) (code, national string) {
	for end := 2; end <= 4; end++ {
		if n, _ := strconv.Atoi(e164[1:end]); len(phonenumbers.GetRegionCodesForCountryCode(n)) > 0 {
			return e164[1:end], e164[end:]
		}
	}
	return "", ""
}

// country is empty for text that is no phone number. The library is slow, so
// it parses only where countries share a calling code, once for each prefix.
func (s *Sim) country(e164 string) string {
	if len(e164) < 7 || len(e164) > 20 || e164[0] != '+' || e164[1] == '0' || !digits(e164[1:]) {
		return ""
	}
	if strings.HasPrefix(e164, virtualPrefix) {
		return virtualCountry
	}
	code, national := splitCallingCode(e164)
	n, _ := strconv.Atoi(code)
	regions := phonenumbers.GetRegionCodesForCountryCode(n)
	switch len(regions) {
	case 0:
		return ""
	case 1:
		return regions[0]
	}
	// So many leading digits of the national number decide its country.
	deciding := 5
	if code == "1" {
		deciding = 4
	}
	prefix := e164[:len(e164)-max(len(national)-deciding, 0)] + "/" + strconv.Itoa(len(national))
	country, ok := s.countries.GetIfPresent(prefix)
	if !ok {
		number, _ := phone.Parse(e164, "")
		country = cmp.Or(number.Country, regions[0])
		s.countries.Set(prefix, country)
	}
	return country
}

func digits(text string) bool { return strings.Trim(text, "0123456789") == "" }
