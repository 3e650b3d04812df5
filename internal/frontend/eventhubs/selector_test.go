package eventhubs

import (
	"errors"
	"testing"
	"time"

	"example.com/halfway/broker"
	"example.com/halfway/internal/fault"
)

func TestSelectors(t *testing.T) {
	for text, want := range map[string]broker.Position{
		"amqp.annotation.x-opt-offset > '-1'":                  broker.AtOffset(0),
		"amqp.annotation.x-opt-offset >= '@latest'":            broker.AtEnd(),
		"amqp.annotation.x-opt-offset>=512":                    broker.AtOffset(512),
		" AMQP.Annotation.x-opt-sequence-number > '7' ":        broker.AtSequence(8),
		"amqp.annotation.x-opt-enqueued-time >= '86400000'":    broker.AtTime(time.Unix(86400, 0)),
		"amqp.annotation.x-opt-offset > '9223372036854775807'": broker.AtOffset(1<<63 - 1),
	} {
		if got, err := parseSelector(text); got != want || err != nil {
			t.Errorf("%s: got %+v, %v; want %+v", text, got, err, want)
		}
	}
	for _, text := range []string{"", "colour = 'red'", "amqp.annotation.x-opt-offset < '5'", "amqp.annotation.x-opt-offset > '99999999999999999999'"} {
		if _, err := parseSelector(text); !errors.Is(err, fault.Invalid) {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func FuzzSelector(f *testing.F) {
	f.Add("amqp.annotation.x-opt-offset > '@latest'")
	f.Add("amqp.annotation.x-opt-enqueued-time >= '-9223372036854775808'")
	f.Fuzz(func(t *testing.T, text string) {
		from, err := parseSelector(text)
		if err != nil && (!errors.Is(err, fault.Invalid) || from != broker.Position{}) {
			t.Errorf("%q: got %+v, %v", text, from, err)
		}
	})
}
