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
	"example.com/halfway/internal/frontend/rest/schema"
)

// duration is a flag that reads 0, or a finite schema.Duration.
type duration time.Duration

func durationVar(flags *pflag.FlagSet, target *time.Duration, name string, value time.Duration, usage string) {
	*target = value
	flags.Var((*duration)(target), name, usage)
}

func (d *duration) Set(text string) error {
	var parsed schema.Duration
	if text != "0" && (parsed.UnmarshalText([]byte(text)) != nil || parsed == schema.Never) {
		return errors.New("write a duration such as 30s, 90m, 12h or 7d")
	}
	*d = duration(parsed)
	return nil
}

func (d *duration) String() string {
	if *d == 0 {
		return "0"
	}
	return schema.Duration(*d).String()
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

// withHost makes a bare port an address on host, and leaves anything else as it is.
func withHost(host, address string) string {
	if _, err := strconv.ParseUint(address, 10, 16); err == nil {
		return host + ":" + address
	}
	return address
}
