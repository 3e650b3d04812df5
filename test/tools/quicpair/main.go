// Command quicpair measures one bare QUIC stream between two hosts of a NAT lab:
// on the socket that the nat package punches, or over pion's ice.Conn, which is
// the usual way to join the two libraries.
//
// One process receives and one sends, and prints its MB/s. They meet at a Unix
// socket. A third, with -role stun, runs on the lab's server.
package main

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"time"

	"example.com/halfway/internal/natlab"
	"example.com/halfway/nat"
	"example.com/halfway/relay"
)

const blockSize = 256 << 10

// side is one of the two ends.
type side struct {
	sending bool
	public  net.IP
	signal  net.Conn
	tls     *tls.Config
}

func main() {
	role := flag.String("role", "", "stun, receive or send")
	over := flag.String("over", "nat", "nat or ice.Conn")
	meet := flag.String("meet", "", "the `path` of the Unix socket")
	public := flag.String("public", "", "the `address` of this host's NAT, which must keep ports")
	duration := flag.Duration("d", time.Second, "how long to send")
	flag.Parse()
	if err := run(*role, *over, *meet, net.ParseIP(*public), *duration); err != nil {
		fmt.Fprintln(os.Stderr, "quicpair:", err)
		os.Exit(1)
	}
}

func server() nat.Node {
	return nat.Node{Addr: netip.MustParseAddr(natlab.ServerIP), STUN: nat.STUNAccess{Ports: [2]uint16{3478, 3479}, Secret: []byte("lab")}}
}

func run(role, over, meet string, public net.IP, duration time.Duration) (err error) {
	if role == "stun" {
		if _, err = nat.ListenSTUN(server().Addr, server().STUN.Ports, server().STUN.Secret); err == nil {
			fmt.Fprintln(os.Stderr, "ready")
			time.Sleep(time.Hour)
		}
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	s := side{sending: role == "send", public: public}
	if s.signal, err = s.meet(meet); err != nil {
		return err
	}
	identity := relay.NewIdentity()
	s.tls = identity.TLS(identity.Fingerprint())
	s.tls.VerifyConnection, s.tls.NextProtos = nil, []string{"quicpair"}

	open := s.overNAT
	if over == "ice.Conn" {
		open = s.overICEConn
	}
	stream, err := open(ctx)
	if err != nil {
		return err
	}
	if s.sending {
		return send(stream, duration)
	}
	return receive(stream)
}

func (s side) meet(path string) (net.Conn, error) {
	if s.sending {
		return net.Dial("unix", path)
	}
	listener, err := net.Listen("unix", path)
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	fmt.Fprintln(os.Stderr, "ready")
	return listener.Accept()
}

func (s side) overNAT(ctx context.Context) (_ io.ReadWriter, err error) {
	peer := nat.Peer{Signal: s.signal, Node: server(), TLS: s.tls, RelayRTT: func() time.Duration { return 100 * time.Millisecond }}
	var path *nat.Path
	if s.sending {
		path, err = nat.NewTraverser().Dial(ctx, peer, 0)
	} else {
		path, err = nat.NewTraverser().Accept(ctx, peer)
	}
	if err != nil {
		return nil, err
	}
	if path.Method == nat.TCP {
		return nil, errors.New("these NATs allow TCP")
	}
	return path.Conn, nil
}

// send marks its last block, and stops the clock when the receiver has counted them all.
func send(stream io.ReadWriter, duration time.Duration) error {
	block, start := make([]byte, blockSize), time.Now()
	var sent, received int64
	for ; block[0] == 0; sent += blockSize {
		if time.Since(start) >= duration {
			block[0] = 1
		}
		if _, err := stream.Write(block); err != nil {
			return err
		}
	}
	if err := binary.Read(stream, binary.BigEndian, &received); err != nil || received != sent {
		return fmt.Errorf("%d bytes of %d arrived: %w", received, sent, err)
	}
	fmt.Println(float64(received) / 1e6 / time.Since(start).Seconds())
	return nil
}

func receive(stream io.ReadWriter) error {
	var received int64
	for block := make([]byte, blockSize); block[0] == 0; received += blockSize {
		if _, err := io.ReadFull(stream, block); err != nil {
			return err
		}
	}
	if err := binary.Write(stream, binary.BigEndian, received); err != nil {
		return err
	}
	_, err := stream.Read(make([]byte, 1)) // stay until the count has arrived
	return err
}
