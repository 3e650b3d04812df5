package schema

import (
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"example.com/halfway/broker/message"
)

// NextHeader, in the answer to a read of a partition, is the sequence number from which to go on.
const NextHeader = "Halfway-Next"

// Limits of one read of a partition. It ends with the event that passes MaxEventBytes.
const (
	MaxEventCount = 5000
	MaxEventBytes = 4 << 20
)

// HubState is what a hub holds, and how far its consumer groups have come.
type HubState struct {
	Partitions []Partition `json:"partitions"`
	Groups     []Group     `json:"groups"`
}

// Partition is what one of a hub's logs holds.
type Partition struct {
	ID     int   `json:"id"`
	Events int64 `json:"events"`
	Bytes  int64 `json:"bytes"`
	// First is the sequence number of the oldest event, or else of the next.
	First int64 `json:"first"`
	// Last and LastOffset are -1 until there has been an event.
	Last       int64     `json:"last"`
	LastOffset int64     `json:"lastOffset"`
	LastAt     time.Time `json:"lastAt,omitzero"`
}

// Group is a consumer group.
type Group struct {
	Name    string `json:"name"`
	Readers int    `json:"readers"`
	// Lag counts the events that the group has yet to deal with, and Lags does by partition.
	Lag         int64        `json:"lag"`
	Lags        []int64      `json:"lags"`
	Checkpoints []Checkpoint `json:"checkpoints"`
	Ownership   []Ownership  `json:"ownership"`
}

// Checkpoint names the last event of a partition that a group has dealt with. To
// set one, either of its sequence number and offset is enough.
type Checkpoint struct {
	Partition *int      `json:"partition"`
	Sequence  *int64    `json:"sequenceNumber,omitempty"`
	Offset    *int64    `json:"offset,omitempty"`
	Updated   time.Time `json:"updated,omitzero"`
}

// Ownership says which of a group's processors has a partition. A claim wins if
// its ETag is the current one, or is empty and there is none.
type Ownership struct {
	Partition *int      `json:"partition"`
	Owner     string    `json:"owner"`
	ETag      string    `json:"etag,omitempty"`
	Updated   time.Time `json:"updated,omitzero"`
}

// emulatorHubs is a namespace of the Event Hubs emulator. Its consumer groups need no creating.
type emulatorHubs struct {
	Entities []struct {
		Name           string
		PartitionCount json.Number
	}
}

func (n emulatorHubs) manifest() (m Manifest, _ error) {
	for _, hub := range n.Entities {
		settings, err := SettingsFromAzure(Hub, map[string]string{"PartitionCount": hub.PartitionCount.String()})
		if err != nil {
			return m, fmt.Errorf("hub %.80q: %w", hub.Name, err)
		}
		m.Entities = append(m.Entities, Definition{Kind: Hub, Path: hub.Name, Settings: settings})
	}
	return m, nil
}

// Place is where an event is, under the names of BrokerProperties.
type Place struct {
	Partition      string `json:"PartitionId"`
	SequenceNumber int64
	Offset         string
	EnqueuedAt     time.Time `json:"EnqueuedTimeUtc"`
}

// PlaceOf returns a Place, in which partitions and offsets are text, as on Azure.
func PlaceOf(partition int, sequence, offset int64, at time.Time) Place {
	return Place{strconv.Itoa(partition), sequence, strconv.FormatInt(offset, 10), at}
}

// Event is a Message that has been read from a hub. It can be sent again as it is.
type Event struct {
	Message
	BrokerProperties EventProperties
}

// EventProperties are an event's place, and the properties that its sender set.
type EventProperties struct {
	Place
	senderProperties
}

// senderProperties lies deeper than Place, whose fields therefore win.
type senderProperties struct{ plainProperties }

// plainProperties lacks the UnmarshalJSON that would take over any struct that embeds it.
type plainProperties BrokerProperties

// EventOf returns an event but for its body.
func EventOf(m *message.Message, place Place) Event {
	sent := BrokerPropertiesOf(m)
	sent.DeliveryCount, sent.State = 0, ""
	return Event{Message{UserProperties: Properties(m.Properties)}, EventProperties{place, senderProperties{plainProperties(sent)}}}
}
