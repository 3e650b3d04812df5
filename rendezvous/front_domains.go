package rendezvous

import (
	"time"

	"example.com/halfway/internal/directory"
	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/keys"
	"example.com/halfway/internal/wire"
)

// A domain is remembered after its endpoint has gone. Otherwise it would become one
// more name of the node, and other endpoints could run scripts in its origin.
const (
	domainTable       directory.Table[Claim]     = "domain/"
	formerDomainTable directory.Table[time.Time] = "former-domain/"

	maxFormerDomains = 1000
)

func (s *Service) allowDomain(grant keys.Grant, domain string) error {
	if err := grant.AllowDomain(domain); err != nil {
		return err
	}
	if s.Front.Owns(domain) {
		return fault.New(fault.Conflict, "%s is the host name of the node or of a namespace; choose another --domain", domain)
	}
	return nil
}

func claimDomain(tx *directory.Tx, endpoint *Endpoint) error {
	domain := endpoint.Front.Domain
	if domainTable.Get(&tx.State, domain) != nil {
		return fault.New(fault.Conflict, "another endpoint has the domain %s; stop it, or choose another --domain", domain)
	}
	domainTable.Put(tx, domain, Claim{endpoint.Namespace, endpoint.Path})
	formerDomainTable.Delete(tx, domain)
	return nil
}

func releaseDomain(tx *directory.Tx, domain string) {
	domainTable.Delete(tx, domain)
	count, oldest, since := 0, "", time.Time{}
	for former, released := range formerDomainTable.All(&tx.State, "") {
		if count++; oldest == "" || released.Before(since) {
			oldest, since = former, *released
		}
	}
	if count >= maxFormerDomains {
		formerDomainTable.Delete(tx, oldest)
	}
	formerDomainTable.Put(tx, domain, time.Now().UTC())
}

// AtDomain returns the endpoint whose domain host is, or nil. known is also set for
// a domain whose endpoint has gone. host may have a port.
func (s *Service) AtDomain(host string) (endpoint *Endpoint, known bool) {
	// A namespace that is created later takes its host name back.
	if host = wire.HostOnly(host); s.Front.Owns(host) {
		return nil, false
	}
	state := s.Directory.State()
	endpoint = domainTable.Get(state, host).endpoint(state)
	return endpoint, endpoint != nil || formerDomainTable.Get(state, host) != nil
}
