package filter

import (
	"fmt"
	"math"

	"github.com/google/uuid"

	"example.com/halfway/broker/message"
)

// maxJoinedLength bounds what + can build, which an action could otherwise double at each statement.
const maxJoinedLength = 32 << 10

type expression interface {
	evaluate(m *message.Message) (operand, error)
}

// evaluateBoth stops at the first operand that fails or is missing.
func evaluateBoth(m *message.Message, left, right expression) (a, b operand, known bool, err error) {
	if a, err = left.evaluate(m); err != nil || a.class == classMissing {
		return a, b, false, err
	}
	b, err = right.evaluate(m)
	return a, b, err == nil && b.class != classMissing, err
}

type literal struct{ operand }

func (l literal) evaluate(*message.Message) (operand, error) { return l.operand, nil }

type newID struct{}

func (newID) evaluate(*message.Message) (operand, error) {
	return operandOf(message.UUID(uuid.New())), nil
}

// namedProperty is property(name), which sees user properties only.
type namedProperty struct{ name expression }

func (n namedProperty) evaluate(m *message.Message) (operand, error) {
	name, err := n.name.evaluate(m)
	if err != nil || name.class == classMissing {
		return operand{}, err
	}
	if name.class != classString {
		return operand{}, fmt.Errorf("property() needs a string, not %s", name.class)
	}
	return property{name: name.String()}.read(m), nil
}

type signed struct {
	sign  string
	inner expression
}

func (s signed) evaluate(m *message.Message) (operand, error) {
	value, err := s.inner.evaluate(m)
	switch {
	case err != nil, value.class == classMissing, value.class == classNull:
		return value, err
	case value.class != classNumber:
		return operand{}, fmt.Errorf("the sign %s cannot be applied to %s", s.sign, value.class)
	default:
		return calculate(s.sign, integerOperand(0), value)
	}
}

type arithmetic struct {
	operator    string
	left, right expression
}

func (e arithmetic) evaluate(m *message.Message) (operand, error) {
	a, b, known, err := evaluateBoth(m, e.left, e.right)
	if !known {
		return operand{}, err
	}
	return calculate(e.operator, a, b)
}

func calculate(operator string, a, b operand) (operand, error) {
	additive := operator == "+" || operator == "-"
	switch {
	case operator == "+" && (a.class == classString || b.class == classString):
		left, right := a.String(), b.String()
		if len(left)+len(right) > maxJoinedLength {
			return operand{}, fmt.Errorf("+ would make a string of more than %d bytes", maxJoinedLength)
		}
		return stringOperand(left + right), nil
	case a.class == classNull, b.class == classNull:
		return operand{class: classNull}, nil
	case a.class == classNumber && b.class == classNumber && a.isInteger() && b.isInteger():
		return calculateIntegers(operator, a.value.Int(), b.value.Int())
	case a.class == classNumber && b.class == classNumber:
		return floatOperand(calculateFloats(operator, a.value.Float(), b.value.Float())), nil
	case operator == "-" && a.class == classTime && b.class == classTime:
		return durationOperand(a.value.Time().Sub(b.value.Time())), nil
	case operator == "+" && a.class == classTime && b.class == classDuration:
		return timeOperand(a.value.Time().Add(b.duration())), nil
	case operator == "-" && a.class == classTime && b.class == classDuration:
		return timeOperand(a.value.Time().Add(-b.duration())), nil
	case additive && a.class == classDuration && b.class == classDuration:
		result, err := calculateIntegers(operator, a.value.Int(), b.value.Int())
		return durationOperand(result.duration()), err
	default:
		return operand{}, mismatch(operator, a, b)
	}
}

func calculateIntegers(operator string, a, b int64) (operand, error) {
	if b == 0 && (operator == "/" || operator == "%") {
		return operand{}, fmt.Errorf("%d %s 0 divides by zero", a, operator)
	}
	var result int64
	var overflow bool
	switch operator {
	case "+":
		result = a + b
		overflow = (result > a) != (b > 0)
	case "-":
		result = a - b
		overflow = (result < a) != (b > 0)
	case "*":
		result = a * b
		overflow = a != 0 && (result/a != b || a == -1 && b == math.MinInt64)
	case "/":
		result, overflow = a/b, a == math.MinInt64 && b == -1
	default:
		result = a % b
	}
	if overflow {
		return operand{}, fmt.Errorf("%d %s %d does not fit in 64 bits", a, operator, b)
	}
	return integerOperand(result), nil
}

func calculateFloats(operator string, a, b float64) float64 {
	switch operator {
	case "+":
		return a + b
	case "-":
		return a - b
	case "*":
		return a * b
	case "/":
		return a / b
	default:
		return math.Mod(a, b)
	}
}
