package wire

import (
	"bytes"
	"errors"
	"testing"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/names"
)

func TestHostOnly(t *testing.T) {
	for host, want := range map[string]string{
		"": "", "Relay.Example.:443": "relay.example", "10.0.0.1": "10.0.0.1", "[::1]:7443": "::1", "[::1]": "::1", "::1": "::1",
	} {
		if got := HostOnly(host); got != want {
			t.Errorf("HostOnly(%q) = %q", host, got)
		}
	}
}

func TestAnotherVersionIsRefused(t *testing.T) {
	if _, err := ParseMessage([]byte(`{"v":2,"type":"listen"}`)); !errors.Is(err, fault.NotAllowed) {
		t.Fatal(err)
	}
}

func FuzzParseMessage(f *testing.F) {
	f.Add(Message{Type: TypeListen, ID: 1, Path: names.MustParse("a/b"), Listen: &Listen{Kind: KindStream}}.Encode())
	f.Add(Message{Type: TypeOffer, Ticket: NewTicket("12345678"), Peer: Peer{Key: "k"}, Error: fault.From(fault.Busy)}.Encode())
	f.Fuzz(func(t *testing.T, encoded []byte) {
		m, err := ParseMessage(encoded)
		if err != nil {
			return
		}
		if again, err := ParseMessage(m.Encode()); err != nil || again.Ticket != m.Ticket || again.Path != m.Path {
			t.Fatalf("%s does not survive: %v", m.Encode(), err)
		}
	})
}

func FuzzTicket(f *testing.F) {
	seed, _ := NewTicket("12345678").MarshalText()
	f.Add(seed)
	f.Fuzz(func(t *testing.T, text []byte) {
		var ticket Ticket
		if ticket.UnmarshalText(text) != nil {
			return
		}
		// base64 passes over line ends.
		if again, _ := ticket.MarshalText(); !bytes.Equal(again, bytes.Join(bytes.Fields(text), nil)) {
			t.Fatalf("%q reads as %q", text, again)
		}
	})
}
