// Package convert translates between AMQP's encoding and the broker's messages,
// with the annotations that Azure's clients expect.
package convert

import (
	"example.com/halfway/broker/message"
	"example.com/halfway/internal/amqp/codec"
)

// Value returns v as the broker keeps it. It borrows v's bytes.
func Value(v codec.Value) message.Value {
	switch kind := v.Kind(); kind {
	case codec.Null:
		return message.Value{}
	case codec.Bool:
		return message.Bool(v.Bool())
	case codec.Ubyte, codec.Ushort, codec.Uint, codec.Ulong:
		return message.Unsigned(message.KindUint8+message.Kind(kind-codec.Ubyte), v.Uint())
	case codec.Byte, codec.Short, codec.Int, codec.Long:
		return message.Signed(message.KindInt8+message.Kind(kind-codec.Byte), v.Int())
	case codec.Float:
		return message.Float32(float32(v.Float()))
	case codec.Double:
		return message.Float(v.Float())
	case codec.Char:
		return message.Char(rune(v.Int()))
	case codec.Timestamp:
		return message.Timestamp(v.Time())
	case codec.UUID:
		return message.Borrow(message.KindUUID, v.Bytes())
	case codec.Binary:
		return message.Borrow(message.KindBinary, v.Bytes())
	case codec.String:
		return message.Borrow(message.KindString, v.Bytes())
	case codec.Symbol:
		return message.Borrow(message.KindSymbol, v.Bytes())
	default:
		var w codec.Writer
		w.Value(v)
		return message.Borrow(message.KindRaw, w.Data)
	}
}

// WriteValue writes v in the type that it came in.
func WriteValue(w *codec.Writer, v message.Value) {
	switch v.Kind() {
	case message.KindNull:
		w.Null()
	case message.KindBool:
		w.Bool(v.Bool())
	case message.KindUint8:
		w.Ubyte(uint8(v.Uint()))
	case message.KindUint16:
		w.Ushort(uint16(v.Uint()))
	case message.KindUint32:
		w.Uint(uint32(v.Uint()))
	case message.KindUint64:
		w.Ulong(v.Uint())
	case message.KindInt8:
		w.Byte(int8(v.Int()))
	case message.KindInt16:
		w.Short(int16(v.Int()))
	case message.KindInt32:
		w.Int(int32(v.Int()))
	case message.KindInt64:
		w.Long(v.Int())
	case message.KindFloat32:
		w.Float(float32(v.Float()))
	case message.KindFloat64:
		w.Double(v.Float())
	case message.KindChar:
		w.Char(rune(v.Int()))
	case message.KindTimestamp:
		w.Timestamp(v.Time())
	case message.KindUUID:
		var id [16]byte
		copy(id[:], v.Text())
		w.UUID(id)
	case message.KindBinary:
		w.Binary([]byte(v.Text()))
	case message.KindString:
		w.String(v.Text())
	case message.KindSymbol:
		w.Symbol(v.Text())
	case message.KindRaw:
		w.Encoded([]byte(v.Text()), 1)
	}
}

// AppendProperties adds the entries of a validated map, whose bytes they borrow.
func AppendProperties(properties message.Properties, entries codec.Value) (message.Properties, error) {
	for key, value := range entries.Pairs() {
		if !key.IsText() {
			return properties, invalid("a property's name is not a string")
		}
		properties = append(properties, message.Property{Name: message.BorrowString(key.Bytes()), Value: Value(value)})
	}
	return properties, nil
}

// WriteProperties writes properties as a map.
func WriteProperties(w *codec.Writer, properties message.Properties) {
	entries := w.Map()
	for _, p := range properties {
		w.String(p.Name)
		if p.Name == message.DeadLetterReason || p.Name == message.DeadLetterDescription {
			w.String(p.Value.String()) // any other type makes the Go SDK panic
		} else {
			WriteValue(w, p.Value)
		}
	}
	w.End(entries)
}
