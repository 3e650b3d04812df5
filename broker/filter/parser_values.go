package filter

import (
	"slices"
	"strconv"
	"strings"
)

func (p *parser) value() expression { return p.asValue(p.sum()) }

func (p *parser) sum() node     { return p.operations(p.product, "+", "-") }
func (p *parser) product() node { return p.operations(p.signed, "*", "/", "%") }

func (p *parser) operations(part func() node, operators ...string) node {
	left := part()
	for slices.ContainsFunc(operators, p.peek().is) {
		left = node{value: arithmetic{p.next().text, p.asValue(left), p.asValue(part())}, start: left.start}
	}
	return left
}

func (p *parser) signed() node {
	sign := p.peek()
	if !p.accept("-") && !p.accept("+") {
		return p.primary()
	}
	// A signed number is one literal, so that it can be indexed and the least integer can be written.
	if p.peek().kind == tokenNumber {
		return node{value: p.number(sign.text, p.next()), start: sign}
	}
	return node{value: signed{sign.text, p.asValue(p.nested(p.signed))}, start: sign}
}

func (p *parser) primary() node {
	t := p.peek()
	var value expression
	switch {
	case p.accept("("):
		inner := p.nested(p.disjunction)
		p.expect(")")
		return inner
	case t.kind == tokenString:
		value = literal{stringOperand(p.next().text)}
	case t.kind == tokenNumber:
		value = p.number("", p.next())
	case t.kind == tokenParameter:
		value = p.parameter(p.next())
	case p.accept("TRUE"), p.accept("FALSE"):
		value = literal{boolOperand(t.is("TRUE"))}
	case p.accept("NULL"):
		value = literal{operand{class: classNull}}
	case !isName(t):
		p.unexpected(t, "a value")
	case t.kind == tokenWord && p.tokens[1].is("("):
		value = p.call()
	default:
		value = p.property()
	}
	return node{value: value, start: t}
}

func (p *parser) number(sign string, t token) expression {
	if strings.ContainsAny(t.text, ".eE") {
		number, err := strconv.ParseFloat(sign+t.text, 64)
		if err != nil {
			p.fail(t, "%s is too large for a double", t)
		}
		return literal{floatOperand(number)}
	}
	number, err := strconv.ParseInt(sign+t.text, 10, 64)
	if err != nil {
		p.fail(t, "%s does not fit in 64 bits; add .0 to make it a double", t)
	}
	return literal{integerOperand(number)}
}

func (p *parser) parameter(t token) expression {
	for i, given := range p.parameters {
		if strings.EqualFold(given.name, t.text) {
			p.parameters[i].used = true
			return literal{given.value}
		}
	}
	p.fail(t, "parameter %s has no value; give it one under that name, with the @", t)
	return nil
}

func (p *parser) call() expression {
	name := p.next()
	p.expect("(")
	defer p.expect(")")
	switch {
	case name.is("newid"):
		return newID{}
	case name.is("property"), name.is("p"):
		return namedProperty{p.asValue(p.nested(p.sum))}
	}
	p.fail(name, "there is no function %s; the functions are newid, property and p", name)
	return nil
}

func (p *parser) property() property {
	first := p.name()
	if !p.accept(".") {
		return property{name: first.text}
	}
	name := p.name()
	switch {
	case first.is("sys"):
		system := findSystemProperty(name.text)
		if system == nil {
			p.fail(name, "there is no system property %s; use one of %s", name, systemPropertyNames())
			return property{}
		}
		return property{system.name, system}
	case !first.is("user"):
		p.fail(first, "the scope %s is neither sys nor user; put a name with a dot in [brackets]", first)
	}
	return property{name: name.text}
}

func (p *parser) name() token {
	if !isName(p.peek()) {
		p.unexpected(p.peek(), "a property's name")
	}
	return p.next()
}

func isName(t token) bool {
	reserved := []string{"AND", "OR", "NOT", "IS", "NULL", "IN", "LIKE", "ESCAPE", "EXISTS", "TRUE", "FALSE", "SET", "REMOVE"}
	return t.kind == tokenName || t.kind == tokenWord && !slices.ContainsFunc(reserved, t.is)
}
