package codec

import (
	"encoding/binary"
	"math"
	"time"
)

// Writer appends values to Data, and counts them for the list or map they are in.
type Writer struct {
	Data  []byte
	count uint32
}

// Compound is a list or map that has been begun.
type Compound struct {
	sizeAt int
	outer  uint32
}

// List begins a list, which takes the values written until End.
func (w *Writer) List() Compound { return w.begin(codeList32) }

// Map begins a map, which takes the keys and values written until End.
func (w *Writer) Map() Compound { return w.begin(codeMap32) }

// Composite begins a described list.
func (w *Writer) Composite(descriptor uint64) Compound {
	w.Descriptor(descriptor)
	return w.List()
}

func (w *Writer) begin(code byte) Compound {
	c := Compound{len(w.Data) + 1, w.count + 1}
	w.Data, w.count = append(w.Data, code, 0, 0, 0, 0, 0, 0, 0, 0), 0
	return c
}

// End ends c, which is the innermost compound still open.
func (w *Writer) End(c Compound) {
	binary.BigEndian.PutUint32(w.Data[c.sizeAt:], uint32(len(w.Data)-c.sizeAt-4))
	binary.BigEndian.PutUint32(w.Data[c.sizeAt+4:], w.count)
	w.count = c.outer
}

// Descriptor describes the value written next.
func (w *Writer) Descriptor(code uint64) {
	w.Data = append(w.Data, codeDescribed)
	w.Ulong(code)
	w.count--
}

// DescribedBy is Descriptor for one of any type.
func (w *Writer) DescribedBy(descriptor Value) {
	w.Data = append(w.Data, codeDescribed)
	w.Value(descriptor)
	w.count--
}

// Value writes v as it was read.
func (w *Writer) Value(v Value) {
	if v.IsNull() {
		w.Null()
		return
	}
	w.code(v.code)
	w.Data = append(w.Data, v.data...)
}

// Encoded writes count values that are encoded already.
func (w *Writer) Encoded(data []byte, count int) {
	w.Data = append(w.Data, data...)
	w.count += uint32(count)
}

// First returns the first value written, or null.
func (w *Writer) First() Value {
	v, _, _ := Cut(w.Data)
	return v
}

func (w *Writer) code(code byte) {
	w.Data = append(w.Data, code)
	w.count++
}

func (w *Writer) put8(code, v byte) {
	w.Data = append(w.Data, code, v)
	w.count++
}

func (w *Writer) put16(code byte, v uint16) {
	w.code(code)
	w.Data = binary.BigEndian.AppendUint16(w.Data, v)
}

func (w *Writer) put32(code byte, v uint32) {
	w.code(code)
	w.Data = binary.BigEndian.AppendUint32(w.Data, v)
}

func (w *Writer) put64(code byte, v uint64) {
	w.code(code)
	w.Data = binary.BigEndian.AppendUint64(w.Data, v)
}

// Null writes null.
func (w *Writer) Null() { w.code(codeNull) }

// Nulls writes null n times.
func (w *Writer) Nulls(n int) {
	for range n {
		w.Null()
	}
}

// Bool writes a boolean.
func (w *Writer) Bool(v bool) {
	if v {
		w.code(codeTrue)
	} else {
		w.code(codeFalse)
	}
}

// Ubyte writes a ubyte.
func (w *Writer) Ubyte(v uint8) { w.put8(codeUbyte, v) }

// Ushort writes a ushort.
func (w *Writer) Ushort(v uint16) { w.put16(codeUshort, v) }

// Uint writes a uint.
func (w *Writer) Uint(v uint32) {
	if v <= math.MaxUint8 {
		w.put8(codeSmallUint, byte(v))
	} else {
		w.put32(codeUint, v)
	}
}

// WideUint writes a uint in four bytes, and returns their offset, so that it can be changed later.
func (w *Writer) WideUint(v uint32) (offset int) {
	w.put32(codeUint, v)
	return len(w.Data) - 4
}

// Ulong writes a ulong.
func (w *Writer) Ulong(v uint64) {
	if v <= math.MaxUint8 {
		w.put8(codeSmallUlong, byte(v))
	} else {
		w.put64(codeUlong, v)
	}
}

// Byte writes a byte, which is signed.
func (w *Writer) Byte(v int8) { w.put8(codeByte, byte(v)) }

// Short writes a short.
func (w *Writer) Short(v int16) { w.put16(codeShort, uint16(v)) }

// Int writes an int.
func (w *Writer) Int(v int32) { w.put32(codeInt, uint32(v)) }

// Long writes a long.
func (w *Writer) Long(v int64) { w.put64(codeLong, uint64(v)) }

// Float writes a float.
func (w *Writer) Float(v float32) { w.put32(codeFloat, math.Float32bits(v)) }

// Double writes a double.
func (w *Writer) Double(v float64) { w.put64(codeDouble, math.Float64bits(v)) }

// Char writes a char.
func (w *Writer) Char(v rune) { w.put32(codeChar, uint32(v)) }

// Timestamp writes a timestamp, which keeps milliseconds.
func (w *Writer) Timestamp(v time.Time) { w.put64(codeTimestamp, uint64(v.UnixMilli())) }

// UUID writes a UUID.
func (w *Writer) UUID(v [16]byte) {
	w.code(codeUUID)
	w.Data = append(w.Data, v[:]...)
}

func (w *Writer) size(code byte, size int) {
	if size <= math.MaxUint8 {
		w.put8(code, byte(size))
	} else {
		w.put32(code|wide, uint32(size))
	}
}

// BinaryHeader begins a binary whose size bytes the caller sends itself.
func (w *Writer) BinaryHeader(size int) { w.size(codeBinary8, size) }

// Binary writes a binary.
func (w *Writer) Binary(v []byte) {
	w.BinaryHeader(len(v))
	w.Data = append(w.Data, v...)
}

// String writes a string.
func (w *Writer) String(v string) {
	w.size(codeString8, len(v))
	w.Data = append(w.Data, v...)
}

// Symbol writes a symbol.
func (w *Writer) Symbol(v string) {
	w.size(codeSymbol8, len(v))
	w.Data = append(w.Data, v...)
}

func writeArray[T any](w *Writer, element byte, items []T, add func([]byte, T) []byte) {
	array := w.begin(codeArray32)
	w.Data, w.count = append(w.Data, element), uint32(len(items))
	for _, item := range items {
		w.Data = add(w.Data, item)
	}
	w.End(array)
}

func appendLong(data []byte, v int64) []byte { return binary.BigEndian.AppendUint64(data, uint64(v)) }

func appendText(data []byte, v string) []byte {
	return append(binary.BigEndian.AppendUint32(data, uint32(len(v))), v...)
}

// Longs writes an array of long.
func (w *Writer) Longs(items []int64) { writeArray(w, codeLong, items, appendLong) }

// Timestamps writes an array of timestamp.
func (w *Writer) Timestamps(items []time.Time) {
	writeArray(w, codeTimestamp, items, func(data []byte, v time.Time) []byte { return appendLong(data, v.UnixMilli()) })
}

// Strings writes an array of string.
func (w *Writer) Strings(items []string) { writeArray(w, codeString32, items, appendText) }

// Symbols writes an array of symbol.
func (w *Writer) Symbols(items []string) { writeArray(w, codeSymbol32, items, appendText) }
