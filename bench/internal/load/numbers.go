package load

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/nyaruka/phonenumbers"
)

// Countries are those of the Zipf mix, busiest first.
var Countries = strings.Fields(`GB US DE FR IN BR ES IT NG MX ID NL PL TR ZA PH CA AU JP KE
	EG PK VN TH CO AR SE BE CH AT PT GR RO CZ IE DK FI NO MY CL`)

// Numbers hands out valid mobile numbers, each only once, and the same ones on every run.
type Numbers struct {
	random *rand.Rand
	// weights are cumulative, by the place in Countries.
	weights []float64
	used    map[string]int
}

// NewNumbers starts from the first.
func NewNumbers() *Numbers {
	n := &Numbers{random: rand.New(rand.NewPCG(3, 4)), used: map[string]int{}}
	total := 0.0
	for i := range Countries {
		total += 1 / float64(i+1)
		n.weights = append(n.weights, total)
	}
	return n
}

// Next gives a number from the Zipf mix, in which the kth country has 1/k of the first's share.
func (n *Numbers) Next() (string, error) {
	i, _ := slices.BinarySearch(n.weights, n.random.Float64()*n.weights[len(n.weights)-1])
	return n.In(Countries[i])
}

// perCountry stops short of the simulator's special endings, which start at 99001.
const perCountry = 99_000

// In gives a number of one country: its usual example, with new last digits.
func (n *Numbers) In(country string) (string, error) {
	number := phonenumbers.GetExampleNumberForType(country, phonenumbers.MOBILE)
	prefix := number.GetNationalNumber() / 100_000 * 100_000
	for n.used[country] < perCountry {
		number.NationalNumber = new(prefix + uint64(n.used[country]))
		n.used[country]++
		if phonenumbers.IsValidNumber(number) && phonenumbers.GetRegionCodeForNumber(number) == country {
			return phonenumbers.Format(number, phonenumbers.E164), nil
		}
	}
	return "", fmt.Errorf("the numbers of %s are used up; choose a shorter or lighter run", country)
}
