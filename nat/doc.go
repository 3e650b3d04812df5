// Package nat finds a direct path between two agents that already share a
// private, reliable channel, and yields it as a net.Conn.
//
// An attempt runs in these steps, the same on both sides:
//
//  1. Discover how the local NAT maps ports, by asking the node's two STUN ports.
//  2. Exchange offers over the private channel.
//  3. Try TCP in both directions and, meanwhile, UDP: punch a hole if either NAT
//     changes port per destination, let ICE check and select the pair, then run
//     QUIC on that socket.
//  4. Put each connection on trial. The dialling side keeps one that carries
//     data, loses little and is not much slower than the relay, TCP first.
//
// Nothing here answers a packet that does not prove knowledge of a secret.
package nat
