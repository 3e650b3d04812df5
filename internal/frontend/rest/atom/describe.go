package atom

import (
	"math"
	"strings"

	"example.com/halfway/broker/message"
	"example.com/halfway/internal/frontend/rest/schema"
	"example.com/halfway/internal/keys"
)

// azureKind is the kind's name in Azure's elements and errors.
func azureKind(kind schema.Kind) string { return capitalised(string(kind)) }

func capitalised(word string) string { return strings.ToUpper(word[:1]) + word[1:] }

func descriptionName(kind schema.Kind) string {
	if kind == schema.Buffer {
		return "MessageBufferPolicy"
	}
	return azureKind(kind) + "Description"
}

func (d *document) describeEntity(entity schema.Entity, access []keys.Rule) {
	if entity.Kind == schema.Buffer {
		d.text("Authorization", "Required")
	}
	for _, field := range entity.Given() {
		if field.Atom != "" && field.String() != "" {
			d.text(field.Atom, field.Azure())
		}
	}
	if entity.Kind == schema.Buffer {
		d.text("OverflowPolicy", "RejectIncomingMessage")
		return
	}
	counts := entity.Counts
	if entity.Kind == schema.Topic {
		d.number("SubscriptionCount", counts.Subscriptions)
		d.number("SqlFilterCount", counts.SQLFilters)
		d.number("CorrelationFilterCount", counts.CorrelationFilters)
	} else {
		d.number("MessageCount", counts.Messages())
	}
	d.number("SizeInBytes", counts.Bytes)
	if len(access) > 0 {
		d.element("AuthorizationRules", func() { d.describeAccess(access) })
	}
	d.time("CreatedAt", entity.Created)
	d.time("UpdatedAt", entity.Updated)
	if entity.Accessed.IsZero() && entity.Kind == schema.Subscription {
		entity.Accessed = entity.Created // as on Azure, where only queues and topics start unaccessed
	}
	d.time("AccessedAt", entity.Accessed)
	d.element("CountDetails", func() {
		d.number("d2p1:ActiveMessageCount", counts.Active)
		d.number("d2p1:DeadLetterMessageCount", counts.DeadLetters)
		d.number("d2p1:ScheduledMessageCount", counts.Scheduled)
		d.number("d2p1:TransferMessageCount", counts.Transfer)
		d.number("d2p1:TransferDeadLetterMessageCount", counts.TransferDeadLetters)
	}, "xmlns:d2p1", countsNamespace)
	d.text("EntityAvailabilityStatus", "Available")
}

func (d *document) describeAccess(rules []keys.Rule) {
	for _, rule := range rules {
		d.element("AuthorizationRule", func() {
			d.text("ClaimType", "SharedAccessKey")
			d.text("ClaimValue", "None")
			d.element("Rights", func() {
				for right := range strings.SplitSeq(rule.Rights.String(), ",") {
					d.text("AccessRights", capitalised(right))
				}
			})
			d.text("KeyName", rule.Name)
			if rule.Primary != "" { // .NET's client throws at an empty one
				d.text("PrimaryKey", rule.Primary)
				d.text("SecondaryKey", rule.Secondary)
			}
		}, "i:type", "SharedAccessAuthorizationRule")
	}
}

func (d *document) describeRule(rule schema.Rule) {
	sql := func(name, typeName, text string, parameters schema.Properties) {
		d.element(name, func() {
			d.text("SqlExpression", text)
			d.number("CompatibilityLevel", 20)
			d.describePairs("Parameters", parameters)
		}, "i:type", typeName)
	}
	switch {
	case rule.Filter != nil:
		sql("Filter", "SqlFilter", *rule.Filter, rule.Parameters)
	case rule.MatchNone:
		sql("Filter", "FalseFilter", "1=0", nil)
	case rule.Correlation == nil:
		sql("Filter", "TrueFilter", "1=1", nil)
	default:
		d.element("Filter", func() {
			for _, field := range rule.Correlation.Fields() {
				if *field.Value != "" {
					d.text(field.Name, *field.Value)
				}
			}
			d.describePairs("Properties", rule.Correlation.Properties)
		}, "i:type", "CorrelationFilter")
	}
	if rule.Action != nil {
		sql("Action", "SqlRuleAction", *rule.Action, rule.ActionParameters)
	} else {
		d.element("Action", nil, "i:type", "EmptyRuleAction")
	}
	d.text("Name", rule.Name)
}

func (d *document) describePairs(name string, pairs schema.Properties) {
	if len(pairs) == 0 {
		return
	}
	d.element(name, func() {
		for _, pair := range pairs {
			d.element("KeyValueOfstringanyType", func() {
				d.text("Key", pair.Name)
				d.text("Value", pair.Value.String(), "i:type", "d6p1:"+d.typeOf(pair.Value), "xmlns:d6p1", typesNamespace)
			})
		}
	})
}

// typeOf is one of the few types that Azure's clients read.
func (d *document) typeOf(v message.Value) string {
	switch {
	case d.longs && (v.IsSigned() && v.Int() < math.MinInt32 || v.Int() > math.MaxInt32):
		return "long"
	case v.IsSigned(), v.IsUnsigned() && v.Int() >= 0:
		return "int"
	case v.IsFloat(), v.IsUnsigned():
		return "double"
	case v.Kind() == message.KindBool:
		return "boolean"
	case v.Kind() == message.KindTimestamp:
		return "dateTime"
	default:
		return "string"
	}
}
