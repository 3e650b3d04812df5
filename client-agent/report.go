package client

// Node returns the address of the node that is connected, or why none is.
func (c *Client) Node() (string, error) { return c.session.Node() }

// Names reports on each name that has been used in the last minute or two, by its path.
func (c *Client) Names() map[string]Status { return c.consumer.Names() }
