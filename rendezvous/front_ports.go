package rendezvous

import (
	"errors"
	"fmt"
	"hash/crc32"
	"iter"
	"strconv"
	"strings"

	"example.com/halfway/internal/directory"
	"example.com/halfway/internal/fault"
)

const portTable directory.Table[Claim] = "port/" // at Port.String

// Port is a public port.
type Port struct {
	Network string // "tcp" or "udp"
	Number  int
}

func (p Port) String() string { return p.Network + "/" + strconv.Itoa(p.Number) }

func portAt(key string) Port {
	network, digits, _ := strings.Cut(key, "/")
	number, _ := strconv.Atoi(digits) // String wrote it
	return Port{network, number}
}

func (e *Endpoint) port() Port { return Port{e.Kind.Network(), e.Front.Port} }

// PortRange is the ports that listeners may claim. The zero PortRange has none. It
// is a flag, written A-B.
type PortRange struct{ First, Last int }

// Contains reports whether a port is in the range.
func (r PortRange) Contains(number int) bool {
	return number > 0 && r.First <= number && number <= r.Last
}

// Set implements flag.Value.
func (r *PortRange) Set(text string) error {
	from, to, found := strings.Cut(text, "-")
	if !found {
		to = from
	}
	first, badFirst := strconv.ParseUint(strings.TrimSpace(from), 10, 16)
	last, badLast := strconv.ParseUint(strings.TrimSpace(to), 10, 16)
	if badFirst != nil || badLast != nil || first == 0 || last < first {
		return errors.New("write a range of ports such as 20000-20100")
	}
	*r = PortRange{int(first), int(last)}
	return nil
}

func (r *PortRange) String() string {
	if r.First == 0 {
		return ""
	}
	return fmt.Sprintf("%d-%d", r.First, r.Last)
}

// Type names the flag's value in its help.
func (*PortRange) Type() string { return "A-B" }

func (s *Service) claimPort(tx *directory.Tx, endpoint, previous *Endpoint) error {
	ports := s.Front.Ports
	take := func(number int) error {
		port := Port{endpoint.Kind.Network(), number}
		if !ports.Contains(number) {
			return fault.New(fault.Invalid, "port %d is not among the node's public ports; choose one in %s", number, &ports)
		}
		if portTable.Get(&tx.State, port.String()) != nil {
			return fault.New(fault.Conflict, "another endpoint has the port %s; choose another --port, or leave it out", port)
		}
		if err := s.Front.CanBind(port); err != nil {
			return fault.New(fault.Conflict, "the node cannot open the port %s: %w; choose another --port", port, err)
		}
		endpoint.Front.Port = number
		portTable.Put(tx, port.String(), Claim{endpoint.Namespace, endpoint.Path})
		return nil
	}
	switch wanted := endpoint.Front.Port; {
	case ports.First == 0:
		return fault.New(fault.Invalid, "the node has no public ports; have the operator start it with --public-ports A-B, "+
			"or, for a web server, write the target as http://HOST:PORT to get a URL")
	case wanted != 0:
		return take(wanted)
	case previous != nil && take(previous.Front.Port) == nil:
		return nil
	}
	// The search starts from the name, so that a name tends to get the same port again.
	size := ports.Last - ports.First + 1
	start := int(crc32.ChecksumIEEE([]byte(endpoint.key())) % uint32(size))
	for i := range size {
		if take(ports.First+(start+i)%size) == nil {
			return nil
		}
	}
	return fault.New(fault.Quota, "all the node's public ports, %s, are taken; have the operator widen --public-ports", &ports)
}

// AtPort returns the endpoint that holds a port, or nil.
func (s *Service) AtPort(port Port) *Endpoint {
	state := s.Directory.State()
	return portTable.Get(state, port.String()).endpoint(state)
}

// Ports yields those that are claimed, through any node.
func (s *Service) Ports() iter.Seq[Port] {
	return func(yield func(Port) bool) {
		for key := range portTable.All(s.Directory.State(), "") {
			if !yield(portAt(key)) {
				return
			}
		}
	}
}

// WatchPorts calls notify for each port whose claim changes. For a claim through
// this node, that is before its listener is answered. notify must not block.
func (s *Service) WatchPorts(notify func(Port)) (stop func()) {
	return portTable.Subscribe(s.Directory, func(key string, _, _ *Claim) { notify(portAt(key)) })
}
