// Package eventhubs speaks Azure Event Hubs' dialect of AMQP 1.0, on the
// connections of package servicebus. It authorises and translates; the rules
// are the broker's.
package eventhubs

import (
	"context"
	"slices"
	"strings"

	"example.com/halfway/broker"
	"example.com/halfway/internal/amqp"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/frontend/servicebus"
	"example.com/halfway/internal/keys"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/wire"
	"example.com/halfway/registry"
)

// outOfRange is how Azure refuses a partition that a hub does not have.
const outOfRange = "com.microsoft:argument-out-of-range"

// Service implements servicebus.Service for hubs.
type Service struct{ Tree *registry.Tree }

// Serves implements servicebus.Service.
func (s Service) Serves(_ context.Context, namespace string, path names.Path) bool {
	if leaf := s.Tree.Find(namespace, path); leaf != nil {
		return leaf.Kind == wire.KindHub
	}
	// The path of a reader in $Default ends here, and only this package can tell it that its hub is missing.
	return strings.EqualFold(path.Base(), "ConsumerGroups")
}

// find returns the hub at or above an address, and the segments beneath it.
func (s Service) find(c *servicebus.Client, a servicebus.Address) (*broker.EventHub, []string, error) {
	path := a.Path.Parent()
	if leaf := s.Tree.Find(c.Namespace(), a.Path); leaf != nil {
		path = leaf.Path
	}
	entity, err := c.Broker().Entity(path)
	if err != nil {
		return nil, nil, err
	}
	segments := strings.Split(strings.TrimSuffix(a.Path.String()+"/"+a.Rest, "/"), "/")
	hub, err := entity.Hub()
	return hub, segments[path.Depth():], err
}

// Attach implements servicebus.Service.
func (s Service) Attach(c *servicebus.Client, link *amqp.Link, a servicebus.Address) error {
	right := keys.Listen
	if link.Inbound {
		right = keys.Send
	}
	if err := c.Guard(link, right, a); err != nil {
		return err
	}
	hub, beneath, err := s.find(c, a)
	if err != nil {
		return err
	}
	is := func(pattern ...string) bool {
		return slices.EqualFunc(pattern, beneath, func(want, got string) bool { return want == "*" || strings.EqualFold(want, got) })
	}
	switch path := hub.Entity().Path(); {
	case link.Inbound && is():
		return attachSender(c, link, hub, broker.AnyPartition)
	case link.Inbound && !is("Partitions", "*"):
		return fault.New(fault.NotAllowed, "%s is a hub; send to %[1]s or to %[1]s/Partitions/N", path)
	case !link.Inbound && !is("ConsumerGroups", "*", "Partitions", "*"):
		return fault.New(fault.NotAllowed, "%s is a hub; read from %[1]s/ConsumerGroups/$Default/Partitions/N", path)
	}
	partition, err := parsePartition(hub, beneath[len(beneath)-1])
	switch {
	case err != nil:
		return err
	case link.Inbound:
		return attachSender(c, link, hub, partition)
	default:
		return attachReceiver(c, link, hub, broker.ReadOptions{Partition: partition, Group: beneath[1]})
	}
}

func parsePartition(hub *broker.EventHub, text string) (int, error) {
	partition, err := hub.ParsePartition(text)
	if err != nil {
		// Azure's clients know the first sentence.
		return 0, amqp.Errorf(outOfRange, "The specified partition is invalid for an EventHub partition sender or receiver: %v", err)
	}
	return partition, nil
}
