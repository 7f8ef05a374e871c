package admin

import (
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/fuseline/fuseline/internal/phone"
	"github.com/fuseline/fuseline/internal/wire"
)

const (
	maxReasonLength = 500
	// The last sharedDigits digits of a number are the same in its national and international forms.
	sharedDigits = 7
	// An account shorter than this, such as "7" or "ann", can be part of any other word.
	shortAccount = 5
)

// CheckReason gives an action's reason as it is recorded, or refuses it.
func CheckReason(reason string) (string, error) {
	reason = strings.TrimSpace(reason)
	if reason == "" || utf8.RuneCountInString(reason) > maxReasonLength {
		return "", wire.Invalid("reason", "must say why, in up to 500 characters")
	}
	return reason, nil
}

// CheckImpersonal refuses a reason that holds the number or the account that the action is about. Either may be empty.
func CheckImpersonal(reason, e164, account string) error {
	if e164 != "" && hasNumber(reason, e164) || account != "" && hasAccount(reason, account) {
		return wire.Invalid("reason", "must not hold the number or account, since the audit log keeps it for ever")
	}
	return nil
}

func hasNumber(text, e164 string) bool {
	digits := strings.TrimPrefix(e164, "+")
	return strings.Contains(phone.Digits(text), digits[max(0, len(digits)-sharedDigits):])
}

func hasAccount(text, account string) bool {
	pattern := regexp.QuoteMeta(account)
	if len(account) < shortAccount {
		pattern = `(^|[^\pL\pN])` + pattern + `($|[^\pL\pN])`
	}
	return regexp.MustCompile("(?i)" + pattern).MatchString(text)
}
