package filter

import (
	"fmt"
	"math"
	"strings"
	"time"

	"example.com/halfway/broker/message"
)

// property names a user property or, if system is set, a system property.
type property struct {
	name   string
	system *systemProperty
}

func (p property) String() string {
	if p.system != nil {
		return "sys." + p.name
	}
	return p.name
}

func (p property) evaluate(m *message.Message) (operand, error) { return p.read(m), nil }

func (p property) read(m *message.Message) operand {
	if p.system != nil {
		return p.system.get(m)
	}
	if value, found := m.Properties.Get(p.name); found {
		return operandOf(value)
	}
	return operand{}
}

type systemProperty struct {
	name string
	get  func(*message.Message) operand
	set  func(*message.Message, operand) error // nil if only the broker sets it
}

// systemProperties is never written to.
var systemProperties = [...]systemProperty{
	textField("MessageId", func(m *message.Message) *message.Value { return &m.ID }),
	textField("CorrelationId", func(m *message.Message) *message.Value { return &m.CorrelationID }),
	textField("Label", func(m *message.Message) *message.Value { return &m.Subject }),
	textField("To", func(m *message.Message) *message.Value { return &m.To }),
	textField("ReplyTo", func(m *message.Message) *message.Value { return &m.ReplyTo }),
	textField("SessionId", func(m *message.Message) *message.Value { return &m.SessionID }),
	textField("ReplyToSessionId", func(m *message.Message) *message.Value { return &m.ReplyToSessionID }),
	textField("ContentType", func(m *message.Message) *message.Value { return &m.ContentType }),
	textField("PartitionKey", func(m *message.Message) *message.Value { return &m.PartitionKey }),
	{"TimeToLive", timeToLive, setTimeToLive},
	{"ScheduledEnqueueTimeUtc", func(m *message.Message) operand { return timeOperand(m.ScheduledAt) }, setScheduledAt},
	{name: "EnqueuedTimeUtc", get: func(m *message.Message) operand { return timeOperand(m.EnqueuedAt) }},
	{name: "ExpiresAtUtc", get: expiresAt},
	{name: "SequenceNumber", get: func(m *message.Message) operand { return integerOperand(m.Sequence) }},
	{name: "EnqueuedSequenceNumber", get: func(m *message.Message) operand { return integerOperand(m.Sequence) }},
	{name: "DeliveryCount", get: func(m *message.Message) operand { return integerOperand(int64(m.DeliveryCount) + 1) }},
	{name: "Size", get: func(m *message.Message) operand { return integerOperand(int64(m.Size())) }},
	{name: "State", get: state},
	{name: "DeadLetterSource", get: deadLetterSource},
	// Azure accepts these too. No message has them while its rules run.
	{name: "ViaPartitionKey", get: unset},
	{name: "LockToken", get: unset},
	{name: "LockedUntilUtc", get: unset},
	{name: "ForcePersistence", get: func(*message.Message) operand { return boolOperand(false) }},
}

func findSystemProperty(name string) *systemProperty {
	for i := range systemProperties {
		if strings.EqualFold(systemProperties[i].name, name) {
			return &systemProperties[i]
		}
	}
	return nil
}

func systemPropertyNames() string {
	var list []string
	for _, p := range systemProperties {
		list = append(list, p.name)
	}
	return strings.Join(list, ", ")
}

// textField is a property that rules see as a string, whatever its AMQP type.
func textField(name string, field func(*message.Message) *message.Value) systemProperty {
	get := func(m *message.Message) operand {
		if field(m).IsNull() {
			return unset(m)
		}
		return stringOperand(field(m).String())
	}
	set := func(m *message.Message, value operand) error {
		*field(m) = message.String(value.String())
		return nil
	}
	return systemProperty{name, get, set}
}

func unset(*message.Message) operand { return operand{class: classNull} }

func state(m *message.Message) operand {
	return stringOperand([...]string{message.Active: "Active", message.Deferred: "Deferred", message.Scheduled: "Scheduled"}[m.State])
}

func deadLetterSource(m *message.Message) operand {
	if m.DeadLetterSource == "" {
		return unset(m)
	}
	return stringOperand(m.DeadLetterSource)
}

func expiresAt(m *message.Message) operand {
	if m.ExpiresAt.IsZero() {
		return timeOperand(time.Date(9999, time.December, 31, 23, 59, 59, 0, time.UTC))
	}
	return timeOperand(m.ExpiresAt)
}

func timeToLive(m *message.Message) operand {
	if m.TTL == 0 {
		return durationOperand(math.MaxInt64)
	}
	return durationOperand(m.TTL)
}

func setTimeToLive(m *message.Message, value operand) error {
	ttl, ok := parseTimeSpan(value.String())
	switch {
	case value.class == classDuration && value.duration() == math.MaxInt64:
		m.TTL = 0
	case !ok || ttl <= 0:
		return fmt.Errorf("%.40q is not a time to live; write one like '1.02:30:00' (days.hours:minutes:seconds)", value)
	default:
		m.TTL = ttl
	}
	return nil
}

func setScheduledAt(m *message.Message, value operand) error {
	at, err := convert(value, message.KindTimestamp)
	if err == nil {
		m.ScheduledAt = at.Time()
	}
	return err
}
