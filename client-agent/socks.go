package client

import (
	"errors"
	"io"
	"net"
	"slices"
	"time"

	"example.com/halfway/internal/fault"
)

// SOCKS5, from RFC 1928:
//
//	greeting: version | count | methods          answer: version | method
//	request:  version | command | 0 | address type | address | port (2)
//	reply:    version | status  | 0 | address type | address | port (2)
const (
	socksVersion = 5

	socksNoAuthentication, socksNoMethod = 0, 0xff
	socksConnect                         = 1
	socksIPv4, socksName, socksIPv6      = 1, 3, 4
)

type socksStatus byte

const (
	socksSucceeded       socksStatus = 0
	socksFailed          socksStatus = 1
	socksNotAllowed      socksStatus = 2
	socksHostUnreachable socksStatus = 4
	socksRefused         socksStatus = 5
	socksBadCommand      socksStatus = 7
	socksBadAddress      socksStatus = 8
)

var errSOCKSCommand = errors.New("the proxy has only SOCKS5's CONNECT; for UDP use: halfway connect")

// serveSOCKS takes a connection whose first byte has been read.
func (p *Proxy) serveSOCKS(conn net.Conn) {
	host, err := greetSOCKS(conn)
	_ = conn.SetDeadline(time.Time{})
	var target net.Conn
	if err == nil {
		target, err = p.dial(p.ctx, host)
	}
	_, _ = conn.Write([]byte{socksVersion, byte(socksStatusOf(err)), 0, socksIPv4, 0, 0, 0, 0, 0, 0}) // the next write notices
	if err != nil {
		p.client.log.Warn("cannot serve a SOCKS request", "host", host, "error", err)
		_ = conn.Close()
		return
	}
	p.join(target, conn)
}

// greetSOCKS reads up to the caller's own bytes, and returns the host that it asks for.
func greetSOCKS(conn io.ReadWriter) (host string, err error) {
	read := func(count byte) []byte {
		b := make([]byte, count)
		if err == nil {
			_, err = io.ReadFull(conn, b)
		}
		return b
	}
	if methods := read(read(1)[0]); err == nil && !slices.Contains(methods, socksNoAuthentication) {
		_, _ = conn.Write([]byte{socksVersion, socksNoMethod})
		return "", errors.New("the caller insists on a password, and the proxy takes none")
	}
	_, _ = conn.Write([]byte{socksVersion, socksNoAuthentication}) // the next read notices
	request := read(4)
	switch request[3] {
	case socksName:
		host = string(read(read(1)[0]))
	case socksIPv4:
		host = net.IP(read(net.IPv4len)).String()
	case socksIPv6:
		host = net.IP(read(net.IPv6len)).String()
	}
	if read(2); err == nil && (request[0] != socksVersion || request[1] != socksConnect || host == "") {
		err = errSOCKSCommand
	}
	return host, err
}

func socksStatusOf(err error) socksStatus {
	switch code := fault.CodeOf(err); {
	case err == nil:
		return socksSucceeded
	case errors.Is(err, errSOCKSCommand):
		return socksBadCommand
	case fault.Refused(err):
		return socksNotAllowed
	case code == fault.Invalid:
		return socksBadAddress
	case code == fault.TargetRefused:
		return socksRefused
	case code == fault.NoListener || code == fault.Unavailable:
		return socksHostUnreachable
	default:
		return socksFailed
	}
}
