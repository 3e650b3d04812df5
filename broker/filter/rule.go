// Package filter compiles and runs the rules by which a subscription chooses
// and changes messages: Azure Service Bus's SQL filters, correlation filters
// and actions.
package filter

import (
	"strings"
	"unicode/utf8"

	"example.com/halfway/broker/message"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/names"
)

// DefaultRuleName is the name of the rule that a subscription starts with.
const DefaultRuleName = "$Default"

// The dead-letter reasons for errors from Match and from Apply.
const (
	FilterFailed = "FilterException"
	ActionFailed = "RuleActionException"
)

// Limits of a rule.
const (
	MaxLength     = 1024     // characters in a filter or an action
	MaxDepth      = 64       // nested parentheses, signs and NOTs
	MaxNameLength = 50       // characters
	MaxValueBytes = 16 << 10 // all parameters of an expression, or all of a correlation filter
)

// Spec is a rule as it is written and stored.
type Spec struct {
	Name   string `json:"name"`
	Filter Filter `json:"filter"`
	Action *SQL   `json:"action,omitempty"`
}

// Filter has at most one field set. The zero Filter matches every message.
type Filter struct {
	SQL         *SQL         `json:"sql,omitempty"`
	Correlation *Correlation `json:"correlation,omitempty"`
	False       bool         `json:"false,omitempty"` // matches none
}

// SQL is a filter or an action, with the values of its parameters. Their names start with @.
type SQL struct {
	Text       string             `json:"text"`
	Parameters message.Properties `json:"parameters,omitempty"`
}

// Correlation matches a message that equals it in every field that is not empty.
type Correlation struct {
	CorrelationID    string             `json:"correlationId,omitempty"`
	MessageID        string             `json:"messageId,omitempty"`
	To               string             `json:"to,omitempty"`
	ReplyTo          string             `json:"replyTo,omitempty"`
	Label            string             `json:"label,omitempty"`
	SessionID        string             `json:"sessionId,omitempty"`
	ReplyToSessionID string             `json:"replyToSessionId,omitempty"`
	ContentType      string             `json:"contentType,omitempty"`
	Properties       message.Properties `json:"properties,omitempty"`
}

// CorrelationField is a system property in a Correlation, under Azure's name.
type CorrelationField struct {
	Name  string
	Value *string
}

// Fields returns the system properties of c, in Azure's order.
func (c *Correlation) Fields() []CorrelationField {
	return []CorrelationField{
		{"CorrelationId", &c.CorrelationID}, {"MessageId", &c.MessageID}, {"To", &c.To}, {"ReplyTo", &c.ReplyTo}, {"Label", &c.Label},
		{"SessionId", &c.SessionID}, {"ReplyToSessionId", &c.ReplyToSessionID}, {"ContentType", &c.ContentType},
	}
}

// Rule is a compiled Spec. It never changes and is safe for concurrent use.
type Rule struct {
	spec      Spec
	condition condition
	terms     []term
	action    []statement
}

// Compile checks a rule, and keeps spec, which must not change afterwards. Its
// errors are fault.Invalid, and wrap a *SyntaxError where there is a position.
func Compile(spec Spec) (*Rule, error) {
	if err := checkName(spec.Name); err != nil {
		return nil, err
	}
	rule := &Rule{spec: spec}
	var err error
	if rule.condition, err = spec.Filter.compile(); err != nil {
		return nil, err
	}
	rule.terms = termsOf(rule.condition)
	if spec.Action != nil {
		if rule.action, err = parse("action", *spec.Action, (*parser).action); err != nil {
			return nil, err
		}
	}
	return rule, nil
}

// Spec returns what r was compiled from. The caller must not change it.
func (r *Rule) Spec() Spec { return r.spec }

// HasAction reports whether r changes the messages that it matches.
func (r *Rule) HasAction() bool { return r.action != nil }

// Match reports whether the filter is true of m. It fails on operands of the
// wrong type, overflow and division by zero.
func (r *Rule) Match(m *message.Message) (bool, error) {
	t, err := r.condition.test(m)
	return err == nil && t == yes, err
}

// Apply returns a copy of m that carries the rule's name and the changes of its
// action. With an error, it is the copy as the earlier statements left it.
func (r *Rule) Apply(m *message.Message) (*message.Message, error) {
	changed := m.Clone()
	changed.Properties.Set(message.RuleName, message.String(r.spec.Name))
	for _, s := range r.action {
		if err := s.run(changed); err != nil {
			return changed, err
		}
	}
	return changed, nil
}

func checkName(name string) error {
	if strings.EqualFold(name, DefaultRuleName) {
		return nil
	}
	if name == "" || strings.Contains(name, "/") || utf8.RuneCountInString(name) > MaxNameLength {
		return fault.New(fault.Invalid, "%.60q cannot name a rule; use 1 to %d characters and no slash", name, MaxNameLength)
	}
	_, err := names.Parse(name)
	return err
}

func (f Filter) compile() (condition, error) {
	switch {
	case f.SQL != nil && f.Correlation != nil, f.False && (f.SQL != nil || f.Correlation != nil):
		return nil, fault.New(fault.Invalid, "a rule has one filter; give either SQL or correlation fields")
	case f.SQL != nil:
		return parse("filter", *f.SQL, (*parser).filter)
	case f.Correlation != nil:
		return f.Correlation.compile()
	default:
		return truthOf(!f.False), nil
	}
}

func (c *Correlation) compile() (condition, error) {
	all, size := junction{decisive: no}, c.Properties.Size()
	for _, field := range c.Fields() {
		if want := *field.Value; want != "" {
			all.parts = append(all.parts, correlates{property{field.Name, findSystemProperty(field.Name)}, stringOperand(want)})
			size += len(want)
		}
	}
	for _, p := range c.Properties {
		all.parts = append(all.parts, correlates{property{name: p.Name}, operandOf(p.Value)})
	}
	switch {
	case len(all.parts) == 0:
		return nil, fault.New(fault.Invalid, "the correlation filter is empty; give it at least one field or property")
	case size > MaxValueBytes:
		return nil, fault.New(fault.Invalid, "the correlation filter holds more than %d bytes; shorten it", MaxValueBytes)
	}
	return all, nil
}

// parse reads a filter or an action, as named by what, with the given grammar.
func parse[T any](what string, sql SQL, grammar func(*parser) T) (result T, err error) {
	if len(sql.Text) > MaxLength*utf8.UTFMax || utf8.RuneCountInString(sql.Text) > MaxLength {
		return result, fault.New(fault.Invalid, "the %s is longer than %d characters; split it into several rules", what, MaxLength)
	}
	if sql.Parameters.Size() > MaxValueBytes {
		return result, fault.New(fault.Invalid, "the %s's parameters hold more than %d bytes; shorten them", what, MaxValueBytes)
	}
	p := parser{source: sql.Text}
	for _, given := range sql.Parameters {
		p.parameters = append(p.parameters, parameter{name: given.Name, value: operandOf(given.Value)})
	}
	if p.tokens, p.err = lex(sql.Text); p.err == nil {
		result = grammar(&p)
	}
	if p.err != nil {
		return result, fault.New(fault.Invalid, "the %s does not parse at %w", what, p.err)
	}
	for _, given := range p.parameters {
		if !given.used {
			return result, fault.New(fault.Invalid, "the %s does not use parameter %.60q; use it or remove it", what, given.name)
		}
	}
	return result, nil
}
