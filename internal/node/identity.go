package node

import (
	"context"
	"crypto/tls"
	"os"
	"path/filepath"
	"slices"
	"time"

	"example.com/halfway/credentials"
	"example.com/halfway/internal/directory"
	"example.com/halfway/internal/frontend/native"
	"example.com/halfway/internal/keys"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/pki"
	"example.com/halfway/internal/textfile"
	"example.com/halfway/internal/wire"
	"example.com/halfway/registry"
)

const (
	// inviteKeyName is the key, made at the first start, whose invite `serve` prints.
	inviteKeyName    = "invite"
	lastSeenInterval = 30 * time.Second
)

// wireIdentity sets up the CA and the first keys, and writes them to the data folder.
func (n *Node) wireIdentity(ctx context.Context) (err error) {
	if n.authority, err = pki.Open(ctx, n.directory); err != nil {
		return err
	}
	if err := n.keys.Bootstrap(ctx, n.config.OperatorSecret, keys.Key{Name: inviteKeyName, Rights: keys.Listen | keys.Send}); err != nil {
		return err
	}
	n.api = &native.API{Keys: n.keys, Host: n.Host(), CA: n.authority.Fingerprint(), CAPEM: n.authority.PEM(), Audit: n.audit, CheckStore: n.checkStore, Erase: n.erase}
	n.port.TLS = &tls.Config{MinVersion: tls.VersionTLS12, NextProtos: []string{"h2", "http/1.1"}, GetCertificate: n.ownCertificate}

	n.onClose(n.keys.OnOperatorChange(func() {
		if err := n.writeConnectionString(); err != nil {
			n.log.Error("cannot write the operator's new connection string", "error", err)
		}
	}))
	n.spawn(n.storeLastSeen)
	if err := n.writeConnectionString(); err != nil {
		return err
	}
	return n.writeFile(credentials.CAFile, n.authority.PEM(), 0o644)
}

// writeFile succeeds on a full disk too, if the file in the data folder is as it should be.
func (n *Node) writeFile(name, text string, mode os.FileMode) error {
	path := filepath.Join(n.config.DataDir, name)
	err := textfile.Write(path, text, mode)
	if present, _ := textfile.Read(path); present == text {
		return nil
	}
	return err
}

func (n *Node) writeConnectionString() error {
	issued := n.api.Issue(names.DefaultNamespace, *n.keys.Own(keys.OperatorKeyName))
	return n.writeFile(credentials.ConnectionStringFile, issued.ConnectionString+"\n", 0o600)
}

// Invite returns the invite that may listen and send, or "" if it was revoked.
func (n *Node) Invite() string {
	key := n.keys.Own(inviteKeyName)
	if key == nil || key.Rights != keys.Listen|keys.Send {
		return ""
	}
	return n.api.Issue(names.DefaultNamespace, *key).Invite
}

func (n *Node) storeLastSeen(ctx context.Context) {
	ticker := time.NewTicker(lastSeenInterval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
		if err := n.keys.StoreLastSeen(context.WithoutCancel(ctx)); err != nil {
			n.log.Debug("cannot store when keys were last seen", "error", err)
		}
	}
}

func (n *Node) erase(tx *directory.Tx, namespace string) {
	registry.Erase(tx, namespace)
	n.eraseEndpoints(tx, namespace)
}

// ownCertificate returns the own CA's certificate for the node's names, or for
// those of the namespace that the client asks for.
func (n *Node) ownCertificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	hosts := n.gate.Hosts
	if namespace := n.gate.NamespaceOf(hello.ServerName); n.keys.Namespace(namespace) != nil {
		hosts = []string{wire.HostOnly(hello.ServerName)}
	}
	return n.issue(hosts...)
}

// issue lists each name with each port too: given a port, Azure's Go SDK checks
// the certificate against the text "name:port".
func (n *Node) issue(hosts ...string) (*tls.Certificate, error) {
	all := slices.Clone(hosts)
	for _, name := range hosts {
		for _, port := range n.ports() {
			all = append(all, host{name, port}.String())
		}
	}
	return n.authority.Issue(all...)
}
