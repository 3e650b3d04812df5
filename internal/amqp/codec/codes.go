// Package codec reads and writes AMQP 1.0's type system. Reading copies and
// allocates nothing: a Value is a view of the bytes it was cut from.
package codec

// Format codes. The high four bits give the width of what follows: 4 none,
// 5 to 9 one to sixteen bytes, a, c and e a one-byte size, b, d and f a four-byte size.
const (
	codeDescribed  = 0x00
	codeNull       = 0x40
	codeTrue       = 0x41
	codeFalse      = 0x42
	codeUint0      = 0x43
	codeUlong0     = 0x44
	codeList0      = 0x45
	codeUbyte      = 0x50
	codeByte       = 0x51
	codeSmallUint  = 0x52
	codeSmallUlong = 0x53
	codeSmallInt   = 0x54
	codeSmallLong  = 0x55
	codeBool       = 0x56
	codeUshort     = 0x60
	codeShort      = 0x61
	codeUint       = 0x70
	codeInt        = 0x71
	codeFloat      = 0x72
	codeChar       = 0x73
	codeDecimal32  = 0x74
	codeUlong      = 0x80
	codeLong       = 0x81
	codeDouble     = 0x82
	codeTimestamp  = 0x83
	codeDecimal64  = 0x84
	codeDecimal128 = 0x94
	codeUUID       = 0x98
	codeBinary8    = 0xa0
	codeString8    = 0xa1
	codeSymbol8    = 0xa3
	codeBinary32   = 0xb0
	codeString32   = 0xb1
	codeSymbol32   = 0xb3
	codeList8      = 0xc0
	codeMap8       = 0xc1
	codeList32     = 0xd0
	codeMap32      = 0xd1
	codeArray8     = 0xe0
	codeArray32    = 0xf0

	wide = 0x10 // turns a code with a one-byte size into the one with four
)

// Kind is a type, whichever of its encodings was used.
type Kind uint8

// The kinds.
const (
	Unknown Kind = iota
	Null
	Bool
	Ubyte
	Ushort
	Uint
	Ulong
	Byte
	Short
	Int
	Long
	Float
	Double
	Decimal
	Char
	Timestamp
	UUID
	Binary
	String
	Symbol
	List
	Map
	Array
	Described
)

func kindOf(code byte) Kind {
	switch code {
	case codeDescribed:
		return Described
	case codeNull:
		return Null
	case codeTrue, codeFalse, codeBool:
		return Bool
	case codeUbyte:
		return Ubyte
	case codeUshort:
		return Ushort
	case codeUint0, codeSmallUint, codeUint:
		return Uint
	case codeUlong0, codeSmallUlong, codeUlong:
		return Ulong
	case codeByte:
		return Byte
	case codeShort:
		return Short
	case codeSmallInt, codeInt:
		return Int
	case codeSmallLong, codeLong:
		return Long
	case codeFloat:
		return Float
	case codeDouble:
		return Double
	case codeDecimal32, codeDecimal64, codeDecimal128:
		return Decimal
	case codeChar:
		return Char
	case codeTimestamp:
		return Timestamp
	case codeUUID:
		return UUID
	case codeBinary8, codeBinary32:
		return Binary
	case codeString8, codeString32:
		return String
	case codeSymbol8, codeSymbol32:
		return Symbol
	case codeList0, codeList8, codeList32:
		return List
	case codeMap8, codeMap32:
		return Map
	case codeArray8, codeArray32:
		return Array
	default:
		return Unknown
	}
}
