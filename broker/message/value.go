package message

import (
	"encoding/base64"
	"math"
	"strconv"
	"time"
	"unsafe"

	"github.com/google/uuid"
)

// Kind is the type of a Value. The kinds are those of AMQP 1.0. Their numbers
// are stored, so they never change.
type Kind uint8

// The kinds of Value.
const (
	KindNull      Kind = 0
	KindBool      Kind = 1
	KindUint8     Kind = 2
	KindUint16    Kind = 3
	KindUint32    Kind = 4
	KindUint64    Kind = 5
	KindInt8      Kind = 6
	KindInt16     Kind = 7
	KindInt32     Kind = 8
	KindInt64     Kind = 9
	KindFloat32   Kind = 10
	KindFloat64   Kind = 11
	KindChar      Kind = 12
	KindTimestamp Kind = 13
	KindUUID      Kind = 14
	KindBinary    Kind = 15
	KindString    Kind = 16
	KindSymbol    Kind = 17
	// KindRaw is any other value (a decimal, list, map, array or described
	// type) as AMQP encodes it, constructor included.
	KindRaw Kind = 18
)

// holdsBytes reports whether values of kind k live in Value.text.
func (k Kind) holdsBytes() bool { return k >= KindUUID }

// Value is one typed value. The zero Value is null, which also stands for a
// field that is not set. Values are comparable: == means same kind and content.
// An accessor of the wrong kind returns its zero result.
type Value struct {
	text string
	bits uint64
	kind Kind
}

// Bool returns a KindBool value.
func Bool(v bool) Value {
	if v {
		return Value{kind: KindBool, bits: 1}
	}
	return Value{kind: KindBool}
}

// Int returns a KindInt64 value.
func Int(v int64) Value { return Signed(KindInt64, v) }

// Signed returns a value of one of the kinds from KindInt8 to KindInt64.
func Signed(kind Kind, v int64) Value { return Value{kind: kind, bits: uint64(v)} }

// Unsigned returns a value of one of the kinds from KindUint8 to KindUint64.
func Unsigned(kind Kind, v uint64) Value { return Value{kind: kind, bits: v} }

// Float returns a KindFloat64 value.
func Float(v float64) Value { return Value{kind: KindFloat64, bits: math.Float64bits(v)} }

// Float32 returns a KindFloat32 value.
func Float32(v float32) Value { return Value{kind: KindFloat32, bits: uint64(math.Float32bits(v))} }

// Char returns a KindChar value.
func Char(v rune) Value { return Value{kind: KindChar, bits: uint64(v)} }

// Timestamp returns a KindTimestamp value, which keeps milliseconds.
func Timestamp(v time.Time) Value { return Value{kind: KindTimestamp, bits: uint64(v.UnixMilli())} }

// UUID returns a KindUUID value.
func UUID(v [16]byte) Value { return Value{kind: KindUUID, text: string(v[:])} }

// Binary returns a KindBinary value that holds a copy of v.
func Binary(v []byte) Value { return Value{kind: KindBinary, text: string(v)} }

// String returns a KindString value.
func String(v string) Value { return Value{kind: KindString, text: v} }

// Symbol returns a KindSymbol value.
func Symbol(v string) Value { return Value{kind: KindSymbol, text: v} }

// Borrow returns a value of one of the kinds from KindUUID to KindRaw without
// copying data, which must not change while the value is in use.
func Borrow(kind Kind, data []byte) Value { return Value{kind: kind, text: BorrowString(data)} }

// BorrowString is string(data) without the copy, for a property's name. Data
// must not change while the string is in use.
func BorrowString(data []byte) string { return unsafe.String(unsafe.SliceData(data), len(data)) }

// Kind returns the type of v.
func (v Value) Kind() Kind { return v.kind }

// IsNull reports whether v is null or not set.
func (v Value) IsNull() bool { return v.kind == KindNull }

// IsSigned reports whether v is a signed integer of any width.
func (v Value) IsSigned() bool { return v.kind >= KindInt8 && v.kind <= KindInt64 }

// IsUnsigned reports whether v is an unsigned integer of any width.
func (v Value) IsUnsigned() bool { return v.kind >= KindUint8 && v.kind <= KindUint64 }

// IsFloat reports whether v is a floating-point number of either width.
func (v Value) IsFloat() bool { return v.kind == KindFloat32 || v.kind == KindFloat64 }

// IsText reports whether v is a string or a symbol.
func (v Value) IsText() bool { return v.kind == KindString || v.kind == KindSymbol }

// Bool returns a boolean.
func (v Value) Bool() bool { return v.kind == KindBool && v.bits != 0 }

// Int returns an integer of any kind, or a character. A KindUint64 may wrap.
func (v Value) Int() int64 { return int64(v.Uint()) }

// Uint returns an integer of any kind, or a character. A negative one wraps.
func (v Value) Uint() uint64 {
	if v.IsSigned() || v.IsUnsigned() || v.kind == KindChar {
		return v.bits
	}
	return 0
}

// Float returns a number of any kind.
func (v Value) Float() float64 {
	switch {
	case v.kind == KindFloat64:
		return math.Float64frombits(v.bits)
	case v.kind == KindFloat32:
		return float64(math.Float32frombits(uint32(v.bits)))
	case v.IsSigned():
		return float64(v.Int())
	default:
		return float64(v.Uint())
	}
}

// Time returns a timestamp, in UTC.
func (v Value) Time() time.Time {
	if v.kind != KindTimestamp {
		return time.Time{}
	}
	return time.UnixMilli(int64(v.bits)).UTC()
}

// Text returns the bytes of a value of the kinds from KindUUID to KindRaw.
func (v Value) Text() string { return v.text }

// String formats v for people and headers: null as nothing, times in RFC 3339,
// and binary and raw values in base64.
func (v Value) String() string {
	switch {
	case v.IsNull(), v.IsText():
		return v.text
	case v.kind == KindBool:
		return strconv.FormatBool(v.Bool())
	case v.IsSigned():
		return strconv.FormatInt(v.Int(), 10)
	case v.IsUnsigned():
		return strconv.FormatUint(v.bits, 10)
	case v.kind == KindFloat32:
		return strconv.FormatFloat(v.Float(), 'g', -1, 32)
	case v.kind == KindFloat64:
		return strconv.FormatFloat(v.Float(), 'g', -1, 64)
	case v.kind == KindChar:
		return string(rune(v.bits))
	case v.kind == KindTimestamp:
		return v.Time().Format(time.RFC3339Nano)
	case v.kind == KindUUID:
		var id uuid.UUID
		copy(id[:], v.text)
		return id.String()
	default:
		return base64.StdEncoding.EncodeToString([]byte(v.text))
	}
}
