package money_test

import (
	"encoding/json"
	"math"
	"strings"
	"testing"

	"github.com/fuseline/fuseline/internal/money"
)

func TestAnAmountKeepsEveryDigit(t *testing.T) {
	for text, want := range map[string]string{
		"0": "0", "12": "12", "0.050": "0.05", ".5": "0.5", "7.": "7", "1e-06": "0.000001", "2.5E3": "2500", "-0.25": "-0.25", "010": "10",
		"0.04000000": "0.04", "999999999999.999999": "999999999999.999999", // no float holds the last
	} {
		amount, err := money.Parse(text)
		encoded, _ := json.Marshal(amount)
		var decoded money.Amount
		if err != nil || string(encoded) != want || json.Unmarshal(encoded, &decoded) != nil || decoded != amount {
			t.Errorf("%s gave %s and then %v (%v), want %s", text, encoded, decoded, err, want)
		}
	}
}

func TestWhatIsNoExactAmountIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"": "such as", ".": "such as", "€5": "such as", "0,05": "such as", "1/3": "such as", "0x10": "such as", "NaN": "such as", "1e999": "such as",
		"0.0000001": "6 decimal places", "1e13": "too large",
	} {
		if _, err := money.Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
}

func TestSumsAreExactAndNeverWrap(t *testing.T) {
	var sum money.Amount
	for range 1000 {
		sum = sum.Plus(money.Unit / 10)
	}
	if got := sum.Padded(2); got != "100.00" {
		t.Errorf("1000 times 0.1 is %s", got)
	}
	if got := sum.Plus(math.MaxInt64 - 1); got != math.MaxInt64 {
		t.Errorf("the sum wrapped to %v", got)
	}
}
