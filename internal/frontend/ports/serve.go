package ports

import (
	"context"
	"io"
	"net"
	"net/netip"

	"example.com/halfway/internal/agent"
	"example.com/halfway/internal/crowd"
	"example.com/halfway/internal/datagram"
	"example.com/halfway/internal/port"
	"example.com/halfway/internal/socket"
	"example.com/halfway/internal/wire"
	"example.com/halfway/relay"
	"example.com/halfway/rendezvous"
)

// serve returns when the socket has been closed.
func (s *Server) serve(at rendezvous.Port, bound io.Closer) {
	switch bound := bound.(type) {
	case net.Listener:
		for conn := range port.Accept(bound, s.Log) {
			s.take(at, conn)
		}
	case *net.UDPConn:
		(&datagram.Server{
			Flows: s.Flows, Idle: datagram.FlowIdle,
			Admit: func(source netip.Addr) (string, bool) {
				if endpoint := s.admitting(at, source); endpoint != nil {
					return endpoint.Namespace, true
				}
				return "", false
			},
			Backlog: s.Backlog,
			Open: func(ctx context.Context, source, destination netip.AddrPort) (*relay.Stream, error) {
				return s.open(ctx, at, wire.StreamHeader{Purpose: wire.PurposeDatagrams, Source: source, Destination: destination})
			},
			Failed: func(err error) { s.Log.Debug("a flow failed", "port", at, "error", err) },
		}).Serve(bound)
	}
}

// take seats a connection before the next is accepted, so that the limit is exact.
func (s *Server) take(at rendezvous.Port, conn net.Conn) {
	header := wire.StreamHeader{Source: port.AddressOf(conn.RemoteAddr()), Destination: port.AddressOf(conn.LocalAddr())}
	endpoint := s.admitting(at, header.Source.Addr())
	if endpoint == nil {
		socket.Reset(conn, nil)
		return
	}
	socket.Arm(conn) // opening may wait
	ctx, cancel := context.WithCancel(s.ctx)
	seat := s.Callers.Admit(endpoint.Namespace, crowd.Address(header.Source.Addr()), cancel)
	s.workers.Go(func() {
		defer cancel()
		defer seat.Leave()
		stream, err := s.open(ctx, at, header)
		if err != nil {
			s.Log.Debug("cannot relay a connection", "port", at, "from", header.Source, "error", err)
			socket.Reset(conn, err)
			return
		}
		var traffic int64
		defer seat.Watch(s.Idle, func() bool {
			before := traffic
			traffic = stream.Traffic()
			return traffic != before
		}, cancel)()
		_ = agent.Join(ctx, stream, conn) // both ends have been told of a failure
	})
}
