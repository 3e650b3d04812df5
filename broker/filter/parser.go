package filter

import (
	"slices"
)

// parser reads one filter or action. After its first error it yields only the
// end of the input, so that the grammar needs no error checks of its own.
type parser struct {
	source     string
	tokens     []token
	parameters []parameter
	depth      int
	err        error
}

type parameter struct {
	name  string
	value operand
	used  bool
}

// node is a condition or a value: inside parentheses, either may turn up.
type node struct {
	condition condition
	value     expression
	start     token
}

func (p *parser) peek() token { return p.tokens[0] }

func (p *parser) next() token {
	t := p.tokens[0]
	if t.kind != tokenEnd {
		p.tokens = p.tokens[1:]
	}
	return t
}

func (p *parser) accept(text string) bool {
	found := p.peek().is(text)
	if found {
		p.next()
	}
	return found
}

func (p *parser) expect(text string) {
	if !p.accept(text) {
		p.unexpected(p.peek(), text)
	}
}

func (p *parser) unexpected(t token, wanted string) { p.fail(t, "expected %s, found %s", wanted, t) }

func (p *parser) fail(at token, format string, args ...any) {
	if p.err == nil {
		p.err = syntaxError(p.source, at.offset, format, args...)
	}
	p.tokens = p.tokens[len(p.tokens)-1:]
}

// nested runs parse one level deeper.
func (p *parser) nested(parse func() node) node {
	if p.depth == MaxDepth {
		p.fail(p.peek(), "this is nested more than %d deep; simplify it", MaxDepth)
		return node{}
	}
	p.depth++
	defer func() { p.depth-- }()
	return parse()
}

func (p *parser) asCondition(n node) condition {
	if n.condition == nil {
		p.fail(n.start, "a value is not a condition; compare it with something, as in x = TRUE")
	}
	return n.condition
}

func (p *parser) asValue(n node) expression {
	if n.value == nil {
		p.fail(n.start, "a value is needed here, not a condition")
	}
	return n.value
}

func (p *parser) filter() condition {
	n := p.disjunction()
	if p.peek().kind != tokenEnd {
		p.unexpected(p.peek(), "an operator or the end")
	}
	return p.asCondition(n)
}

// action reads statements. The semicolon between them is optional, as on Azure.
func (p *parser) action() []statement {
	var statements []statement
	for len(statements) == 0 || p.peek().kind != tokenEnd {
		switch t := p.next(); {
		case t.is("SET"):
			start := p.peek()
			target := p.property()
			if target.system != nil && target.system.set == nil {
				p.fail(start, "%s cannot be set; the broker assigns it", target)
			}
			p.expect("=")
			statements = append(statements, statement{target, p.value()})
		case t.is("REMOVE"):
			statements = append(statements, statement{target: p.property()})
		default:
			p.unexpected(t, "SET or REMOVE")
			return nil
		}
		p.accept(";")
	}
	return statements
}

func (p *parser) disjunction() node { return p.junction("OR", yes, p.conjunction) }
func (p *parser) conjunction() node { return p.junction("AND", no, p.negation) }

func (p *parser) junction(keyword string, decisive truth, part func() node) node {
	first := part()
	if !p.peek().is(keyword) {
		return first
	}
	joined := junction{decisive, []condition{p.asCondition(first)}}
	for p.accept(keyword) {
		joined.parts = append(joined.parts, p.asCondition(part()))
	}
	return node{condition: joined, start: first.start}
}

func (p *parser) negation() node {
	if start := p.peek(); p.accept("NOT") {
		return node{condition: negation{p.asCondition(p.nested(p.negation))}, start: start}
	}
	return p.predicate()
}

func (p *parser) predicate() node {
	if start := p.peek(); p.accept("EXISTS") {
		p.expect("(")
		test := existence{p.property()}
		p.expect(")")
		return node{condition: test, start: start}
	}
	left := p.sum()
	var test condition
	negated := p.accept("NOT")
	switch t := p.peek(); {
	case p.accept("IN"):
		test = membership{p.asValue(left), p.list()}
	case p.accept("LIKE"):
		test = p.like(p.asValue(left))
	case negated:
		p.unexpected(t, "IN or LIKE")
	case p.accept("IS"):
		subject, ok := left.value.(property)
		if !ok {
			p.fail(left.start, "IS NULL applies only to a property")
		}
		negated = p.accept("NOT")
		p.expect("NULL")
		test = nullness{subject}
	case slices.ContainsFunc([]string{"=", "<>", "!=", "<", "<=", ">", ">="}, t.is):
		test = comparison{p.next().text, p.asValue(left), p.value()}
	default:
		return left
	}
	if negated {
		test = negation{test}
	}
	return node{condition: test, start: left.start}
}

func (p *parser) list() []expression {
	p.expect("(")
	items := []expression{p.value()}
	for p.accept(",") {
		items = append(items, p.value())
	}
	p.expect(")")
	return items
}

func (p *parser) like(subject expression) condition {
	text := func() expression {
		start, e := p.peek(), p.value()
		if constant, ok := e.(literal); ok && constant.class != classString {
			p.fail(start, "LIKE and ESCAPE take text in 'single quotes'")
		}
		return e
	}
	pattern, escape := text(), expression(literal{stringOperand("")})
	if p.accept("ESCAPE") {
		escape = text()
	}
	return newLikeness(subject, pattern, escape)
}
