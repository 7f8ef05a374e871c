package load

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/nyaruka/phonenumbers"
)

// Countries are the 40 of slow carriers, busiest first.
var Countries = strings.Fields(`GB US DE FR IN BR ES IT NG MX ID NL PL TR ZA PH CA AU JP KE
	EG PK VN TH CO AR SE BE CH AT PT GR RO CZ IE DK FI NO MY CL`)

// The countries of fast carriers.
const (
	Major = "GB"
	Minor = "NG" // a fifth of the requests
)

// Number is the digits of a phone number in E.164.
type Number uint64

func (n Number) String() string { return "+" + strconv.FormatUint(uint64(n), 10) }

// A country's numbers are its usual example with new last digits. They stop
// short of the simulator's special endings, which start at 99001.
const block, perCountry = 100_000, 99_000

func firstNumber(country string) Number {
	example := phonenumbers.GetExampleNumberForType(country, phonenumbers.MOBILE)
	digits, _ := strconv.ParseUint(phonenumbers.Format(example, phonenumbers.E164)[1:], 10, 64) // the library wrote them
	return Number(digits - digits%block)
}

// Mix is how requests are spread over countries. The zero value is Major and Minor.
type Mix struct {
	firsts []Number  // of each country
	upTo   []float64 // cumulative weights
}

var (
	twoCountries = Mix{[]Number{firstNumber(Major), firstNumber(Minor)}, []float64{0.8, 1}}
	// AllCountries is Countries in a Zipf mix.
	AllCountries = Zipf(Countries...)
)

// Zipf gives the kth country 1/k of the first's share.
func Zipf(countries ...string) (m Mix) {
	total := 0.0
	for i, country := range countries {
		total += 1 / float64(i+1)
		m.firsts, m.upTo = append(m.firsts, firstNumber(country)), append(m.upTo, total)
	}
	return m
}

// Phone is the nth number of Major, for a caller that needs no mix.
func Phone(n int) string { return (twoCountries.firsts[0] + Number(n%perCountry)).String() }

// Numbers hands out valid mobile numbers, the same ones on every run. It is for one goroutine at a time.
type Numbers struct {
	random *rand.Rand
	used   map[Number]int // by a country's first number
}

// NewNumbers starts from the first.
func NewNumbers() *Numbers {
	return &Numbers{random: rand.New(rand.NewPCG(3, 4)), used: map[Number]int{}}
}

// draw repeats a number only once its country has no others left.
func (n *Numbers) draw(m Mix) Number {
	if m.firsts == nil {
		m = twoCountries
	}
	i, _ := slices.BinarySearch(m.upTo, n.random.Float64()*m.upTo[len(m.upTo)-1])
	first := m.firsts[i]
	n.used[first]++
	return first + Number((n.used[first]-1)%perCountry)
}

// Next gives a new number from AllCountries.
func (n *Numbers) Next() (string, error) { return n.unused(AllCountries) }

// In gives a new number of one country.
func (n *Numbers) In(country string) (string, error) { return n.unused(Zipf(country)) }

func (n *Numbers) unused(m Mix) (string, error) {
	number := n.draw(m)
	if n.used[number-number%block] > perCountry {
		return "", fmt.Errorf("the numbers like %s are used up; choose a shorter or lighter run", number)
	}
	return number.String(), nil
}
