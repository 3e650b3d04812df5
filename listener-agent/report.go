package listener

// Node returns the address of the node that is connected, or why none is.
func (e *Endpoint) Node() (string, error) { return e.listener.Node() }
