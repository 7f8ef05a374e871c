//go:build linux && fleet

package fleettest

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nyaruka/phonenumbers"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/health"
	"github.com/fuseline/fuseline/internal/breakers"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/sim"
)

const (
	healthyNumber = "+447400123456"
	swappedNumber = "+447400" + sim.EndSwappedTwilio
	// One provider keeps failing and recovering in this number's country.
	flappingPrefix  = "+4915123456"
	flappingCountry = "DE"
)

func flappingBreaker() health.Key {
	if slowCarriers() {
		return health.Key{Provider: sim.Vonage, Country: flappingCountry} // it sees swaps, and HLR does not
	}
	return health.Key{Provider: sim.HLR, Country: flappingCountry}
}

// fewNumbers is the traffic on fast carriers.
func fewNumbers(n int) string {
	flappingNumber := fmt.Sprintf("%s%03d", flappingPrefix, n%1000) // one number's failures would count once
	return []string{healthyNumber, flappingNumber, healthyNumber, flappingNumber, swappedNumber}[n%5]
}

// worldCountries are those of the traffic on slow carriers, the busiest first.
var worldCountries = strings.Fields("GB " + flappingCountry +
	" US IN BR NG ID MX ES TR PH VN EG PK BD ZA KE CO AR PL NL SE TH MY SA AE JP KR AU CA CL PE GH UA RO PT GR CZ CH AT")

// worldPrefixes has a mobile number of each of those countries, less its last three digits.
var worldPrefixes = sync.OnceValue(func() (prefixes []string) {
	for _, country := range worldCountries {
		number := phonenumbers.Format(phonenumbers.GetExampleNumberForType(country, phonenumbers.MOBILE), phonenumbers.E164)
		prefixes = append(prefixes, number[:len(number)-3])
	}
	return prefixes
})

// swapSeenBy lists the providers that know of a swap of a number in the traffic.
//
// On slow carriers, every number in the flapping country is swapped, and only the
// flapping provider knows. So no clean number pads that country's count of unheard verifications.
func swapSeenBy(phone string) []string {
	switch ending := phone[len(phone)-3:]; {
	case phone == swappedNumber:
		return []string{sim.Twilio}
	case !slowCarriers() || !slices.Contains(worldPrefixes(), phone[:len(phone)-3]):
		return nil
	case strings.HasPrefix(phone, flappingPrefix), ending >= "930":
		return []string{sim.Vonage}
	case ending >= "860":
		return []string{sim.Twilio}
	case ending >= "800":
		return []string{sim.Twilio, sim.Vonage}
	default:
		return nil
	}
}

// startCarriers gives the load's numbers, and keeps one breaker opening, probing and closing until it is stopped.
func (tr *trial) startCarriers() (numbers func(int) string, stopFlapping func()) {
	numbers, flap := fewNumbers, tr.flapQuickly
	if slowCarriers() {
		if err := tr.sim.SetPreset(sim.PresetSlow, sim.DefaultSigma); err != nil {
			tr.t.Fatal(err)
		}
		numbers, flap = tr.worldNumbers(), tr.flapAtTheDefaults
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for ctx.Err() == nil {
			flap(ctx)
		}
	})
	stop := func() { cancel(); running.Wait() }
	tr.t.Cleanup(stop)
	return numbers, func() {
		awaitFor(tr.t, 2*patience, "a breaker to have opened and closed", func() error { // a few faults may be over sooner
			if slowCarriers() && !tr.flapped.Load() {
				return errors.New("none has")
			}
			return nil
		})
		stop()
	}
}

// worldNumbers draws countries by Zipf's law. Its result is not safe for concurrent use.
func (tr *trial) worldNumbers() func(int) string {
	random := rand.New(rand.NewPCG(tr.random.Uint64(), 0))
	countries := rand.NewZipf(random, 1.1, 1, uint64(len(worldCountries)-1))
	return func(int) string {
		phone := fmt.Sprintf("%s%03d", worldPrefixes()[countries.Uint64()], random.IntN(1000))
		if seenBy := swapSeenBy(phone); seenBy != nil {
			tr.sim.SetNumber(phone, sim.Number{Findings: fusion.SIMSwap, SeenBy: seenBy})
		}
		return phone
	}
}

func (tr *trial) flapQuickly(ctx context.Context) {
	const latency = 30 * time.Millisecond // so that rival claims find a lease live
	tr.sim.Set(sim.HLR, flappingCountry, sim.Behaviour{Latency: latency, ErrorShare: 1})
	bus.Pause(ctx, 4*time.Second)
	tr.sim.Set(sim.HLR, flappingCountry, sim.Behaviour{Latency: latency})
	bus.Pause(ctx, 2*time.Second)
}

// flapAtTheDefaults follows the breaker. A cooldown doubles with each opening, so
// after the first, an operator resets a breaker that has not closed soon after the shortest.
func (tr *trial) flapAtTheDefaults(ctx context.Context) {
	const cooldownAndProbes = 45 * time.Second
	key := flappingBreaker()
	is := func(closed bool) bool {
		list, err := tr.breakers()
		return err == nil && closed != slices.ContainsFunc(list, func(b breakers.Breaker) bool { return b.Key == key && b.State != health.Closed })
	}
	failing := sim.Slow(key.Provider, sim.DefaultSigma)
	failing.ErrorShare = 1
	tr.sim.Set(key.Provider, key.Country, failing)
	for bus.Pause(ctx, time.Second) && !is(false) {
	}
	tr.sim.Clear(key.Provider, key.Country)
	for opened := time.Now(); bus.Pause(ctx, time.Second) && !is(true); {
		if tr.flapped.Load() && time.Since(opened) > cooldownAndProbes {
			_ = tr.command("breaker", "reset", key.Provider, key.Country, "--reason", "the fault suite").Run() // a fault may be in the way
		}
	}
	tr.flapped.Store(true)
	bus.Pause(ctx, 10*time.Second)
}
