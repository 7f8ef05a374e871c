package config

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/fuseline/fuseline/internal/phone"
	"github.com/fuseline/fuseline/internal/phonelist"
)

// List is a tenant's set of phone numbers, for rules to look in. It is read with the
// config, and its numbers leave the process only for a back-test.
type List struct {
	File string `yaml:"file"`
	// Column and Country say how to read it, as they do for a customer list.
	Column  string `yaml:"column"`
	Country string `yaml:"country"`
	// Numbers is emptied once they are read.
	Numbers []string `yaml:"numbers"`

	members *members // a pointer, so that fmt shows none of them
}

type members struct {
	// sorted has each number's E.164 digits, in a tenth of the room that a map of strings takes.
	sorted []uint64
	// sum tells one set from another. Whoever tries every number can reverse that of a
	// short list, so it is as private as a secret.
	sum string
}

func digitsOf(e164 string) uint64 {
	digits, _ := strconv.ParseUint(strings.TrimPrefix(e164, "+"), 10, 64) // zero is on no list
	return digits
}

// ListsWith names the tenant's lists that have a number, which is in E.164 form.
func (t *Tenant) ListsWith(e164 string) (names []string) {
	for name, list := range t.Lists {
		if _, found := slices.BinarySearch(list.members.sorted, digitsOf(e164)); found {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// Digits gives each number's E.164 digits, in order. The slice must not be changed.
func (l *List) Digits() []uint64 { return l.members.sorted }

// addList gives a list by its size and its private sum, however the file gave the numbers.
func (all flatConfig) addList(path string, l *List) {
	all[join(path, "count")] = setting{text: strconv.Itoa(len(l.members.sorted))}
	all[join(path, "numbers")] = setting{text: l.members.sum, private: true}
}

func (d *decoder) readList(l *List) {
	if l.Country != "" {
		checkCountry(d.report, &l.Country, l.Country)
	}
	var digits []uint64
	switch {
	case d.isSet(&l.File) == d.isSet(&l.Numbers):
		d.fault(l, "give either file or numbers")
	case d.isSet(&l.File):
		digits = d.readListFile(l)
	default:
		for i, text := range l.Numbers {
			e164, ok := phone.Sandbox(text)
			if number, problem := phonelist.ReadNumber(text, l.Country); problem == nil {
				e164, ok = number.E164, true
			}
			if !ok {
				d.fault(&l.Numbers[i], "is not a phone number; write it with its +, or give the list a country")
			}
			digits = append(digits, digitsOf(e164))
		}
	}
	slices.Sort(digits)
	digits = slices.Clone(slices.Compact(digits))
	sum := sha256.New()
	_ = binary.Write(sum, binary.BigEndian, digits) // a hash takes every write
	l.Numbers, l.members = nil, &members{digits, hex.EncodeToString(sum.Sum(nil))}
}

// readListFile refuses a file with any row that it cannot read. Leaving the row out
// would let a number through that somebody meant to block.
func (d *decoder) readListFile(l *List) (digits []uint64) {
	content, err := d.readFile(l.File)
	if err != nil {
		d.fault(&l.File, "cannot be read: %v", err)
		return nil
	}
	var firstBad phonelist.Entry
	var badRows int
	list, err := phonelist.Open(bytes.NewReader(content), phonelist.Options{Column: l.Column, Country: l.Country})
	for err == nil {
		var entry phonelist.Entry
		if entry, err = list.Next(); entry.Problem != nil {
			if badRows++; badRows == 1 {
				firstBad = entry
			}
		} else if err == nil {
			digits = append(digits, digitsOf(entry.Number.E164))
		}
	}
	switch {
	case !errors.Is(err, io.EOF) && !errors.Is(err, phonelist.ErrEmpty):
		d.fault(&l.File, "%s", inConfigTerms(err.Error()))
	case badRows > 0:
		d.fault(&l.File, "line %d of %s has no phone number that can be read (%d such in all): %s",
			firstBad.Row.Line, l.File, badRows, inConfigTerms(firstBad.Problem.Detail))
	case list != nil && slices.ContainsFunc(list.Names(), mistypedNumber.MatchString):
		d.fault(&l.File, "the header of %s looks like a mistyped phone number, which would be left out; correct it, or put a header above it", l.File)
	case len(digits) == 0:
		d.warn(&l.File, "has no numbers")
	}
	return digits
}

var (
	numberLike = regexp.MustCompile(`\p{Nd}(\PL{0,3}\p{Nd}){4,}`)
	// mistypedNumber has more digits than a date.
	mistypedNumber = regexp.MustCompile(`\d([ ().-]{0,2}\d){8,}`)
	flagsToKeys    = strings.NewReplacer("--column", "column", "pass --country", "set country", "send country", "set country")
)

// inConfigTerms rewrites an error of the reader's, which quotes cells and speaks of a command's flags.
func inConfigTerms(message string) string {
	return flagsToKeys.Replace(numberLike.ReplaceAllString(message, "..."))
}
