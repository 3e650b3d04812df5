package filter

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"example.com/halfway/broker/message"
)

// statement is SET target = value or, without a value, REMOVE target.
type statement struct {
	target property
	value  expression
}

func (s statement) run(m *message.Message) error {
	if s.value == nil {
		if s.target.system != nil {
			return fmt.Errorf("%s cannot be removed; only user properties can", s.target)
		}
		m.Properties.Remove(s.target.name)
		return nil
	}
	value, err := s.value.evaluate(m)
	if err == nil {
		err = s.target.write(m, value)
	}
	if err != nil {
		return fmt.Errorf("SET %s: %w", s.target, err)
	}
	return nil
}

func (p property) write(m *message.Message, value operand) error {
	null := value.class == classMissing || value.class == classNull
	if p.system != nil {
		if null {
			return nil
		}
		return p.system.set(m, value)
	}
	if value.class == classDuration {
		value = stringOperand(value.String())
	}
	i := m.Properties.Index(p.name)
	if i < 0 {
		m.Properties.Set(p.name, value.value)
		return nil
	}
	stored, existing := value.value, &m.Properties[i].Value
	if !null && !existing.IsNull() {
		var err error
		if stored, err = convert(value, existing.Kind()); err != nil {
			return err
		}
	}
	*existing = stored
	return nil
}

// convert gives a value the type of the property that it replaces.
func convert(o operand, kind message.Kind) (message.Value, error) {
	if o.value.Kind() == kind && o.class != classDuration {
		return o.value, nil
	}
	var result message.Value
	var ok bool
	text := strings.TrimSpace(o.String())
	switch kind {
	case message.KindString:
		result, ok = message.String(o.String()), true
	case message.KindSymbol:
		result, ok = message.Symbol(o.String()), true
	case message.KindBool:
		isTrue := strings.EqualFold(text, "true")
		ok = isTrue || strings.EqualFold(text, "false") || o.class == classNumber
		result = message.Bool(isTrue || o.value.Float() != 0)
	case message.KindUUID:
		id, err := uuid.Parse(text)
		result, ok = message.UUID(id), err == nil
	case message.KindTimestamp:
		result, ok = parseTime(text)
	default:
		result, ok = convertNumber(o, kind)
	}
	if !ok {
		return message.Value{}, fmt.Errorf("%.40q does not fit the type that the property has; REMOVE the property first", o)
	}
	return result, nil
}

func convertNumber(o operand, kind message.Kind) (result message.Value, ok bool) {
	text := strings.TrimSpace(o.String())
	if o.class == classBool {
		text = strconv.Itoa(max(int(truthOf(o.value.Bool())), 0))
	}
	if kind == message.KindFloat32 || kind == message.KindFloat64 {
		f, err := strconv.ParseFloat(text, 64)
		if kind == message.KindFloat32 {
			return message.Float32(float32(f)), err == nil
		}
		return message.Float(f), err == nil
	}
	if o.value.IsFloat() {
		text = strconv.FormatFloat(math.RoundToEven(o.value.Float())+0, 'f', 0, 64) // adding 0 turns -0 into 0
	}
	switch {
	case kind >= message.KindInt8 && kind <= message.KindInt64:
		n, err := strconv.ParseInt(text, 10, 8<<(kind-message.KindInt8))
		return message.Signed(kind, n), err == nil
	case kind >= message.KindUint8 && kind <= message.KindUint64:
		n, err := strconv.ParseUint(text, 10, 8<<(kind-message.KindUint8))
		return message.Unsigned(kind, n), err == nil
	default:
		return result, false
	}
}

func parseTime(text string) (message.Value, bool) {
	for _, layout := range [...]string{time.RFC3339, "2006-01-02T15:04:05", time.DateTime, time.DateOnly} {
		if t, err := time.Parse(layout, text); err == nil {
			return message.Timestamp(t), true
		}
	}
	return message.Value{}, false
}

const day = 24 * time.Hour

// parseTimeSpan reads .NET's form of a duration, [days.]hours:minutes[:seconds].
func parseTimeSpan(text string) (time.Duration, bool) {
	var days uint64
	if before, after, _ := strings.Cut(text, "."); !strings.Contains(before, ":") {
		var err error
		if days, err = strconv.ParseUint(before, 10, 16); err != nil {
			return 0, false
		}
		text = after
	}
	if strings.Count(text, ":") == 1 {
		text += ":0"
	}
	clock, err := time.Parse("15:4:5", text)
	return time.Duration(days)*day + clock.Sub(clock.Truncate(day)), err == nil
}

func formatTimeSpan(d time.Duration) string {
	text := time.Time{}.Add(d.Abs()).Format("15:04:05.999")
	if d.Abs() >= day {
		text = fmt.Sprintf("%d.%s", d.Abs()/day, text)
	}
	if d < 0 {
		return "-" + text
	}
	return text
}
