package atom

import (
	"encoding/xml"
	"errors"
	"io"
	"strings"

	"example.com/halfway/broker/filter"
	"example.com/halfway/broker/message"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/frontend/rest/schema"
	"example.com/halfway/internal/keys"
	"example.com/halfway/internal/textfile"
)

// maxEntry bounds a request's body, and with it the nesting.
const maxEntry = 128 << 10

// element is any XML element. Clients' prefixes vary, so only local names count.
type element struct {
	XMLName  xml.Name
	Type     string    `xml:"type,attr"`
	Nil      string    `xml:"nil,attr"`
	Text     string    `xml:",chardata"`
	Children []element `xml:",any"`
}

// readEntry returns the description in an Atom entry.
func readEntry(body io.Reader) (*element, error) {
	text, err := textfile.ReadAll(io.LimitReader(body, maxEntry+1))
	if len(text) > maxEntry {
		return nil, fault.New(fault.TooLarge, "the entry is larger than %d KiB; shorten it", maxEntry>>10)
	}
	var entry element
	decoder := xml.NewDecoder(strings.NewReader(text))
	decoder.CharsetReader = func(_ string, decoded io.Reader) (io.Reader, error) { return decoded, nil }
	if err = errors.Join(err, decoder.Decode(&entry)); err != nil {
		return nil, fault.New(fault.Invalid, "the body is not an Atom entry: %w", err)
	}
	if described := entry.child("content").children(); len(described) > 0 {
		return &described[0], nil
	}
	return nil, fault.New(fault.Invalid, "the entry describes nothing; put a QueueDescription, a TopicDescription or the like in its content")
}

// The methods take a nil element as one that is absent.

func (e *element) children() []element {
	if e == nil {
		return nil
	}
	return e.Children
}

func (e *element) child(name string) *element {
	for i, child := range e.children() {
		if child.XMLName.Local == name && child.Nil != "true" {
			return &e.Children[i]
		}
	}
	return nil
}

func (e *element) text() string {
	if e == nil {
		return ""
	}
	return e.Text
}

func (e *element) typeName() string {
	if e == nil {
		return ""
	}
	return e.Type[strings.IndexByte(e.Type, ':')+1:]
}

func (e *element) definition(path string) (d schema.Definition, err error) {
	d.Path = path
	for _, kind := range schema.Kinds() {
		if descriptionName(kind) == e.XMLName.Local {
			d.Kind = kind
		}
	}
	if d.Kind == "" {
		return d, fault.New(fault.Invalid, "a %.60s cannot be put at /%s; describe a queue, a topic, a subscription or a message buffer", e.XMLName.Local, path)
	}
	if given := strings.TrimSpace(e.child("Authorization").text()); given != "" && given != "Required" {
		return d, fault.New(fault.Invalid, "every request needs a key; set Authorization to Required, or leave it out")
	}
	if first := e.child("DefaultRuleDescription"); first != nil {
		rule, err := first.rule(filter.DefaultRuleName)
		if err != nil {
			return d, err
		}
		if name := first.child("Name").text(); name != "" {
			rule.Name = name
		}
		d.Rules = []schema.Rule{rule}
	}
	values := map[string]string{}
	for _, child := range e.Children {
		values[child.XMLName.Local] = child.Text
	}
	d.Settings, err = schema.SettingsFromAzure(d.Kind, values)
	return d, err
}

func (e *element) accessRules() (rules []keys.Rule, err error) {
	for _, given := range e.child("AuthorizationRules").children() {
		var rights []string
		for _, right := range given.child("Rights").children() {
			rights = append(rights, right.Text)
		}
		rule := keys.Rule{Name: given.child("KeyName").text(), Primary: given.child("PrimaryKey").text(), Secondary: given.child("SecondaryKey").text()}
		if rule.Rights, err = keys.ParseRights(strings.Join(rights, ",")); err != nil {
			return nil, err
		}
		rules = append(rules, rule)
	}
	return rules, nil
}

func (e *element) rule(name string) (rule schema.Rule, err error) {
	rule.Name = name
	switch given := e.child("Filter"); {
	case given == nil, given.typeName() == "TrueFilter":
	case given.typeName() == "FalseFilter":
		rule.MatchNone = true
	case given.typeName() == "SqlFilter":
		rule.Filter = new(given.child("SqlExpression").text())
		rule.Parameters, err = given.child("Parameters").pairs()
	case given.typeName() == "CorrelationFilter":
		rule.Correlation = &schema.Correlation{}
		for _, field := range rule.Correlation.Fields() {
			*field.Value = given.child(field.Name).text()
		}
		rule.Correlation.Properties, err = given.child("Properties").pairs()
	default:
		err = fault.New(fault.Invalid, "%.60q is not a type of filter; use SqlFilter, CorrelationFilter, TrueFilter or FalseFilter", given.Type)
	}
	switch given := e.child("Action"); {
	case err != nil, given.typeName() == "EmptyRuleAction", given.typeName() == "" && len(given.children()) == 0:
	case given.typeName() == "SqlRuleAction":
		rule.Action = new(given.child("SqlExpression").text())
		rule.ActionParameters, err = given.child("Parameters").pairs()
	default:
		err = fault.New(fault.Invalid, "%.60q is not a type of action; use SqlRuleAction or EmptyRuleAction", given.Type)
	}
	return rule, err
}

func (e *element) pairs() (pairs schema.Properties, err error) {
	for _, pair := range e.children() {
		property := message.Property{Name: pair.child("Key").text()}
		if given := pair.child("Value"); given != nil {
			if property.Value, err = given.value(); err != nil {
				return nil, fault.New(fault.Invalid, "%.60q: %w", property.Name, err)
			}
		}
		pairs = append(pairs, property)
	}
	return pairs, nil
}

func (e *element) value() (message.Value, error) {
	var typeName string
	switch e.typeName() {
	case "string", "":
		return message.String(e.Text), nil
	case "int", "long": // Go's client calls every integer an int
		typeName = "int64"
	case "double":
		typeName = "float64"
	case "boolean":
		typeName = "bool"
	case "dateTime":
		typeName = "timestamp"
	default:
		return message.Value{}, fault.New(fault.Invalid, "the type %.60q is not supported; use string, int, long, double, boolean or dateTime", e.Type)
	}
	return schema.ParseTypedValue(typeName, strings.TrimSpace(e.Text))
}
