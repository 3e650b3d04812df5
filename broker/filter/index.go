package filter

import (
	"slices"

	"example.com/halfway/broker/message"
)

// Index finds the rules that a message could match, or fail in, without trying
// the others. It is a tree whose levels are the equalities with which rules
// begin. T is what the caller keeps with a rule. The zero Index is empty; it is
// safe for concurrent use only while nothing is added or removed.
type Index[T comparable] struct {
	entries  []entry[T] // the rules whose terms end here
	branches []*branch[T]
}

type entry[T comparable] struct {
	rule  *Rule
	owner T
}

type branch[T comparable] struct {
	probe    probe
	children map[message.Value]*Index[T]
}

// probe is a test of one property against constants of one class.
type probe struct {
	property property
	class    class
	// Both say that the rule can fail, and so must be tried, when the property is
	// of another class, or is missing and evaluation goes on to further conditions.
	failsOnOtherClass, failsOnMissing bool
}

// term holds if its property equals one of its keys.
type term struct {
	probe probe
	keys  []message.Value
}

// Add puts a rule in the index.
func (x *Index[T]) Add(rule *Rule, owner T) { x.add(entry[T]{rule, owner}, rule.terms) }

// Remove takes out what Add put in with the same arguments.
func (x *Index[T]) Remove(rule *Rule, owner T) { x.remove(entry[T]{rule, owner}, rule.terms) }

// Candidates visits, once each and in no fixed order, every rule for which
// Match could return true or an error.
func (x *Index[T]) Candidates(m *message.Message, visit func(*Rule, T)) {
	for _, e := range x.entries {
		visit(e.rule, e.owner)
	}
	for _, b := range x.branches {
		switch got := b.probe.property.read(m); {
		case got.class == b.probe.class:
			if child := b.children[keyOf(got)]; child != nil {
				child.Candidates(m, visit)
			}
		case got.class == classMissing && b.probe.failsOnMissing, got.class > classNull && b.probe.failsOnOtherClass:
			b.visitAll(map[entry[T]]bool{}, visit)
		}
	}
}

func (b *branch[T]) visitAll(seen map[entry[T]]bool, visit func(*Rule, T)) {
	for _, child := range b.children {
		for _, e := range child.entries {
			if !seen[e] {
				seen[e] = true
				visit(e.rule, e.owner)
			}
		}
		for _, deeper := range child.branches {
			deeper.visitAll(seen, visit)
		}
	}
}

func (x *Index[T]) find(p probe) int {
	return slices.IndexFunc(x.branches, func(b *branch[T]) bool { return b.probe == p })
}

func (x *Index[T]) add(e entry[T], terms []term) {
	if len(terms) == 0 {
		x.entries = append(x.entries, e)
		return
	}
	i := x.find(terms[0].probe)
	if i < 0 {
		i = len(x.branches)
		x.branches = append(x.branches, &branch[T]{probe: terms[0].probe, children: map[message.Value]*Index[T]{}})
	}
	b := x.branches[i]
	for _, key := range terms[0].keys {
		if b.children[key] == nil {
			b.children[key] = &Index[T]{}
		}
		b.children[key].add(e, terms[1:])
	}
}

func (x *Index[T]) remove(e entry[T], terms []term) {
	if len(terms) == 0 {
		x.entries = slices.DeleteFunc(x.entries, func(other entry[T]) bool { return other == e })
		return
	}
	i := x.find(terms[0].probe)
	if i < 0 {
		return
	}
	b := x.branches[i]
	for _, key := range terms[0].keys {
		if child := b.children[key]; child != nil {
			if child.remove(e, terms[1:]); len(child.entries)+len(child.branches) == 0 {
				delete(b.children, key)
			}
		}
	}
	if len(b.children) == 0 {
		x.branches = slices.Delete(x.branches, i, i+1)
	}
}

// keyOf is the same for all equal operands of one class.
func keyOf(o operand) message.Value {
	switch o.class {
	case classString:
		return message.String(o.value.Text())
	case classNumber:
		return message.Float(o.value.Float() + 0) // adding 0 turns -0 into 0
	default:
		return o.value
	}
}

// termsOf returns the equalities with which c begins. Those further on cannot
// rule it out, because a condition before them might fail. An IN ends the list,
// so that a rule's places in the index do not multiply.
func termsOf(c condition) []term {
	parts := conjuncts(c)
	var terms []term
	for i, part := range parts {
		t, ok := termOf(part)
		if !ok {
			break
		}
		t.probe.failsOnMissing = t.probe.failsOnOtherClass && i < len(parts)-1
		if terms = append(terms, t); len(t.keys) > 1 {
			break
		}
	}
	return terms
}

func conjuncts(c condition) []condition {
	all, ok := c.(junction)
	if !ok || all.decisive != no {
		return []condition{c}
	}
	var parts []condition
	for _, part := range all.parts {
		parts = append(parts, conjuncts(part)...)
	}
	return parts
}

func termOf(c condition) (term, bool) {
	switch c := c.(type) {
	case correlates:
		return term{probe{property: c.property, class: c.want.class}, []message.Value{keyOf(c.want)}}, true
	case membership:
		return termFor(c.value, c.items...)
	case comparison:
		if c.operator != "=" {
			return term{}, false
		}
		if _, constantFirst := c.left.(literal); constantFirst {
			return termFor(c.right, c.left)
		}
		return termFor(c.left, c.right)
	default:
		return term{}, false
	}
}

func termFor(subject expression, constants ...expression) (term, bool) {
	p, ok := subject.(property)
	first, _ := constants[0].(literal)
	if !ok || first.class <= classNull {
		return term{}, false
	}
	t := term{probe: probe{property: p, class: first.class, failsOnOtherClass: true}}
	for _, e := range constants {
		constant, _ := e.(literal)
		if constant.class != first.class {
			return term{}, false
		}
		if key := keyOf(constant.operand); !slices.Contains(t.keys, key) {
			t.keys = append(t.keys, key)
		}
	}
	return t, true
}
