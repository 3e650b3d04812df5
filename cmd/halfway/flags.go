package main

import (
	"errors"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"example.com/halfway/internal/fault"
)

const day = 24 * time.Hour

// duration is a flag that reads what time.ParseDuration does, and days: 7d, 1d12h.
type duration time.Duration

func durationVar(flags *pflag.FlagSet, target *time.Duration, name string, value time.Duration, usage string) {
	*target = value
	flags.Var((*duration)(target), name, usage)
}

func (d *duration) Set(text string) error {
	const maxDays = 100_000
	var whole time.Duration
	if count, rest, found := strings.Cut(text, "d"); found {
		if days, err := strconv.ParseFloat(count, 64); err == nil && days >= 0 && days <= maxDays {
			whole, text = time.Duration(days*float64(day)), "0"+rest
		}
	}
	parsed, err := time.ParseDuration(text)
	if err != nil || parsed < 0 || whole+parsed < 0 {
		return errors.New("write a duration such as 30s, 90m, 12h or 7d")
	}
	*d = duration(whole + parsed)
	return nil
}

func (d *duration) String() string {
	if *d == 0 {
		return "0"
	}
	return time.Duration(*d).String()
}

func (*duration) Type() string { return "duration" }

// prefixes is a repeatable flag of address ranges, or of single addresses.
type prefixes []netip.Prefix

func (p *prefixes) Set(text string) error {
	for item := range strings.SplitSeq(text, ",") {
		item = strings.TrimSpace(item)
		if addr, err := netip.ParseAddr(item); err == nil {
			item += "/" + strconv.Itoa(addr.BitLen())
		}
		prefix, err := netip.ParsePrefix(item)
		if err != nil {
			return errors.New("write an address or a range such as 192.0.2.0/24")
		}
		*p = append(*p, prefix.Masked())
	}
	return nil
}

func (p *prefixes) String() string {
	texts := make([]string, len(*p))
	for i, prefix := range *p {
		texts[i] = prefix.String()
	}
	return strings.Join(texts, ",")
}

func (*prefixes) Type() string { return "CIDR" }

// readEnvironment gives each flag that was not passed the value of HALFWAY_<FLAG>.
func readEnvironment(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		variable := "HALFWAY_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		if value := os.Getenv(variable); value != "" && !flag.Changed && err == nil {
			if bad := flag.Value.Set(value); bad != nil {
				err = fault.New(fault.Invalid, "%s: %w", variable, bad)
			}
		}
	})
	return err
}
