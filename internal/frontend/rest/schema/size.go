package schema

import (
	"math"
	"strconv"
	"strings"

	"example.com/halfway/internal/fault"
)

// Size is a number of bytes, written like 512, 256KiB or 1GiB. As on Azure, KB,
// MB and GB are powers of 1024 too.
type Size int64

// The units of Size.
const (
	KiB Size = 1 << 10
	MiB Size = 1 << 20
)

// Unlimited is the greatest Size, and is written as that word.
const Unlimited Size = math.MaxInt64

const sizePrefixes = "KMGT"

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Size) UnmarshalText(data []byte) error {
	if strings.EqualFold(strings.TrimSpace(string(data)), Unlimited.String()) {
		*s = Unlimited
		return nil
	}
	text := strings.TrimSuffix(strings.TrimSuffix(strings.ToUpper(strings.TrimSpace(string(data))), "B"), "I")
	shift := 0
	if i := strings.IndexAny(text, sizePrefixes); i >= 0 && i == len(text)-1 {
		text, shift = text[:i], 10*(1+strings.IndexByte(sizePrefixes, text[i]))
	}
	n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	if err != nil || n < 0 || n > math.MaxInt64>>shift {
		return fault.New(fault.Invalid, "%.40q is not a size; write a whole number like 512, 256KiB, 100MiB or 5GiB", data)
	}
	*s = Size(n << shift)
	return nil
}

// UnmarshalJSON takes a number of bytes as well as a string.
func (s *Size) UnmarshalJSON(data []byte) error {
	return s.UnmarshalText([]byte(strings.Trim(string(data), `"`)))
}

// MarshalText implements encoding.TextMarshaler.
func (s Size) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

func (s Size) String() string {
	if s == Unlimited {
		return "unlimited"
	}
	unit := "B"
	for _, prefix := range sizePrefixes {
		if s == 0 || s%KiB != 0 {
			break
		}
		s, unit = s/KiB, string(prefix)+"iB"
	}
	return strconv.FormatInt(int64(s), 10) + unit
}
