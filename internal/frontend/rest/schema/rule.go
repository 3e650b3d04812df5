package schema

import (
	"bytes"
	"cmp"
	"time"

	"example.com/halfway/broker/filter"
	"example.com/halfway/broker/message"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/strictjson"
)

// Rule chooses messages for a subscription. With no filter it matches them all.
type Rule struct {
	Name             string       `json:"name"`
	Filter           *string      `json:"filter,omitempty"` // SQL
	Parameters       Properties   `json:"parameters,omitempty"`
	Correlation      *Correlation `json:"correlation,omitempty"`
	MatchNone        bool         `json:"matchNone,omitempty"`
	Action           *string      `json:"action,omitempty"` // SQL
	ActionParameters Properties   `json:"actionParameters,omitempty"`
}

// Correlation is a correlation filter, with its properties in a form for people.
type Correlation struct {
	filter.Correlation
	Properties Properties `json:"properties,omitempty"`
}

// UnmarshalJSON refuses unknown names, since a misspelt field would widen the filter.
func (c *Correlation) UnmarshalJSON(data []byte) error {
	type plain Correlation
	return strictjson.Decode(bytes.NewReader(data), (*plain)(c))
}

// RuleOf returns the JSON form of a rule.
func RuleOf(spec filter.Spec) Rule {
	rule := Rule{Name: spec.Name, MatchNone: spec.Filter.False}
	if sql := spec.Filter.SQL; sql != nil {
		rule.Filter, rule.Parameters = new(sql.Text), Properties(sql.Parameters)
	}
	if sql := spec.Action; sql != nil {
		rule.Action, rule.ActionParameters = new(sql.Text), Properties(sql.Parameters)
	}
	if c := spec.Filter.Correlation; c != nil {
		rule.Correlation = &Correlation{*c, Properties(c.Properties)}
	}
	return rule
}

// Compile checks r and returns it ready to run.
func (r Rule) Compile() (*filter.Rule, error) {
	if r.Filter == nil && len(r.Parameters) > 0 || r.Action == nil && len(r.ActionParameters) > 0 {
		return nil, fault.New(fault.Invalid, "rule %.60q has parameters but no SQL that uses them; remove them", r.Name)
	}
	spec := filter.Spec{Name: r.Name, Filter: filter.Filter{False: r.MatchNone}}
	if r.Filter != nil {
		spec.Filter.SQL = &filter.SQL{Text: *r.Filter, Parameters: message.Properties(r.Parameters)}
	}
	if r.Action != nil {
		spec.Action = &filter.SQL{Text: *r.Action, Parameters: message.Properties(r.ActionParameters)}
	}
	if r.Correlation != nil {
		spec.Filter.Correlation = new(r.Correlation.Correlation)
		spec.Filter.Correlation.Properties = message.Properties(r.Correlation.Properties)
	}
	return filter.Compile(spec)
}

// Trial asks what a rule would make of a message.
type Trial struct {
	Rule    Rule    `json:"rule"`
	Message Message `json:"message"`
}

// TrialResult is the answer to a Trial whose rule parses.
type TrialResult struct {
	Matches bool     `json:"matches"`
	Error   string   `json:"error,omitempty"`   // why the filter or the action failed
	Message *Message `json:"message,omitempty"` // as the action left it
}

// Run holds the trial.
func (t Trial) Run() (result TrialResult, err error) {
	t.Rule.Name = cmp.Or(t.Rule.Name, filter.DefaultRuleName)
	rule, err := t.Rule.Compile()
	if err != nil {
		return result, err
	}
	m, err := t.Message.Message()
	if err != nil {
		return result, err
	}
	m.Sequence, m.EnqueuedAt = t.Message.BrokerProperties.SequenceNumber, time.Now()
	var failure error
	if result.Matches, failure = rule.Match(m); result.Matches && rule.HasAction() {
		m, failure = rule.Apply(m)
		result.Message = &t.Message
		result.Message.BrokerProperties, result.Message.UserProperties = BrokerPropertiesOf(m), Properties(m.Properties)
	}
	if failure != nil {
		result.Error = failure.Error()
	}
	return result, nil
}
