package rendezvous

import (
	"cmp"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"example.com/halfway/internal/directory"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/keys"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/wire"
	"example.com/halfway/registry"
)

// FrontConfig is what the node can offer to callers without an agent.
type FrontConfig struct {
	// Host and Port are what such callers dial.
	Host string
	Port int
	// Owns reports whether a host name is the node's own, or a namespace's.
	Owns func(host string) bool

	Ports PortRange
	// CanBind says why this node cannot serve a port. It must not block.
	CanBind func(Port) error
}

// Claim names the endpoint that holds a port or a domain.
type Claim struct {
	Namespace string     `json:"namespace"`
	Path      names.Path `json:"path"`
}

func (c *Claim) endpoint(state *directory.State) *Endpoint {
	if c == nil {
		return nil
	}
	return endpointTable.Get(state, registry.Key(c.Namespace, c.Path))
}

// allowFront checks what a listener asks for against its key.
func (s *Service) allowFront(grant keys.Grant, path names.Path, want wire.Listen) error {
	if err := want.Front.Check(); err != nil {
		return err
	}
	switch front := want.Front; {
	case front.Port != 0 && (!front.Public || want.Kind.Network() == ""):
		return fault.New(fault.Invalid, "--port is for a TCP or UDP target with --public")
	case front.Domain != "" && want.Kind != wire.KindHTTP:
		return fault.New(fault.Invalid, "--domain is for an HTTP target; write the target as http://HOST:PORT")
	case front.Domain != "":
		if err := s.allowDomain(grant, front.Domain); err != nil {
			return err
		}
	}
	if want.Front.Public {
		return grant.Allow(keys.Publish, path)
	}
	return nil
}

// claimFront takes what a new endpoint needs, and may complete its Front. previous
// is the endpoint that it replaces, already released, or nil.
func (s *Service) claimFront(tx *directory.Tx, endpoint, previous *Endpoint) error {
	if endpoint.Front.Domain != "" {
		return claimDomain(tx, endpoint)
	}
	if endpoint.Front.Public && endpoint.Kind.Network() != "" {
		return s.claimPort(tx, endpoint, previous)
	}
	return nil
}

func releaseFront(tx *directory.Tx, endpoint *Endpoint) {
	if endpoint.Front.Domain != "" {
		releaseDomain(tx, endpoint.Front.Domain)
	}
	if endpoint.Front.Port != 0 {
		portTable.Delete(tx, endpoint.port().String())
	}
}

// sameFront reports whether a further listener asks for what the endpoint has.
func sameFront(endpoint *Endpoint, want wire.Front) bool {
	ranges := func(f wire.Front) []netip.Prefix {
		return slices.Compact(slices.SortedFunc(slices.Values(f.Allow), netip.Prefix.Compare))
	}
	have := endpoint.Front
	return have.Public == want.Public && have.Domain == want.Domain && have.Password == want.Password &&
		have.Port == cmp.Or(want.Port, have.Port) && slices.Equal(ranges(have), ranges(want))
}

func (s *Service) publicAddress(endpoint *Endpoint) *wire.PublicAddress {
	if port := endpoint.Front.Port; port != 0 {
		return &wire.PublicAddress{Port: net.JoinHostPort(s.Front.Host, strconv.Itoa(port))}
	}
	if endpoint.Kind != wire.KindHTTP {
		return nil
	}
	host, path := s.Front.Host, "/"+endpoint.Path.String()+"/"
	if endpoint.Front.Domain != "" {
		host, path = endpoint.Front.Domain, "/"
	} else if endpoint.Namespace != names.DefaultNamespace {
		host = endpoint.Namespace + "." + host
	}
	host = strings.TrimSuffix(net.JoinHostPort(host, strconv.Itoa(s.Front.Port)), ":443")
	return &wire.PublicAddress{URL: (&url.URL{Scheme: "https", Host: host, Path: path}).String()}
}
