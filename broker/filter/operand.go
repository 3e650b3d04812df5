package filter

import (
	"cmp"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/google/uuid"

	"example.com/halfway/broker/message"
)

// class groups the kinds of value that can be compared with one another.
type class uint8

const (
	classMissing class = iota // a user property that the message lacks; not the same as null
	classNull
	classBool
	classNumber
	classString
	classTime
	classDuration
	classUUID
	classOther
)

func (c class) String() string {
	return [...]string{
		"a missing property", "null", "a boolean", "a number", "a string", "a time", "a duration", "a UUID", "a binary value",
	}[c]
}

// operand is a value during evaluation. The zero operand is a missing property.
type operand struct {
	class class
	value message.Value // a duration is in nanoseconds
}

func operandOf(v message.Value) operand {
	switch {
	case v.IsText():
		return operand{classString, v}
	case v.IsSigned(), v.IsUnsigned(), v.IsFloat():
		return operand{classNumber, v}
	case v.IsNull():
		return operand{classNull, v}
	case v.Kind() == message.KindBool:
		return operand{classBool, v}
	case v.Kind() == message.KindTimestamp:
		return operand{classTime, v}
	case v.Kind() == message.KindUUID:
		return operand{classUUID, v}
	default:
		return operand{classOther, v}
	}
}

func stringOperand(s string) operand          { return operand{classString, message.String(s)} }
func integerOperand(n int64) operand          { return operand{classNumber, message.Int(n)} }
func floatOperand(f float64) operand          { return operand{classNumber, message.Float(f)} }
func boolOperand(b bool) operand              { return operand{classBool, message.Bool(b)} }
func timeOperand(t time.Time) operand         { return operand{classTime, message.Timestamp(t)} }
func durationOperand(d time.Duration) operand { return operand{classDuration, message.Int(int64(d))} }

func (o operand) duration() time.Duration { return time.Duration(o.value.Int()) }

// isInteger reports whether o is a number that an int64 holds exactly.
func (o operand) isInteger() bool {
	return o.value.IsSigned() || o.value.IsUnsigned() && o.value.Uint() <= math.MaxInt64
}

// String is the text that + and LIKE see, which is .NET's for booleans and durations.
func (o operand) String() string {
	switch {
	case o.class == classBool && o.value.Bool():
		return "True"
	case o.class == classBool:
		return "False"
	case o.class == classDuration:
		return formatTimeSpan(o.duration())
	default:
		return o.value.String()
	}
}

func mismatch(operator string, a, b operand) error {
	return fmt.Errorf("%s cannot be applied to %s and %s", operator, a.class, b.class)
}

// equal compares two operands, neither of them missing.
func equal(a, b operand) (bool, error) {
	switch {
	case a.class == b.class:
		return sameValue(a, b), nil
	case a.class == classNull, b.class == classNull:
		return false, nil
	case a.class == classString && b.class == classUUID:
		return equal(b, a)
	case a.class == classUUID && b.class == classString:
		id, err := uuid.Parse(b.value.Text())
		if err != nil {
			return false, fmt.Errorf("%.40q is compared with a UUID but is not one", b.value.Text())
		}
		return a.value == message.UUID(id), nil
	default:
		return false, mismatch("=", a, b)
	}
}

// sameValue compares two operands of one class.
func sameValue(a, b operand) bool {
	switch a.class {
	case classString:
		return a.value.Text() == b.value.Text()
	case classNumber:
		order, ordered := compareNumbers(a, b)
		return ordered && order == 0
	default:
		return a.value == b.value
	}
}

func compareNumbers(a, b operand) (order int, ordered bool) {
	switch {
	case a.isInteger() && b.isInteger():
		return cmp.Compare(a.value.Int(), b.value.Int()), true
	case a.value.IsUnsigned() && b.value.IsUnsigned():
		return cmp.Compare(a.value.Uint(), b.value.Uint()), true
	}
	x, y := a.value.Float(), b.value.Float()
	return cmp.Compare(x, y), !math.IsNaN(x) && !math.IsNaN(y)
}

// inOrder applies <, <=, > or >= to two operands, neither of them missing.
func inOrder(operator string, a, b operand) (bool, error) {
	var order int
	ordered := true
	switch {
	case a.class == classNull, b.class == classNull:
		return false, nil
	case a.class == classNumber && b.class == classNumber, a.class == classDuration && b.class == classDuration:
		order, ordered = compareNumbers(a, b)
	case a.class == classTime && b.class == classTime:
		order = a.value.Time().Compare(b.value.Time())
	default:
		return false, mismatch(operator, a, b)
	}
	return ordered && strings.Contains(operator, [...]string{"<", "=", ">"}[order+1]), nil
}
