package lanes

import (
	"errors"
	"fmt"
)

// Class is a request's priority. The lower the class, the later it is shed.
type Class uint8

// The classes, most urgent first.
const (
	P0 Class = iota // revocation and step-up: never shed for load
	P1              // sign-ins and payments
	P2              // secondary checks
	P3              // batch work
)

// Classes is the number of classes, for arrays indexed by Class.
const Classes = 4

var classNames = [Classes]string{"p0", "p1", "p2", "p3"}

// ParseClass reads "p0" to "p3".
func ParseClass(name string) (Class, error) {
	for c, known := range classNames {
		if name == known {
			return Class(c), nil
		}
	}
	return 0, errors.New("a class is one of p0, p1, p2 and p3")
}

func (c Class) String() string {
	if c >= Classes {
		return fmt.Sprintf("Class(%d)", uint8(c))
	}
	return classNames[c]
}

// MarshalText implements encoding.TextMarshaler.
func (c Class) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (c *Class) UnmarshalText(text []byte) (err error) {
	*c, err = ParseClass(string(text))
	return err
}
