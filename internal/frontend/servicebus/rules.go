package servicebus

import (
	"math"

	"example.com/halfway/broker"
	"example.com/halfway/broker/filter"
	"example.com/halfway/internal/amqp/codec"
	"example.com/halfway/internal/frontend/servicebus/convert"
)

// Descriptors of a rule and its parts. Azure's really have different numbers of digits.
const (
	typeRule              = 0x13700000004
	typeNoAction          = 0x13700000005
	typeSQLAction         = 0x13700000006
	typeSQLFilter         = 0x1370000006
	typeTrueFilter        = 0x1370000007
	typeFalseFilter       = 0x1370000008
	typeCorrelationFilter = 0x1370000009

	sqlCompatibilityLevel = 20
)

type correlationField struct {
	key   string
	value *string
}

// correlationFields are in the order in which a rule lists them.
func correlationFields(c *filter.Correlation) []correlationField {
	return []correlationField{
		{"correlation-id", &c.CorrelationID}, {"message-id", &c.MessageID}, {"to", &c.To}, {"reply-to", &c.ReplyTo},
		{"label", &c.Label}, {"session-id", &c.SessionID}, {"reply-to-session-id", &c.ReplyToSessionID}, {"content-type", &c.ContentType},
	}
}

func (m *operation) addRule() (err error) {
	description := m.Body.Get("rule-description").Clone() // the rule keeps what it borrows
	spec := filter.Spec{Name: m.Body.Get("rule-name").Text()}
	if text := description.Get("sql-rule-action").Get("expression").Text(); text != "" {
		spec.Action = &filter.SQL{Text: text}
	}
	sql, correlation := description.Get("sql-filter"), description.Get("correlation-filter")
	switch {
	case sql.Kind() == codec.Map:
		spec.Filter.SQL = &filter.SQL{Text: sql.Get("expression").Text()}
	case correlation.Kind() == codec.Map:
		if spec.Filter.Correlation, err = readCorrelation(correlation); err != nil {
			return err
		}
	default:
		return errField("rule-description", "a map with an sql-filter or a correlation-filter")
	}
	return m.source.Entity().AddRule(m.client.ctx, spec)
}

func readCorrelation(entries codec.Value) (c *filter.Correlation, err error) {
	c = new(filter.Correlation)
	for _, field := range correlationFields(c) {
		v := entries.Get(field.key)
		if !v.IsText() && !v.IsNull() { // to ignore it would widen the filter
			return nil, errField(field.key, "a string or null")
		}
		*field.value = v.Text()
	}
	c.Properties, err = convert.AppendProperties(nil, entries.Get("properties"))
	return c, err
}

func (m *operation) removeRule() error {
	return m.source.Entity().RemoveRule(m.client.ctx, m.Body.Get("rule-name").Text())
}

func (m *operation) listRules() error {
	rules, err := m.source.Entity().Rules()
	skip, top := m.page(math.MaxInt32)
	rules = rules[min(skip, len(rules)):]
	w := m.entry("rules")
	list := w.List()
	for _, rule := range rules[:min(top, len(rules))] {
		entries := w.Map()
		writeRule(m.entry("rule-description"), rule)
		w.End(entries)
	}
	w.End(list)
	return err
}

func writeRule(w *codec.Writer, rule broker.Rule) {
	list := w.Composite(typeRule)
	switch f := rule.Filter; {
	case f.SQL != nil:
		writeSQL(w, typeSQLFilter, f.SQL)
	case f.Correlation != nil:
		writeCorrelation(w, f.Correlation)
	case f.False:
		w.End(w.Composite(typeFalseFilter))
	default:
		w.End(w.Composite(typeTrueFilter))
	}
	if rule.Action != nil {
		writeSQL(w, typeSQLAction, rule.Action)
	} else {
		w.End(w.Composite(typeNoAction))
	}
	w.String(rule.Name)
	w.Timestamp(rule.CreatedAt)
	w.End(list)
}

func writeSQL(w *codec.Writer, descriptor uint64, sql *filter.SQL) {
	list := w.Composite(descriptor)
	w.String(sql.Text)
	w.Int(sqlCompatibilityLevel)
	w.End(list)
}

func writeCorrelation(w *codec.Writer, c *filter.Correlation) {
	list := w.Composite(typeCorrelationFilter)
	for _, field := range correlationFields(c) {
		if *field.value == "" {
			w.Null()
		} else {
			w.String(*field.value)
		}
	}
	convert.WriteProperties(w, c.Properties)
	w.End(list)
}
