package proxyproto

import (
	"net/netip"
	"strings"
	"testing"
)

func TestHeader(t *testing.T) {
	at, zeros := netip.MustParseAddrPort, strings.Repeat("\x00", 15)
	var none netip.AddrPort
	for _, c := range []struct {
		version  int
		from, to netip.AddrPort
		want     string
	}{
		{1, at("[::ffff:192.0.2.1]:1"), at("192.0.2.2:2"), "PROXY TCP4 192.0.2.1 192.0.2.2 1 2\r\n"},
		{1, at("[fe80::1%eth0]:1"), at("[::2]:2"), "PROXY TCP6 fe80::1 ::2 1 2\r\n"},
		{1, at("192.0.2.1:1"), at("[::2]:2"), "PROXY TCP6 ::ffff:192.0.2.1 ::2 1 2\r\n"},
		{1, at("192.0.2.1:1"), none, "PROXY TCP4 192.0.2.1 0.0.0.0 1 0\r\n"},
		{2, at("[::1]:258"), at("[::2]:3"), signature + "\x21\x21\x00\x24" + zeros + "\x01" + zeros + "\x02\x01\x02\x00\x03"},
		{2, none, none, signature + "\x20\x00\x00\x00"},
	} {
		if got := Header(c.version, false, c.from, c.to); string(got) != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}
