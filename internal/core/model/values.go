package model

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// Duration is a span of time as a spec writes it: 30s, 5m, 7d, forever or never.
type Duration time.Duration

// Forever is a span that never passes.
const Forever = Duration(math.MaxInt64)

const (
	day = 24 * time.Hour
	// longest keeps sums of a few durations far from overflow.
	longest = 3650 * day
)

// ParseDuration reads Go's duration syntax, with whole days allowed in front.
func ParseDuration(text string) (Duration, error) {
	if text == "forever" || text == "never" {
		return Forever, nil
	}
	bad := fmt.Errorf("%q is not a duration such as 30s, 5m, 2h or 7d", text)
	var total time.Duration
	rest := text
	if days, after, found := strings.Cut(text, "d"); found {
		n, err := strconv.ParseUint(days, 10, 16)
		if err != nil {
			return 0, bad
		}
		total, rest = time.Duration(n)*day, after
		if rest == "" {
			rest = "0s"
		}
	}
	d, err := time.ParseDuration(rest)
	switch {
	case err != nil || d < 0:
		return 0, bad
	case d > longest || total+d > longest:
		return 0, fmt.Errorf("%s is longer than ten years", text)
	}
	return Duration(total + d), nil
}

// Std returns the span as the standard library's type.
func (d Duration) Std() time.Duration { return time.Duration(d) }

func (d Duration) String() string {
	switch {
	case d == Forever:
		return "forever"
	case d > 0 && d.Std()%day == 0:
		return strconv.FormatInt(int64(d.Std()/day), 10) + "d"
	}
	text := d.Std().String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}

// MarshalText writes the form that ParseDuration reads.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText is ParseDuration.
func (d *Duration) UnmarshalText(text []byte) (err error) {
	*d, err = ParseDuration(string(text))
	return err
}

// Amount is a number of instances, as a count or as a percentage of a group's size.
type Amount struct {
	N       int
	Percent bool
}

// ParseAmount reads "2" or "25%".
func ParseAmount(text string) (Amount, error) {
	digits, percent := strings.CutSuffix(text, "%")
	n, err := strconv.ParseUint(strings.TrimSpace(digits), 10, 31)
	switch {
	case err != nil:
		return Amount{}, fmt.Errorf("%q is not a count such as 2 or a percentage such as 25%%", text)
	case percent && n > 100:
		return Amount{}, errors.New("a percentage cannot be over 100%")
	case n > MaxSize:
		return Amount{}, fmt.Errorf("a count cannot be over %d", MaxSize)
	}
	return Amount{N: int(n), Percent: percent}, nil
}

// Of returns the count for a group of the given size. Percentages round up.
func (a Amount) Of(size int) int {
	if a.Percent {
		return (a.N*size + 99) / 100
	}
	return a.N
}

// ExceededBy reports whether n instances of size are more than the amount, without rounding.
func (a Amount) ExceededBy(n, size int) bool {
	if a.Percent {
		return n*100 > a.N*size
	}
	return n > a.N
}

func (a Amount) String() string {
	if a.Percent {
		return strconv.Itoa(a.N) + "%"
	}
	return strconv.Itoa(a.N)
}

// MarshalText writes the form that ParseAmount reads.
func (a Amount) MarshalText() ([]byte, error) { return []byte(a.String()), nil }

// UnmarshalText is ParseAmount.
func (a *Amount) UnmarshalText(text []byte) (err error) {
	*a, err = ParseAmount(string(text))
	return err
}

// Value is text, or a reference to a secret. Only the reference is ever stored.
type Value struct {
	Text       string `json:"text,omitempty"`
	SecretFile string `json:"secretFile,omitempty"`
	SecretEnv  string `json:"secretEnv,omitempty"`
	// Generated names a secret that ebb makes, as "STACK/GROUP/NAME".
	Generated string `json:"secret,omitempty"`
}

// GeneratedName returns the name that the spec has for a generated secret, or nothing.
func (v Value) GeneratedName() string { return v.Generated[strings.LastIndex(v.Generated, "/")+1:] }

// IsSecret reports whether the value is a reference.
func (v Value) IsSecret() bool { return v.SecretFile != "" || v.SecretEnv != "" || v.Generated != "" }

// Command is an argument list that ebb runs without a shell.
type Command struct {
	Command []string         `json:"command"`
	Env     map[string]Value `json:"env,omitempty"`
	Timeout Duration         `json:"timeout,omitempty"`
	Where   Where            `json:"where,omitempty" enum:"controller,host"`
	// Strict says that a no is ExitNo. Otherwise it is 1, which is also how many programs crash.
	Strict bool `json:"strict,omitempty"`
}

// Where names the machine that a command runs on. The default is the controller's.
type Where string

// The places where a command can run.
const (
	OnController Where = "controller"
	OnHost       Where = "host"
)

// IDLength is the number of hexadecimal digits in the ID of an instance, a volume or a group.
const IDLength = 20

// IsID reports whether text has the shape of an ID that ebb draws.
func IsID(text string) bool {
	return len(text) == IDLength && strings.Trim(text, "0123456789abcdef") == ""
}

// Count writes "1 instance" or "3 instances".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return strconv.Itoa(n) + " " + noun + "s"
}

// Latest returns the latest of some times.
func Latest(t time.Time, others ...time.Time) time.Time {
	for _, other := range others {
		if other.After(t) {
			t = other
		}
	}
	return t
}
