// Package money holds exact amounts of the config's currency. An amount goes from
// text to text without passing through a float.
package money

import (
	"errors"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
)

// Amount is in millionths of the currency's unit. In JSON it is a number of units.
type Amount int64

// Unit is one euro, dollar or whatever the currency is.
const Unit Amount = 1_000_000

const places = 6

var decimal = regexp.MustCompile(`^[-+]?(\d{1,30}\.?\d{0,30}|\.\d{1,30})([eE][-+]?\d{1,2})?$`)

// Parse reads a decimal number of units. It never rounds, and its errors do not repeat the text.
func Parse(text string) (Amount, error) {
	if !decimal.MatchString(text) {
		return 0, errors.New("must be an amount with no currency sign, such as 0.05")
	}
	exact, _ := new(big.Rat).SetString(text) // it takes all that the pattern does
	switch exact.Mul(exact, big.NewRat(int64(Unit), 1)); {
	case !exact.IsInt():
		return 0, errors.New("must have at most 6 decimal places")
	case !exact.Num().IsInt64():
		return 0, errors.New("is too large")
	}
	return Amount(exact.Num().Int64()), nil
}

// Plus adds an amount that is not negative. A sum stops at the largest amount, so
// that no budget can come free by overflow.
func (a Amount) Plus(b Amount) Amount {
	if a > math.MaxInt64-b {
		return math.MaxInt64
	}
	return a + b
}

// String has no more decimal places than it needs: 12, 0.05.
func (a Amount) String() string { return a.Padded(0) }

// Padded is String with at least so many decimal places, for a column of amounts.
func (a Amount) Padded(least int) string {
	digits, negative := strings.CutPrefix(strconv.FormatInt(int64(a), 10), "-")
	digits = strings.Repeat("0", max(places+1-len(digits), 0)) + digits
	text, fraction := digits[:len(digits)-places], strings.TrimRight(digits[len(digits)-places:], "0")
	if fraction += strings.Repeat("0", max(least-len(fraction), 0)); fraction != "" {
		text += "." + fraction
	}
	if negative {
		return "-" + text
	}
	return text
}

// Float is for a metric, which can hold nothing else. Do no sums with it.
func (a Amount) Float() float64 { return float64(a) / float64(Unit) }

// MarshalJSON implements json.Marshaler.
func (a Amount) MarshalJSON() ([]byte, error) { return []byte(a.String()), nil }

// UnmarshalJSON implements json.Unmarshaler.
func (a *Amount) UnmarshalJSON(data []byte) (err error) {
	if string(data) != "null" {
		*a, err = Parse(string(data))
	}
	return err
}
