package nat

import (
	"net/netip"

	"github.com/pion/stun"
)

// maxDatagram is more than any STUN message or knock of ours.
const maxDatagram = 512

// STUNAccess is what a node tells its agents so that they can use its STUN ports.
type STUNAccess struct {
	Ports  [2]uint16 `json:"ports"`
	Secret []byte    `json:"secret"`
}

type transactionID = [stun.TransactionIDSize]byte

// decodeSTUN returns the message in packet, which it aliases, if it is of the given type.
func decodeSTUN(packet []byte, want stun.MessageType) (*stun.Message, bool) {
	message := &stun.Message{Raw: packet}
	return message, stun.IsMessage(packet) && message.Decode() == nil && message.Type == want
}

// decodeSigned is decodeSTUN for a message that must have been signed with secret.
func decodeSigned(packet []byte, want stun.MessageType, secret []byte) (*stun.Message, bool) {
	message, ok := decodeSTUN(packet, want)
	return message, ok && stun.MessageIntegrity(secret).Check(message) == nil
}

func bindingRequest(secret []byte) *stun.Message {
	return stun.MustBuild(stun.TransactionID, stun.BindingRequest, stun.MessageIntegrity(secret))
}

// answerBinding returns the reply to a signed request, or nil. The reply is
// unsigned so that it is never longer than the request: a replayed request with
// a forged source amplifies nothing.
func answerBinding(packet []byte, from netip.AddrPort, secret []byte) []byte {
	request, ok := decodeSigned(packet, stun.BindingRequest, secret)
	if !ok {
		return nil
	}
	mapped := stun.XORMappedAddress{IP: from.Addr().AsSlice(), Port: int(from.Port())}
	return stun.MustBuild(request, stun.BindingSuccess, mapped).Raw
}

// parseBindingReply returns the address that the server saw.
func parseBindingReply(packet []byte) (transactionID, netip.AddrPort, bool) {
	reply, ok := decodeSTUN(packet, stun.BindingSuccess)
	if !ok {
		return transactionID{}, netip.AddrPort{}, false
	}
	// pion/stun panics on a value shorter than its family field.
	const shortestValue = 8
	var mapped stun.XORMappedAddress
	if value, _ := reply.Get(stun.AttrXORMappedAddress); len(value) < shortestValue || mapped.GetFrom(reply) != nil {
		return transactionID{}, netip.AddrPort{}, false
	}
	ip, ok := netip.AddrFromSlice(mapped.IP)
	return reply.TransactionID, netip.AddrPortFrom(ip.Unmap(), uint16(mapped.Port)), ok
}
