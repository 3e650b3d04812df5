package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/pion/ice/v2"
	"github.com/quic-go/quic-go"
)

func (s side) overICEConn(ctx context.Context) (io.ReadWriter, error) {
	conn, err := s.connectICE(ctx)
	if err != nil {
		return nil, err
	}
	if s.sending {
		dialled, err := quic.Dial(ctx, packetConn{conn}, conn.RemoteAddr(), s.tls, nil)
		if err != nil {
			return nil, err
		}
		return dialled.OpenStreamSync(ctx)
	}
	listener, err := quic.Listen(packetConn{conn}, s.tls, nil)
	if err != nil {
		return nil, err
	}
	accepted, err := listener.Accept(ctx)
	if err != nil {
		return nil, err
	}
	return accepted.AcceptStream(ctx)
}

func (s side) connectICE(ctx context.Context) (*ice.Conn, error) {
	const user, password = "quicpair", "a password of sufficient length"
	socket, err := net.ListenUDP("udp4", nil)
	if err != nil {
		return nil, err
	}
	agent, err := ice.NewAgent(&ice.AgentConfig{
		LocalUfrag: user, LocalPwd: password, MulticastDNSMode: ice.MulticastDNSModeDisabled,
		UDPMux:       ice.NewUDPMuxDefault(ice.UDPMuxParams{UDPConn: publicSocket{socket, s.public}}),
		NetworkTypes: []ice.NetworkType{ice.NetworkTypeUDP4}, CandidateTypes: []ice.CandidateType{ice.CandidateTypeHost},
	})
	if err != nil {
		return nil, err
	}
	err = errors.Join(
		socket.SetReadBuffer(7<<20), socket.SetWriteBuffer(7<<20), // as quic-go would, if it saw the socket
		agent.OnCandidate(func(c ice.Candidate) {
			if c != nil {
				fmt.Fprintf(s.signal, "%q\n", c.Marshal())
			}
		}),
		agent.GatherCandidates(),
	)
	var text string
	if _, readErr := fmt.Fscanf(s.signal, "%q\n", &text); err != nil || readErr != nil {
		return nil, errors.Join(err, readErr)
	}
	candidate, err := ice.UnmarshalCandidate(text)
	if err == nil {
		err = agent.AddRemoteCandidate(candidate)
	}
	switch {
	case err != nil:
		return nil, err
	case s.sending:
		return agent.Dial(ctx, user, password)
	default:
		return agent.Accept(ctx, user, password)
	}
}

// publicSocket gives its NAT's address as its own, in place of asking STUN.
type publicSocket struct {
	*net.UDPConn
	ip net.IP
}

func (s publicSocket) LocalAddr() net.Addr {
	return &net.UDPAddr{IP: s.ip, Port: s.UDPConn.LocalAddr().(*net.UDPAddr).Port}
}

// packetConn is an ice.Conn as quic-go wants it.
type packetConn struct{ *ice.Conn }

func (c packetConn) ReadFrom(packet []byte) (int, net.Addr, error) {
	n, err := c.Read(packet)
	return n, c.RemoteAddr(), err
}

func (c packetConn) WriteTo(packet []byte, _ net.Addr) (int, error) { return c.Write(packet) }
