package schema

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"example.com/halfway/internal/fault"
)

// Duration is written like 30s, 1h30m, 7d, 2w or never. ISO 8601 (PT30S) is read too.
type Duration time.Duration

// Never is the unlimited Duration. Anything from 292 years up is read as Never.
const Never Duration = math.MaxInt64

const (
	day = 24 * time.Hour
	// isoNever is .NET's TimeSpan.MaxValue, by which Azure means unlimited.
	isoNever = "P10675199DT2H48M5.4775807S"
	amount   = `(\d+(?:\.\d+)?)`
)

var (
	isoDuration   = regexp.MustCompile(strings.ReplaceAll(`^p(?:#y)?(?:#m)?(?:#w)?(?:#d)?(?:t(?:#h)?(?:#m)?(?:#s)?)?$`, "#", amount))
	shortDuration = regexp.MustCompile(strings.ReplaceAll(`^(?:#w)?(?:#d)?(?:#h)?(?:#m)?(?:#s)?(?:#ms)?$`, "#", amount))
)

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(data []byte) error {
	text := strings.ToLower(strings.TrimSpace(string(data)))
	if text == "never" {
		*d = Never
		return nil
	}
	amounts, units := shortDuration.FindStringSubmatch(text), []time.Duration{7 * day, day, time.Hour, time.Minute, time.Second, time.Millisecond}
	if amounts == nil {
		amounts, units = isoDuration.FindStringSubmatch(text), []time.Duration{365 * day, 30 * day, 7 * day, day, time.Hour, time.Minute, time.Second}
	}
	if amounts == nil || !strings.ContainsAny(text, "0123456789") {
		return fault.New(fault.Invalid, "%.40q is not a duration; write one like 30s, 5m, 1h30m, 7d, PT30S or never", data)
	}
	var millis float64
	for i, unit := range units {
		n, _ := strconv.ParseFloat(amounts[i+1], 64) // zero if absent, infinite if huge
		millis += n * float64(unit.Milliseconds())
	}
	if *d = Never; millis < float64(time.Duration(Never).Milliseconds()) {
		*d = Duration(time.Duration(math.Round(millis)) * time.Millisecond)
	}
	return nil
}

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

func (d Duration) String() string {
	if d == Never {
		return "never"
	}
	days, clock := d.parts()
	return days + clock
}

// ISO returns d as Azure writes it.
func (d Duration) ISO() string {
	if d == Never {
		return isoNever
	}
	days, clock := d.parts()
	return strings.ToUpper(strings.TrimSuffix("p"+days+"t"+clock, "t"))
}

func (d Duration) parts() (days, clock string) {
	count := func(n time.Duration, unit string) string {
		if n == 0 {
			return ""
		}
		return fmt.Sprintf("%d%s", n, unit)
	}
	t := time.Duration(d)
	days, clock = count(t/day, "d"), count(t%day/time.Hour, "h")+count(t%time.Hour/time.Minute, "m")
	if t%time.Minute != 0 || t == 0 {
		clock += strconv.FormatFloat(float64((t%time.Minute).Milliseconds())/1000, 'f', -1, 64) + "s"
	}
	return days, clock
}
