package doctor

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"time"

	"example.com/halfway/internal/dial"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/frontend/native"
	"example.com/halfway/internal/wire"
)

const (
	patience = 10 * time.Second
	// clockTolerance is well above the second to which a node tells the time.
	clockTolerance = time.Minute
	expiryNotice   = 7 * 24 * time.Hour
	whoami         = wire.APIPrefix + "whoami"
)

func (e *examination) settings(context.Context) Check {
	c, err := e.Credentials()
	if err == nil {
		e.node, err = dial.New(c)
	}
	if err != nil {
		return failed(err, "")
	}
	e.proxied = e.node.Proxy(e.node.Address()) != nil
	return ok(fmt.Sprintf("node %s, %s", e.node.Address(), c))
}

func (e *examination) host() string { return wire.HostOnly(e.node.Address()) }

func (e *examination) dns(ctx context.Context) Check {
	if e.proxied {
		return skipped("the proxy resolves the node's name")
	}
	if _, err := netip.ParseAddr(e.host()); err == nil {
		return ok("the node is named by its address")
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	addresses, err := e.Resolver.LookupHost(ctx, e.host())
	if err != nil {
		return failed(err, "check the name and this machine's DNS settings; if only a proxy reaches the internet, set HTTPS_PROXY")
	}
	return ok(fmt.Sprint(e.host(), " is at ", addresses))
}

func (e *examination) proxy(ctx context.Context) Check {
	if !e.proxied {
		return ok("none is used")
	}
	via := e.node.Proxy(e.node.Address())
	if _, err := e.connect(ctx); err != nil {
		return failed(err, "check the address, user and password in HTTPS_PROXY and that the proxy allows the node's port, or add the node to NO_PROXY")
	}
	return ok(fmt.Sprintf("%s://%s lets connections through", via.Scheme, via.Host))
}

func (e *examination) tcp(ctx context.Context) Check {
	took, err := e.connect(ctx)
	if err != nil {
		return failed(err, "check that the node is running and that firewalls pass its TCP port; if this network needs a proxy, set HTTPS_PROXY")
	}
	return ok(fmt.Sprintf("connected to %s in %v", e.reached, took.Round(100*time.Microsecond)))
}

func (e *examination) connect(ctx context.Context) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	start := time.Now()
	conn, err := e.node.TCP(ctx, e.node.Address())
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	remote, err := netip.ParseAddrPort(conn.RemoteAddr().String())
	e.reached = remote.Addr()
	return time.Since(start), err
}

func (e *examination) tls(ctx context.Context) Check {
	conn, err := e.node.Secure(ctx, e.node.Address())
	if errors.Is(err, dial.ErrUntrusted) {
		return failed(err, "")
	}
	if err != nil {
		return failed(err, "check that the address is a Halfway node's, and that nothing on the way intercepts TLS")
	}
	defer conn.Close()
	secure, encrypted := conn.(*tls.Conn)
	if !encrypted {
		return warning("the credentials ask for plain HTTP", "beyond this machine, use an invite from `halfway key create`")
	}
	state := secure.ConnectionState()
	certificate := state.PeerCertificates[0]
	return ok(fmt.Sprintf("%s, certificate from %q, valid until %s",
		tls.VersionName(state.Version), certificate.Issuer.CommonName, certificate.NotAfter.Format(time.DateOnly)))
}

func (e *examination) clock(ctx context.Context) Check {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, e.node.Origin()+whoami, nil)
	if err != nil {
		return failed(err, "")
	}
	response, err := e.node.Do(request)
	if err != nil {
		return failed(err, "check that the address is a Halfway node's")
	}
	defer response.Body.Close()
	nodeTime, err := http.ParseTime(response.Header.Get("Date"))
	if err != nil {
		return skipped("the node's answer did not tell the time")
	}
	offset, direction := time.Since(nodeTime), "ahead of"
	if offset < 0 {
		direction = "behind"
	}
	if offset = offset.Abs().Truncate(time.Second); offset > clockTolerance {
		return warning(fmt.Sprintf("%v %s the node's", offset, direction),
			"set the clock on whichever machine is wrong: Halfway's agents allow for it, but other clients' tokens may be refused")
	}
	return ok(fmt.Sprintf("within %v of the node's", offset+time.Second))
}

func (e *examination) key(ctx context.Context) Check {
	const renew = "ask for a new invite from `halfway key create`, and run `halfway login` with it"
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	identity, err := dial.Call[native.Identity](ctx, e.node, http.MethodGet, whoami, nil)
	if fault.Refused(err) {
		return failed(err, renew)
	}
	if err != nil {
		return failed(err, "")
	}
	detail := fmt.Sprintf("%s has the rights %s on /%s", identity.Key, identity.Rights, identity.Path)
	if !identity.Expires.IsZero() && time.Until(identity.Expires) < expiryNotice {
		return warning(fmt.Sprintf("%s, but only until %s", detail, identity.Expires.Local().Format(time.DateTime)), renew)
	}
	return ok(detail)
}
