package eventhubs

import (
	"regexp"
	"strconv"
	"strings"
	"time"

	"example.com/halfway/broker"
	"example.com/halfway/internal/amqp/codec"
	"example.com/halfway/internal/fault"
)

const (
	selectorFilter     = "apache.org:selector-filter:string"
	selectorDescriptor = 0x468C00000004
)

var selectorSyntax = regexp.MustCompile(`^\s*amqp\.annotation\.x-opt-(offset|sequence-number|enqueued-time)\s*(>=?)\s*'?(@latest|-?\d+)'?\s*$`)

// startOf reads a link's filter set. Without one a link reads from the start.
func startOf(filters codec.Value) (from broker.Position, err error) {
	for name, filter := range filters.Pairs() {
		descriptor, selector := filter.Described()
		if !name.Is(selectorFilter) && !descriptor.Is(selectorFilter) && descriptor.Uint() != selectorDescriptor {
			return from, fault.New(fault.NotAllowed, "a hub cannot filter by %.60q; give only a start point, as %s", name.Text(), selectorFilter)
		}
		if from, err = parseSelector(selector.Text()); err != nil {
			return from, err
		}
	}
	return from, nil
}

func parseSelector(text string) (from broker.Position, _ error) {
	parts := selectorSyntax.FindStringSubmatch(strings.ToLower(text))
	if parts == nil {
		return from, errSelector(text)
	}
	annotation, comparison, value := parts[1], parts[2], parts[3]
	if value == "@latest" {
		return broker.AtEnd(), nil
	}
	number, err := strconv.ParseInt(value, 10, 64)
	if err != nil {
		return from, errSelector(text)
	}
	switch annotation {
	case "offset":
		from = broker.AtOffset(number)
	case "sequence-number":
		from = broker.AtSequence(number)
	default:
		from = broker.AtTime(time.UnixMilli(number))
	}
	if comparison == ">" {
		from = from.After()
	}
	return from, nil
}

func errSelector(text string) error {
	return fault.New(fault.Invalid, "%.120q is not a start point; write one like amqp.annotation.x-opt-offset > '-1', "+
		"or with x-opt-sequence-number or x-opt-enqueued-time", text)
}
