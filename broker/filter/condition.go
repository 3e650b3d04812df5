package filter

import "example.com/halfway/broker/message"

// truth is three-valued: whatever involves a missing property is unknown.
type truth int8

const (
	no      truth = -1
	unknown truth = 0
	yes     truth = 1
)

func truthOf(b bool) truth {
	if b {
		return yes
	}
	return no
}

type condition interface {
	test(m *message.Message) (truth, error)
}

func (t truth) test(*message.Message) (truth, error) { return t, nil }

// junction is AND, which one no decides, or OR, which one yes decides.
type junction struct {
	decisive truth
	parts    []condition
}

func (j junction) test(m *message.Message) (truth, error) {
	result := -j.decisive
	for _, part := range j.parts {
		t, err := part.test(m)
		if err != nil || t == j.decisive {
			return t, err
		}
		if t == unknown {
			result = unknown
		}
	}
	return result, nil
}

type negation struct{ inner condition }

func (n negation) test(m *message.Message) (truth, error) {
	t, err := n.inner.test(m)
	return -t, err
}

type existence struct{ property property }

func (e existence) test(m *message.Message) (truth, error) {
	return truthOf(e.property.read(m).class != classMissing), nil
}

type nullness struct{ property property }

func (n nullness) test(m *message.Message) (truth, error) {
	class := n.property.read(m).class
	return truthOf(class == classMissing || class == classNull), nil
}

type comparison struct {
	operator    string
	left, right expression
}

func (c comparison) test(m *message.Message) (truth, error) {
	a, b, known, err := evaluateBoth(m, c.left, c.right)
	if !known {
		return unknown, err
	}
	var holds bool
	switch c.operator {
	case "=", "<>", "!=":
		holds, err = equal(a, b)
		holds = holds == (c.operator == "=")
	default:
		holds, err = inOrder(c.operator, a, b)
	}
	return truthOf(holds), err
}

// membership is value IN (items).
type membership struct {
	value expression
	items []expression
}

func (in membership) test(m *message.Message) (truth, error) {
	value, err := in.value.evaluate(m)
	if err != nil || value.class == classMissing {
		return unknown, err
	}
	result := no
	for _, e := range in.items {
		item, err := e.evaluate(m)
		if err != nil {
			return unknown, err
		}
		if item.class == classMissing {
			result = unknown
		} else if found, err := equal(value, item); found || err != nil {
			return truthOf(found), err
		}
	}
	return result, nil
}

// correlates is one field of a correlation filter. It never fails.
type correlates struct {
	property property
	want     operand
}

func (c correlates) test(m *message.Message) (truth, error) {
	got := c.property.read(m)
	return truthOf(got.class == c.want.class && sameValue(got, c.want)), nil
}
