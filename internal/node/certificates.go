package node

import "context"

// TLSConfig says where public certificates come from.
type TLSConfig struct{}

func (n *Node) wireCertificates(context.Context) error { return nil }
