package broker

import (
	"encoding/binary"
	"math/bits"

	"example.com/halfway/broker/message"
)

// router chooses the partitions of one batch's events.
type router struct {
	hub            *EventHub
	fixed, keyless int
	lastKey        message.Value
	lastPartition  int
}

func (r *router) choose(m *message.Message) int {
	count := len(r.hub.partitions)
	switch {
	case r.fixed != AnyPartition:
		return r.fixed
	case m.PartitionKey.IsNull():
		if r.keyless == AnyPartition {
			r.keyless = int((r.hub.turn.Add(1) - 1) % uint32(count))
		}
		return r.keyless
	case m.PartitionKey != r.lastKey:
		r.lastKey, r.lastPartition = m.PartitionKey, PartitionOf(m.PartitionKey.Text(), count)
	}
	return r.lastPartition
}

// PartitionOf maps a key to one of count partitions. It must agree with Azure's
// buffered producers, which do that themselves.
func PartitionOf(key string, count int) int {
	primary, secondary := lookup3(key)
	index := int(int16(primary^secondary)) % count
	return max(index, -index)
}

// lookup3 is Bob Jenkins's hashlittle2, with both seeds zero.
func lookup3(key string) (primary, secondary uint32) {
	const a, b, c = 0, 1, 2
	start := 0xdeadbeef + uint32(len(key))
	state := [3]uint32{start, start, start}
	for len(key) > 0 {
		var block [12]byte
		key = key[copy(block[:], key):]
		for i := range state {
			state[i] += binary.LittleEndian.Uint32(block[4*i:])
		}
		if len(key) > 0 {
			for i, turn := range [...]int{4, 6, 8, 16, 19, 4} {
				x, y, z := &state[(a+i)%3], &state[(b+i)%3], &state[(c+i)%3]
				*x = (*x - *z) ^ bits.RotateLeft32(*z, turn)
				*z += *y
			}
			continue
		}
		for i, turn := range [...]int{14, 11, 25, 16, 4, 14, 24} {
			x, y := &state[(c+i)%3], state[(b+i)%3]
			*x = (*x ^ y) - bits.RotateLeft32(y, turn)
		}
	}
	return state[c], state[b]
}
