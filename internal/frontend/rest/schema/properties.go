package schema

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"

	"example.com/halfway/broker/message"
	"example.com/halfway/internal/fault"
)

// Properties is a JSON object that keeps its order. Strings, numbers, booleans
// and null stand for themselves; any type can be given as in
// {"type": "uuid", "value": "…"}, and those that JSON lacks are written so.
type Properties message.Properties

type typedValue struct {
	Type  string `json:"type"`
	Value string `json:"value"`
}

// typeNames is indexed by message.Kind.
func typeNames() []string {
	return []string{
		"null", "bool", "uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64",
		"float32", "float64", "char", "timestamp", "uuid", "binary", "string", "symbol", "amqp",
	}
}

// MarshalJSON implements json.Marshaler.
func (p Properties) MarshalJSON() ([]byte, error) {
	data := []byte{'{'}
	for i, property := range p {
		if i > 0 {
			data = append(data, ',')
		}
		data = append(append(data, quote(property.Name)...), ':')
		text, plain := PlainValue(property.Value)
		if !plain {
			text = `{"type":"` + typeNames()[property.Value.Kind()] + `","value":` + quote(property.Value.String()) + "}"
		}
		data = append(data, text...)
	}
	return append(data, '}'), nil
}

func quote(text string) string {
	var quoted strings.Builder
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // a string always encodes
	return strings.TrimSuffix(quoted.String(), "\n")
}

// PlainValue returns v as a JSON string, number, boolean or null, if it is one.
func PlainValue(v message.Value) (text string, plain bool) {
	switch {
	case v.IsNull():
		return "null", true
	case v.IsText():
		return quote(v.Text()), true
	case v.IsFloat():
		if text = v.String(); !strings.ContainsAny(text, ".e") {
			text += ".0"
		}
		return text, !math.IsNaN(v.Float()) && !math.IsInf(v.Float(), 0)
	default:
		return v.String(), v.IsSigned() || v.IsUnsigned() || v.Kind() == message.KindBool
	}
}

// UnmarshalJSON implements json.Unmarshaler.
func (p *Properties) UnmarshalJSON(data []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	if first, err := decoder.Token(); err != nil || first == nil {
		return err
	} else if first != json.Delim('{') {
		return fault.New(fault.Invalid, `properties must be an object, such as {"colour": "red"}`)
	}
	positions := map[string]int{}
	for *p = nil; decoder.More(); {
		key, err := decoder.Token()
		if err != nil {
			return err
		}
		name, _ := key.(string)
		var raw json.RawMessage
		if err := decoder.Decode(&raw); err != nil {
			return err
		}
		value, err := parseJSONValue(raw)
		if err != nil {
			return fault.New(fault.Invalid, "property %.60q: %w", name, err)
		}
		if i, repeated := positions[name]; repeated {
			(*p)[i].Value = value
		} else {
			positions[name], *p = len(*p), append(*p, message.Property{Name: name, Value: value})
		}
	}
	return nil
}

func parseJSONValue(raw []byte) (message.Value, error) {
	if value, ok := parsePlainValue(string(raw)); ok {
		return value, nil
	}
	var typed typedValue
	if json.Unmarshal(raw, &typed) != nil || typed.Type == "" {
		return message.Value{}, fault.New(fault.Invalid, `%.40s is not a value; give a string, a 64-bit number, a boolean, null or {"type": "…", "value": "…"}`, raw)
	}
	return ParseTypedValue(typed.Type, typed.Value)
}

func parsePlainValue(text string) (value message.Value, ok bool) {
	switch {
	case !json.Valid([]byte(text)):
		return value, false
	case text == "null":
		return value, true
	case text == "true", text == "false":
		return message.Bool(text == "true"), true
	case text[0] == '"':
		err := json.Unmarshal([]byte(text), &text)
		return message.String(text), err == nil
	case strings.ContainsAny(text, ".eE"):
		f, err := strconv.ParseFloat(text, 64)
		return message.Float(f), err == nil
	}
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return message.Int(n), true
	}
	n, err := strconv.ParseUint(text, 10, 64)
	return message.Unsigned(message.KindUint64, n), err == nil
}

// GuessValue reads a value from a header or a command line: a JSON number,
// boolean or quoted string is that, and anything else is a string as it stands.
func GuessValue(text string) message.Value {
	if value, ok := parsePlainValue(text); ok && !value.IsNull() {
		return value
	}
	return message.String(text)
}

// IsTypeName reports whether name is that of a type.
func IsTypeName(name string) bool { return slices.Contains(typeNames(), name) }

// ParseTypedValue reads what message.Value.String writes, given the type's name.
func ParseTypedValue(typeName, text string) (message.Value, error) {
	// The last type is raw AMQP, which only its own front end can check.
	accepted := typeNames()[:message.KindRaw]
	i := slices.Index(accepted, typeName)
	if i < 0 {
		return message.Value{}, fault.New(fault.Invalid, "%.40q is not a type; use one of %s", typeName, strings.Join(accepted, ", "))
	}
	value, ok := parseKind(message.Kind(i), text)
	if !ok {
		return message.Value{}, fault.New(fault.Invalid, "%.40q is not a valid %s", text, typeName)
	}
	return value, nil
}

func parseKind(kind message.Kind, text string) (value message.Value, ok bool) {
	switch kind {
	case message.KindBool:
		b, err := strconv.ParseBool(text)
		return message.Bool(b), err == nil
	case message.KindUint8, message.KindUint16, message.KindUint32, message.KindUint64:
		n, err := strconv.ParseUint(text, 10, 8<<(kind-message.KindUint8))
		return message.Unsigned(kind, n), err == nil
	case message.KindInt8, message.KindInt16, message.KindInt32, message.KindInt64:
		n, err := strconv.ParseInt(text, 10, 8<<(kind-message.KindInt8))
		return message.Signed(kind, n), err == nil
	case message.KindFloat32:
		f, err := strconv.ParseFloat(text, 32)
		return message.Float32(float32(f)), err == nil
	case message.KindFloat64:
		f, err := strconv.ParseFloat(text, 64)
		return message.Float(f), err == nil
	case message.KindChar:
		r, _ := utf8.DecodeRuneInString(text)
		return message.Char(r), string(r) == text
	case message.KindTimestamp:
		var t Time
		err := t.UnmarshalText([]byte(text))
		return message.Timestamp(time.Time(t)), err == nil
	case message.KindUUID:
		id, err := uuid.Parse(text)
		return message.UUID(id), err == nil
	case message.KindBinary:
		data, err := base64.StdEncoding.DecodeString(text)
		return message.Binary(data), err == nil
	case message.KindString:
		return message.String(text), true
	case message.KindSymbol:
		return message.Symbol(text), true
	default:
		return value, text == ""
	}
}
