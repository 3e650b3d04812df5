package codec

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"time"
)

// MaxDepth is how deeply lists, maps, arrays and described values may nest.
const MaxDepth = 32

// Errors of reading.
var (
	ErrMalformed = errors.New("a value is cut short or is not AMQP 1.0")
	ErrTooDeep   = errors.New("values are nested more than 32 deep")
	ErrType      = errors.New("a field has the wrong type")
)

// Value is one encoded value. The zero Value is null. An accessor of another
// kind returns its zero result.
type Value struct {
	data []byte // what follows the format code, size included
	code byte
	kind Kind
}

// Cut splits the first value off data. It does not look inside a list, map or
// array: Validate does, and so does reading their items.
func Cut(data []byte) (v Value, rest []byte, err error) { return cut(data, 0) }

func cut(data []byte, depth int) (Value, []byte, error) {
	if len(data) == 0 {
		return Value{}, nil, ErrMalformed
	}
	code, data := data[0], data[1:]
	if code != codeDescribed {
		return cutAs(code, data)
	}
	if depth >= MaxDepth {
		return Value{}, nil, ErrTooDeep
	}
	_, rest, err := cut(data, depth+1)
	if err == nil {
		_, rest, err = cut(rest, depth+1)
	}
	if err != nil {
		return Value{}, nil, err
	}
	return Value{data[:len(data)-len(rest)], code, Described}, rest, nil
}

// cutAs splits off a value whose format code has been read.
func cutAs(code byte, data []byte) (Value, []byte, error) {
	kind, size := kindOf(code), uint64(0)
	switch class := code >> 4; {
	case kind == Unknown || kind == Described:
		return Value{}, nil, ErrMalformed
	case class == 4:
	case class < 0xa:
		size = 1 << (class - 5)
	case len(data) < sizeWidth(code):
		return Value{}, nil, ErrMalformed
	case code&wide == 0:
		size = 1 + uint64(data[0])
	default:
		size = 4 + uint64(binary.BigEndian.Uint32(data))
	}
	if size > uint64(len(data)) {
		return Value{}, nil, ErrMalformed
	}
	return Value{data[:size:size], code, kind}, data[size:], nil
}

// sizeWidth is the width of the size and count of a value of variable length.
func sizeWidth(code byte) int {
	if code&wide == 0 {
		return 1
	}
	return 4
}

// Kind returns the type of v.
func (v Value) Kind() Kind { return max(v.kind, Null) }

// IsNull reports whether v is null or absent.
func (v Value) IsNull() bool { return v.kind <= Null }

// IsInteger reports whether v is an integer of any width and sign.
func (v Value) IsInteger() bool { return v.kind >= Ubyte && v.kind <= Long }

// IsText reports whether v is a string or a symbol.
func (v Value) IsText() bool { return v.kind == String || v.kind == Symbol }

// Clone returns a value that does not share v's bytes.
func (v Value) Clone() Value {
	v.data = bytes.Clone(v.data)
	return v
}

// bits returns the bytes of a value of at most eight as a number.
func (v Value) bits() (n uint64) {
	for _, b := range v.data {
		n = n<<8 | uint64(b)
	}
	return n
}

// Bool returns a boolean.
func (v Value) Bool() bool { return v.code == codeTrue || v.code == codeBool && v.data[0] != 0 }

// Int returns an integer of any kind, or a character. A large ulong wraps.
func (v Value) Int() int64 {
	switch {
	case v.kind >= Byte && v.kind <= Long:
		unused := 64 - 8*len(v.data)
		return int64(v.bits()<<unused) >> unused
	case v.IsInteger(), v.kind == Char:
		return int64(v.bits())
	default:
		return 0
	}
}

// Uint returns an integer of any kind. A negative one wraps.
func (v Value) Uint() uint64 { return uint64(v.Int()) }

// Float returns a float or a double.
func (v Value) Float() float64 {
	switch v.kind {
	case Float:
		return float64(math.Float32frombits(uint32(v.bits())))
	case Double:
		return math.Float64frombits(v.bits())
	default:
		return 0
	}
}

// Time returns a timestamp, in UTC.
func (v Value) Time() time.Time {
	if v.kind != Timestamp {
		return time.Time{}
	}
	return time.UnixMilli(int64(v.bits())).UTC()
}

// Bytes returns the content of a binary, string, symbol or UUID, without a copy.
func (v Value) Bytes() []byte {
	switch v.kind {
	case Binary, String, Symbol:
		return v.data[sizeWidth(v.code):]
	case UUID:
		return v.data
	default:
		return nil
	}
}

// Text returns a copy of a string or a symbol.
func (v Value) Text() string {
	if !v.IsText() {
		return ""
	}
	return string(v.Bytes())
}

// Is reports whether v is the given string or symbol.
func (v Value) Is(text string) bool { return v.IsText() && string(v.Bytes()) == text }

// Described splits a described value. Any other comes back under a null descriptor.
func (v Value) Described() (descriptor, value Value) {
	if v.kind != Described {
		return Value{}, v
	}
	descriptor, rest, _ := Cut(v.data) // both were cut once already
	value, _, _ = Cut(rest)
	return descriptor, value
}

// Size is the length of v's encoding.
func (v Value) Size() int { return 1 + len(v.data) }
