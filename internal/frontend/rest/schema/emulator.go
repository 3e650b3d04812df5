package schema

import (
	"fmt"
	"strings"

	"example.com/halfway/broker/message"
	"example.com/halfway/internal/fault"
)

// emulatorConfig is the UserConfig in the Config.json of Microsoft's Service Bus or Event Hubs emulator.
type emulatorConfig struct {
	Namespaces      []struct{ Queues, Topics []emulatorEntity }
	NamespaceConfig []emulatorHubs
}

type emulatorEntity struct {
	Name          string
	Properties    Properties
	Subscriptions []emulatorEntity
	Rules         []emulatorRule
}

type emulatorRule struct {
	Name       string
	Properties struct {
		FilterType        string
		CorrelationFilter *Correlation
		SQLFilter, Action *struct{ SQLExpression string }
	}
}

func (c *emulatorConfig) manifest() (m Manifest, err error) {
	if len(c.Namespaces) == 0 && len(c.NamespaceConfig) == 1 {
		return c.NamespaceConfig[0].manifest()
	}
	if len(c.Namespaces) != 1 {
		return m, fault.New(fault.Invalid, "UserConfig has %d Namespaces; give it one, whose entities go into the namespace of your key", len(c.Namespaces))
	}
	add := func(kind Kind, path string, entity emulatorEntity) {
		definition, failure := entity.definition(kind, path)
		if m.Entities = append(m.Entities, definition); err == nil && failure != nil {
			err = fmt.Errorf("%s %.80q: %w", kind, path, failure)
		}
	}
	for _, queue := range c.Namespaces[0].Queues {
		add(Queue, queue.Name, queue)
	}
	for _, topic := range c.Namespaces[0].Topics {
		add(Topic, topic.Name, topic)
		for _, subscription := range topic.Subscriptions {
			add(Subscription, SubscriptionPath(topic.Name, subscription.Name), subscription)
		}
	}
	return m, err
}

func (e emulatorEntity) definition(kind Kind, path string) (d Definition, err error) {
	values := map[string]string{}
	for _, p := range message.Properties(e.Properties) {
		values[p.Name] = p.Value.String()
	}
	d = Definition{Kind: kind, Path: path}
	for _, r := range e.Rules {
		rule, given := Rule{Name: r.Name}, r.Properties
		switch filterType := strings.ToLower(given.FilterType); {
		case given.SQLFilter != nil && (filterType == "sql" || filterType == ""):
			rule.Filter = &given.SQLFilter.SQLExpression
		case given.CorrelationFilter != nil && (filterType == "correlation" || filterType == ""):
			rule.Correlation = given.CorrelationFilter
		default:
			return d, fault.New(fault.Invalid, "rule %.60q has no filter of its FilterType; give Sql with a SqlFilter, or Correlation with a CorrelationFilter", r.Name)
		}
		if given.Action != nil && given.Action.SQLExpression != "" {
			rule.Action = &given.Action.SQLExpression
		}
		d.Rules = append(d.Rules, rule)
	}
	d.Settings, err = SettingsFromAzure(kind, values)
	return d, err
}
