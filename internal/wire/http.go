package wire

import (
	"crypto/tls"
	"slices"
	"strings"
)

// Addresses and headers of the native protocol.
const (
	ControlPath = "/$agent"   // the control channel, a WebSocket
	CarrierPath = "/$carrier" // the WebSocket carrier; the ticket is in TicketHeader
	APIPrefix   = "/$api/"

	NamespaceHeader = "Halfway-Namespace"
	TicketHeader    = "Halfway-Ticket"
	// ErrorHeader carries the fault.Code of any refusal that the node itself makes.
	ErrorHeader = "Halfway-Error"
)

const trustPrefix = "halfway-ca/"

// TrustProtocol is an ALPN name, offered but never chosen, by which a client says
// that it trusts the CA with this fingerprint. A node with public certificates then
// still presents its own, so that invites keep working.
func TrustProtocol(fingerprint string) string { return trustPrefix + fingerprint }

// Trusts reports whether a client offered TrustProtocol for the fingerprint.
func Trusts(hello *tls.ClientHelloInfo, fingerprint string) bool {
	return slices.Contains(hello.SupportedProtos, TrustProtocol(fingerprint))
}

// HostOnly returns a Host header or server name in lower case, without its port.
func HostOnly(host string) string {
	if i := strings.LastIndexByte(host, ':'); i > strings.LastIndexByte(host, ']') && (host[0] == '[' || strings.IndexByte(host, ':') == i) {
		host = host[:i]
	}
	return strings.ToLower(strings.TrimSuffix(strings.Trim(host, "[]"), "."))
}
