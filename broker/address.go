package broker

import (
	"strings"
	"unicode/utf8"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/names"
)

// Part is one of the three sources of an entity. The numbers are stored.
type Part uint8

// The parts.
const (
	Main                Part = 0
	DeadLetters         Part = 1
	TransferDeadLetters Part = 2 // messages that could not be forwarded
)

// Suffix is what follows an entity's path in the address of p.
func (p Part) Suffix() string {
	return [...]string{"", "/$DeadLetterQueue", "/$Transfer/$DeadLetterQueue"}[p]
}

const subscriptionsSegment = "subscriptions"

// ParseAddress reads an entity's path with an optional Part.Suffix, in any case.
func ParseAddress(address string) (names.Path, Part, error) {
	address = strings.TrimRight(address, "/")
	part := TransferDeadLetters
	for ; part > Main; part-- {
		if at := len(address) - len(part.Suffix()); at >= 0 && strings.EqualFold(address[at:], part.Suffix()) {
			address = address[:at]
			break
		}
	}
	path, err := names.Parse(address)
	return path, part, err
}

// SubscriptionPath returns the path of a topic's subscription.
func SubscriptionPath(topic names.Path, name string) (names.Path, error) {
	if name == "" || strings.Contains(name, "/") {
		return names.Path{}, fault.New(fault.Invalid, "%.80q is not a subscription's name; use one segment, without a slash", name)
	}
	return topic.Join(subscriptionsSegment, name)
}

// topicOf is the inverse of SubscriptionPath.
func topicOf(subscription names.Path) (names.Path, error) {
	parent := subscription.Parent()
	if parent.Depth() < 2 || !strings.EqualFold(parent.Base(), subscriptionsSegment) {
		return names.Path{}, fault.New(fault.Invalid, "%q is not a subscription's path; use TOPIC/subscriptions/NAME", subscription)
	}
	if utf8.RuneCountInString(subscription.Base()) > MaxSubscriptionLen {
		return names.Path{}, fault.New(fault.Invalid, "the subscription's name is longer than %d characters; shorten it", MaxSubscriptionLen)
	}
	return parent.Parent(), nil
}
